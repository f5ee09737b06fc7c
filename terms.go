package seawall

import (
	"context"
	"time"

	"github.com/seawall-go/seawall/internal/check"
	"github.com/seawall-go/seawall/internal/clock"
	"github.com/seawall-go/seawall/internal/deadline"
	"github.com/seawall-go/seawall/policy"
)

// terms are what a call's attempts share. They never change, so hedged attempts
// can read them side by side.
type terms struct {
	*plan
	deadlines    deadline.Call
	total        time.Duration
	attemptLimit time.Duration // Overrides the plan's, if set.
	atMostOnce   bool
	ownDeadline  bool
}

// A try is one pass through admit and attempt. The steps fill it in where it
// lies, because copying it between them would cost as much as the policies do.
type try struct {
	permits
	verdict
}

// A verdict is how an attempt ended, or why it did not start.
type verdict struct {
	result  policy.Result
	err     error
	ran     bool
	refusal policy.Refusal
}

// refuse ends a try that a policy did not admit, or whose caller cancelled while
// it waited. One whose deadline passed in a queue was refused all the same.
func (t *try) refuse(ctx context.Context, by policy.Refusal, err error) (admitted bool) {
	if ctx.Err() != nil {
		if policy.Judge(ctx, err).Outcome == policy.Canceled {
			return t.abandon(policy.Canceled, check.Ended(ctx))
		}
		err = policy.Shed(err)
	}
	t.refusal = by
	return t.abandon(policy.Refused, err)
}

// abandon ends a try that never ran, which says nothing about the dependency.
func (t *try) abandon(outcome policy.Outcome, err error) (admitted bool) {
	t.giveBack(&policy.Result{Outcome: policy.Refused})
	t.result.Outcome, t.err = outcome, err
	return false
}

// patience is how long an attempt may wait for admission.
func (c *terms) patience(now clock.Instant, mayWait bool) time.Duration {
	if !mayWait {
		return 0
	}
	return c.deadlines.Left(now)
}

// reconsider looks again at what may have changed while an attempt waited.
func (c *terms) reconsider(ctx context.Context, t *try) (admitted bool) {
	if off := c.pipeline.off.Load(); off != nil {
		return t.refuse(ctx, policy.ByKillSwitch, off)
	}
	if c.breaker != nil {
		if err := c.breaker.Err(); err != nil {
			return t.refuse(ctx, policy.ByBreaker, err)
		}
	}
	if t.start >= c.deadlines.End {
		return t.abandon(policy.Expired, c.deadlines.Missed(t.start))
	}
	return true
}

func (c *terms) attemptDeadline(start clock.Instant) clock.Instant {
	limit := c.attemptLimit
	if limit == 0 && c.timeout != nil {
		limit = c.timeout.Next()
	}
	return c.deadlines.Attempt(start, limit)
}

// judge fills in the verdict on an attempt that returned err.
func (c *terms) judge(ctx context.Context, t *try, err error, end clock.Instant) {
	r := &t.result
	if err == nil {
		r.Outcome = policy.Succeeded
	} else {
		t.err = c.classified(err)
		*r = policy.Judge(ctx, t.err)
		if r.Outcome == policy.TimedOut && c.deadlines.Callers(end) && (clock.Now() >= end || deadline.CutShort(err)) {
			r.Outcome = policy.Expired
		}
		r.NoRetry = r.NoRetry || c.atMostOnce && !r.Unsent
	}
	// A second reading of the clock is much of what a success costs.
	if err != nil || c.timesAll || c.pipeline.sampler.Due() {
		r.Latency = clock.Latency(t.start)
	}
	t.ran = true
}
