package seawall

import (
	"context"
	"errors"
	"time"

	"github.com/seawall-go/seawall/internal/base/check"
	"github.com/seawall-go/seawall/internal/base/clock"
	"github.com/seawall-go/seawall/internal/base/deadline"
	"github.com/seawall-go/seawall/internal/rules/balance"
	"github.com/seawall-go/seawall/internal/rules/race"
	"github.com/seawall-go/seawall/internal/rules/route"
	"github.com/seawall-go/seawall/internal/steps"
	"github.com/seawall-go/seawall/policy"
	"github.com/seawall-go/seawall/ratelimit"
)

// An attempt is one pass through admit and execute. They fill it in place,
// because copying it would cost as much as the policies do. It must not point to
// its call, or Hold would move every call to the heap.
type attempt struct {
	claim
	isHedge bool
	ran     bool
	refusal policy.Refusal
	result  policy.Result
	err     error
	writes  writes
	held    *Attempt // Set while Hold keeps the attempt's context.
}

// A claim is the part of an attempt that its release needs, and so all that Hold
// moves to the heap.
type claim struct {
	plan     *plan           // Its gates get the permits back, even after an Update.
	ctx      context.Context // The caller's, with any values that the gates added.
	number   int
	start    clock.Instant // When admission ended.
	deadline deadline.Deadline
	gained   time.Duration // What Progress added to its deadline.
	permits  permits
	pick     balance.Pick // Its member, if the call has a replica.Set.
	loss     *race.Loss   // Set if it is one of a hedged call's.
	slot     route.Slot
	adapts   bool // The adaptive timeout measures it.
}

// mayStart checks the kill switch, the race and the total timeout.
func (c *call) mayStart(a *attempt) bool {
	if off := c.pipeline.off.Load(); off != nil {
		return a.refuse(policy.ByKillSwitch, off)
	}
	if a.hasLost() {
		return a.abandon(policy.Canceled, context.Canceled)
	}
	if a.start >= c.deadlines.End.At {
		return a.abandon(policy.Expired, c.deadlines.Missed(a.start))
	}
	return true
}

// mayWait returns how long a may wait for admission. A hedge that had to queue
// would only add to the overload, and a call that waits leaves the gates' queues
// to those that do not.
func (c *call) mayWait(a *attempt) time.Duration {
	if a.isHedge || c.waits {
		return 0
	}
	return c.deadlines.End.Left(a.start)
}

// noteWait starts a's time again, after it waited at a gate.
func (c *call) noteWait(a *attempt, g *gate) {
	asked := a.start
	if a.start = clock.Now(); !a.isHedge { // Hedges run beside each other, and do not queue.
		c.waited(a.ctx, g.refusal, a.start.Sub(asked))
	}
}

// admitCustom asks a gate of the user's own, which may panic, and which learns of
// the total timeout only from its context.
func (c *call) admitCustom(a *attempt, g *gate, r steps.Request) (admission steps.Admission, err error) {
	returned := false
	defer func() {
		if !returned {
			a.abandon(policy.Panicked, nil)
		}
	}()
	ask := func(ctx context.Context) (err error) {
		admission, err = g.Admit(ctx, r)
		return err
	}
	if a.loss == nil {
		err = c.deadlines.Run(a.ctx, c.deadlines.End, ask)
	} else {
		err = c.runRacing(a, c.deadlines.End, ask)
	}
	returned = true
	return admission, err
}

// refuse ends an attempt that a policy did not admit, or whose caller cancelled
// while it waited. One whose deadline passed in a queue was still refused.
func (a *attempt) refuse(by policy.Refusal, err error) (admitted bool) {
	if (by == policy.ByRateLimit || by == policy.ByGate) && errors.Is(err, ratelimit.ErrCost) {
		return a.abandon(policy.Ignored, err)
	}
	if a.ctx.Err() != nil {
		if policy.Judge(a.ctx, err).Outcome == policy.Canceled {
			return a.abandon(policy.Canceled, check.Ended(a.ctx))
		}
		err = policy.Shed(err)
	}
	a.refusal = by
	return a.abandon(policy.Refused, err)
}

// abandon ends an attempt that never ran, which says nothing about the dependency.
func (a *attempt) abandon(outcome policy.Outcome, err error) (admitted bool) {
	if a.permits.count > 0 {
		a.giveBack(&policy.Result{Outcome: policy.Refused, Attempt: a.number})
	}
	a.result.Outcome, a.err = outcome, err
	return false
}

// setDeadline starts the attempt timeout. Calls with their own timeout are not
// measured by an adaptive one.
func (c *call) setDeadline(a *attempt) {
	if a.adapts = c.adaptiveTimeout != nil && !c.ownTimeout; a.adapts {
		a.deadline = c.adaptiveTimeout.Deadline(c.deadlines.End, a.start)
	} else {
		a.deadline = c.deadlines.End.Within(a.start, c.attemptTimeout, deadline.Attempt)
	}
}

// judge fills in the result of an attempt whose function returned err.
func (c *call) judge(a *attempt, err error) {
	if err == nil {
		if a.result.Outcome = policy.Succeeded; !c.holds {
			a.result.Latency = a.timeSuccess()
		}
		return
	}
	a.err = c.classified(err)
	a.result = policy.Judge(a.caller(), a.err)
	c.judgeWrites(a)
	a.result.Latency, a.result.Unavailable = clock.Latency(a.start), steps.IsUnavailable(a.err)
}

// timeSuccess returns the latency, or mostly zero if no policy needs every one: a
// second reading of the clock is much of what a success costs.
func (a *claim) timeSuccess() time.Duration {
	if a.plan.timesAll || a.pick.Member != nil || a.plan.isServer || a.plan.pipeline.sampler.DueAt(a.start) {
		return clock.Latency(a.start)
	}
	return 0
}

// finish runs when the function has returned or panicked.
func (a *attempt) finish() {
	if a.held == nil {
		a.release(&a.result)
	} else {
		a.finishHeld()
	}
}

// answered counts the success of an attempt whose work goes on.
func (a *claim) answered(latency time.Duration) {
	result := policy.Result{Latency: latency}
	a.measure(&result)
	if a.pick.Member != nil {
		a.pick.Answered(result, a.start)
	}
	for i := range a.permits.count {
		permit := a.permits.at(i)
		*permit = a.plan.gates[i].Answered(*permit, result)
	}
}

// release tells every policy how an attempt that ran has ended.
func (a *claim) release(result *policy.Result) {
	a.measure(result)
	a.plan.pipeline.counters.attempts.add(result.Outcome)
	if a.pick.Member != nil && a.pick.Release(*result, a.start) {
		// One member's failure says nothing of the dependency.
		ignored := *result
		ignored.Outcome, ignored.Overdue = policy.Ignored, false
		ignored.Unavailable = result.Unavailable || result.Outcome == policy.Refused
		a.giveBack(&ignored)
		return
	}
	a.giveBack(result)
}

// measure completes result, and gives it to the policies that are not gates,
// unless they had it when the attempt answered.
func (a *claim) measure(result *policy.Result) {
	if result.Attempt = a.number; a.deadline.At != clock.Never {
		if result.Timeout = a.deadline.At.Sub(a.start); a.isHurried() {
			result.Timeout = a.plan.attemptLimit
		}
	}
	if result.Answered {
		return
	}
	a.compareWithRoute(result)
	p := a.plan
	if result.Outcome.IsSuccess() {
		if p.retrier != nil {
			p.retrier.Earn()
		}
		if p.latency != nil {
			p.latency.Record(result.Latency)
		}
	}
	if a.adapts {
		p.adaptiveTimeout.Record(*result)
	}
}

// compareWithRoute makes the one decision on whether a caller who left shows a timeout.
func (a *claim) compareWithRoute(result *policy.Result) {
	if result.Latency == 0 {
		return
	}
	usual := a.plan.pipeline.routes.Usual(a.slot)
	switch {
	case a.plan.isServer && (result.Outcome == policy.Canceled || a.ctx.Err() != nil):
		result.Overdue = usual.IsOverdue(result.Latency)
	case result.Outcome == policy.Expired:
		result.Overdue = usual.IsOverdue(result.Latency) && !steps.IsHurried(a.ctx)
	}
	if result.Outcome.IsSuccess() {
		usual.Record(a.start.Add(result.Latency), result.Latency)
	}
}

// giveBack releases the permits in the order of the gates, so that whoever takes
// the bulkhead's slot sees if the breaker opened.
func (a *claim) giveBack(result *policy.Result) { a.giveBackFrom(0, result) }

func (a *claim) giveBackFrom(i int, result *policy.Result) {
	gates := a.plan.gates[:a.permits.count]
	defer func() {
		if i < len(gates) { // That gate panicked.
			a.giveBackFrom(i+1, result)
		}
	}()
	for ; i < len(gates); i++ {
		gates[i].Release(*a.permits.at(i), *result)
	}
}

// permits is a list, with one for each gate passed, whose first few cost no allocation.
type permits struct {
	first [4]policy.Permit
	rest  []policy.Permit
	count int
}

func (p *permits) add(permit policy.Permit) {
	if p.count < len(p.first) {
		p.first[p.count] = permit
	} else {
		p.rest = append(p.rest, permit)
	}
	p.count++
}

func (p *permits) at(i int) *policy.Permit {
	if i < len(p.first) {
		return &p.first[i]
	}
	return &p.rest[i-len(p.first)]
}
