// Package metrics lists the metrics that seawallprom and seawallotel share, and
// reads their values. The latency histogram and the time of a fleet's last contact
// differ between the two, and so are not here.
package metrics

// A Metric has a name for each system, without its prefix.
type Metric struct {
	Kind                      Kind
	Prometheus, OpenTelemetry string
	Unit, Help                string
	Labels                    []Label
}

// A Kind says how a Metric's values combine.
type Kind uint8

// The kinds.
const (
	Counter Kind = iota
	Level        // A whole number that can be summed over instances.
	Gauge
)

// A Label has a whole name for each system.
type Label struct{ Prometheus, OpenTelemetry string }

// The labels.
var (
	Pipeline   = Label{"pipeline", "seawall.pipeline.name"}
	Outcome    = Label{"outcome", "seawall.outcome"}
	Refusal    = Label{"reason", "seawall.refusal.reason"}
	Percentile = Label{"percentile", "seawall.percentile"}
	ofBreaker  = Label{"state", "seawall.breaker.state"}
	ofBulkhead = Label{"state", "seawall.bulkhead.state"}
	ofMember   = Label{"state", "seawall.replica.state"}
	reason     = Label{"reason", "seawall.bulkhead.reason"}
	member     = Label{"member", "seawall.replica.member.name"}
)

// All is filled as the variables below are set, and never changes after.
var All []*Metric

func define(kind Kind, prometheus, openTelemetry, unit, help string, labels ...Label) *Metric {
	m := &Metric{kind, prometheus, openTelemetry, unit, help, labels}
	All = append(All, m)
	return m
}

// The metrics.
var (
	calls    = define(Counter, "calls_total", "calls", "{call}", "Calls that returned, before any fallback.", Pipeline, Outcome)
	attempts = define(Counter, "attempts_total", "attempts", "{attempt}", "Runs of the guarded function that ended.", Pipeline, Outcome)
	refusals = define(Counter, "refusals_total", "refusals", "{call}", "Calls that a policy stopped.", Pipeline, Refusal)
	delays   = define(Counter, "delays_total", "delays", "{wait}", "Waits of a millisecond or more that a policy caused.", Pipeline, Refusal)
	retries  = define(Counter, "retries_total", "retries", "{attempt}", "Retries, with the free ones of conflicts and waiting calls.", Pipeline)
	hedges   = define(Counter, "hedges_total", "hedges", "{attempt}", "Hedges that the budget paid for.", Pipeline)
	degraded = define(Counter, "degraded_answers_total", "degraded_answers", "{answer}", "Answers that a fallback gave.", Pipeline)
	disabled = define(Level, "disabled", "disabled", "{pipeline}", "1 while the kill switch is on.", Pipeline)
	waiting  = define(Level, "waiting", "waiting", "{call}", "Callers that wait, under policy.WithWaiting or in Ready.", Pipeline)

	recentLatency = define(Gauge, "recent_latency_seconds", "recent_latency", "s", "Percentiles of the latest attempts that the dependency answered.", Pipeline, Percentile)

	totalTimeout     = define(Gauge, "total_timeout_seconds", "total_timeout", "s", "The timeout of a whole call.", Pipeline)
	attemptTimeout   = define(Gauge, "attempt_timeout_seconds", "attempt_timeout", "s", "The attempt timeout in force.", Pipeline)
	budgetTokens     = define(Gauge, "retry_budget_tokens", "retry.budget.tokens", "{attempt}", "Retries that the budget could pay for now.", Pipeline)
	hedgeDelay       = define(Gauge, "hedge_delay_seconds", "hedge.delay", "s", "The wait before a hedge.", Pipeline)
	breakerState     = define(Level, "breaker_state", "breaker.state", "{breaker}", "1 for the breaker's state, and 0 for the others.", Pipeline, ofBreaker)
	BreakerTrips     = define(Counter, "breaker_trips_total", "breaker.trips", "{trip}", "Times that the breaker went from closed to open.", Pipeline)
	breakerAdmitted  = define(Gauge, "breaker_admitted_ratio", "breaker.admitted", "1", "The share of calls that the breaker admits, while traffic returns by degrees.", Pipeline)
	rateLimit        = define(Gauge, "rate_limit_per_second", "rate_limit.rate", "{attempt}/s", "The rate that this instance may use.", Pipeline)
	rateTokens       = define(Gauge, "rate_limit_tokens", "rate_limit.tokens", "{attempt}", "Attempts that the rate limit would admit at once.", Pipeline)
	rateWaiting      = define(Level, "rate_limit_waiting", "rate_limit.waiting", "{attempt}", "Attempts that are waiting for their turn.", Pipeline)
	rateKeys         = define(Level, "rate_limit_keys", "rate_limit.keys", "{key}", "Keys that the rate limit remembers.", Pipeline)
	bulkheadLimit    = define(Level, "bulkhead_limit", "bulkhead.limit", "{attempt}", "The concurrency limit in force.", Pipeline)
	bulkheadInFlight = define(Level, "bulkhead_in_flight", "bulkhead.in_flight", "{attempt}", "Attempts that hold a bulkhead permit.", Pipeline)
	bulkheadQueued   = define(Level, "bulkhead_queued", "bulkhead.queued", "{attempt}", "Attempts that are waiting for a bulkhead permit.", Pipeline)
	bulkheadState    = define(Level, "bulkhead_state", "bulkhead.state", "{bulkhead}", "1 for the adaptive bulkhead's state, and 0 for the others.", Pipeline, ofBulkhead)
	bulkheadReason   = define(Level, "bulkhead_reason", "bulkhead.reason", "{bulkhead}", "1 for the reason that its state last changed.", Pipeline, reason)
	bulkheadBaseline = define(Gauge, "bulkhead_baseline_seconds", "bulkhead.baseline", "s", "The dependency's usual latency.", Pipeline)
	bulkheadTarget   = define(Gauge, "bulkhead_target_seconds", "bulkhead.target", "s", "The latency that the adaptive limit steers to.", Pipeline)
	replicaMembers   = define(Level, "replica_members", "replica.members", "{member}", "How many members of the replica set are in each state.", Pipeline, ofMember)
	replicaState     = define(Level, "replica_member_state", "replica.member.state", "{member}", "1 for a member's state. At most 20 members are listed, the worst first.", Pipeline, member, ofMember)

	fleetInTouch   = define(Level, "fleet_in_touch", "fleet.in_touch", "{instance}", "1 while this instance is in touch with its fleet.")
	fleetInstances = define(Gauge, "fleet_instances", "fleet.instances", "{instance}", "The size of the fleet at the last contact.")
)
