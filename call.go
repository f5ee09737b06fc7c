package seawall

import (
	"context"
	"errors"
	"time"

	"github.com/seawall-go/seawall/internal/check"
	"github.com/seawall-go/seawall/internal/clock"
	"github.com/seawall-go/seawall/policy"
	"github.com/seawall-go/seawall/retry"
)

// A call is the progress of one call, and belongs to the caller's goroutine.
type call struct {
	terms
	now       clock.Instant
	attempts  int
	maybeSent bool
	last      verdict // The latest attempt that said something about the dependency.
	reason    error   // Why the call stopped, if last does not say.
	schedule  retry.Schedule
	wait      time.Duration
	// A refusal that a fallback answers is not passed up.
	hasFallback bool
}

func (c *call) begin(ctx context.Context, p *Pipeline, fnIsNil bool, opts []CallOption) error {
	switch {
	case p == nil:
		return errNilPipeline
	case ctx == nil || fnIsNil:
		return check.Call(ctx, fnIsNil)
	}
	if c.plan = p.plan.Load(); c.plan == nil {
		return errNilPipeline
	}
	limits := c.limits
	for i := range opts {
		if err := opts[i].apply(&c.terms, &limits); err != nil {
			return err
		}
	}
	if ctx.Err() != nil {
		c.callerLeft(ctx)
		return c.failure(ctx)
	}
	c.total = max(limits.Total, c.attemptLimit)
	c.now = c.deadlines.Start(ctx, limits)
	return nil
}

// succeeded takes note of a verdict, and reports whether it ends the call well.
func (c *call) succeeded(ctx context.Context, v *verdict) bool {
	if v.err == nil {
		c.pipeline.counters.calls[policy.Succeeded].Add(1)
		return true
	}
	c.note(ctx, v)
	return false
}

func (c *call) note(ctx context.Context, v *verdict) {
	if !v.ran {
		c.stop(ctx, v.refusal, v.err)
		c.last.result = v.result
		return
	}
	c.attempts++
	c.maybeSent = c.maybeSent || !v.result.Unsent
	earlier := c.last.err
	c.last = *v
	if outcome := v.result.Outcome; outcome == policy.Canceled || outcome == policy.Expired {
		c.reason, c.last.err = check.Parting(ctx, earlier, v.err)
	}
}

func (c *call) stop(ctx context.Context, by policy.Refusal, reason error) {
	c.reason = reason
	if by != policy.NotRefused {
		c.last.result.Outcome = policy.Refused
		c.pipeline.counters.refusals[by].Add(1)
		c.pipeline.notify(ctx, policy.Event{Kind: policy.EventRefusal, Attempt: c.attempts + 1, Refusal: by, Err: reason})
	}
}

func (c *call) callerLeft(ctx context.Context) {
	c.reason, c.last.result = check.Ended(ctx), policy.Judge(ctx, ctx.Err())
}

func refusalOf(retryErr error) policy.Refusal {
	if errors.Is(retryErr, retry.ErrBudget) {
		return policy.ByBudget
	}
	return policy.NotRefused
}

// backOff holds no permit while it waits, and reports whether the caller is still there.
func (c *call) backOff(ctx context.Context) bool {
	c.pipeline.counters.retries.Add(1)
	c.pipeline.notify(ctx, policy.Event{
		Kind: policy.EventRetry, Attempt: c.attempts, Outcome: c.last.result.Outcome, Delay: c.wait, Err: c.last.err,
	})
	if !clock.Sleep(ctx, c.wait) {
		c.callerLeft(ctx)
		return false
	}
	c.now = clock.Now()
	return true
}

func (c *call) failure(ctx context.Context) error {
	err := &Error{
		Pipeline: c.pipeline.name, Attempts: c.attempts, MaybeSent: c.maybeSent, AtMostOnce: c.atMostOnce,
		Reason: c.reason, Err: c.last.err,
	}
	if c.atMostOnce && c.maybeSent {
		err.Err = policy.NoRetry(err.Err)
	}
	outcome := c.last.result.Outcome
	// A call that Share or Reserve cut short fails before its caller's deadline. To
	// the services above, a caller in a hurry would then look like an outage.
	if (outcome == policy.Refused || outcome == policy.Expired && c.deadlines.Borrowed()) && !c.hasFallback {
		policy.ReportShed(ctx)
	}
	c.pipeline.counters.calls[outcome].Add(1)
	c.pipeline.notify(ctx, policy.Event{Kind: policy.EventFailure, Attempt: c.attempts, Outcome: outcome, Err: err})
	return err
}
