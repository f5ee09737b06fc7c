package bulkhead

import (
	"context"
	"sync/atomic"

	"github.com/seawall-go/seawall/internal/clock"
	"github.com/seawall-go/seawall/internal/steps"
	"github.com/seawall-go/seawall/policy"
)

// sharing keeps calls that wait (see policy.WithWaiting) from filling a bulkhead
// that other calls need. Alone, they may use all of it.
type sharing struct {
	hasWaiters   atomic.Bool
	reserveUntil atomic.Int64
}

// noteOther runs when a call that does not wait finds room short.
func (s *sharing) noteOther() {
	if s.hasWaiters.Load() {
		s.reserveUntil.Store(int64(clock.Now().Add(steps.GiveWayFor)))
	}
}

// acquireSpare never queues, and beside other calls it leaves a quarter of the slots free.
func (b *Bulkhead) acquireSpare(ctx context.Context, now clock.Instant) (policy.Permit, error) {
	s := &b.sharing
	if !s.hasWaiters.Load() {
		s.hasWaiters.Store(true)
	}
	limit := b.limit.Load()
	if int64(now) < s.reserveUntil.Load() && b.running.Load() >= max(limit-max(limit/4, 1), 1) {
		return 0, ErrFull
	}
	if b.queued.Load() > 0 || !b.take(policy.Background) {
		if _, err := b.compete(ctx, 0); err != nil {
			return 0, err
		}
	}
	return b.permitAt(now), nil
}
