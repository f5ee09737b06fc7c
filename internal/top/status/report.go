package status

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/policy"
)

// More Pipelines than this that were never called are no misspelling.
const mostNeverCalled = 5

var started = time.Now()

// These types are the JSON, which docs/operating.md describes. Nothing here
// comes from a call's error, so none of it can hold such an error's secrets.

type report struct {
	Time            time.Time           `json:"time"`
	Started         time.Time           `json:"started"`
	Host            string              `json:"host"`
	PID             int                 `json:"pid"`
	Fleet           *fleetReport        `json:"fleet,omitempty"`
	Health          map[string]int      `json:"health"`
	RecentIncidents int                 `json:"recent_incidents"`
	NeverCalled     []string            `json:"never_called"`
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
	Name       string            `json:"name"`
	Health     string            `json:"health"`
	State      string            `json:"state"`
	Since      time.Time         `json:"since,omitzero"`
	Summary    string            `json:"summary"`
	Advice     []advice          `json:"advice"`
	Waiting    int               `json:"waiting"`
	WaitingFor map[string]uint64 `json:"waiting_for"`

	RecentIncident  bool             `json:"recent_incident"`
	Incidents       []incidentReport `json:"incidents"`
	SettingsChanged time.Time        `json:"settings_changed,omitzero"`

	Recent trafficReport `json:"recent"`
	Total  trafficReport `json:"total"`
	Chart  chart         `json:"chart"`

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
	Delays   map[string]uint64 `json:"delays"`
	Retries  uint64            `json:"retries"`
	Hedges   uint64            `json:"hedges"`
	Degraded uint64            `json:"degraded"`
}

type latencyReport struct {
	P50     float64 `json:"p50_seconds"`
	P95     float64 `json:"p95_seconds"`
	P99     float64 `json:"p99_seconds"`
	Samples uint64  `json:"samples"`
	Timeout float64 `json:"timeout_seconds,omitzero"`
	IsNear  bool    `json:"near_timeout"`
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
	Admitting float64   `json:"admitting,omitzero"`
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

// report has the first limit Pipelines whose names contain filter, and those named in open.
func (s *page) report(reading *reading, filter string, limit int, open []string) report {
	registry := s.history.registry
	host, _ := os.Hostname() // The page is of use without it.
	r := report{
		Time: reading.at, Started: started, Host: host, PID: os.Getpid(),
		Health:      map[string]int{"down": 0, "degraded": 0, "healthy": 0, "idle": 0},
		NeverCalled: []string{}, RefusedFiles: []refusedFileReport{}, Pipelines: []pipelineReport{},
	}
	if fleet, ok := registry.Fleet(); ok {
		r.Fleet = &fleetReport{fleet.InTouch, fleet.LastContact, fleet.Instances}
	}
	for _, file := range registry.RefusedFiles() {
		r.RefusedFiles = append(r.RefusedFiles, refusedFileReport{file.Path, file.Time, file.Err.Error()})
	}
	filter = strings.ToLower(strings.TrimSpace(filter))
	for i := range reading.trails {
		t := &reading.trails[i]
		r.count(t)
		if filter != "" && !strings.Contains(strings.ToLower(t.snapshot.Name), filter) {
			continue
		}
		if r.Matched++; r.Matched <= limit || slices.Contains(open, t.snapshot.Name) {
			r.Pipelines = append(r.Pipelines, t.report(reading.at))
		}
	}
	if len(r.NeverCalled) > mostNeverCalled {
		r.NeverCalled = []string{}
	}
	return r
}

func (r *report) count(t *trail) {
	r.Health[healthNames[t.health]]++
	if t.hadIncident {
		r.RecentIncidents++
	}
	if t.isUnused() {
		r.NeverCalled = append(r.NeverCalled, t.snapshot.Name)
	}
	if changed := t.snapshot.SettingsChanged; changed.After(r.SettingsChanged) {
		r.SettingsChanged = changed
	}
}

func (t *trail) report(now time.Time) pipelineReport {
	s, given, summary := &t.snapshot, t.pipeline.Config(), t.summary(now)
	if injectsFaults(&given) {
		summary = slices.Insert(summary, 0, "Chaos is on.")
	}
	waiters, _ := t.waiters()
	r := pipelineReport{
		Name: s.Name, Health: healthNames[t.health], State: t.state, Since: t.since,
		Summary: strings.Join(slices.DeleteFunc(summary, func(s string) bool { return s == "" }), " "), Advice: []advice{},
		Waiting: s.Waiting, WaitingFor: countsByName[policy.Refusal](waiters[:]),
		Settings: settingsOf(&given, s), SettingsChanged: s.SettingsChanged, RecentIncident: t.hadIncident, Incidents: []incidentReport{},
		Recent: t.recent().report(), Total: traffic{counts: countsOf(s)}.report(), Chart: t.chart,
	}
	if a := t.advice(&given); a.Text != "" {
		r.Advice = append(r.Advice, a)
	}
	for _, in := range t.incidents {
		r.Incidents = append(r.Incidents, incidentReport{in.Began, in.Ended, in.Cause, in.Failed, in.Refused})
	}
	r.describePolicies(s)
	return r
}

func (r *pipelineReport) describePolicies(s *seawall.Snapshot) {
	if l := s.Latency; l != nil {
		limit, _ := attemptLimit(s)
		r.Latency = &latencyReport{l.P50.Seconds(), l.P95.Seconds(), l.P99.Seconds(), l.Samples, limit.Seconds(), isNearTimeout(s)}
	}
	if b := s.Retry; b != nil {
		r.Budget = &budgetReport{b.Tokens, b.Config.Budget.Burst}
	}
	if h := s.Hedge; h != nil {
		r.Hedge = &hedgeReport{h.Delay.Seconds()}
	}
	if b := s.Breaker; b != nil {
		r.Breaker = &breakerReport{b.State.String(), b.Reason, b.Since, b.NextProbe, b.Admitting, b.Streak, b.Trips}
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
		Refusals: countsByName[policy.Refusal](t.refusals[:]), Delays: countsByName[policy.Refusal](t.delays[:]),
		Retries: t.retries, Hedges: t.hedges, Degraded: t.fallbacks,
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
