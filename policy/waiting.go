package policy

import (
	"context"
	"sync/atomic"
)

type waitingKey struct{}

// waitingInUse lets a program that never waits skip the search of the context.
var waitingInUse atomic.Bool

// WithWaiting returns a context whose calls through a Pipeline wait where they
// would be refused, until the context ends. It is for work that no user waits
// for, such as a queue consumer or a batch.
//
// Such calls start a few at a time, speed up to what the dependency can take, and
// give way to calls that do not wait. Only their attempts use up Timeout.Total.
//
// An error that is unsent or shed, asks for a wait, or is an HTTP 429 or 503 or gRPC's
// Unavailable, uses no attempt. Other errors do while other calls succeed. While none
// does, the calls pause and probe, and one is given up every Retry.Patience.
func WithWaiting(ctx context.Context) context.Context {
	if !waitingInUse.Load() {
		waitingInUse.Store(true)
	}
	return context.WithValue(ctx, waitingKey{}, true)
}

// IsWaiting reports whether ctx comes from [WithWaiting].
func IsWaiting(ctx context.Context) bool {
	return waitingInUse.Load() && ctx.Value(waitingKey{}) != nil
}
