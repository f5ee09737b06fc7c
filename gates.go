package seawall

import (
	"context"
	"errors"
	"slices"

	"github.com/seawall-go/seawall/breaker"
	"github.com/seawall-go/seawall/bulkhead"
	"github.com/seawall-go/seawall/internal/rules/route"
	"github.com/seawall-go/seawall/internal/steps"
	"github.com/seawall-go/seawall/policy"
	"github.com/seawall-go/seawall/ratelimit"
)

// A gate is a policy that admits attempts, with the name that its refusals get.
type gate struct {
	steps.Gate
	refusal  policy.Refusal
	isCustom bool
	// Set if the gate is one.
	breaker  steps.Breaker
	bulkhead steps.Bulkhead
}

// gateOf makes no difference between the Pipeline's own policy and a shared one.
func gateOf(given policy.Gate, refusal policy.Refusal) gate {
	g := gate{refusal: refusal}
	switch given := given.(type) {
	case *breaker.Breaker:
		g.breaker = steps.Of(given)
		g.Gate = g.breaker
	case *bulkhead.Bulkhead:
		g.bulkhead = steps.Of(given)
		g.Gate = g.bulkhead
	case *ratelimit.Limiter:
		g.Gate = steps.Of(given)
	default:
		g.Gate, g.isCustom = customGate{given}, true
	}
	return g
}

// notMade returns the error of one of our policies that its New did not make.
func notMade(g policy.Gate) error {
	switch g.(type) {
	case *breaker.Breaker, *bulkhead.Bulkhead, *ratelimit.Limiter:
		if _, err := g.Acquire(canceled(context.Background())); !errors.Is(err, context.Canceled) { // It admits nothing.
			return err
		}
	}
	return nil
}

// A customGate is a user's own [policy.Gate], which hears of an attempt only at its end.
type customGate struct{ policy.Gate }

func (g customGate) Admit(ctx context.Context, _ steps.Request) (steps.Admission, error) {
	permit, err := g.Acquire(ctx)
	return steps.Admission{Permit: permit, Waited: true}, policy.Shed(err)
}

func (customGate) Answered(permit policy.Permit, _ policy.Result) policy.Permit { return permit }

// openBreaker returns the refusal of the first breaker that is open, if any is.
func (p *plan) openBreaker(slot route.Slot) (policy.Refusal, error) {
	for i := range p.gates {
		if g := &p.gates[i]; g.breaker != nil {
			if err := g.breaker.Refusal(slot); err != nil {
				return g.refusal, err
			}
		}
	}
	return policy.NotRefused, nil
}

func (p *plan) breakersAreClosed() bool {
	return !slices.ContainsFunc(p.gates, func(g gate) bool { return g.breaker != nil && !g.breaker.IsClosed() })
}

// strained reports whether any bulkhead is short of room.
func (p *plan) strained() bool {
	return slices.ContainsFunc(p.gates, func(g gate) bool { return g.bulkhead != nil && g.bulkhead.Strained() })
}
