// Package seawallprom exposes a [seawall.Registry] as Prometheus metrics.
//
// The metrics are read from each Pipeline's Snapshot during a scrape, so they add
// nothing to a call. The only labels whose values you choose are the names of
// Pipelines and of members of a replica set, and none holds an error's text. The
// file alerts.yml, beside this package, has alert rules for them.
package seawallprom

import (
	"cmp"
	"errors"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/breaker"
	"github.com/seawall-go/seawall/bulkhead"
	"github.com/seawall-go/seawall/policy"
	"github.com/seawall-go/seawall/replica"
)

// NewCollector returns the metrics of every Pipeline in pipelines, present and
// future. To register two, tell them apart with [prometheus.WrapRegistererWith].
func NewCollector(pipelines *seawall.Registry) prometheus.Collector {
	return collector{pipelines}
}

type collector struct{ pipelines *seawall.Registry }

func (c collector) Describe(out chan<- *prometheus.Desc) {
	if c.pipelines == nil {
		out <- prometheus.NewInvalidDesc(errors.New("seawallprom: the Registry is nil; pass the one that holds your Pipelines"))
		return
	}
	for _, desc := range descriptions {
		out <- desc
	}
}

func (c collector) Collect(out chan<- prometheus.Metric) {
	for _, p := range c.pipelines.All() {
		s, w := p.Snapshot(), writer{out, p.Name()}
		w.traffic(&s)
		w.policies(&s)
		if s.Latency != nil {
			w.latency(s.Latency)
		}
		if s.Replicas != nil {
			w.replicas(s.Replicas)
		}
	}
	if fleet, joined := c.pipelines.Fleet(); joined {
		out <- fleetInTouch.sample(oneIf(fleet.InTouch))
		if !fleet.LastContact.IsZero() {
			out <- fleetInstances.sample(float64(fleet.Instances))
			out <- fleetLastContact.sample(float64(fleet.LastContact.UnixMilli()) / 1000)
		}
	}
}

// A writer sends the samples of one Pipeline.
type writer struct {
	out      chan<- prometheus.Metric
	pipeline string
}

func (w writer) send(f family, value float64) { w.out <- f.sample(value, w.pipeline) }

func (w writer) sendWith(f family, label string, value float64) {
	w.out <- f.sample(value, w.pipeline, label)
}

// sendIfSet leaves out a limit that does not exist, which a zero would misstate.
func (w writer) sendIfSet(f family, value float64) {
	if value > 0 {
		w.send(f, value)
	}
}

// Zeros are sent too, since rate() misses the first rise of a series that was absent.
func (w writer) traffic(s *seawall.Snapshot) {
	for outcome, n := range s.Calls {
		if outcome != policy.Panicked { // Such a call never returns.
			w.sendWith(calls, outcome.String(), float64(n))
		}
	}
	for outcome, n := range s.Attempts {
		w.sendWith(attempts, outcome.String(), float64(n))
	}
	for reason, n := range s.Refusals {
		w.sendWith(refusals, reason.String(), float64(n))
	}
	for reason, n := range s.Delays {
		w.sendWith(delays, reason.String(), float64(n))
	}
	w.send(retries, float64(s.Retries))
	w.send(hedges, float64(s.Hedges))
	w.send(degraded, float64(s.Degraded))
	w.send(disabled, oneIf(s.Disabled))
	w.send(waiting, float64(s.Waiting))
}

func (w writer) policies(s *seawall.Snapshot) {
	if t := s.Timeout; t != nil {
		w.send(totalTimeout, t.Config.Total.Seconds())
		w.sendIfSet(attemptTimeout, t.Attempt.Seconds())
	}
	if r := s.Retry; r != nil {
		w.send(budgetTokens, r.Tokens)
	}
	if h := s.Hedge; h != nil {
		w.sendIfSet(hedgeDelay, h.Delay.Seconds())
	}
	if b := s.Breaker; b != nil {
		for state := range breaker.ForcedOpen + 1 {
			w.sendWith(breakerState, state.String(), oneIf(state == b.State))
		}
		w.send(breakerTrips, float64(b.Trips))
		w.sendIfSet(breakerAdmitted, b.Admitting)
	}
	if l := s.RateLimit; l != nil {
		if l.Config.Rate > 0 {
			w.send(rateLimit, min(l.Config.Rate, cmp.Or(l.Lease.Rate, l.Config.Rate)))
			w.send(rateTokens, l.Tokens)
		}
		w.send(rateWaiting, float64(l.Waiting))
		w.send(rateKeys, float64(l.Keys))
	}
	if b := s.Bulkhead; b != nil {
		w.sendIfSet(bulkheadLimit, float64(b.Limit))
		w.send(bulkheadInFlight, float64(b.InFlight))
		w.send(bulkheadQueued, float64(b.Queued))
		if b.Config.MaxConcurrent == 0 {
			w.adaptiveBulkhead(b)
		}
	}
}

func (w writer) adaptiveBulkhead(b *bulkhead.Snapshot) {
	for state := range bulkhead.Shedding + 1 {
		w.sendWith(bulkheadState, state.String(), oneIf(state == b.State))
	}
	if b.Reason != "" { // One of a few fixed phrases.
		w.sendWith(bulkheadReason, b.Reason, 1)
	}
	w.sendIfSet(bulkheadBaseline, b.Baseline.Seconds())
	w.sendIfSet(bulkheadTarget, b.Target.Seconds())
}

// mostMembers bounds the series of one replica set.
const mostMembers = 20

func (w writer) replicas(s *replica.Snapshot) {
	for state := range replica.Out + 1 {
		w.sendWith(replicaMembers, state.String(), float64(s.Count(state)))
	}
	for _, m := range s.Worst(mostMembers) {
		w.out <- replicaState.sample(1, w.pipeline, m.Name, m.State.String())
	}
}

func (w writer) latency(l *seawall.Latency) {
	buckets := make(map[float64]uint64, len(l.Buckets))
	for _, b := range l.Buckets {
		buckets[b.Bound.Seconds()] = b.Count
	}
	w.out <- prometheus.MustNewConstHistogram(attemptDuration, l.Count, l.Seconds, buckets, w.pipeline)
	if l.Samples > 0 {
		w.sendWith(recentLatency, "50", l.P50.Seconds())
		w.sendWith(recentLatency, "95", l.P95.Seconds())
		w.sendWith(recentLatency, "99", l.P99.Seconds())
	}
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}
