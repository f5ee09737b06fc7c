// Package grace finds the context whose end stops waits, while attempts go on.
package grace

import "context"

// Key holds the context that was given to seawall.WithGrace.
type Key struct{}

// Stop returns the context whose end stops the waits of ctx: the one under Key, or else ctx.
func Stop(ctx context.Context) context.Context {
	if stop, ok := ctx.Value(Key{}).(context.Context); ok && ctx.Err() == nil {
		return stop
	}
	return ctx
}

// Until returns a context that ends with ctx or with its Stop.
func Until(ctx context.Context) (context.Context, context.CancelFunc) {
	stop, ok := ctx.Value(Key{}).(context.Context)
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
