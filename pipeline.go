package seawall

import (
	"context"

	"github.com/seawall-go/seawall/fallback"
	"github.com/seawall-go/seawall/internal/base/check"
	"github.com/seawall-go/seawall/internal/base/clock"
	"github.com/seawall-go/seawall/internal/steps"
	"github.com/seawall-go/seawall/policy"
)

// This file is the path of every call, from the top down. A call makes attempts,
// and each attempt is admitted, executed and released. Hold and the hedged calls
// join at loop.

// DoOr is [Do] with a fallback, which answers when the dependency cannot. The
// result says whether it is degraded, why, and how old it is. The fallback runs
// on ctx, since the Pipeline's timeout may have passed.
func DoOr[T any](ctx context.Context, p *Pipeline, fn func(context.Context) (T, error), fb fallback.Fallback[T], opts ...CallOption) (fallback.Result[T], error) {
	if ctx == nil {
		return fallback.Result[T]{}, check.ErrNilContext
	}
	scope := steps.WithFallback(ctx)
	scope.Offered = true
	return fallback.Do(scope, func(ctx context.Context) (T, error) {
		return doStep(ctx, &call{hasFallback: true}, p, fn, opts)
	}, fb)
}

// Do is [Pipeline.Run] for a function that returns a value. With an error, the
// value is zero.
func Do[T any](ctx context.Context, p *Pipeline, fn func(context.Context) (T, error), opts ...CallOption) (T, error) {
	return do(ctx, new(call), p, fn, opts)
}

func do[T any](ctx context.Context, c *call, p *Pipeline, fn func(context.Context) (T, error), opts []CallOption) (value T, err error) {
	if err := c.begin(ctx, p, fn == nil, opts); err != nil {
		return value, err
	}
	err = c.run(ctx, func(ctx context.Context) error {
		v, err := fn(ctx)
		if err == nil {
			value = v
		}
		return err
	})
	return value, err
}

// Run calls fn through the Pipeline's policies, on the caller's goroutine: once,
// several times, or not at all if a policy refuses. fn must honour its context,
// which ends when fn returns. A failed call returns an [*Error], and a panic
// reaches the caller.
func (p *Pipeline) Run(ctx context.Context, fn func(context.Context) error, opts ...CallOption) error {
	var c call
	if err := c.begin(ctx, p, fn == nil, opts); err != nil { // Starts the total timeout.
		return err
	}
	return c.run(ctx, fn)
}

func (c *call) run(ctx context.Context, fn func(context.Context) error) error {
	var a attempt
	return c.loop(ctx, &a, func() { c.execute(&a, fn) }, func() {})
}

// loop is the retry loop. execute runs a once it is admitted, or races it with
// hedges, and leaves the result in a. discard frees what a failed attempt holds,
// before a retry.
func (c *call) loop(ctx context.Context, a *attempt, execute, discard func()) error {
	if c.waits {
		return c.loopWaiting(ctx, a, execute, discard)
	}
	defer c.endRetries()
	for {
		if c.admit(ctx, a, c.attempts+1, c.now) {
			execute()
		}
		if a.err == nil {
			return c.success()
		}
		c.note(ctx, a)
		if !c.mayRetry(ctx) {
			return c.failure(ctx)
		}
		discard()
		*a = attempt{}
		if !c.backOff(ctx) {
			return c.failure(ctx)
		}
	}
}

// mayRetry asks the breakers, the time left and the budget, before the backoff.
func (c *call) mayRetry(ctx context.Context) bool {
	if !c.retries || !c.result.Retryable() {
		return false
	}
	if c.attempts < c.maxAttempts {
		if by, err := c.openBreaker(c.slot); err != nil {
			c.stop(ctx, by, err)
			return false
		}
	}
	var err error
	c.schedule, err = c.retrier.Next(ctx, c.schedule, steps.Failure{Result: c.result, Attempts: c.attempts, Left: c.deadlines.End.Left(clock.Now())})
	c.waited(ctx, policy.ByBudget, c.schedule.Held)
	if err != nil && ctx.Err() != nil {
		c.callerLeft(ctx)
	} else if err != nil {
		c.stop(ctx, refusalOf(err), err)
	}
	return err == nil
}

// admit reports whether a may run. If not, it holds no permit and has its error.
func (c *call) admit(ctx context.Context, a *attempt, number int, now clock.Instant) bool {
	return c.askGates(ctx, a, number, now) && c.watchWrites(a)
}

// askGates asks the kill switch and then each gate: the breaker, Config.Gates, the
// rate limit and the bulkhead.
func (c *call) askGates(ctx context.Context, a *attempt, number int, now clock.Instant) bool {
	a.plan, a.ctx, a.number, a.start, a.slot = c.plan, ctx, number, now, c.slot
	if !c.mayStart(a) {
		return false
	}
	r := steps.Request{Wait: c.mayWait(a), Timeout: max(c.attemptTimeout, c.totalTimeout), Now: now, Route: c.slot}
	for i := range c.gates {
		g := &c.gates[i]
		var admission steps.Admission
		var err error
		if g.isCustom {
			admission, err = c.admitCustom(a, g, r)
		} else {
			admission, err = g.Admit(a.ctx, r)
		}
		if err == nil {
			a.permits.add(admission.Permit)
		}
		if admission.Waited {
			c.noteWait(a, g)
			r.Now, r.Wait = a.start, c.mayWait(a)
		}
		if err != nil {
			return a.refuse(g.refusal, err)
		}
		if admission.Context != nil {
			a.ctx = admission.Context
		}
	}
	if a.start == now {
		return true
	}
	// Much may have changed while the attempt waited.
	if by, err := c.openBreaker(c.slot); err != nil {
		return a.refuse(by, err)
	}
	return c.mayStart(a)
}

// execute runs fn under the attempt timeout, and judges what it returns. However
// fn ends, the permits are released, unless Hold leaves them with its caller.
func (c *call) execute(a *attempt, fn func(context.Context) error) {
	a.ran, a.result.Outcome = true, policy.Panicked
	c.setDeadline(a)
	defer a.finish()

	work := fn
	if c.chaos != nil {
		work = func(ctx context.Context) error { return c.chaos.Run(ctx, fn) }
	}
	switch {
	case c.holds:
		err := work(c.hold(a))
		c.judge(a, a.held.explain(a, err))
	case a.loss != nil:
		c.judge(a, c.runRacing(a, a.deadline, work))
	default:
		c.judge(a, c.deadlines.Run(a.ctx, a.deadline, work))
	}
}
