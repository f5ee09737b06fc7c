package seawall

import (
	"context"
	"time"

	"github.com/seawall-go/seawall/internal/base/clock"
	"github.com/seawall-go/seawall/policy"
)

type stopKey struct{}

// WithGrace is [policy.WithWaiting] for work that must not be cut by a shutdown.
// When stop ends, the calls that are waiting fail with its error, later calls do
// not wait, and [Each] takes no more items. Attempts that are running go on: the
// returned context has the values of stop, and ends grace after it.
//
// Call cancel once the work has ended.
func WithGrace(stop context.Context, grace time.Duration) (_ context.Context, cancel context.CancelFunc) {
	ctx, cut := context.WithCancelCause(context.WithoutCancel(stop))
	forget := context.AfterFunc(stop, func() {
		clock.Sleep(ctx, grace)
		cut(context.Cause(stop))
	})
	return context.WithValue(policy.WithWaiting(ctx), stopKey{}, stop), func() {
		forget()
		cut(nil)
	}
}

// stopOf returns the context whose end stops the waits of ctx: the one given to WithGrace, or else ctx.
func stopOf(ctx context.Context) context.Context {
	if stop, ok := ctx.Value(stopKey{}).(context.Context); ok && ctx.Err() == nil {
		return stop
	}
	return ctx
}

// untilStopped returns a context that ends with ctx or with its stop.
func untilStopped(ctx context.Context) (context.Context, context.CancelFunc) {
	stop, ok := ctx.Value(stopKey{}).(context.Context)
	if !ok {
		return ctx, func() {}
	}
	ctx, cancel := context.WithCancelCause(ctx)
	forget := context.AfterFunc(stop, func() { cancel(context.Cause(stop)) })
	return ctx, func() {
		forget()
		cancel(nil)
	}
}
