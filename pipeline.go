package seawall

import (
	"context"
	"time"

	"github.com/seawall-go/seawall/fallback"
	"github.com/seawall-go/seawall/internal/check"
	"github.com/seawall-go/seawall/internal/clock"
	"github.com/seawall-go/seawall/policy"
	"github.com/seawall-go/seawall/retry"
)

// This file is the order. Each function calls the one below it.

// DoOr is [Do] with a fallback, which answers when the dependency cannot. The
// result says whether it is degraded, why, and how old it is. The fallback runs
// on ctx, since the Pipeline's timeout may have passed.
func DoOr[T any](ctx context.Context, p *Pipeline, fn func(context.Context) (T, error), fb fallback.Fallback[T], opts ...CallOption) (fallback.Result[T], error) {
	if fn == nil {
		return fallback.Result[T]{}, check.ErrNilFunc
	}
	if p == nil || p.plan.Load() == nil {
		return fallback.Result[T]{}, errNilPipeline
	}
	c := call{hasFallback: true}
	result, err := fallback.Do(ctx, func(ctx context.Context) (value T, err error) {
		err = c.run(ctx, p, keepingValue(&value, fn), opts)
		return value, err
	}, fb)
	if c.plan == nil && !check.IsMisuse(err) { // ctx had ended, so no call began. It fails all the same.
		if failure := c.begin(ctx, p, false, opts); result.Degraded && !check.IsMisuse(failure) {
			result.Cause = failure
		} else {
			result, err = fallback.Result[T]{}, failure
		}
	}
	switch {
	case result.Degraded:
		p.counters.degraded.Add(1)
		p.notify(ctx, policy.Event{Kind: policy.EventFallback, Delay: result.Age, Err: result.Cause})
	case policy.IsShed(err):
		policy.ReportShed(ctx)
	}
	return result, err
}

// Do is [Pipeline.Run] for a function that returns a value. With an error, the
// value is zero.
func Do[T any](ctx context.Context, p *Pipeline, fn func(context.Context) (T, error), opts ...CallOption) (value T, err error) {
	if fn == nil {
		return value, check.ErrNilFunc
	}
	err = p.Run(ctx, keepingValue(&value, fn), opts...)
	return value, err
}

func keepingValue[T any](value *T, fn func(context.Context) (T, error)) func(context.Context) error {
	return func(ctx context.Context) error {
		v, err := fn(ctx)
		if err == nil {
			*value = v
		}
		return err
	}
}

// Run calls fn through the Pipeline's policies, on the caller's goroutine: once,
// several times, or not at all if a policy refuses. fn must honour its context,
// which ends when fn returns. A failed call returns an [*Error], and a panic
// reaches the caller.
func (p *Pipeline) Run(ctx context.Context, fn func(context.Context) error, opts ...CallOption) error {
	var c call
	return c.run(ctx, p, fn, opts)
}

func (c *call) run(ctx context.Context, p *Pipeline, fn func(context.Context) error, opts []CallOption) error {
	if err := c.begin(ctx, p, fn == nil, opts); err != nil { // Total timeout.
		return err
	}
	for { // Retry.
		var t try
		if c.admit(ctx, &t, c.now, true) {
			c.attempt(ctx, &t, fn)
		}
		if c.succeeded(ctx, &t.verdict) {
			return nil
		}
		if !c.mayRetry(ctx) || !c.backOff(ctx) {
			return c.failure(ctx)
		}
	}
}

// mayRetry decides, before any wait, whether the call goes on.
func (c *call) mayRetry(ctx context.Context) bool {
	if c.retry == nil || !c.last.result.Retryable() {
		return false
	}
	if c.breaker != nil && c.attempts < c.maxAttempts {
		if err := c.breaker.Err(); err != nil {
			c.stop(ctx, policy.ByBreaker, err)
			return false
		}
	}
	wait, err := c.retry.Next(&c.schedule, retry.Failure{
		Result:   c.last.result,
		Attempts: c.attempts,
		Left:     c.deadlines.Left(clock.Now()),
		Strained: c.last.result.Outcome == policy.TimedOut || c.strained(),
	})
	if err != nil {
		c.stop(ctx, refusalOf(err), err)
		return false
	}
	c.wait = wait
	return true
}

// admit takes the permits for one attempt. If it cannot, t holds none, and has its verdict.
func (c *terms) admit(ctx context.Context, t *try, now clock.Instant, mayWait bool) bool {
	t.plan, t.start, t.ownTimeout = c.plan, now, c.attemptLimit > 0
	if off := c.pipeline.off.Load(); off != nil {
		return t.refuse(ctx, policy.ByKillSwitch, off)
	}
	if now >= c.deadlines.End {
		return t.abandon(policy.Expired, c.deadlines.Missed(now))
	}
	var err error
	if c.breaker != nil {
		if t.breaker, err = c.breaker.AcquireFor(c.total); err != nil {
			return t.refuse(ctx, policy.ByBreaker, err)
		}
		t.hasBreaker = true
	}
	if len(c.gates) > 0 {
		if err = t.passGates(ctx, &c.deadlines); err != nil {
			return t.refuse(ctx, policy.ByGate, err)
		}
	}
	var waited time.Duration
	if c.limiter != nil {
		_, waited, err = c.limiter.AcquireWithin(ctx, c.patience(t.start, mayWait))
		if t.start = t.start.Add(waited); err != nil {
			return t.refuse(ctx, policy.ByRateLimit, err)
		}
	}
	if c.bulkhead != nil {
		t.bulkhead, waited, err = c.bulkhead.AcquireWithin(ctx, c.patience(t.start, mayWait))
		if t.start = t.start.Add(waited); err != nil {
			return t.refuse(ctx, policy.ByBulkhead, err)
		}
		t.hasBulkhead = true
	}
	return t.start == now || c.reconsider(ctx, t)
}

// attempt runs fn under the attempt timeout, and releases the permits however it ends.
func (c *terms) attempt(ctx context.Context, t *try, fn func(context.Context) error) {
	t.result.Outcome = policy.Panicked
	defer t.release(&t.result)

	deadline := c.attemptDeadline(t.start)
	t.allow(deadline)
	var err error
	if c.chaos == nil {
		err = c.deadlines.Run(ctx, deadline, fn)
	} else {
		err = c.deadlines.Run(ctx, deadline, func(ctx context.Context) error { return c.chaos.Run(ctx, fn) })
	}
	c.judge(ctx, t, err, deadline)
}
