package waiting

import (
	"context"

	"github.com/seawall-go/seawall/policy"
)

// heldUpKey finds what to tell when a waiting call is held up by failures.
type heldUpKey struct{}

type listener interface{ heldUp() }

type listenerFunc func()

func (f listenerFunc) heldUp() { f() }

// OnHeldUp returns a context whose waiting calls run f when they must retry, or find
// the dependency down. A batch then reads on, to find an item that succeeds.
func OnHeldUp(ctx context.Context, f func()) context.Context {
	return context.WithValue(ctx, heldUpKey{}, listenerFunc(f))
}

func heldUp(ctx context.Context) {
	if l, ok := ctx.Value(heldUpKey{}).(listener); ok {
		l.heldUp()
	}
}

// An attemptContext is part of its Turn, so that it costs no allocation.
type attemptContext struct {
	context.Context
	turn *Turn
}

func (c *attemptContext) Value(key any) any {
	if key == c.turn.queue || key == (heldUpKey{}) {
		return c
	}
	return c.Context.Value(key)
}

// heldUp ends the turn of an attempt whose function waits in another Pipeline's
// queue. That queue now paces it, and needs other calls to compare it with.
func (c *attemptContext) heldUp() { c.turn.Done(policy.Result{Outcome: policy.Ignored}) }

// IsInside reports whether ctx belongs to an attempt that has a turn of q. A call
// that its function makes must not wait in q, because it would wait for itself.
func (q *Queue) IsInside(ctx context.Context) bool { return ctx.Value(q) != nil }
