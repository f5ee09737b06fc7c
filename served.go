package seawall

import (
	"context"
	"time"

	"github.com/seawall-go/seawall/internal/base/clock"
	"github.com/seawall-go/seawall/internal/base/deadline"
	"github.com/seawall-go/seawall/internal/steps"
	"github.com/seawall-go/seawall/policy"
	"github.com/seawall-go/seawall/timeout"
)

// This file is a server's path through a Pipeline: one pass of the gates, and no loop.

func (p pipelineSteps) Admit(ctx context.Context, r steps.Inbound) (steps.Served, error) {
	c := call{plan: p.plan.Load().served, slot: p.routes.Find(r.Route)}
	limits := c.limits
	if c.attemptTimeout = c.attemptLimit; r.Total != 0 || r.Attempt != 0 {
		if err := c.setTimeouts(timeout.Config{Total: r.Total, Attempt: r.Attempt}, &limits); err != nil {
			return nil, err
		}
	}
	if ctx.Err() != nil {
		c.callerLeft(ctx)
		return nil, c.failure(ctx)
	}
	// The caller's deadline bounds only the wait, since a bulkhead would judge latency against it.
	now := c.deadlines.Start(context.Background(), limits)
	own := c.deadlines.End
	c.totalTimeout, c.deadlines.End = limits.Total, own.Within(now, r.Left, deadline.Total)
	var a attempt
	if !c.askGates(ctx, &a, 1, now) {
		if r.Left > 0 && clock.Now().Sub(now) >= r.Left { // The caller's own timeout ended the wait.
			a.result.Outcome, a.refusal = policy.Canceled, policy.NotRefused
		}
		c.note(ctx, &a)
		return nil, c.failure(ctx)
	}
	c.deadlines.End = own
	c.setDeadline(&a)
	s := &served{delays: c.delays}
	if s.claim, s.latest = a.claim, c.deadlines.Latest; a.deadline.At != clock.Never {
		s.deadline = c.deadlines.Time(a.deadline)
	}
	return s, nil
}

// served implements [steps.Served].
type served struct {
	Attempt
	delays map[policy.Refusal]time.Duration
}

func (s *served) Context() context.Context { return s.claim.ctx }
func (s *served) Usual() time.Duration     { return s.claim.plan.pipeline.routes.Usual(s.claim.slot).Get() }

func (s *served) Inject() error {
	if injector := s.claim.plan.chaos; injector != nil {
		return injector.Inject(s.claim.ctx)
	}
	return nil
}

func (s *served) Drop(outcome policy.Outcome) { s.end(policy.Result{Outcome: outcome}) }

func (s *served) End(err error, callerLeft bool) error {
	plan, ctx := s.claim.plan, s.claim.ctx
	if err == nil {
		s.end(policy.Result{})
		plan.pipeline.counters.calls.add(policy.Succeeded)
		return nil
	}
	c := call{plan: plan, attempts: 1, maybeSent: true, delays: s.delays}
	c.atMostOnce, c.err = true, plan.classified(s.explain(new(attempt), err))
	if c.result = policy.Judge(ctx, c.err); c.result.Outcome != policy.Denied && (callerLeft || ctx.Err() != nil) {
		c.result.Outcome = policy.Canceled
	}
	s.end(c.result)
	return c.failure(ctx)
}
