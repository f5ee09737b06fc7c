package retry

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/seawall-go/seawall/internal/base/check"
	"github.com/seawall-go/seawall/internal/base/clock"
	"github.com/seawall-go/seawall/internal/base/events"
	"github.com/seawall-go/seawall/internal/base/grace"
	"github.com/seawall-go/seawall/internal/base/jitter"
	"github.com/seawall-go/seawall/internal/base/sent"
	"github.com/seawall-go/seawall/internal/steps"
	"github.com/seawall-go/seawall/policy"
)

// Run calls fn until it succeeds, fails in a way that another attempt cannot help,
// or runs out of attempts or time. Calls share nothing, so cfg.Budget has no effect.
//
// fn is not repeated once a write that it made through a Pipeline may have taken effect.
func Run(ctx context.Context, cfg Config, fn func(context.Context) error) error {
	if err := cmp.Or(cfg.Validate(), check.Call(ctx, fn == nil)); err != nil {
		return err
	}
	var schedule steps.Schedule
	return repeat(ctx, cfg.Observer, fn, nil, func(f steps.Failure) (time.Duration, error) { return planAlone(&schedule, &cfg, f) })
}

// Do is [Run] for a function that returns a value. With an error, the value is zero.
func Do[T any](ctx context.Context, cfg Config, fn func(context.Context) (T, error)) (value T, err error) {
	if fn == nil {
		return value, check.ErrNilFunc
	}
	err = Run(ctx, cfg, func(ctx context.Context) error {
		v, err := fn(ctx)
		if err == nil {
			value = v
		}
		return err
	})
	return value, err
}

var errSessionEnded = errors.New("the session ended")

// Forever keeps a connection or a watch alive. It runs session again whenever that
// returns, even with nil or a refusal. The waits start over after a session that
// lasted longer than cfg.MaxDelay, or than a minute if a Backoff has no MaxDelay.
//
// It returns only with an error: when ctx ends, when the session's error is marked
// Permanent, NoRetry or Ignore, when a write that the session made through a Pipeline
// may have taken effect, or when Backoff or a MaxRetryAfter that you set says so.
func Forever(ctx context.Context, cfg Config, session func(context.Context) error) error {
	if err := cmp.Or(cfg.Validate(), check.Call(ctx, session == nil)); err != nil {
		return err
	}
	if cfg.MaxAttempts != 0 {
		return &policy.ConfigError{Field: "Retry.MaxAttempts", Problem: "has no effect in retry.Forever; remove it, or use retry.Run"}
	}
	var (
		schedule steps.Schedule
		start    clock.Instant
		failures int
	)
	lasting := cmp.Or(cfg.withDefaults().MaxDelay, time.Minute)
	return repeat(ctx, cfg.Observer, func(ctx context.Context) error {
		start = clock.Now()
		return cmp.Or(session(ctx), errSessionEnded)
	}, func(result policy.Result) policy.Result {
		if result.Outcome == policy.Refused {
			result.Outcome = policy.Failed
		}
		return result
	}, func(f steps.Failure) (time.Duration, error) {
		if failures++; clock.Latency(start) > lasting {
			schedule, failures = steps.Schedule{}, 1
		}
		f.Attempts, f.IsPaced, f.Left = failures, true, clock.Forever // A deadline ends the wait, not the plan.
		return planAlone(&schedule, &cfg, f)
	})
}

// planAlone returns the next wait of a call that has no Retrier.
func planAlone(s *steps.Schedule, cfg *Config, f steps.Failure) (time.Duration, error) {
	var luck jitter.Source
	luck.Start()
	err := plan(s, new(cfg.withDefaults()), &luck, f)
	return s.Wait, err
}

// repeat is the loop of every call that is in no Pipeline. judged, if set, sees each
// result first. next returns the wait before a retry, or the reason to stop.
func repeat(
	ctx context.Context, observer policy.Observer, fn func(context.Context) error,
	judged func(policy.Result) policy.Result, next func(steps.Failure) (time.Duration, error),
) error {
	scope := &sent.Scope{Context: ctx}
	var earlier error
	for attempts := 1; ; attempts++ {
		err := fn(scope)
		result := policy.Judge(ctx, err)
		if judged != nil {
			result = judged(result)
		}
		switch {
		case err == nil:
			return nil
		case result.Outcome == policy.Denied:
			return stopped(attempts, nil, err)
		case result.Retryable() && scope.MayHaveWritten():
			return stopped(attempts, steps.ErrMaybeSent, policy.NoRetry(err))
		case !result.Retryable():
			reason, last := check.Parting(ctx, earlier, err)
			return stopped(attempts, reason, last)
		}
		earlier = err
		wait, reason := next(steps.Failure{Result: result, Attempts: attempts, Left: clock.Left(ctx)})
		if reason != nil {
			return stopped(attempts, reason, err)
		}
		events.Notify(ctx, observer, policy.Event{Kind: policy.EventRetry, Attempt: attempts, Outcome: result.Outcome, Delay: wait, Err: err})
		if ended := backOff(ctx, wait); ended != nil {
			return stopped(attempts, ended, err)
		}
	}
}

// backOff waits, or returns why it may not: ctx has ended, or a shutdown has begun.
func backOff(ctx context.Context, wait time.Duration) error {
	until, cancel := grace.Until(ctx)
	defer cancel()
	clock.Sleep(until, wait)
	return check.Ended(grace.Stop(ctx))
}

func stopped(attempts int, reason, last error) error {
	switch {
	case reason != nil:
		return fmt.Errorf("%w after attempt %d: %w", reason, attempts, last)
	case attempts > 1:
		// A join hides an Unsent mark, which says nothing of the earlier attempts.
		return errors.Join(last)
	}
	return last
}
