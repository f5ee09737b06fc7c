package metrics

import (
	"cmp"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/breaker"
	"github.com/seawall-go/seawall/bulkhead"
	"github.com/seawall-go/seawall/policy"
	"github.com/seawall-go/seawall/replica"
)

// A Sink takes one value, with those of its Metric's labels other than [Pipeline].
type Sink func(m *Metric, value float64, labels ...string)

// Read sends the values of one Pipeline.
func (send Sink) Read(s *seawall.Snapshot) {
	send.traffic(s)
	send.policies(s)
	if l := s.Latency; l != nil && l.Samples > 0 {
		send(recentLatency, l.P50.Seconds(), "50")
		send(recentLatency, l.P95.Seconds(), "95")
		send(recentLatency, l.P99.Seconds(), "99")
	}
	if s.Replicas != nil {
		send.replicas(s.Replicas)
	}
}

// ReadFleet sends the values of a fleet.
func (send Sink) ReadFleet(fleet seawall.FleetStatus) {
	send(fleetInTouch, oneIf(fleet.InTouch))
	if !fleet.LastContact.IsZero() {
		send(fleetInstances, float64(fleet.Instances))
	}
}

// ifSet leaves out a limit that does not exist, which a zero would misstate.
func (send Sink) ifSet(m *Metric, value float64) {
	if value > 0 {
		send(m, value)
	}
}

func (send Sink) traffic(s *seawall.Snapshot) {
	for outcome, n := range s.Calls {
		if outcome != policy.Panicked { // Such a call never returns.
			send(calls, float64(n), outcome.String())
		}
	}
	for outcome, n := range s.Attempts {
		send(attempts, float64(n), outcome.String())
	}
	for reason, n := range s.Refusals {
		send(refusals, float64(n), reason.String())
	}
	for reason, n := range s.Delays {
		send(delays, float64(n), reason.String())
	}
	send(retries, float64(s.Retries))
	send(hedges, float64(s.Hedges))
	send(degraded, float64(s.Degraded))
	send(disabled, oneIf(s.Disabled))
	send(waiting, float64(s.Waiting))
}

func (send Sink) policies(s *seawall.Snapshot) {
	if t := s.Timeout; t != nil {
		send(totalTimeout, t.Config.Total.Seconds())
		send.ifSet(attemptTimeout, t.Attempt.Seconds())
	}
	if r := s.Retry; r != nil {
		send(budgetTokens, r.Tokens)
	}
	if h := s.Hedge; h != nil {
		send.ifSet(hedgeDelay, h.Delay.Seconds())
	}
	if b := s.Breaker; b != nil {
		for state := range breaker.ForcedOpen + 1 {
			send(breakerState, oneIf(state == b.State), state.String())
		}
		send(BreakerTrips, float64(b.Trips))
		send.ifSet(breakerAdmitted, b.Admitting)
	}
	if l := s.RateLimit; l != nil {
		if l.Config.Rate > 0 {
			send(rateLimit, min(l.Config.Rate, cmp.Or(l.Lease.Rate, l.Config.Rate)))
			send(rateTokens, l.Tokens)
		}
		send(rateWaiting, float64(l.Waiting))
		send(rateKeys, float64(l.Keys))
	}
	if b := s.Bulkhead; b != nil {
		send.ifSet(bulkheadLimit, float64(b.Limit))
		send(bulkheadInFlight, float64(b.InFlight))
		send(bulkheadQueued, float64(b.Queued))
		if b.Config.MaxConcurrent == 0 {
			send.adaptiveBulkhead(b)
		}
	}
}

func (send Sink) adaptiveBulkhead(b *bulkhead.Snapshot) {
	for state := range bulkhead.Shedding + 1 {
		send(bulkheadState, oneIf(state == b.State), state.String())
	}
	if b.Reason != "" { // One of a few fixed phrases.
		send(bulkheadReason, 1, b.Reason)
	}
	send.ifSet(bulkheadBaseline, b.Baseline.Seconds())
	send.ifSet(bulkheadTarget, b.Target.Seconds())
}

// mostMembers bounds the series of one replica set.
const mostMembers = 20

func (send Sink) replicas(s *replica.Snapshot) {
	for state := range replica.Out + 1 {
		send(replicaMembers, float64(s.Count(state)), state.String())
	}
	for _, m := range s.Worst(mostMembers) {
		send(replicaState, 1, m.Name, m.State.String())
	}
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}
