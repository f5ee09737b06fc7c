package seawallprom

import "github.com/prometheus/client_golang/prometheus"

var (
	calls    = counter("calls_total", "Calls that returned, before any fallback.", "pipeline", "outcome")
	attempts = counter("attempts_total", "Runs of the guarded function that ended.", "pipeline", "outcome")
	refusals = counter("refusals_total", "Calls that a policy stopped.", "pipeline", "reason")
	delays   = counter("delays_total", "Waits of a millisecond or more that a policy caused.", "pipeline", "reason")
	retries  = counter("retries_total", "Retries, with the free ones of conflicts and waiting calls.", "pipeline")
	hedges   = counter("hedges_total", "Hedges that the budget paid for.", "pipeline")
	degraded = counter("degraded_answers_total", "Answers that a fallback gave.", "pipeline")
	disabled = gauge("disabled", "1 while the kill switch is on.", "pipeline")
	waiting  = gauge("waiting", "Callers that wait, under policy.WithWaiting or in Ready.", "pipeline")

	attemptDuration = describe("attempt_duration_seconds", "Latency of the attempts that the dependency answered.", "pipeline")
	recentLatency   = gauge("recent_latency_seconds", "Percentiles of the latest attempts that the dependency answered.", "pipeline", "percentile")

	totalTimeout     = gauge("total_timeout_seconds", "The timeout of a whole call.", "pipeline")
	attemptTimeout   = gauge("attempt_timeout_seconds", "The attempt timeout in force.", "pipeline")
	budgetTokens     = gauge("retry_budget_tokens", "Retries that the budget could pay for now.", "pipeline")
	hedgeDelay       = gauge("hedge_delay_seconds", "The wait before a hedge.", "pipeline")
	breakerState     = gauge("breaker_state", "1 for the breaker's state, and 0 for the others.", "pipeline", "state")
	breakerTrips     = counter("breaker_trips_total", "Times that the breaker went from closed to open.", "pipeline")
	breakerAdmitted  = gauge("breaker_admitted_ratio", "The share of calls that the breaker admits, while traffic returns by degrees.", "pipeline")
	rateLimit        = gauge("rate_limit_per_second", "The rate that this instance may use.", "pipeline")
	rateTokens       = gauge("rate_limit_tokens", "Attempts that the rate limit would admit at once.", "pipeline")
	rateWaiting      = gauge("rate_limit_waiting", "Attempts that are waiting for their turn.", "pipeline")
	rateKeys         = gauge("rate_limit_keys", "Keys that the rate limit remembers.", "pipeline")
	bulkheadLimit    = gauge("bulkhead_limit", "The concurrency limit in force.", "pipeline")
	bulkheadInFlight = gauge("bulkhead_in_flight", "Attempts that hold a bulkhead permit.", "pipeline")
	bulkheadQueued   = gauge("bulkhead_queued", "Attempts that are waiting for a bulkhead permit.", "pipeline")
	bulkheadState    = gauge("bulkhead_state", "1 for the adaptive bulkhead's state, and 0 for the others.", "pipeline", "state")
	bulkheadReason   = gauge("bulkhead_reason", "1 for the reason that its state last changed.", "pipeline", "reason")
	bulkheadBaseline = gauge("bulkhead_baseline_seconds", "The dependency's usual latency.", "pipeline")
	bulkheadTarget   = gauge("bulkhead_target_seconds", "The latency that the adaptive limit steers to.", "pipeline")
	replicaMembers   = gauge("replica_members", "How many members of the replica set are in each state.", "pipeline", "state")
	replicaState     = gauge("replica_member_state", "1 for a member's state. At most 20 members are listed, the worst first.", "pipeline", "member", "state")

	fleetInTouch     = gauge("fleet_in_touch", "1 while this instance is in touch with its fleet.")
	fleetInstances   = gauge("fleet_instances", "The size of the fleet at the last contact.")
	fleetLastContact = gauge("fleet_last_contact_timestamp_seconds", "The Unix time of the last contact with the fleet.")
)

// descriptions is filled as the variables above are set, and never changes after.
var descriptions []*prometheus.Desc

func describe(name, help string, labels ...string) *prometheus.Desc {
	desc := prometheus.NewDesc("seawall_"+name, help, labels, nil)
	descriptions = append(descriptions, desc)
	return desc
}

type family struct {
	desc *prometheus.Desc
	kind prometheus.ValueType
}

func counter(name, help string, labels ...string) family {
	return family{describe(name, help, labels...), prometheus.CounterValue}
}

func gauge(name, help string, labels ...string) family {
	return family{describe(name, help, labels...), prometheus.GaugeValue}
}

// sample cannot panic: it would only for a label that is not UTF-8, and a Pipeline's name is.
func (f family) sample(value float64, labels ...string) prometheus.Metric {
	return prometheus.MustNewConstMetric(f.desc, f.kind, value, labels...)
}
