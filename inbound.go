package seawall

import (
	"slices"

	"github.com/seawall-go/seawall/internal/rules/route"
	"github.com/seawall-go/seawall/internal/steps"
)

// Inbound is for a request that this process serves, on a [Route]. The HTTP
// middleware and the interceptors do this themselves. The function runs at most
// once, and two policies change:
//
//   - A breaker counts the call only if its thresholds are set, so that one
//     broken route cannot shut out the others.
//   - An adaptive bulkhead has a lower target, takes a caller who hangs up for a
//     timeout, and also sees the requests that wait for a processor.
func Inbound(routeName string) CallOption {
	return CallOption{traits: traits{atMostOnce: true, inbound: true, route: route.IDOf(routeName)}}
}

// forServer returns the plan for requests that this process serves.
func (p *plan) forServer() *plan {
	served := *p
	served.gates, served.isServer, served.retries, served.retrier, served.hedger = slices.Clone(p.gates), true, false, nil, nil
	for i, g := range p.gates {
		if own, ok := g.Gate.(interface{ ForServer() steps.Gate }); ok {
			served.gates[i].Gate = own.ForServer()
		}
	}
	return &served
}

// isHurried reports whether a's deadline is that of a request being served, whose
// caller is in a hurry. Anyone can send a server a short deadline, so it must
// teach the policies nothing.
func (a *claim) isHurried() bool {
	return a.plan.timesAll && (!a.deadline.IsOurs() || a.deadline.IsShortened()) && steps.IsHurried(a.ctx)
}
