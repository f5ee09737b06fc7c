package seawall

import (
	"github.com/seawall-go/seawall/internal/route"
	"github.com/seawall-go/seawall/internal/steps"
	"github.com/seawall-go/seawall/policy"
)

// Inbound is for a request that this process serves, on a route such as a path or
// a method's name. The HTTP middleware and the gRPC interceptors pass it. It
// implies [AtMostOnce], and changes two policies:
//
//   - A breaker counts the call only if its thresholds are set, so that one
//     broken route cannot shut out the others.
//   - A bulkhead also sees the requests that wait for a processor, and learns
//     from callers that hang up after far longer than their route usually takes.
func Inbound(routeName string) CallOption {
	return CallOption{traits: traits{atMostOnce: true, inbound: true, route: route.SlotOf(routeName)}}
}

// measureRoute compares an inbound attempt with the others on its route.
func (a *claim) measureRoute(result *policy.Result) {
	outcome := result.Outcome
	unanswered := outcome == policy.Canceled || outcome == policy.TimedOut || outcome == policy.Expired
	if result.Latency > 0 && (unanswered || outcome.IsSuccess()) {
		if unanswered {
			result.Overdue = a.route.IsOverdue(result.Latency)
		} else {
			result.Overdue = a.ctx.Err() != nil
		}
		a.route.Record(a.start.Add(result.Latency), result.Latency, !unanswered)
	}
}

// isHurried reports whether a's deadline is that of a request being served, whose
// caller is in a hurry. Anyone can send a server a short deadline, so it must
// teach the policies nothing.
func (a *claim) isHurried() bool {
	return a.plan.timesAll && (!a.deadline.IsOurs() || a.deadline.IsShortened()) && steps.IsHurried(a.ctx)
}
