package seawall

import (
	"context"
	"errors"
	"time"

	"github.com/seawall-go/seawall/internal/base/check"
	"github.com/seawall-go/seawall/internal/base/clock"
	"github.com/seawall-go/seawall/internal/base/deadline"
	"github.com/seawall-go/seawall/internal/rules/route"
	"github.com/seawall-go/seawall/internal/steps"
	"github.com/seawall-go/seawall/policy"
	"github.com/seawall-go/seawall/retry"
)

// A call is one use of a Pipeline, with all of its attempts.
type call struct {
	// These do not change after begin, so hedged attempts can read them at once.
	*plan
	traits
	timeouts
	deadlines   deadline.Call
	slot        route.Slot
	holds       bool // The work outlives the function; see Hold.
	hasFallback bool
	waits       bool // See policy.WithWaiting. Such a call is never hedged.

	members members // Zero except in DoOn and its like.

	// These belong to the caller's goroutine.
	maybeSent bool
	now       clock.Instant
	attempts  int           // How many ran.
	result    policy.Result // The latest attempt's.
	err       error         // The function's last real error.
	reason    error         // Why the call stopped, if err does not say.
	schedule  steps.Schedule
	delays    map[policy.Refusal]time.Duration
}

// begin checks the arguments, applies the options and starts the total timeout.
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
	c.attemptTimeout = c.attemptLimit
	for i := range opts {
		if c.addTraits(&opts[i].traits); opts[i].timeout != nil {
			if err := c.setTimeouts(*opts[i].timeout, &limits); err != nil {
				return err
			}
		}
	}
	if ctx.Err() != nil {
		c.callerLeft(ctx)
		return c.failure(ctx)
	}
	if c.inbound {
		c.plan = c.served
	}
	c.totalTimeout, c.slot = limits.Total, p.routes.Find(c.route)
	c.waits = p.isWaiting(ctx)
	c.now = c.deadlines.Start(ctx, limits)
	return nil
}

// waited explains a delay that a policy caused.
func (c *call) waited(ctx context.Context, by policy.Refusal, d time.Duration) {
	if d < time.Millisecond {
		return
	}
	if c.delays == nil {
		c.delays = make(map[policy.Refusal]time.Duration)
	}
	c.delays[by] += d
	c.pipeline.counters.delays[by].Add(1)
	c.pipeline.notify(ctx, policy.Event{Kind: policy.EventWait, Attempt: c.attempts + 1, Refusal: by, Delay: d})
}

// note records an attempt that failed or was not admitted.
func (c *call) note(ctx context.Context, a *attempt) {
	if c.result = a.result; !a.ran {
		c.stop(ctx, a.refusal, a.err)
		return
	}
	if a.gained > 0 && a.result.Retryable() { // Then no hedge is left to read it.
		c.deadlines.End = c.deadlines.End.Later(a.gained, c.deadlines.Latest)
	}
	if c.attempts++; c.members.set != nil {
		c.noteMember(a)
	}
	c.maybeSent = c.maybeSent || !a.result.Unsent
	if outcome := a.result.Outcome; outcome == policy.Canceled || outcome == policy.Expired {
		c.reason, c.err = check.Parting(ctx, c.err, a.err)
	} else {
		c.err = a.err
	}
}

// stop records why no further attempt is made.
func (c *call) stop(ctx context.Context, by policy.Refusal, reason error) {
	c.reason = reason
	if by != policy.NotRefused {
		c.result.Outcome = policy.Refused
		c.pipeline.counters.refusals[by].Add(1)
		if c.attempts > 0 {
			c.pipeline.counters.refusedRetries.Add(1)
		}
		if c.pipeline.isObserved() {
			c.pipeline.notify(ctx, policy.Event{Kind: policy.EventRefusal, Attempt: c.attempts + 1, Refusal: by, Err: reason})
		}
	}
}

func (c *call) callerLeft(ctx context.Context) {
	c.reason, c.result = check.Ended(ctx), policy.Judge(ctx, ctx.Err())
}

func refusalOf(retryErr error) policy.Refusal {
	if errors.Is(retryErr, retry.ErrBudget) {
		return policy.ByBudget
	}
	return policy.NotRefused
}

// backOff holds no permit while it waits, and reports whether the caller is still there.
func (c *call) backOff(ctx context.Context) bool {
	if c.members.lostProbe {
		c.schedule.Wait = 0
	}
	c.pipeline.counters.retries.Add(1)
	c.pipeline.notify(ctx, policy.Event{Kind: policy.EventRetry, Attempt: c.attempts, Outcome: c.result.Outcome, Delay: c.schedule.Wait, Err: c.err})
	if !clock.Sleep(ctx, c.schedule.Wait) {
		c.callerLeft(ctx)
		return false
	}
	c.now = clock.Now()
	return true
}

func (c *call) endRetries() {
	if c.schedule.Borrows {
		c.retrier.End(c.schedule)
	}
}

func (c *call) success() error {
	c.pipeline.counters.calls.add(policy.Succeeded)
	return nil
}

// failure counts the call as failed, and returns its error.
func (c *call) failure(ctx context.Context) error {
	err := &Error{
		Pipeline: c.pipeline.name, Attempts: c.attempts, MaybeSent: c.maybeSent, AtMostOnce: c.atMostOnce,
		Waited: c.delays, Reason: c.reason, Err: c.err, pipelineHandle: c.pipeline.pipelineHandle,
	}
	if c.atMostOnce && c.maybeSent {
		err.Err = policy.NoRetry(err.Err)
	}
	outcome := c.result.Outcome
	// A call that Share or Reserve cut short fails before its caller's deadline. To
	// the services above, a caller in a hurry would then look like an outage.
	shed := outcome == policy.Refused || outcome == policy.Expired && c.deadlines.End.IsShortened()
	if shed && !c.hasFallback { // fallback.Do reports it, if no fallback answers.
		policy.ReportShed(ctx)
	}
	c.pipeline.counters.calls.add(outcome)
	if c.pipeline.isObserved() {
		c.pipeline.notify(ctx, policy.Event{Kind: policy.EventFailure, Attempt: c.attempts, Outcome: outcome, Err: err})
	}
	return err
}
