package seawall

import (
	"context"
	"time"

	"github.com/seawall-go/seawall/internal/base/clock"
	"github.com/seawall-go/seawall/internal/base/grace"
	"github.com/seawall-go/seawall/policy"
)

// WithGrace is [policy.WithWaiting] for work that must not be cut by a shutdown.
// When stop ends, the calls that are waiting fail with its error, as do retry.Run and
// retry.Forever. Later calls do not wait, and [Each] takes no more items. Running attempts
// go on: the returned context has the values of stop, and ends period after it.
//
// Call cancel once the work has ended.
func WithGrace(stop context.Context, period time.Duration) (_ context.Context, cancel context.CancelFunc) {
	ctx, cut := context.WithCancelCause(context.WithoutCancel(stop))
	forget := context.AfterFunc(stop, func() {
		clock.Sleep(ctx, period)
		cut(context.Cause(stop))
	})
	return context.WithValue(policy.WithWaiting(ctx), grace.Key{}, stop), func() {
		forget()
		cut(nil)
	}
}
