package scenario

import (
	"context"
	"errors"
	"time"

	"github.com/cenkalti/backoff/v4"
	"github.com/failsafe-go/failsafe-go"
	"github.com/failsafe-go/failsafe-go/adaptivelimiter"
	"github.com/failsafe-go/failsafe-go/budget"
	"github.com/failsafe-go/failsafe-go/circuitbreaker"
	"github.com/failsafe-go/failsafe-go/hedgepolicy"
	"github.com/failsafe-go/failsafe-go/retrypolicy"
	"github.com/failsafe-go/failsafe-go/timeout"
	"github.com/sony/gobreaker/v2"
)

// Gobreaker is cenkalti/backoff, with its default delays, around sony/gobreaker: five
// failures in a row open it for ten seconds, and an open breaker ends the call.
var Gobreaker = Library{Name: "gobreaker + backoff", Connect: func(link Link, next Handler) Handler {
	attempt := withTimeout(link.Timeout, next)
	breaker := gobreaker.NewCircuitBreaker[struct{}](gobreaker.Settings{
		MaxRequests: 1,
		Timeout:     10 * time.Second,
		ReadyToTrip: func(counts gobreaker.Counts) bool { return counts.ConsecutiveFailures >= 5 },
	})
	return withBackoff(func(ctx context.Context, call Call) error {
		_, err := breaker.Execute(func() (struct{}, error) { return struct{}{}, attempt(ctx, call) })
		if errors.Is(err, gobreaker.ErrOpenState) || errors.Is(err, gobreaker.ErrTooManyRequests) {
			return backoff.Permanent(err)
		}
		return err
	})
}}

func withBackoff(next Handler) Handler {
	return func(ctx context.Context, call Call) error {
		delays := backoff.WithMaxRetries(backoff.NewExponentialBackOff(), maxAttempts-1)
		return backoff.Retry(func() error { return next(ctx, call) }, backoff.WithContext(delays, ctx))
	}
}

// Failsafe is failsafe-go with a retry budget, an adaptive limiter and a
// breaker, in the configuration that did best on the suite out of 25 tried.
var Failsafe = Library{Name: "failsafe-go, tuned", Connect: func(link Link, next Handler) Handler {
	spare := budget.NewBuilder().WithMaxRate(0.5).WithMinConcurrency(3).Build()
	policies := []failsafe.Policy[any]{
		retrypolicy.NewBuilder[any]().
			WithMaxAttempts(maxAttempts).
			WithBackoff(100*time.Millisecond, time.Second).
			WithJitterFactor(0.5).
			WithBudget(spare).
			AbortOnErrors(adaptivelimiter.ErrExceeded, circuitbreaker.ErrOpen).
			Build(),
	}
	if link.Hedged {
		policies = append(policies, hedgepolicy.NewBuilderWithDelayQuantile[any](0.95, 1000, 20).
			WithBudget(spare).
			CancelIf(func(_ any, err error) bool { return err == nil }).
			Build())
	}
	executor := failsafe.With(append(policies,
		adaptivelimiter.NewBuilder[any]().
			WithLimits(1, 200, 50).
			WithQueueing(2, 3).
			WithMaxWaitTime(link.Timeout/2).
			Build(),
		circuitbreaker.NewBuilder[any]().
			HandleIf(func(_ any, err error) bool { return err != nil && !errors.Is(err, context.Canceled) }).
			WithFailureRateThreshold(0.8, 5, 3*time.Second).
			WithDelay(4*time.Second).
			WithJitterFactor(0.5).
			WithSuccessThreshold(1).
			Build(),
		timeout.New[any](link.Timeout),
	)...)
	return func(ctx context.Context, call Call) error {
		return executor.WithContext(ctx).RunWithExecution(func(attempt failsafe.Execution[any]) error {
			return next(attempt.Context(), call)
		})
	}
}}
