// Package route learns how long each of a server's routes usually takes. That
// tells a caller who left because the server is slow from one who came to a slow
// route with too little time.
package route

import (
	"strings"
	"sync/atomic"
	"time"

	"github.com/seawall-go/seawall/internal/clock"
	"github.com/seawall-go/seawall/internal/latency"
)

// Slots is how many routes are told apart. Others share them by hash, so callers
// cannot make a Table grow.
const Slots = 512

// A Slot stands for a route, and is less than Slots.
type Slot uint16

const (
	longestName = 200

	memory, leastMemory = time.Minute, 32
	firstMemory         = 20 * time.Second
	// Closer samples are passed over, so that a busy server's cores share no writes.
	leastGap       = time.Millisecond
	schedulerNoise = 5 * time.Millisecond
)

// A Table holds a server's routes. The zero value is ready to use, and small until then.
type Table struct{ routes atomic.Pointer[[Slots]Route] }

// Get returns the Route in a slot.
func (t *Table) Get(slot Slot) *Route {
	if t.routes.Load() == nil {
		t.routes.CompareAndSwap(nil, new([Slots]Route))
	}
	return &t.routes.Load()[slot]
}

// SlotOf returns the Slot of a path or a method's name. Segments that look like
// identifiers are left out, so that /users/7 and /users/8 are one route.
func SlotOf(name string) Slot {
	// This is FNV-1a. With no seed, the same routes share a slot in every run of a test.
	hash := uint32(2166136261)
	for segment := range strings.SplitSeq(name[:min(len(name), longestName)], "/") {
		with, digits := hash, 0
		for _, c := range []byte(segment) {
			if with = (with ^ uint32(c)) * 16777619; '0' <= c && c <= '9' {
				digits++
			}
		}
		if digits < min(len(segment), 3) {
			hash = with
		}
	}
	return Slot((hash ^ hash>>16) % Slots)
}

// A Route is safe for concurrent use.
type Route struct {
	usual    latency.Mean
	sampleAt atomic.Int64
}

// Usual returns how long a request takes, or zero if none has ended.
func (r *Route) Usual() time.Duration { return r.usual.Get() }

// IsOverdue reports whether a request that has taken so long should have ended by now.
func (r *Route) IsOverdue(took time.Duration) bool {
	usual := r.Usual()
	return usual > 0 && took > usual+usual/4+schedulerNoise
}

// Record takes in a request that ended after took. Unanswered ones weigh only by
// the time that they go on for, or a flood of them would soon pass for normal.
func (r *Route) Record(end clock.Instant, took time.Duration, answered bool) {
	usual, since := r.Usual(), end.Sub(clock.Instant(r.sampleAt.Load())).Abs()
	switch {
	case usual == 0:
		r.usual.Add(took, 1)
	case since < leastGap:
		return
	case answered:
		r.usual.Settle(took, int64(firstMemory/max(since, took)), max(leastMemory, int64(memory/since)))
	case took > usual: // It would have taken longer still.
		r.usual.Set(usual + (took-usual)/(memory/min(since, took, memory)))
	}
	r.sampleAt.Store(int64(end))
}
