package scenario

import (
	"context"
	"time"

	"github.com/seawall-go/seawall/internal/base/clock"
	"github.com/seawall-go/seawall/internal/base/jitter"
)

const maxAttempts = 3

// Plain is the reference: three attempts under the timeout, with the waits of
// seawall's defaults between them, and nothing else.
var Plain = Library{Name: "plain retries", Connect: func(link Link, next Handler) Handler {
	attempt := withTimeout(link.Timeout, next)
	// With seawall's seed, the two runs are the same until one of its rules acts.
	var waits jitter.Source
	jitter.Seeded(link.Seed, waits.Start)
	return func(ctx context.Context, call Call) error {
		for n := 1; ; n++ {
			err := attempt(ctx, call)
			if err == nil || n == maxAttempts || ctx.Err() != nil || !clock.Sleep(ctx, waits.Below(50*time.Millisecond<<n)) {
				return err
			}
		}
	}
}}

func withTimeout(limit time.Duration, next Handler) Handler {
	return func(ctx context.Context, call Call) error {
		ctx, cancel := context.WithTimeout(ctx, limit)
		defer cancel()
		return next(ctx, call)
	}
}
