package bench

import (
	"context"
	"testing"
	"time"

	avast "github.com/avast/retry-go/v4"
	"github.com/cenkalti/backoff/v4"
	backoff5 "github.com/cenkalti/backoff/v5"

	"github.com/seawall-go/seawall/retry"
)

// BenchmarkOneLineRetry is three attempts that honour a context, with nothing made beforehand.
func BenchmarkOneLineRetry(b *testing.B) {
	of := func(name string, run runner) contender {
		return contender{name, func(*testing.B) runner { return run }}
	}
	contest(b, "success", workload{callback: calling(succeed)},
		of("seawall", func(ctx context.Context, fn func(context.Context) error) error {
			return retry.Run(ctx, retry.Config{MaxAttempts: attempts}, fn)
		}),
		of("retry-go", func(ctx context.Context, fn func(context.Context) error) error {
			return avast.Do(func() error { return fn(ctx) }, avast.Context(ctx), avast.Attempts(attempts))
		}),
		of("backoff", func(ctx context.Context, fn func(context.Context) error) error {
			return backoff.Retry(func() error { return fn(ctx) }, stack{}.backOff(ctx))
		}),
		of("backoff-v5", func(ctx context.Context, fn func(context.Context) error) error {
			_, err := backoff5.Retry(ctx, func() (struct{}, error) { return struct{}{}, fn(ctx) }, backoff5.WithMaxTries(attempts))
			return err
		}))
	contest(b, "retry", workload{callback: failEveryOther},
		of("seawall", func(ctx context.Context, fn func(context.Context) error) error {
			return retry.Run(ctx, retry.Config{MaxAttempts: attempts, MaxDelay: time.Nanosecond}, fn) // Every wait is zero.
		}),
		of("retry-go", func(ctx context.Context, fn func(context.Context) error) error {
			return avast.Do(func() error { return fn(ctx) }, avast.Context(ctx), avast.Attempts(attempts), avast.Delay(0), avast.DelayType(avast.FixedDelay))
		}),
		of("backoff", func(ctx context.Context, fn func(context.Context) error) error {
			return backoff.Retry(func() error { return fn(ctx) }, stack{noWait: true}.backOff(ctx))
		}),
		of("backoff-v5", func(ctx context.Context, fn func(context.Context) error) error {
			_, err := backoff5.Retry(ctx, func() (struct{}, error) { return struct{}{}, fn(ctx) },
				backoff5.WithMaxTries(attempts), backoff5.WithBackOff(&backoff5.ZeroBackOff{}))
			return err
		}))
}
