package status

import (
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/policy"
)

// These types are the JSON, which docs/operating.md describes. Nothing here
// comes from an error, so none of it can hold an error's secrets.

type report struct {
	Time      time.Time        `json:"time"`
	Host      string           `json:"host"`
	PID       int              `json:"pid"`
	Fleet     *fleetReport     `json:"fleet,omitempty"`
	Health    map[string]int   `json:"health"`
	Matched   int              `json:"matched"`
	Pipelines []pipelineReport `json:"pipelines"`
}

type fleetReport struct {
	InTouch     bool      `json:"in_touch"`
	LastContact time.Time `json:"last_contact,omitzero"`
	Instances   int       `json:"instances"`
}

type pipelineReport struct {
	Name    string    `json:"name"`
	Health  string    `json:"health"`
	State   string    `json:"state"`
	Since   time.Time `json:"since,omitzero"`
	Summary string    `json:"summary"`
	Advice  []advice  `json:"advice"`

	Recent trafficReport `json:"recent"`
	Total  trafficReport `json:"total"`
	Chart  chartReport   `json:"chart"`

	Latency   *latencyReport   `json:"latency,omitempty"`
	Budget    *budgetReport    `json:"budget,omitempty"`
	Hedge     *hedgeReport     `json:"hedge,omitempty"`
	Breaker   *breakerReport   `json:"breaker,omitempty"`
	RateLimit *rateLimitReport `json:"rate_limit,omitempty"`
	Bulkhead  *bulkheadReport  `json:"bulkhead,omitempty"`
	Settings  []setting        `json:"settings"`
}

type trafficReport struct {
	Seconds  float64           `json:"seconds,omitzero"`
	Answered uint64            `json:"answered"`
	Failed   uint64            `json:"failed"`
	Refused  uint64            `json:"refused"`
	Calls    map[string]uint64 `json:"calls"`
	Attempts map[string]uint64 `json:"attempts"`
	Refusals map[string]uint64 `json:"refusals"`
	Retries  uint64            `json:"retries"`
	Hedges   uint64            `json:"hedges"`
	Degraded uint64            `json:"degraded"`
}

type chartReport struct {
	Seconds  []float32 `json:"seconds"`
	Answered []float32 `json:"answered"`
	Failed   []float32 `json:"failed"`
	Refused  []float32 `json:"refused"`
}

type latencyReport struct {
	P50     float64 `json:"p50_seconds"`
	P95     float64 `json:"p95_seconds"`
	P99     float64 `json:"p99_seconds"`
	Samples uint64  `json:"samples"`
	Timeout float64 `json:"timeout_seconds,omitzero"`
	Fit     string  `json:"timeout_fit,omitempty"`
}

type budgetReport struct {
	Tokens float64 `json:"tokens"`
	Burst  int     `json:"burst"`
}

type hedgeReport struct {
	Delay float64 `json:"delay_seconds"`
}

type breakerReport struct {
	State     string    `json:"state"`
	Since     time.Time `json:"since,omitzero"`
	NextProbe time.Time `json:"next_probe,omitzero"`
	Streak    int       `json:"streak"`
	Trips     uint64    `json:"trips"`
}

type rateLimitReport struct {
	Tokens     float64 `json:"tokens"`
	Burst      int     `json:"burst"`
	Waiting    int     `json:"waiting"`
	Keys       int     `json:"keys"`
	LeasedRate float64 `json:"leased_rate,omitzero"`
}

type bulkheadReport struct {
	Limit    int `json:"limit"`
	InFlight int `json:"in_flight"`
	Queued   int `json:"queued"`
}

func (s *page) report(reading *reading, filter string, limit int) report {
	r := report{Time: reading.at, Host: s.host, PID: os.Getpid(), Health: map[string]int{}, Pipelines: []pipelineReport{}}
	if fleet, ok := s.history.registry.Fleet(); ok {
		r.Fleet = &fleetReport{fleet.InTouch, fleet.LastContact, fleet.Instances}
	}
	for _, name := range healthNames {
		r.Health[name] = 0
	}
	filter = strings.ToLower(strings.TrimSpace(filter))
	for i := range reading.trails {
		trail := &reading.trails[i]
		r.Health[healthNames[trail.health]]++
		if filter != "" && !strings.Contains(strings.ToLower(trail.snapshot.Name), filter) {
			continue
		}
		if r.Matched++; r.Matched <= limit {
			r.Pipelines = append(r.Pipelines, trail.report(reading.at))
		}
	}
	return r
}

func (t *trail) report(now time.Time) pipelineReport {
	s, given := &t.snapshot, t.pipeline.Config()
	r := pipelineReport{
		Name: s.Name, Health: healthNames[t.health], State: t.state, Since: t.since,
		Summary: t.summary(now), Advice: t.advice(&given), Settings: settingsOf(&given, s),
		Recent: t.recent().report(), Total: traffic{counts: countsOf(s)}.report(), Chart: chartOf(t.chart),
	}
	if injectsFaults(&given) {
		r.Summary = strings.TrimSpace("Chaos is on. " + r.Summary)
	}
	r.describePolicies(s)
	return r
}

func (r *pipelineReport) describePolicies(s *seawall.Snapshot) {
	if l := s.Latency; l != nil {
		limit, _ := attemptLimit(s)
		r.Latency = &latencyReport{l.P50.Seconds(), l.P95.Seconds(), l.P99.Seconds(), l.Samples, limit.Seconds(), timeoutFit(s)}
	}
	if b := s.Retry; b != nil {
		r.Budget = &budgetReport{b.Tokens, b.Config.Budget.Burst}
	}
	if h := s.Hedge; h != nil {
		r.Hedge = &hedgeReport{h.Delay.Seconds()}
	}
	if b := s.Breaker; b != nil {
		r.Breaker = &breakerReport{b.State.String(), b.Since, b.NextProbe, b.Streak, b.Trips}
	}
	if l := s.RateLimit; l != nil {
		r.RateLimit = &rateLimitReport{l.Tokens, l.Config.Burst, l.Waiting, l.Keys, l.Lease.Rate}
	}
	if b := s.Bulkhead; b != nil {
		r.Bulkhead = &bulkheadReport{b.Limit, b.InFlight, b.Queued}
	}
}

func (t traffic) report() trafficReport {
	return trafficReport{
		Seconds: t.span.Seconds(), Answered: t.answered(), Failed: t.failed(), Refused: t.refused(),
		Calls: countsByName[policy.Outcome](t.calls[:]), Attempts: countsByName[policy.Outcome](t.attempts[:]),
		Refusals: countsByName[policy.Refusal](t.refusals[:]), Retries: t.retries, Hedges: t.hedges, Degraded: t.fallbacks,
	}
}

// countsByName leaves out zeros.
func countsByName[K interface {
	~uint8
	fmt.Stringer
}](counts []uint64) map[string]uint64 {
	named := make(map[string]uint64)
	for i, n := range counts {
		if n > 0 {
			named[K(i).String()] = n
		}
	}
	return named
}

func chartOf(points []point) chartReport {
	column := func() []float32 { return make([]float32, len(points)) }
	c := chartReport{column(), column(), column(), column()}
	for i, p := range points {
		c.Seconds[i], c.Answered[i], c.Failed[i], c.Refused[i] = p.seconds, p.answered, p.failed, p.refused
	}
	return c
}
