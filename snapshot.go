package seawall

import (
	"sync/atomic"
	"time"

	"github.com/seawall-go/seawall/breaker"
	"github.com/seawall-go/seawall/bulkhead"
	"github.com/seawall-go/seawall/hedge"
	"github.com/seawall-go/seawall/internal/rules/latency"
	"github.com/seawall-go/seawall/policy"
	"github.com/seawall-go/seawall/ratelimit"
	"github.com/seawall-go/seawall/replica"
	"github.com/seawall-go/seawall/retry"
	"github.com/seawall-go/seawall/timeout"
)

type counters struct {
	calls, attempts           outcomes
	refusals                  [policy.ByBulkhead + 1]atomic.Uint64
	delays                    [policy.ByPace + 1]atomic.Uint64
	retries, hedges, degraded atomic.Uint64
	refusedRetries            atomic.Uint64
}

// outcomes counts each outcome.
type outcomes [policy.Ignored + 1]atomic.Uint64

func (o *outcomes) add(outcome policy.Outcome) { o[outcome].Add(1) }

// A Snapshot is a Pipeline's state and counters. The counters only rise, and
// are read one by one while calls go on.
type Snapshot struct {
	Name string
	// Disabled reports the kill switch, with the reason given and the time.
	Disabled       bool
	DisabledReason string
	DisabledSince  time.Time
	// SettingsChanged is when a setting, other than a hook, last took a new value.
	// It is zero if none has.
	SettingsChanged time.Time

	// Calls counts calls that have returned, before any fallback, and Attempts
	// the runs of your functions. Every outcome is a key. A panic ends an attempt,
	// but its call never returns.
	Calls, Attempts map[policy.Outcome]uint64
	// Refusals counts the calls that each policy stopped. Every policy is a key.
	Refusals map[policy.Refusal]uint64
	// RefusedRetries counts those of them that had been sent, and had failed.
	RefusedRetries uint64
	// Delays counts the waits of a millisecond or more that each policy caused.
	Delays map[policy.Refusal]uint64
	// Retries and Hedges count what the budget paid for, and the free retries of
	// conflicts and waiting calls. Degraded counts the answers that a fallback gave.
	Retries, Hedges, Degraded uint64
	// Waiting is how many callers wait now, under [policy.WithWaiting] or in [Pipeline.Ready].
	Waiting int

	// Each policy's state and settings; nil where it is absent. With Hedge alone,
	// Retry shows the budget.
	Timeout   *timeout.Snapshot
	Retry     *retry.Snapshot
	Hedge     *hedge.Snapshot
	Breaker   *breaker.Snapshot
	RateLimit *ratelimit.Snapshot
	Bulkhead  *bulkhead.Snapshot
	// Replicas is the Set that the Pipeline was last used with, or nil.
	Replicas *replica.Snapshot
	// Latency is nil unless it is measured; see [Config].
	Latency *Latency
}

// Latency describes the attempts that the dependency answered. Failures are left
// out, so that an outage cannot raise the suggested timeout.
type Latency struct {
	// P50, P95 and P99 are of the latest Samples attempts, which are those of the
	// last 10 to 20 s, and at least 500. They are at most 12.5% too high.
	P50, P95, P99 time.Duration
	Samples       uint64
	// SuggestedTimeout is 1.5 times P99.
	SuggestedTimeout time.Duration

	// Count, Seconds and Buckets cover the Pipeline's whole life: how many
	// attempts, their sum, and how many were within each bound.
	Count   uint64
	Seconds float64
	Buckets []LatencyBucket
}

// A LatencyBucket counts the attempts that took no longer than Bound. The
// bounds double, from 1 ms to about a minute.
type LatencyBucket struct {
	Bound time.Duration
	Count uint64
}

// Snapshot returns the present state and counters.
func (p *Pipeline) Snapshot() Snapshot {
	plan, c := p.current(), &p.counters
	s := Snapshot{
		Name:      p.name,
		Calls:     load[policy.Outcome](c.calls[:]),
		Attempts:  load[policy.Outcome](c.attempts[:]),
		Refusals:  load[policy.Refusal](c.refusals[:]),
		Delays:    load[policy.Refusal](c.delays[:]),
		Retries:   c.retries.Load(),
		Hedges:    c.hedges.Load(),
		Degraded:  c.degraded.Load(),
		Waiting:   p.waiters.count(),
		Timeout:   snapshotOf(plan.timeout, (*timeout.Timeout).Snapshot),
		Retry:     snapshotOf(plan.retry, (*retry.Retrier).Snapshot),
		Hedge:     snapshotOf(plan.hedge, (*hedge.Hedger).Snapshot),
		Breaker:   snapshotOf(plan.breaker, (*breaker.Breaker).Snapshot),
		RateLimit: snapshotOf(plan.limiter, (*ratelimit.Limiter).Snapshot),
		Bulkhead:  snapshotOf(plan.bulkhead, (*bulkhead.Bulkhead).Snapshot),
		Replicas:  snapshotOf((*replica.Set[any])(p.set.Load()), (*replica.Set[any]).Snapshot),
		Latency:   snapshotOf(plan.latency, latencyOf),
	}
	s.RefusedRetries, s.SettingsChanged = c.refusedRetries.Load(), valueOf(p.changed.Load())
	delete(s.Refusals, policy.NotRefused)
	delete(s.Delays, policy.NotRefused)
	if off := p.off.Load(); off != nil {
		s.Disabled, s.DisabledReason, s.DisabledSince = true, off.reason, off.since
	}
	return s
}

func snapshotOf[P, S any](part *P, snapshot func(*P) S) *S {
	if part == nil {
		return nil
	}
	return new(snapshot(part))
}

func load[K ~uint8](counts []atomic.Uint64) map[K]uint64 {
	values := make(map[K]uint64, len(counts))
	for i := range counts {
		values[K(i)] = counts[i].Load()
	}
	return values
}

func latencyOf(h *latency.Histogram) Latency {
	var bounds [17]time.Duration
	for i := range bounds {
		bounds[i] = time.Millisecond << i
	}
	recent := h.Recent()
	counts, count, seconds := h.AtMost(bounds[:])
	l := Latency{
		P50: recent.P50, P95: recent.P95, P99: recent.P99, Samples: recent.Samples, SuggestedTimeout: recent.SuggestedTimeout(),
		Count: count, Seconds: seconds, Buckets: make([]LatencyBucket, len(bounds)),
	}
	for i, bound := range bounds {
		l.Buckets[i] = LatencyBucket{bound, counts[i]}
	}
	return l
}
