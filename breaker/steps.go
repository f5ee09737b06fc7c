package breaker

import (
	"context"

	"github.com/seawall-go/seawall/internal/base/clock"
	"github.com/seawall-go/seawall/internal/rules/route"
	"github.com/seawall-go/seawall/internal/steps"
	"github.com/seawall-go/seawall/policy"
)

type handle = steps.Handle[steps.Breaker]

// asSteps implements [steps.Breaker].
type asSteps struct{ *Breaker }

func (b asSteps) Admit(ctx context.Context, r steps.Request) (steps.Admission, error) {
	return b.admit(ctx, r)
}

func (b asSteps) Release(permit policy.Permit, result policy.Result) {
	b.release(ticketOf(permit), &result)
}

// Answered counts the success now, so that neither a streak of failures nor a
// probe waits for the end of a stream.
func (b asSteps) Answered(permit policy.Permit, result policy.Result) policy.Permit {
	if permit == 0 {
		return 0
	}
	t, next := ticketOf(permit), ordinary
	if t.kind <= tracked && b.owed.Load() > 0 && b.owed.Add(-1) >= 0 {
		result.Outcome, next = policy.Ignored, unproven
	}
	b.release(t, &result)
	switch {
	case t.kind == spared:
		return permit
	case t.kind == probe && !b.IsClosed():
		return 0
	case t.kind == probe:
		t.phase = phase(b.phase.Load())
	}
	t.kind = next
	return t.permit()
}

func (b asSteps) Refusal(slot route.Slot) error {
	if o := b.outage.Load(); o == nil || o.err.State == HalfOpen {
		return nil
	}
	cfg := b.lock()
	defer b.unlock()
	if o := b.outage.Load(); o != nil && o.err.State != HalfOpen && (!b.probes.byDefaultRule || !b.failures.routes.isWell(slot)) {
		return o.refusal(cfg)
	}
	return nil
}

func (b asSteps) IsClosed() bool {
	o := b.outage.Load()
	return o == nil || o.err.isRecovering || b.State() == Closed
}

func (b asSteps) ForServer() steps.Gate { return forServer{b} }

// forServer counts nothing unless thresholds are set. A server's failures come from
// some of its routes, and an open breaker would refuse all.
type forServer struct{ asSteps }

func (b forServer) Admit(ctx context.Context, r steps.Request) (steps.Admission, error) {
	if b.state() == Closed && !b.config.Load().hasThresholds() {
		return steps.Admission{}, nil
	}
	return b.admit(ctx, r)
}

func (b asSteps) Evidence() float64 {
	cfg := b.lock()
	defer b.unlock()
	switch {
	case b.state() != Closed && !b.recovery.isUnderWay():
		return 1
	case cfg.ConsecutiveFailures > 0:
		return min(float64(b.failures.attempts)/float64(cfg.ConsecutiveFailures), 1)
	case cfg.hasDefaultRule():
		return b.failures.evidence(clock.Now(), &b.pace)
	}
	return 0
}

func (b asSteps) Recover(reason string) {
	cfg := b.lock()
	defer b.unlock()
	switch state := b.state(); {
	case state == Closed:
		b.forget()
	case state != ForcedOpen && !b.recovery.isUnderWay():
		b.recover(cfg, reason)
	}
}
