package seawall

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/seawall-go/seawall/breaker"
	"github.com/seawall-go/seawall/bulkhead"
	"github.com/seawall-go/seawall/internal/check"
	"github.com/seawall-go/seawall/internal/clock"
	"github.com/seawall-go/seawall/internal/deadline"
	"github.com/seawall-go/seawall/internal/steps"
	"github.com/seawall-go/seawall/internal/waiting"
	"github.com/seawall-go/seawall/policy"
	"github.com/seawall-go/seawall/ratelimit"
	"github.com/seawall-go/seawall/retry"
)

// This file is all that differs for a call made with policy.WithWaiting. It asks
// the same gates as any call, without queueing in them, and between refusals it
// stands in the Pipeline's waiting.Queue.

// waiters are a Pipeline's waiting calls.
type waiters struct {
	queue waiting.Queue
	n     atomic.Int64
}

func (w *waiters) count() int { return int(w.n.Load()) }

func (p *Pipeline) startWaiters() { p.waiters.queue.Successes = &p.counters.attempts[policy.Succeeded] }

// isWaiting is false inside the function of a waiting call, which holds a turn already.
func (p *Pipeline) isWaiting(ctx context.Context) bool {
	return policy.IsWaiting(ctx) && !p.waiters.queue.IsInside(ctx)
}

// A waiter is what a waiting call keeps between its attempts.
type waiter struct {
	spent    time.Duration // Of the total timeout.
	lastTurn *waiting.Turn
}

// loopWaiting is loop for a call that waits.
func (c *call) loopWaiting(ctx context.Context, a *attempt, execute, discard func()) error {
	var w waiter
	for {
		if c.admitWaiting(ctx, &w, a, c.attempts+1) {
			c.executeOnTurn(a, w.lastTurn, execute)
		}
		if a.err == nil {
			return c.success()
		}
		c.note(ctx, a)
		if !a.ran || !c.mayRetryWaiting(ctx, &w) {
			return c.failure(ctx)
		}
		discard()
		*a = attempt{}
		c.pipeline.waiters.n.Add(1)
		isStillThere := c.backOff(ctx)
		if c.pipeline.waiters.n.Add(-1); !isStillThere {
			return c.failure(ctx)
		}
	}
}

func (c *call) executeOnTurn(a *attempt, turn *waiting.Turn, execute func()) {
	defer func() {
		result := a.result
		if result.Latency = clock.Latency(a.start); !a.ran {
			result.Outcome = policy.Ignored
		} else if a.deadline.At != clock.Never {
			result.Timeout = a.deadline.At.Sub(a.start)
		}
		result.Attempt = a.number
		turn.Done(result)
	}()
	if c.watchWrites(a) {
		execute()
	}
}

// admitWaiting is admit for a call that waits.
func (c *call) admitWaiting(ctx context.Context, w *waiter, a *attempt, number int) (admitted bool) {
	c.deadlines.End = c.deadlines.Latest // Only attempts use up the total timeout.
	_ = c.deadlines.Run(ctx, c.deadlines.End, func(until context.Context) error {
		admitted = c.waitForGates(ctx, until, w, a, number)
		return nil
	})
	if admitted {
		c.deadlines.End = c.deadlines.End.Within(a.start.Add(-w.spent), c.totalTimeout, deadline.Total)
	}
	return admitted
}

// waitForGates asks the gates at each of the call's turns, as long as until lasts.
func (c *call) waitForGates(ctx, until context.Context, w *waiter, a *attempt, number int) (admitted bool) {
	p := c.pipeline
	p.waiters.n.Add(1)
	defer p.waiters.n.Add(-1)

	place := p.waiters.queue.NewPlace(steps.KeyOf(ctx))
	defer place.Leave()
	last, hasLine := place.Line()
	turn := p.waiters.queue.NewTurn(number, w.lastTurn, c.attemptTimeout > 0 || c.totalTimeout > 0 || c.adaptiveTimeout != nil)
	goesOn := !hasLine || place.WaitForFront(until, last)
	if goesOn {
		turn.Join(ctx)
	}
	var since clock.Instant // When it first waited aside.
	for goesOn && turn.Wait(until) {
		if c.askOnTurn(ctx, a, number, turn) {
			w.lastTurn = turn
			return true
		}
		if a.result.Outcome != policy.Refused || !mayPass(a.err) {
			turn.Leave()
			return false
		}
		last = waiting.Refusal{
			By: a.refusal, Err: a.err, Lasts: policy.Judge(ctx, a.err).RetryAfter,
			IsStop: errors.Is(a.err, ErrDisabled) || errors.Is(a.err, breaker.ErrOpen),
		}
		if last.IsStop || refusesAll(a.err) {
			turn.Refused(last)
			continue
		}
		// One tenant's limit must not hold up the others, so this call waits aside.
		turn.Leave()
		refusedAt, lasts := clock.Now(), last.Lasts
		if errors.Is(a.err, steps.ErrKeyLimited) {
			lasts = min(lasts, waiting.MaxPoll) // An Update may end it sooner.
			if !place.WaitForFront(until, last) {
				break
			}
		}
		since = cmp.Or(since, clock.Now())
		spread := rand.N(min(clock.Latency(since)/16, time.Second) + 1)
		if !clock.Sleep(until, max(lasts-clock.Now().Sub(refusedAt), 0)+time.Millisecond+spread) {
			break
		}
		turn.Join(ctx)
	}

	*a = attempt{claim: claim{plan: c.plan, ctx: ctx, number: number}}
	ended := c.deadlines.End.Explain(check.Ended(until))
	if last.Err == nil {
		last = p.waiters.queue.LastRefusal()
	}
	if last.Err != nil {
		return a.refuse(last.By, &waitError{ended, last.Err})
	}
	return a.abandon(policy.Judge(ctx, ended).Outcome, ended)
}

func (c *call) askOnTurn(ctx context.Context, a *attempt, number int, turn *waiting.Turn) (admitted bool) {
	returned := false
	defer func() {
		if !returned { // A gate panicked.
			turn.Leave()
		}
	}()
	c.plan, *a = c.pipeline.plan.Load(), attempt{} // An Update may be what ends the wait.
	admitted, returned = c.askGates(ctx, a, number, clock.Now()), true
	if admitted {
		a.ctx = turn.Admitted(a.ctx)
	}
	return admitted
}

// mayPass is false for the refusal of a Gate that says it will never admit the call.
func mayPass(refusal error) bool {
	outcome := policy.Judge(context.Background(), errors.Unwrap(refusal)).Outcome
	return outcome != policy.Denied && outcome != policy.Ignored
}

func refusesAll(refusal error) bool {
	return errors.Is(refusal, bulkhead.ErrFull) || errors.Is(refusal, ratelimit.ErrLimited) && !errors.Is(refusal, steps.ErrKeyLimited)
}

// A waitError is the end of a wait, and the refusal that caused the wait.
type waitError struct{ ended, refusal error }

func (e *waitError) Error() string   { return e.ended.Error() + " while waiting: " + e.refusal.Error() }
func (e *waitError) Unwrap() []error { return []error{e.refusal, e.ended} }

// mayRetryWaiting is mayRetry for a call that waits. The queue takes the place of
// the breaker's veto and of the budget, and a refusal further down is retried too.
func (c *call) mayRetryWaiting(ctx context.Context, w *waiter) bool {
	now, result := clock.Now(), c.result
	if result.Outcome == policy.Refused {
		result.Outcome = policy.Failed
	}
	if !c.retries || !result.Retryable() {
		return false
	}
	if end := c.deadlines.End; end != c.deadlines.Latest {
		w.spent = c.totalTimeout - end.Left(now)
	}
	var err error
	c.schedule, err = c.retrier.Next(ctx, c.schedule, steps.Failure{Result: result, Attempts: c.attempts, Left: c.deadlines.Latest.Left(now), IsPaced: true})
	c.schedule.Wait = max(c.schedule.Wait, w.lastTurn.LeastWait())
	if c.attempts >= c.maxAttempts {
		err = retry.ErrMaxAttempts
	}
	if err == nil && c.totalTimeout > 0 && w.spent >= c.totalTimeout {
		err = retry.ErrNoTime
	}
	if err != nil {
		c.stop(ctx, policy.NotRefused, err)
	}
	return err == nil
}

// Ready returns nil once a call made with ctx would be admitted, so that a consumer
// can pause before it takes a message. It reserves nothing, so make the call itself
// with [policy.WithWaiting]. If ctx ends first, the error matches both the
// context's and the refusal.
//
// A Gate of your own is asked with Acquire, and released at once as Refused.
func (p *Pipeline) Ready(ctx context.Context) error {
	if p == nil || p.plan.Load() == nil {
		return errNilPipeline
	}
	if ctx == nil {
		return check.ErrNilContext
	}
	p.waiters.n.Add(1)
	defer p.waiters.n.Add(-1)

	var refusal error
	for poll := time.Millisecond; ctx.Err() == nil; poll = min(2*poll, waiting.MaxPoll) {
		c := call{plan: p.plan.Load(), waits: true}
		var a attempt
		switch admitted := c.askGates(ctx, &a, 1, c.deadlines.Start(ctx, deadline.Limits{})); {
		case admitted:
			if a.abandon(policy.Refused, nil); p.waiters.queue.MayTake(!c.breakersAreClosed()) {
				return nil
			}
		case a.result.Outcome == policy.Ignored || !mayPass(a.err):
			return &Error{Pipeline: p.name, Reason: a.err}
		case a.result.Outcome == policy.Refused:
			refusal = a.err
		}
		clock.Sleep(ctx, poll/2+rand.N(poll/2))
	}
	if refusal != nil {
		return &Error{Pipeline: p.name, Reason: &waitError{check.Ended(ctx), refusal}}
	}
	return &Error{Pipeline: p.name, Reason: check.Ended(ctx)}
}
