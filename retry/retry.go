// Package retry tries a failed call again, with exponential backoff, full
// jitter, and a budget that keeps retries from becoming a storm.
//
// The marks of package [policy] say which errors are worth another attempt. A
// [Retrier] alone has no timeout and no breaker, which suits one caller who should
// keep trying, as at start-up. For a service's traffic, give the [Config] to a
// Pipeline, which adds both.
package retry

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/seawall-go/seawall/internal/budget"
	"github.com/seawall-go/seawall/internal/check"
	"github.com/seawall-go/seawall/internal/clock"
	"github.com/seawall-go/seawall/internal/events"
	"github.com/seawall-go/seawall/internal/jitter"
	"github.com/seawall-go/seawall/internal/steps"
	"github.com/seawall-go/seawall/policy"
)

// The reasons to stop retrying. The error of a call matches one of them and
// also the last attempt's error.
var (
	// ErrMaxAttempts means that MaxAttempts were made, or that Backoff said stop.
	ErrMaxAttempts = errors.New("no attempts left")
	// ErrNoTime means that the next wait would outlast the deadline or MaxRetryAfter.
	ErrNoTime = errors.New("no time left for another attempt")
	// ErrBudget means that the [Budget] is empty. It is marked shed.
	ErrBudget = policy.Shed(errors.New("retry budget is empty"))
)

var errNotMade = check.NotMade("Retrier", "retry.New")

// A Retrier retries calls, which share its budget. Make one with [New]. It is
// safe for concurrent use.
type Retrier struct {
	handle
	settings atomic.Pointer[settings]
	budget   budget.Bucket
	jitter   jitter.Source
}

// New returns a Retrier, or an error that names each bad setting.
func New(cfg Config) (*Retrier, error) {
	r := new(Retrier)
	steps.Bind(&r.handle, steps.Retrier(asSteps{r}))
	r.jitter.Start()
	if err := r.Update(cfg); err != nil {
		return nil, err
	}
	return r, nil
}

// Update changes the settings. What was spent of the budget stays spent. After
// an error nothing has changed.
func (r *Retrier) Update(cfg Config) error {
	if err := cfg.Validate(); err != nil {
		return err
	}
	s := cfg.withDefaults()
	r.budget.Resize(s.Budget.Burst, s.Budget.Ratio)
	r.settings.Store(s)
	return nil
}

// Run calls fn until it succeeds, fails in a way that another attempt cannot
// help, or runs out of attempts, time or budget.
func (r *Retrier) Run(ctx context.Context, fn func(context.Context) error) error {
	if r == nil || r.settings.Load() == nil {
		return errNotMade
	}
	if err := check.Call(ctx, fn == nil); err != nil {
		return err
	}
	var schedule steps.Schedule
	defer r.end(&schedule)
	var earlier error
	for attempts := 1; ; attempts++ {
		err := fn(ctx)
		result := policy.Judge(ctx, err)
		if result.Outcome.IsSuccess() {
			r.budget.Earn()
			if !result.Retryable() {
				return stopped(attempts, nil, err)
			}
		}
		if !result.Retryable() {
			reason, last := check.Parting(ctx, earlier, err)
			return stopped(attempts, reason, last)
		}
		earlier = err
		if reason := r.next(ctx, &schedule, steps.Failure{Result: result, Attempts: attempts, Left: clock.Left(ctx)}); reason != nil {
			return stopped(attempts, reason, err)
		}
		events.Notify(ctx, r.settings.Load().Observer,
			policy.Event{Kind: policy.EventRetry, Attempt: attempts, Outcome: result.Outcome, Delay: schedule.Wait, Err: err})
		if !clock.Sleep(ctx, schedule.Wait) {
			return stopped(attempts, check.Ended(ctx), err)
		}
	}
}

func stopped(attempts int, reason, last error) error {
	switch {
	case last == nil:
		return nil
	case reason != nil:
		return fmt.Errorf("%w after attempt %d: %w", reason, attempts, last)
	case attempts > 1:
		// A join hides an Unsent mark, which says nothing of the earlier attempts.
		return errors.Join(last)
	}
	return last
}

// A Snapshot is a Retrier's state at one moment.
type Snapshot struct {
	// Config holds the settings, with defaults filled in.
	Config Config
	// Tokens is how many retries the budget could pay for now.
	Tokens float64
}

// Snapshot returns the present state.
func (r *Retrier) Snapshot() Snapshot {
	return Snapshot{check.Made(&r.settings, errNotMade).Config, r.budget.Tokens()}
}
