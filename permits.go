package seawall

import (
	"context"
	"time"

	"github.com/seawall-go/seawall/internal/clock"
	"github.com/seawall-go/seawall/internal/deadline"
	"github.com/seawall-go/seawall/policy"
)

// permits are what one attempt holds. They go back to the policies that gave
// them, even if an Update has since removed those.
type permits struct {
	plan                    *plan
	start                   clock.Instant // When admission ended.
	allowed                 time.Duration // From then to the attempt's deadline, whoever set it. Zero is none.
	breaker, bulkhead       policy.Permit
	hasBreaker, hasBulkhead bool
	ownTimeout              bool // Such a call is of another kind, and teaches the timeout nothing.
	gates                   []policy.Permit
}

func (h *permits) passGates(ctx context.Context, deadlines *deadline.Call) error {
	returned := false
	defer func() {
		if !returned { // A gate panicked.
			h.giveBack(&policy.Result{Outcome: policy.Refused})
		}
	}()
	err := deadlines.Run(ctx, deadlines.End, func(ctx context.Context) error {
		for _, gate := range h.plan.gates {
			permit, err := gate.Acquire(ctx)
			if err != nil {
				return policy.Shed(err)
			}
			h.gates = append(h.gates, permit)
		}
		return nil
	})
	returned, h.start = true, clock.Now()
	return err
}

// allow notes the attempt's deadline.
func (h *permits) allow(deadline clock.Instant) {
	if deadline != clock.Never {
		h.allowed = deadline.Sub(h.start)
	}
}

// answered tells the policies that the dependency has begun an answer which may last.
func (h *permits) answered(latency time.Duration) {
	if h.hasBreaker {
		h.breaker = h.plan.breaker.Answered(h.breaker, latency)
	}
	if h.hasBulkhead {
		h.bulkhead = h.plan.bulkhead.Answered(h.bulkhead, latency, h.allowed)
	}
}

// release tells every policy how an attempt that ran has ended.
func (h *permits) release(result *policy.Result) {
	p := h.plan
	result.Timeout = h.allowed
	p.pipeline.counters.attempts[result.Outcome].Add(1)
	if result.Outcome.IsSuccess() {
		if p.budget != nil {
			p.budget.Earn()
		}
		if p.latency != nil {
			p.latency.Record(result.Latency)
		}
	}
	if p.timeoutAdapts && !h.ownTimeout {
		p.timeout.Record(*result)
	}
	h.giveBack(result)
}

func (h *permits) giveBack(result *policy.Result) {
	if len(h.gates) > 0 {
		defer releaseGates(h.plan.gates, h.gates, *result)
	}
	if h.hasBulkhead {
		// A closure, because copying the arguments aside costs as much as the release.
		defer func() { h.plan.bulkhead.Release(h.bulkhead, *result) }()
	}
	// The breaker goes first, so that whoever takes the slot sees if it opened.
	if h.hasBreaker {
		h.plan.breaker.Release(h.breaker, *result)
	}
}

// releaseGates defers, so that one gate's panic loses no other's permit.
func releaseGates(gates []policy.Gate, held []policy.Permit, result policy.Result) {
	for i, permit := range held {
		defer gates[i].Release(permit, result)
	}
}
