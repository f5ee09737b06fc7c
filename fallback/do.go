package fallback

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/seawall-go/seawall/internal/check"
	"github.com/seawall-go/seawall/internal/refusals"
	"github.com/seawall-go/seawall/internal/steps"
	"github.com/seawall-go/seawall/policy"
)

// A Result is an answer, and what is known about its quality.
type Result[T any] struct {
	Value T
	// Degraded is true if Value came from a fallback.
	Degraded bool
	// Cause is why the answer is degraded. It matches the call's error, and
	// that of each fallback which failed before one answered.
	Cause error
	// Age is how long ago a cached Value was fetched. It is zero for any other.
	Age time.Duration
}

var errNoFallback = check.Misuse(
	"the fallback is empty; make it with Value, Func, Limited, Chain or the For of a Cache from fallback.NewCache, and pass them nothing nil")

// Do runs fn, and turns to fb if it fails. When fb has no answer either, the
// error matches fn's and that of each fallback which failed.
//
// If fn calls through a Pipeline, as with a seawallhttp.Transport, that call is
// treated as one made with seawall.DoOr. Pass it fn's context, and return its error.
func Do[T any](ctx context.Context, fn func(context.Context) (T, error), fb Fallback[T]) (result Result[T], err error) {
	if err := checkCall(ctx, fn == nil, fb); err != nil {
		return result, err
	}
	if fb.InDoOr {
		return fb.guard(ctx, ctx, fn)
	}
	if ctx.Err() != nil {
		return fb.answerFailure(ctx, check.Ended(ctx), nextTicket())
	}
	scope := steps.WithFallback(ctx)
	result, err = fb.guard(ctx, scope, fn)
	if scope.End(); scope.Seen() && !result.Degraded {
		refusals.Report(ctx, err)
	}
	return result, err
}

// guard runs fn on fnCtx, and the fallback on ctx.
func (fb Fallback[T]) guard(ctx, fnCtx context.Context, fn func(context.Context) (T, error)) (Result[T], error) {
	var started ticket
	if fb.caches {
		started = nextTicket()
	}
	value, err := fn(fnCtx)
	return fb.finish(ctx, value, err, started)
}

// finish turns what a function returned into the call's result.
func (fb Fallback[T]) finish(ctx context.Context, value T, err error, started ticket) (Result[T], error) {
	if err != nil {
		return fb.answerFailure(ctx, err, started)
	}
	if fb.caches {
		fb.handle(ctx, request[T]{op: remember, value: value, started: started})
	}
	return Result[T]{Value: value}, nil
}

func checkCall[T any](ctx context.Context, fnIsNil bool, fb Fallback[T]) error {
	switch {
	case ctx == nil:
		return check.ErrNilContext
	case fnIsNil:
		return check.ErrNilFunc
	case fb.handle == nil:
		return errNoFallback
	}
	return nil
}

// answerFailure answers a call that failed with err, if the outcome allows it.
func (fb Fallback[T]) answerFailure(ctx context.Context, err error, started ticket) (Result[T], error) {
	outcome := policy.Judge(ctx, err).Outcome
	if !isFinal(outcome) {
		result := fb.handle(ctx, request[T]{op: answer, cause: err})
		if result.Degraded {
			refusals.Withdraw(ctx, result.Cause)
			steps.Degraded(ctx, err, result.Cause, result.Age)
			return result, nil
		}
		err = result.Cause
		outcome = policy.Judge(ctx, err).Outcome
	}
	if outcome == policy.Denied && fb.caches {
		fb.handle(ctx, request[T]{op: forget, started: started})
	}
	if policy.IsShed(err) {
		refusals.Report(ctx, err)
	}
	return Result[T]{}, err
}

func isFinal(outcome policy.Outcome) bool {
	return outcome == policy.Denied || outcome == policy.Ignored || outcome == policy.Canceled
}

// A ticket orders the starts of calls. The clock cannot, because two readings
// may be equal. One sequence serves all caches, since a Chain may hold several.
type ticket uint64

var tickets atomic.Uint64

func nextTicket() ticket { return ticket(tickets.Add(1)) }
