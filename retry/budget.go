package retry

import (
	"context"
	"time"

	"github.com/seawall-go/seawall/internal/clock"
	"github.com/seawall-go/seawall/internal/steps"
)

// A call that waits for the budget looks again at random, this often at least.
const lookEvery, mostWaiters = 50 * time.Millisecond, 10_000

// pay takes a retry from the budget, and returns what remains of the wait before it.
func (r *Retrier) pay(ctx context.Context, s *settings, f steps.Failure, wait time.Duration) (time.Duration, error) {
	switch {
	case !s.defaultBudget || !f.Next.Has(steps.Retries):
		if r.budget.Spend(1) {
			return wait, nil
		}
	case r.spend(f, wait):
		return wait, nil
	case !f.Next.HasFallback(ctx):
		return r.await(ctx, f, wait)
	}
	return 0, ErrBudget
}

func (r *Retrier) spend(f steps.Failure, wait time.Duration) bool {
	wasFull := r.budget.IsFull()
	if !r.budget.Spend(1) {
		return false
	}
	now := clock.Now()
	if wasFull {
		r.fullAt.Store(int64(now))
	}
	r.answerBy.Store(max(r.answerBy.Load(), int64(now.Add(wait).Add(2*f.Usual+lookEvery))))
	return true
}

// await is for one event, such as a lost connection, that fails more calls than
// the budget can pay for. The first retries succeed, and so pay for the rest.
func (r *Retrier) await(ctx context.Context, f steps.Failure, wait time.Duration) (time.Duration, error) {
	defer r.waiters.Add(-1)
	if r.waiters.Add(1) > mostWaiters {
		return 0, ErrBudget
	}
	start := clock.Now()
	end := start.Add(wait + (f.Next.Wait-wait)/2)
	blipEnd := clock.Instant(r.fullAt.Load()).Add(steps.Blip + f.Result.RetryAfter + 2*f.Usual)
	if start >= blipEnd {
		return 0, ErrBudget
	}
	for now := start; now < min(end, max(blipEnd, clock.Instant(r.servedUntil.Load()))); {
		if !clock.Sleep(ctx, 1+r.jitter.Below(min(lookEvery, end.Sub(now)))) {
			break
		}
		now = clock.Now()
		if remains := max(wait-now.Sub(start), 0); r.spend(f, remains) {
			r.servedUntil.Store(r.answerBy.Load())
			return remains, nil
		}
		// If every caller waited, nobody would earn. One gives up, and so makes its next call.
		if by := r.answerBy.Load(); int64(now) > by && r.answerBy.CompareAndSwap(by, int64(now.Add(2*f.Usual+lookEvery))) {
			break
		}
	}
	return 0, ErrBudget
}
