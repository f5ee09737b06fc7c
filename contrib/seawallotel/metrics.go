package seawallotel

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/breaker"
	"github.com/seawall-go/seawall/bulkhead"
	"github.com/seawall-go/seawall/replica"
)

type instruments struct {
	calls, attempts, refusals, retries, hedges, degraded, breakerTrips metric.Int64Observable
	disabled, waiting, breakerState, rateWaiting, rateKeys             metric.Int64Observable
	bulkheadLimit, bulkheadInFlight, bulkheadQueued, fleetInTouch      metric.Int64Observable
	bulkheadState, bulkheadReason, delays                              metric.Int64Observable
	replicaMembers, replicaState                                       metric.Int64Observable

	bulkheadBaseline, bulkheadTarget, breakerAdmitted                     metric.Float64Observable
	recentLatency, totalTimeout, attemptTimeout, budgetTokens, hedgeDelay metric.Float64Observable
	rateLimit, rateTokens, fleetInstances, fleetContactAge                metric.Float64Observable

	mu sync.Mutex // Readers may collect at once.
	// The totals as of the last collection. The SDK forgets an absent name too. A
	// callback cannot tell which reader collects, so all readers share them.
	byName map[string]totals
}

func registerMetrics(pipelines *seawall.Registry, meter metric.Meter) (metric.Registration, error) {
	m := maker{meter: meter}
	all := &instruments{
		calls:    m.counter("calls", "{call}", "Calls that returned, before any fallback."),
		attempts: m.counter("attempts", "{attempt}", "Runs of the guarded function that ended."),
		refusals: m.counter("refusals", "{call}", "Calls that a policy stopped."),
		delays:   m.counter("delays", "{wait}", "Waits of a millisecond or more that a policy caused."),
		retries:  m.counter("retries", "{attempt}", "Retries, with the free ones of conflicts and waiting calls."),
		hedges:   m.counter("hedges", "{attempt}", "Hedges that the budget paid for."),
		degraded: m.counter("degraded_answers", "{answer}", "Answers that a fallback gave."),
		disabled: m.level("disabled", "{pipeline}", "1 while the kill switch is on."),
		waiting:  m.level("waiting", "{call}", "Callers that wait, under policy.WithWaiting or in Ready."),

		recentLatency:    m.gauge("recent_latency", "s", "Percentiles of the latest attempts that the dependency answered."),
		totalTimeout:     m.gauge("total_timeout", "s", "The timeout of a whole call."),
		attemptTimeout:   m.gauge("attempt_timeout", "s", "The attempt timeout in force."),
		budgetTokens:     m.gauge("retry.budget.tokens", "{attempt}", "Retries that the budget could pay for now."),
		hedgeDelay:       m.gauge("hedge.delay", "s", "The wait before a hedge."),
		breakerState:     m.level("breaker.state", "{breaker}", "1 for the breaker's state, and 0 for the others."),
		breakerTrips:     m.counter("breaker.trips", "{trip}", "Times that the breaker went from closed to open."),
		breakerAdmitted:  m.gauge("breaker.admitted", "1", "The share of calls that the breaker admits, while traffic returns by degrees."),
		rateLimit:        m.gauge("rate_limit.rate", "{attempt}/s", "The rate that this instance may use."),
		rateTokens:       m.gauge("rate_limit.tokens", "{attempt}", "Attempts that the rate limit would admit at once."),
		rateWaiting:      m.level("rate_limit.waiting", "{attempt}", "Attempts that are waiting for their turn."),
		rateKeys:         m.level("rate_limit.keys", "{key}", "Keys that the rate limit remembers."),
		bulkheadLimit:    m.level("bulkhead.limit", "{attempt}", "The concurrency limit in force."),
		bulkheadInFlight: m.level("bulkhead.in_flight", "{attempt}", "Attempts that hold a bulkhead permit."),
		bulkheadQueued:   m.level("bulkhead.queued", "{attempt}", "Attempts that are waiting for a bulkhead permit."),
		bulkheadState:    m.level("bulkhead.state", "{bulkhead}", "1 for the adaptive bulkhead's state, and 0 for the others."),
		bulkheadReason:   m.level("bulkhead.reason", "{bulkhead}", "1 for the reason that its state last changed."),
		bulkheadBaseline: m.gauge("bulkhead.baseline", "s", "The dependency's latency when it is well."),
		bulkheadTarget:   m.gauge("bulkhead.target", "s", "The latency that the adaptive limit steers to."),
		replicaMembers:   m.level("replica.members", "{member}", "How many members of the replica set are in each state."),
		replicaState:     m.level("replica.member.state", "{member}", "1 for a member's state. At most 20 members are listed, the worst first."),

		fleetInTouch:    m.level("fleet.in_touch", "{instance}", "1 while this instance is in touch with its fleet."),
		fleetInstances:  m.gauge("fleet.instances", "{instance}", "The size of the fleet at the last contact."),
		fleetContactAge: m.gauge("fleet.last_contact.age", "s", "The time since the last contact with the fleet."),
	}
	if m.err != nil {
		return nil, m.err
	}
	return meter.RegisterCallback(func(_ context.Context, o metric.Observer) error {
		all.observe(o, pipelines)
		return nil
	}, m.made...)
}

// A maker makes instruments, and keeps them and their errors for registration.
type maker struct {
	meter metric.Meter
	made  []metric.Observable
	err   error
}

func (m *maker) keep(instrument metric.Observable, err error) {
	m.made, m.err = append(m.made, instrument), errors.Join(m.err, err)
}

func (m *maker) counter(name, unit, help string) metric.Int64Observable {
	instrument, err := m.meter.Int64ObservableCounter("seawall."+name, metric.WithUnit(unit), metric.WithDescription(help))
	m.keep(instrument, err)
	return instrument
}

// level is for a value that can be summed over instances, and gauge for the rest.
func (m *maker) level(name, unit, help string) metric.Int64Observable {
	instrument, err := m.meter.Int64ObservableUpDownCounter("seawall."+name, metric.WithUnit(unit), metric.WithDescription(help))
	m.keep(instrument, err)
	return instrument
}

func (m *maker) gauge(name, unit, help string) metric.Float64Observable {
	instrument, err := m.meter.Float64ObservableGauge("seawall."+name, metric.WithUnit(unit), metric.WithDescription(help))
	m.keep(instrument, err)
	return instrument
}

func (all *instruments) observe(o metric.Observer, pipelines *seawall.Registry) {
	all.mu.Lock()
	defer all.mu.Unlock()
	earlier := all.byName
	all.byName = make(map[string]totals, len(earlier))
	for _, p := range pipelines.All() {
		s, name := p.Snapshot(), pipelineKey.String(p.Name())
		r := reporter{all, o, name, []metric.ObserveOption{metric.WithAttributes(name)}, earlier[s.Name].passTo(p)}
		all.byName[s.Name] = r.totals
		r.traffic(&s)
		r.policies(&s)
		if s.Replicas != nil {
			r.replicas(s.Replicas)
		}
	}
	if fleet, joined := pipelines.Fleet(); joined {
		o.ObserveInt64(all.fleetInTouch, oneIf(fleet.InTouch))
		if !fleet.LastContact.IsZero() {
			o.ObserveFloat64(all.fleetInstances, float64(fleet.Instances))
			o.ObserveFloat64(all.fleetContactAge, time.Since(fleet.LastContact).Seconds())
		}
	}
}

// A reporter observes the values of one Pipeline.
type reporter struct {
	*instruments
	metric.Observer
	name   attribute.KeyValue
	named  []metric.ObserveOption
	totals totals
}

func (r reporter) count(counter *metric.Int64Observable, n uint64) {
	r.ObserveInt64(*counter, r.totals.with(stream{counter: counter}, n), r.named...)
}

func (r reporter) with(extra attribute.KeyValue) metric.ObserveOption {
	return metric.WithAttributeSet(attribute.NewSet(r.name, extra))
}

// countEach leaves out what never happened, as a synchronous counter would. The
// SDK limits the streams of an instrument, and most of these would stay at zero.
func countEach[K interface {
	comparable
	String() string
}](r reporter, counter *metric.Int64Observable, key attribute.Key, counts map[K]uint64) {
	for kind, n := range counts {
		label := key.String(kind.String())
		if total := r.totals.with(stream{counter, label}, n); total > 0 {
			r.ObserveInt64(*counter, total, r.with(label))
		}
	}
}

func (r reporter) traffic(s *seawall.Snapshot) {
	countEach(r, &r.calls, outcomeKey, s.Calls)
	countEach(r, &r.attempts, outcomeKey, s.Attempts)
	countEach(r, &r.refusals, reasonKey, s.Refusals)
	countEach(r, &r.delays, reasonKey, s.Delays)
	r.count(&r.retries, s.Retries)
	r.count(&r.hedges, s.Hedges)
	r.count(&r.degraded, s.Degraded)
	r.ObserveInt64(r.disabled, oneIf(s.Disabled), r.named...)
	r.ObserveInt64(r.waiting, int64(s.Waiting), r.named...)
	if l := s.Latency; l != nil && l.Samples > 0 {
		r.ObserveFloat64(r.recentLatency, l.P50.Seconds(), r.with(percentileKey.Int(50)))
		r.ObserveFloat64(r.recentLatency, l.P95.Seconds(), r.with(percentileKey.Int(95)))
		r.ObserveFloat64(r.recentLatency, l.P99.Seconds(), r.with(percentileKey.Int(99)))
	}
}

// A limit that does not exist is left out, since a zero would misstate it.
func (r reporter) policies(s *seawall.Snapshot) {
	if t := s.Timeout; t != nil {
		r.ObserveFloat64(r.totalTimeout, t.Config.Total.Seconds(), r.named...)
		if t.Attempt > 0 {
			r.ObserveFloat64(r.attemptTimeout, t.Attempt.Seconds(), r.named...)
		}
	}
	if s.Retry != nil {
		r.ObserveFloat64(r.budgetTokens, s.Retry.Tokens, r.named...)
	}
	if h := s.Hedge; h != nil && h.Delay > 0 {
		r.ObserveFloat64(r.hedgeDelay, h.Delay.Seconds(), r.named...)
	}
	if b := s.Breaker; b != nil {
		for state := range breaker.ForcedOpen + 1 {
			r.ObserveInt64(r.breakerState, oneIf(state == b.State), r.with(stateKey.String(state.String())))
		}
		r.count(&r.breakerTrips, b.Trips)
		if b.Admitting > 0 {
			r.ObserveFloat64(r.breakerAdmitted, b.Admitting, r.named...)
		}
	} else {
		r.totals.restart(stream{counter: &r.breakerTrips})
	}
	if l := s.RateLimit; l != nil {
		if l.Config.Rate > 0 {
			r.ObserveFloat64(r.rateLimit, min(l.Config.Rate, cmp.Or(l.Lease.Rate, l.Config.Rate)), r.named...)
			r.ObserveFloat64(r.rateTokens, l.Tokens, r.named...)
		}
		r.ObserveInt64(r.rateWaiting, int64(l.Waiting), r.named...)
		r.ObserveInt64(r.rateKeys, int64(l.Keys), r.named...)
	}
	if b := s.Bulkhead; b != nil {
		if b.Limit > 0 {
			r.ObserveInt64(r.bulkheadLimit, int64(b.Limit), r.named...)
		}
		r.ObserveInt64(r.bulkheadInFlight, int64(b.InFlight), r.named...)
		r.ObserveInt64(r.bulkheadQueued, int64(b.Queued), r.named...)
		if b.Config.MaxConcurrent == 0 {
			r.adaptiveBulkhead(b)
		}
	}
}

func (r reporter) adaptiveBulkhead(b *bulkhead.Snapshot) {
	for state := range bulkhead.Shedding + 1 {
		r.ObserveInt64(r.bulkheadState, oneIf(state == b.State), r.with(bulkheadStateKey.String(state.String())))
	}
	if b.Reason != "" { // One of a few fixed phrases.
		r.ObserveInt64(r.bulkheadReason, 1, r.with(bulkheadReasonKey.String(b.Reason)))
	}
	if b.Baseline > 0 {
		r.ObserveFloat64(r.bulkheadBaseline, b.Baseline.Seconds(), r.named...)
		r.ObserveFloat64(r.bulkheadTarget, b.Target.Seconds(), r.named...)
	}
}

// mostMembers bounds the streams of one replica set.
const mostMembers = 20

func (r reporter) replicas(s *replica.Snapshot) {
	for state := range replica.Out + 1 {
		r.ObserveInt64(r.replicaMembers, int64(s.Count(state)), r.with(memberStateKey.String(state.String())))
	}
	for _, m := range s.Worst(mostMembers) {
		r.ObserveInt64(r.replicaState, 1, metric.WithAttributes(r.name, memberKey.String(m.Name), memberStateKey.String(m.State.String())))
	}
}

func oneIf(condition bool) int64 {
	if condition {
		return 1
	}
	return 0
}
