package fallback

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/seawall-go/seawall/internal/base/check"
	"github.com/seawall-go/seawall/internal/base/sent"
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
	// Age is how long ago a cached Value was fetched, whether it is degraded or
	// fresh. It is zero for any other.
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
	return fb.guard(ctx, fn, new(ticket))
}

// guard is [Do]. It sets started, which fn moves back if it joins an older fetch.
func (fb Fallback[T]) guard(ctx context.Context, fn func(context.Context) (T, error), started *ticket) (result Result[T], err error) {
	if fb.caches {
		if fresh := fb.handle(ctx, request[T]{op: lookUp}); fresh.Degraded {
			return Result[T]{Value: fresh.Value, Age: fresh.Age}, nil
		}
		*started = nextTicket()
	}
	scope, inDoOr := ctx.(*steps.FallbackScope)
	if inDoOr = inDoOr && scope.Offered; !inDoOr {
		scope = steps.WithFallback(ctx)
	}
	scope.Offered, scope.AtMostOnce = false, fb.writes()
	if !inDoOr && ctx.Err() != nil { // A Pipeline counts even a call whose caller has left.
		err = check.Ended(ctx)
	} else {
		result.Value, err = runStep(scope, fn)
	}
	if err != nil {
		result, err = fb.answerFailure(scope, err, *started)
	} else if fb.caches {
		fb.handle(ctx, request[T]{op: remember, value: result.Value, started: *started})
	}
	if scope.End(); !result.Degraded && (scope.Seen() || err != nil && policy.IsShed(err)) {
		policy.ReportShed(ctx)
	}
	return result, err
}

// runStep runs a call's function or one of its fallbacks. In a call that may take
// effect only once, that is a write, unless its error proves otherwise.
func runStep[T any](ctx context.Context, fn func(context.Context) (T, error)) (value T, err error) {
	if !steps.IsAtMostOnce(ctx) {
		return fn(ctx)
	}
	if ctx.(*steps.FallbackScope).Step, err = sent.Begin(ctx); err != nil {
		return value, policy.Ignore(err)
	}
	if value, err = fn(ctx); policy.Judge(ctx, err).Unsent {
		steps.SentNothing(ctx)
	}
	return value, err
}

func checkCall[T any](ctx context.Context, fnIsNil bool, fb Fallback[T]) error {
	switch {
	case ctx == nil:
		return check.ErrNilContext
	case fnIsNil:
		return check.ErrNilFunc
	case fb.gate == nil:
		return errNoFallback
	}
	return nil
}

// answerFailure answers a call that failed with err, if the outcome allows it.
func (fb Fallback[T]) answerFailure(scope *steps.FallbackScope, err error, started ticket) (Result[T], error) {
	mayGoOn, cause := mayFallBack(scope, err)
	if mayGoOn {
		result := fb.handle(scope, request[T]{op: answer, cause: cause})
		if result.Degraded {
			steps.Degraded(scope, err, result.Cause, result.Age)
			return result, nil
		}
		_, cause = mayFallBack(scope, result.Cause)
	}
	if fb.caches && policy.Judge(scope, cause).Outcome == policy.Denied {
		fb.handle(scope, request[T]{op: forget, started: started})
	}
	return Result[T]{}, cause
}

// mayFallBack reports whether a fallback may follow the failures in err. It returns
// that fallback's cause, or else the call's error.
func mayFallBack(ctx context.Context, err error) (bool, error) {
	scope := ctx.(*steps.FallbackScope)
	result := policy.Judge(ctx, err)
	if result.Outcome == policy.Denied || result.Outcome == policy.Ignored || result.Outcome == policy.Canceled {
		return false, err
	}
	scope.AtMostOnce = scope.AtMostOnce || errors.Is(err, steps.ErrAtMostOnce)
	// The error counts too, since the function may not have passed on its context.
	if scope.Writes.MayHaveWritten() || (scope.AtMostOnce || result.NoRetry) && errors.Is(err, steps.ErrMaybeSent) {
		return false, steps.AfterWrite(err)
	}
	if scope.AtMostOnce && result.Unsent { // A fallback that wraps its cause must not seem unsent too.
		err = errors.Join(err)
	}
	return true, err
}

// A ticket orders the starts of calls. The clock cannot, because two readings
// may be equal. One sequence serves all caches, since a Chain may hold several.
type ticket uint64

var tickets atomic.Uint64

func nextTicket() ticket { return ticket(tickets.Add(1)) }
