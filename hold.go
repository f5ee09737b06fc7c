package seawall

import (
	"context"
	"reflect"

	"github.com/seawall-go/seawall/internal/base/check"
	"github.com/seawall-go/seawall/internal/rules/race"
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
	if fn == nil {
		return *new(T), nil, check.ErrNilFunc
	}
	return unhedged(ctx, &call{holds: true}, p, func(ctx context.Context, a *Attempt, _ any) (T, error) { return fn(ctx, a) }, opts)
}

// work is a user's function in its widest form. The Attempt is nil unless the
// call holds, and the member unless it has a replica.Set.
type work[T any] func(ctx context.Context, a *Attempt, member any) (T, error)

func unhedged[T any](ctx context.Context, c *call, p *Pipeline, fn work[T], opts []CallOption) (none T, _ *Attempt, _ error) {
	discard, err := beginWithDiscard[T](ctx, c, p, opts)
	if err != nil {
		return none, nil, err
	}
	var a attemptOf[T]
	err = c.loop(ctx, &a.attempt, func() { a.execute(c, fn) }, func() { a.discard(discard) })
	return a.value, a.held, err
}

// An attemptOf is an attempt with the value that it returned. The value is zero
// unless the attempt succeeded or was kept.
type attemptOf[T any] struct {
	attempt
	value T
}

func (a *attemptOf[T]) execute(c *call, fn work[T]) {
	var value T
	member := c.choose(&a.attempt)
	c.execute(&a.attempt, func(ctx context.Context) (err error) {
		value, err = fn(ctx, a.held, member)
		return err
	})
	if a.hasValue() {
		a.value = value
	}
}

func (a *attemptOf[T]) hasValue() bool { return a.err == nil || a.held != nil }

// discard frees a value that the caller will not get.
func (a *attemptOf[T]) discard(release func(T)) {
	if a.hasValue() {
		defer a.held.Release(nil)
		race.Release(a.value, release)
		a.value = *new(T)
	}
}

// beginWithDiscard is begin, and also returns the function given to [Discard], if any.
func beginWithDiscard[T any](ctx context.Context, c *call, p *Pipeline, opts []CallOption) (discard func(T), _ error) {
	for i := range opts {
		if given := opts[i].discard; given != nil && discard == nil {
			if discard, _ = given.(func(T)); discard == nil {
				return nil, check.Misuse("Discard needs a %v that is not nil, but got a %v", reflect.TypeFor[func(T)](), reflect.TypeOf(given))
			}
		}
	}
	return discard, c.begin(ctx, p, false, opts)
}
