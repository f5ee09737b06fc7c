package seawall

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/seawall-go/seawall/breaker"
	"github.com/seawall-go/seawall/bulkhead"
	"github.com/seawall-go/seawall/internal/base/check"
	"github.com/seawall-go/seawall/internal/base/clock"
	"github.com/seawall-go/seawall/internal/base/deadline"
	"github.com/seawall-go/seawall/internal/base/grace"
	"github.com/seawall-go/seawall/internal/rules/waiting"
	"github.com/seawall-go/seawall/internal/steps"
	"github.com/seawall-go/seawall/policy"
	"github.com/seawall-go/seawall/ratelimit"
	"github.com/seawall-go/seawall/retry"
)

// This file is all that differs for a call made with policy.WithWaiting. It asks
// the same gates as any call, without queueing in them, when it has a turn of the
// Pipeline's waiting.Queue.

const (
	defaultPatience = 10 * time.Second
	// After a call that does not wait, those that do leave room for more for this long.
	giveWayFor = time.Minute
)

// waiters are a Pipeline's waiting calls.
type waiters struct {
	queue waiting.Queue
	n     atomic.Int64
	// Of the calls that succeeded or were refused: those that waited, and the others.
	own, others           atomic.Int64
	giveWayUntil, readyAt atomic.Int64 // Instants.
}

func (w *waiters) count() int { return int(w.n.Load()) }

func (p *Pipeline) startWaiters() { p.waiters.queue.Start(&p.counters.attempts[policy.Succeeded]) }

// isWaiting is false inside the function of a waiting call, which holds a turn already.
func (p *Pipeline) isWaiting(ctx context.Context) bool {
	return policy.IsWaiting(ctx) && !p.waiters.queue.IsInside(ctx) && grace.Stop(ctx).Err() == nil
}

// A waiter is what a waiting call keeps between its attempts.
type waiter struct {
	*waiting.Call
	spent     time.Duration // Of the total timeout.
	result    policy.Result
	isCounted bool // The latest attempt used one up.
	stop      error
}

// loopWaiting is loop for a call that waits.
func (c *call) loopWaiting(ctx context.Context, a *attempt, execute, discard func()) error {
	all := &c.pipeline.waiters
	all.n.Add(1)
	defer all.n.Add(-1)
	until, cancel := grace.Until(ctx)
	defer cancel()
	w := waiter{Call: all.queue.NewCall(c.now)}
	defer w.Leave()
	for {
		c.deadlines.End = c.deadlines.Latest // Only attempts use up the total timeout.
		if c.deadlines.Run(until, c.deadlines.End, func(until context.Context) error { return c.admitWaiting(ctx, until, &w, a) }) == nil {
			c.executeOnTurn(&w, a, execute)
		}
		if a.err == nil {
			all.own.Add(1)
			return c.success()
		}
		if c.note(ctx, a); !a.ran || !c.mayRetryWaiting(ctx, &w) {
			return c.failure(ctx)
		}
		discard()
		*a = attempt{}
		if waiting.HeldUp(ctx); !c.backOff(until) {
			return c.failure(ctx)
		}
	}
}

// admitWaiting asks the gates at each of the call's turns, as long as until lasts. It returns a.err.
func (c *call) admitWaiting(ctx, until context.Context, w *waiter, a *attempt) error {
	queue, key, since := &c.pipeline.waiters.queue, steps.KeyOf(ctx), clock.Now()
	last, leaveLine := queue.Line(until, key, waiting.Refusal{})
	defer func() {
		if leaveLine != nil {
			leaveLine()
		}
		if d := clock.Latency(since); last.Err != nil || d >= time.Second { // A batch's items all wait a little.
			c.waited(ctx, cmp.Or(last.By, policy.ByPace), d)
		}
	}()
	for {
		w.MaxAttempts, w.Patience = c.maxAttempts, cmp.Or(valueOf(c.given.Retry).Patience, defaultPatience)
		w.Kind = waiting.Kind{RunsOnce: c.atMostOnce || !c.retries || c.maxAttempts == 1, Key: key}
		ahead := w.Wait(until, last)
		if *a = (attempt{claim: claim{plan: c.plan, ctx: ctx}}); last.Err == nil {
			last = ahead
		}
		if until.Err() != nil {
			c.endWait(until, a, last)
			return a.err
		}
		c.plan = c.pipeline.plan.Load() // An Update may be what ends the wait.
		if c.askBehindOthers(ctx, a) && c.watchWrites(a) {
			return nil
		}
		if !mayPass(a) {
			return a.err
		}
		last = waiting.Refusal{By: a.refusal, Err: a.err}
		poll := min(max(w.Patience/400, time.Millisecond), waiting.MaxPoll)
		lasts := policy.Judge(ctx, a.err).RetryAfter
		if errors.Is(a.err, ErrDisabled) || errors.Is(a.err, breaker.ErrOpen) {
			queue.Restart()
			lasts = 0 // It may end sooner.
		}
		switch {
		case errors.Is(a.err, steps.ErrKeyLimited): // One tenant's limit must not hold up the others.
			if w.Leave(); leaveLine == nil {
				_, leaveLine = queue.Line(until, key, last)
			} else {
				clock.Sleep(until, min(max(lasts, time.Millisecond), waiting.MaxPoll))
			}
		case c.refusesAll(a):
			last.Lasts = min(cmp.Or(lasts, poll), poll)
		default: // Nor must a refusal of one route, or of one call.
			w.Leave()
			waiting.HeldUp(ctx)
			clock.Sleep(until, lasts+time.Millisecond+rand.N(min(poll*time.Duration(c.pipeline.waiters.count()), time.Second)))
		}
	}
}

// refusesAll is false for a breaker and an adaptive bulkhead, which tell routes apart, and for a Gate of the user's own.
func (c *call) refusesAll(a *attempt) bool {
	isAdaptive := a.refusal == policy.ByBulkhead && valueOf(c.given.Bulkhead).MaxConcurrent == 0
	return errors.Is(a.err, ErrDisabled) || errors.Is(a.err, ratelimit.ErrLimited) || errors.Is(a.err, bulkhead.ErrFull) && !isAdaptive
}

// askBehindOthers asks with Background priority if calls that do not wait use the
// gates too, as those of another Pipeline may use Config.Gates.
func (c *call) askBehindOthers(ctx context.Context, a *attempt) (admitted bool) {
	all, calls, now := &c.pipeline.waiters, &c.pipeline.counters.calls, clock.Now()
	if others := int64(calls[policy.Succeeded].Load()+calls[policy.Refused].Load()) - all.own.Load(); others > all.others.Load() {
		all.others.Store(others)
		all.giveWayUntil.Store(int64(now.Add(giveWayFor)))
	}
	if len(c.given.Gates) == 0 && int64(now) >= all.giveWayUntil.Load() || policy.PriorityOf(ctx) != policy.Normal {
		return c.askGates(ctx, a, c.attempts+1, now)
	}
	admitted = c.askGates(policy.WithPriority(ctx, policy.Background), a, c.attempts+1, now)
	a.ctx = policy.WithPriority(a.ctx, policy.Normal)
	return admitted
}

// mayPass reports whether a was refused by a gate that may admit it later.
func mayPass(a *attempt) bool {
	outcome := policy.Judge(context.Background(), errors.Unwrap(a.err)).Outcome
	return a.result.Outcome == policy.Refused && outcome != policy.Denied && outcome != policy.Ignored
}

// endWait fills in an attempt that never got its turn.
func (c *call) endWait(until context.Context, a *attempt, last waiting.Refusal) {
	ended := c.deadlines.End.Explain(check.Ended(until))
	if outcome := policy.Judge(until, ended).Outcome; last.Err == nil || outcome == policy.Canceled {
		a.abandon(outcome, ended)
	} else {
		a.refuse(last.By, fmt.Errorf("%w while waiting: %w", ended, last.Err))
	}
}

func (c *call) executeOnTurn(w *waiter, a *attempt, execute func()) {
	a.ctx = w.Admitted(a.ctx)
	c.deadlines.End = c.deadlines.End.Within(a.start.Add(-w.spent), c.totalTimeout, deadline.Total)
	c.pipeline.waiters.n.Add(-1)
	defer c.pipeline.waiters.n.Add(1)
	execute()

	result := a.result
	if result.Latency = clock.Latency(a.start); a.deadline.At != clock.Never {
		result.Timeout = a.deadline.At.Sub(a.start)
	}
	isFree := result.Unsent || result.RetryAfter > 0 || result.Unavailable
	if result.Outcome == policy.Refused { // Further down, so it is worth a retry.
		result.Outcome, isFree = policy.Failed, true
	}
	result.NoRetry = result.NoRetry || !c.retries || c.maxAttempts == 1
	if w.isCounted, w.stop = w.Done(result, isFree); w.isCounted {
		w.spent += result.Latency - a.gained
	}
	w.result = result
}

// mayRetryWaiting is mayRetry for a call that waits. The queue takes the place of
// the breaker's veto and of the budget.
func (c *call) mayRetryWaiting(ctx context.Context, w *waiter) bool {
	switch {
	case c.maxAttempts == 1 && c.result.Retryable():
		c.reason = retry.ErrMaxAttempts
	case !w.result.Retryable():
		return false
	case w.stop != nil:
		c.reason = w.stop
	case c.totalTimeout > 0 && w.spent >= c.totalTimeout:
		c.reason = retry.ErrNoTime
	default:
		c.schedule, c.reason = c.retrier.Next(ctx, c.schedule, steps.Failure{
			Result: w.result, Attempts: c.attempts, Left: c.deadlines.Latest.Left(clock.Now()), IsPaced: true, IsFree: !w.isCounted,
		})
	}
	return c.reason == nil
}

// Ready returns nil once a call made with ctx would be admitted, so that a consumer
// can pause before it takes a message. While only a probe is wanted, it lets one
// consumer a second go on. It reserves nothing, so make the call itself with
// [policy.WithWaiting]. If ctx ends first, the error matches both the context's and
// the refusal.
//
// A Gate of your own is asked with Acquire, and released at once as Refused.
func (p *Pipeline) Ready(ctx context.Context) error {
	if p == nil || p.plan.Load() == nil {
		return errNilPipeline
	}
	if ctx == nil {
		return check.ErrNilContext
	}
	all := &p.waiters
	all.n.Add(1)
	defer all.n.Add(-1)

	var refusal error
	for poll := time.Millisecond; grace.Stop(ctx).Err() == nil; poll = min(2*poll, waiting.MaxPoll) {
		c, a := call{plan: p.plan.Load(), waits: true}, attempt{}
		now := c.deadlines.Start(ctx, deadline.Limits{})
		switch {
		case c.askBehindOthers(ctx, &a):
			a.abandon(policy.Refused, nil)
			at := all.readyAt.Load()
			if !all.queue.IsPaused() && c.breakersAreClosed() || int64(now) >= at && all.readyAt.CompareAndSwap(at, int64(now.Add(time.Second))) {
				return nil
			}
		case mayPass(&a):
			refusal = a.err
		case a.result.Outcome == policy.Refused || a.result.Outcome == policy.Ignored:
			return &Error{Pipeline: p.name, Reason: a.err}
		}
		clock.Sleep(ctx, poll/2+rand.N(poll/2))
	}
	ended := check.Ended(grace.Stop(ctx))
	if refusal != nil {
		ended = fmt.Errorf("%w while waiting: %w", ended, refusal)
	}
	return &Error{Pipeline: p.name, Reason: ended}
}
