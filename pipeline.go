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
	if p == nil {
		return fallback.Result[T]{}, errNilPipeline
	}
	result, err := fallback.Do(ctx, func(ctx context.Context) (T, error) { return do(ctx, p, fn, opts) }, fb)
	if result.Degraded {
		p.counters.degraded.Add(1)
		p.notify(ctx, policy.Event{Kind: policy.EventFallback, Delay: result.Age, Err: result.Cause})
	}
	return result, passUp(ctx, err)
}

// Do is [Pipeline.Run] for a function that returns a value. With an error, the
// value is zero.
func Do[T any](ctx context.Context, p *Pipeline, fn func(context.Context) (T, error), opts ...CallOption) (T, error) {
	value, err := do(ctx, p, fn, opts)
	return value, passUp(ctx, err)
}

func do[T any](ctx context.Context, p *Pipeline, fn func(context.Context) (T, error), opts []CallOption) (value T, err error) {
	if fn == nil {
		return value, check.ErrNilFunc
	}
	err = p.run(ctx, keepingValue(&value, fn), opts)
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
	return passUp(ctx, p.run(ctx, fn, opts))
}

func (p *Pipeline) run(ctx context.Context, fn func(context.Context) error, opts []CallOption) error {
	var c call
	if err := c.begin(ctx, p, fn == nil, opts); err != nil { // Total timeout.
		return err
	}
	for { // Retry.
		var held permits
		v := c.admit(ctx, &held, c.now, true)
		if v.err == nil {
			v = c.attempt(ctx, &held, fn)
		}
		if c.succeeded(ctx, &v) {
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

// admit takes the permits for one attempt. If it returns an error, it holds none.
func (t *terms) admit(ctx context.Context, held *permits, now clock.Instant, mayWait bool) verdict {
	held.plan, held.start = t.plan, now
	if off := t.pipeline.off.Load(); off != nil {
		return held.refuse(ctx, policy.ByKillSwitch, off)
	}
	if now >= t.deadlines.End {
		return held.abandon(policy.Expired, t.deadlines.Missed(now))
	}
	var err error
	if t.breaker != nil {
		if held.breaker, err = t.breaker.AcquireFor(t.total); err != nil {
			return held.refuse(ctx, policy.ByBreaker, err)
		}
		held.hasBreaker = true
	}
	if len(t.gates) > 0 {
		if err = held.passGates(ctx, &t.deadlines); err != nil {
			return held.refuse(ctx, policy.ByGate, err)
		}
	}
	var waited time.Duration
	if t.limiter != nil {
		_, waited, err = t.limiter.AcquireWithin(ctx, t.patience(held.start, mayWait))
		if held.start = held.start.Add(waited); err != nil {
			return held.refuse(ctx, policy.ByRateLimit, err)
		}
	}
	if t.bulkhead != nil {
		held.bulkhead, waited, err = t.bulkhead.AcquireWithin(ctx, t.patience(held.start, mayWait))
		if held.start = held.start.Add(waited); err != nil {
			return held.refuse(ctx, policy.ByBulkhead, err)
		}
		held.hasBulkhead = true
	}
	if held.start != now {
		return t.reconsider(ctx, held)
	}
	return verdict{}
}

// attempt runs fn under the attempt timeout, and releases the permits however it ends.
func (t *terms) attempt(ctx context.Context, held *permits, fn func(context.Context) error) (v verdict) {
	v.result.Outcome = policy.Panicked
	defer held.release(&v.result)

	deadline := t.attemptDeadline(held.start)
	var err error
	if t.chaos == nil {
		err = t.deadlines.Run(ctx, deadline, fn)
	} else {
		err = t.deadlines.Run(ctx, deadline, func(ctx context.Context) error { return t.chaos.Run(ctx, fn) })
	}
	t.judge(ctx, &v, err, held.start, deadline)
	return v
}
