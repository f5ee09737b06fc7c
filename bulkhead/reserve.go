package bulkhead

import (
	"sync/atomic"
	"time"

	"github.com/seawall-go/seawall/internal/base/clock"
	"github.com/seawall-go/seawall/policy"
)

const (
	// One slot is given back after this many critical calls, so that about one in
	// as many is refused.
	callsPerShrink = 500
	// All are given back after this long without one.
	reserveLasts = 10 * time.Second
)

// A reserve keeps slots for critical calls. It grows by one whenever such a
// call is refused, so a bulkhead that never refuses one gives up nothing.
type reserve struct {
	slots    atomic.Int64
	calls    atomic.Int64 // Critical calls since slots last changed.
	lastCall atomic.Int64
}

// room returns how many calls may be running for one of this priority to join.
// Background work also leaves a quarter free, since a slot cannot be taken back.
func (r *reserve) room(limit int64, priority policy.Priority) int64 {
	switch priority {
	case policy.Critical:
		return limit
	case policy.Background:
		limit -= limit / 4
	}
	return max(limit-r.slots.Load(), min(limit, 1))
}

func (r *reserve) grow(limit int64) {
	r.calls.Store(0)
	r.lastCall.Store(int64(clock.Now()))
	if slots := r.slots.Load(); slots < limit-1 {
		r.slots.CompareAndSwap(slots, slots+1)
	}
}

// review runs for each call that finds room short.
func (r *reserve) review(priority policy.Priority) {
	slots := r.slots.Load()
	if slots == 0 {
		return
	}
	now := clock.Now()
	if priority != policy.Critical {
		if now.Sub(clock.Instant(r.lastCall.Load())) > reserveLasts {
			r.slots.Store(0)
		}
		return
	}
	r.lastCall.Store(int64(now))
	if r.calls.Add(1)%callsPerShrink == 0 {
		r.slots.CompareAndSwap(slots, slots-1)
	}
}
