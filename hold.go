package seawall

import (
	"context"

	"github.com/seawall-go/seawall/internal/check"
	"github.com/seawall-go/seawall/internal/race"
)

// Hold is [Do] in two steps, for work that outlives the function: a response
// body, a stream, rows. It retries as usual, and leaves the last attempt's
// permits and context with the caller, who must call [Attempt.Release] when the
// work ends. With an error the Attempt is nil, unless fn called [Attempt.Keep].
//
// The timeouts end when fn returns. A context's deadline cannot be disarmed, so
// fn's context shows only the caller's: ours are in [Attempt.Deadline], and end
// the context by cancelling it with the cause timeout.ErrExceeded.
func Hold[T any](ctx context.Context, p *Pipeline, fn func(context.Context, *Attempt) (T, error), opts ...CallOption) (T, *Attempt, error) {
	var c call
	return untilAnswered(ctx, &c, p, fn == nil, opts, func(func(T)) answer[T] {
		return holdOnce(ctx, &c.terms, c.now, true, func() int { return c.attempts + 1 }, fn)
	})
}

// An answer is a verdict with what came of the attempt.
type answer[T any] struct {
	verdict
	value   T
	attempt *Attempt // Set while the attempt's context is held.
}

// hasValue reports whether there is something for the caller, or else to release.
func (a *answer[T]) hasValue() bool { return a.err == nil || a.attempt != nil }

func (a *answer[T]) drop(discard func(T)) {
	if a.hasValue() {
		defer a.attempt.Release(nil)
		race.Release(a.value, discard)
	}
}

// untilAnswered is the retry loop for attempts whose values need releasing.
func untilAnswered[T any](ctx context.Context, c *call, p *Pipeline, fnIsNil bool, opts []CallOption, try func(discard func(T)) answer[T]) (none T, _ *Attempt, err error) {
	discard, err := discardOf[T](opts)
	if err == nil {
		err = c.begin(ctx, p, fnIsNil, opts)
	}
	if err != nil {
		return none, nil, err
	}
	for {
		a := try(discard)
		if c.succeeded(ctx, &a.verdict) {
			return a.value, a.attempt, nil
		}
		if !c.mayRetry(ctx) {
			return a.value, a.attempt, c.failure(ctx)
		}
		a.drop(discard)
		if !c.backOff(ctx) {
			return none, nil, c.failure(ctx)
		}
	}
}

func discardOf[T any](opts []CallOption) (func(T), error) {
	for i := range opts {
		if given := opts[i].discard; given != nil {
			discard, ok := given.(func(T))
			if !ok || discard == nil {
				return nil, check.Misuse("Discard needs a %T that is not nil, but got a %T", discard, given)
			}
			return discard, nil
		}
	}
	return nil, nil
}
