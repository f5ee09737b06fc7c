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
// comes from a call's error, so none of it can hold such an error's secrets.

type report struct {
	Time            time.Time           `json:"time"`
	Host            string              `json:"host"`
	PID             int                 `json:"pid"`
	Fleet           *fleetReport        `json:"fleet,omitempty"`
	Health          map[string]int      `json:"health"`
	RecentIncidents int                 `json:"recent_incidents"`
	SettingsChanged time.Time           `json:"settings_changed,omitzero"`
	RefusedFiles    []refusedFileReport `json:"refused_files"`
	Matched         int                 `json:"matched"`
	Pipelines       []pipelineReport    `json:"pipelines"`
}

type refusedFileReport struct {
	Path    string    `json:"path"`
	Time    time.Time `json:"time"`
	Problem string    `json:"problem"`
}

type incidentReport struct {
	Began   time.Time `json:"began"`
	Ended   time.Time `json:"ended,omitzero"`
	Cause   string    `json:"cause"`
	Failed  uint64    `json:"failed"`
	Refused uint64    `json:"refused"`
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
	Waiting int       `json:"waiting"`

	RecentIncident  bool             `json:"recent_incident"`
	Incidents       []incidentReport `json:"incidents"`
	SettingsChanged time.Time        `json:"settings_changed,omitzero"`

	Recent trafficReport `json:"recent"`
	Total  trafficReport `json:"total"`
	Chart  chartReport   `json:"chart"`

	Latency   *latencyReport   `json:"latency,omitempty"`
	Budget    *budgetReport    `json:"budget,omitempty"`
	Hedge     *hedgeReport     `json:"hedge,omitempty"`
	Breaker   *breakerReport   `json:"breaker,omitempty"`
	RateLimit *rateLimitReport `json:"rate_limit,omitempty"`
	Bulkhead  *bulkheadReport  `json:"bulkhead,omitempty"`
	Replicas  *replicasReport  `json:"replicas,omitempty"`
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
	Gap      []bool    `json:"gap"`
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
	Reason    string    `json:"reason,omitempty"`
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

	// A fixed limit has none of these.
	State    string  `json:"state,omitempty"`
	Reason   string  `json:"reason,omitempty"`
	Baseline float64 `json:"baseline_seconds,omitzero"`
	Target   float64 `json:"target_seconds,omitzero"`
}

// A selection is the Pipelines that a request asks for.
type selection struct {
	filter string
	limit  int
	open   []string // Names that the limit does not leave out.
}

func (s *page) report(reading *reading, wanted selection) report {
	registry := s.history.registry
	r := report{
		Time: reading.at, Host: s.host, PID: os.Getpid(),
		Health: map[string]int{}, RefusedFiles: []refusedFileReport{}, Pipelines: []pipelineReport{},
	}
	if fleet, ok := registry.Fleet(); ok {
		r.Fleet = &fleetReport{fleet.InTouch, fleet.LastContact, fleet.Instances}
	}
	for _, file := range registry.RefusedFiles() {
		r.RefusedFiles = append(r.RefusedFiles, refusedFileReport{file.Path, file.Time, file.Err.Error()})
	}
	for _, name := range healthNames {
		r.Health[name] = 0
	}
	filter, isOpen := strings.ToLower(strings.TrimSpace(wanted.filter)), make(map[string]bool)
	for _, name := range wanted.open {
		isOpen[name] = true
	}
	for i := range reading.trails {
		t := &reading.trails[i]
		r.count(t)
		if filter != "" && !strings.Contains(strings.ToLower(t.snapshot.Name), filter) {
			continue
		}
		if r.Matched++; r.Matched <= wanted.limit || isOpen[t.snapshot.Name] {
			r.Pipelines = append(r.Pipelines, t.report(reading.at))
		}
	}
	return r
}

func (r *report) count(t *trail) {
	r.Health[healthNames[t.health]]++
	if t.hadIncident() {
		r.RecentIncidents++
	}
	if changed := t.snapshot.SettingsChanged; changed.After(r.SettingsChanged) {
		r.SettingsChanged = changed
	}
}

func (t *trail) report(now time.Time) pipelineReport {
	s, given := &t.snapshot, t.pipeline.Config()
	r := pipelineReport{
		Name: s.Name, Health: healthNames[t.health], State: t.state, Since: t.since,
		Summary: t.summary(now), Advice: t.advice(&given), Settings: settingsOf(&given, s), SettingsChanged: s.SettingsChanged,
		RecentIncident: t.hadIncident(), Incidents: []incidentReport{},
		Recent: t.recent().report(), Total: traffic{counts: countsOf(s)}.report(), Chart: chartOf(t.chart),
	}
	if injectsFaults(&given) {
		r.Summary = strings.TrimSpace("Chaos is on. " + r.Summary)
	}
	if r.Waiting = s.Waiting; s.Waiting > 0 && t.state != stateHealthy {
		r.Summary = strings.TrimSpace(fmt.Sprintf("%s Callers waiting: %d.", r.Summary, s.Waiting))
	}
	for _, in := range t.pipeline.Incidents() {
		r.Incidents = append(r.Incidents, incidentReport{in.Began, in.Ended, in.Cause, in.Failed, in.Refused})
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
		r.Breaker = &breakerReport{b.State.String(), b.Reason, b.Since, b.NextProbe, b.Streak, b.Trips}
	}
	if l := s.RateLimit; l != nil {
		r.RateLimit = &rateLimitReport{l.Tokens, l.Config.Burst, l.Waiting, l.Keys, l.Lease.Rate}
	}
	if b := s.Bulkhead; b != nil {
		r.Bulkhead = &bulkheadReport{b.Limit, b.InFlight, b.Queued, "", b.Reason, b.Baseline.Seconds(), b.Target.Seconds()}
		if b.Config.MaxConcurrent == 0 {
			r.Bulkhead.State = b.State.String()
		}
	}
	if s.Replicas != nil {
		r.Replicas = replicasOf(s.Replicas)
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
	c := chartReport{column(), column(), column(), column(), make([]bool, len(points))}
	for i, p := range points {
		c.Seconds[i], c.Answered[i], c.Failed[i], c.Refused[i], c.Gap[i] = p.seconds, p.answered, p.failed, p.refused, p.isGap
	}
	return c
}
