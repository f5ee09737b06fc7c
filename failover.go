package seawall

import (
	"context"

	"github.com/seawall-go/seawall/fallback"
	"github.com/seawall-go/seawall/internal/steps"
)

// Failover returns a fallback that calls another provider, behind that
// provider's own Pipeline. For more than one, use [fallback.Chain].
//
// An [AtMostOnce] call fails over only if no attempt, at any provider so far,
// can have been sent; otherwise it fails with [ErrMaybeSent]. The call stays
// AtMostOnce at p, whether or not opts say so. Other options of the first call do
// not carry over. If only opts say AtMostOnce, the first provider may be retried,
// as suits one that takes an idempotency key.
func Failover[T any](p *Pipeline, fn func(context.Context) (T, error), opts ...CallOption) (fb fallback.Fallback[T]) {
	if p == nil || fn == nil {
		return
	}
	var isWrite steps.Ungated
	for _, option := range opts { // A call would keep Failover from being inlined, and its closures would allocate.
		if option.traits.atMostOnce {
			isWrite = true
		}
	}
	return fallback.Limited(isWrite, func(ctx context.Context, _ error) (T, error) { return failOver(ctx, p, fn, opts) })
}

func failOver[T any](ctx context.Context, p *Pipeline, fn func(context.Context) (T, error), opts []CallOption) (T, error) {
	return doStep(ctx, &call{traits: traits{atMostOnce: steps.IsAtMostOnce(ctx)}}, p, fn, opts)
}

// doStep is do for a call that is the whole of one step of a fallback.Do.
func doStep[T any](ctx context.Context, c *call, p *Pipeline, fn func(context.Context) (T, error), opts []CallOption) (T, error) {
	value, err := do(ctx, c, p, fn, opts)
	if err != nil && !c.maybeSent {
		steps.SentNothing(ctx)
	}
	return value, err
}
