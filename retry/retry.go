// Package retry tries a failed call again, with exponential backoff, full
// jitter, and a budget that keeps retries from becoming a storm.
//
// The marks of package [policy] say which errors are worth another attempt. [Do]
// and [Run] retry one call, and [Forever] keeps a connection alive. A [Retrier] adds
// a budget that its calls share. None has a timeout or a breaker: for a service's
// traffic, give the [Config] to a Pipeline, which adds both.
package retry

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/seawall-go/seawall/internal/base/check"
	"github.com/seawall-go/seawall/internal/base/jitter"
	"github.com/seawall-go/seawall/internal/rules/budget"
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
	r.settings.Store(&s)
	return nil
}

// Run is the function [Run], under the budget.
func (r *Retrier) Run(ctx context.Context, fn func(context.Context) error) error {
	if r == nil || r.settings.Load() == nil {
		return errNotMade
	}
	if err := check.Call(ctx, fn == nil); err != nil {
		return err
	}
	var schedule steps.Schedule
	defer r.end(&schedule)
	return repeat(ctx, r.settings.Load().Observer, fn, func(result policy.Result) policy.Result {
		if result.Outcome.IsSuccess() {
			r.budget.Earn()
		}
		return result
	}, func(f steps.Failure) (time.Duration, error) {
		err := r.next(ctx, &schedule, f)
		return schedule.Wait, err
	})
}

// A Snapshot is a Retrier's state at one moment.
type Snapshot struct {
	// Config holds the settings, with defaults filled in. Patience is as it was given.
	Config Config
	// Tokens is how many retries the budget could pay for now.
	Tokens float64
}

// Snapshot returns the present state.
func (r *Retrier) Snapshot() Snapshot {
	return Snapshot{check.Made(&r.settings, errNotMade).Config, r.budget.Tokens()}
}
