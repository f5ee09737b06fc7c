package seawallredis

import (
	"cmp"
	"time"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/breaker"
	"github.com/seawall-go/seawall/internal/steps"
)

var breakerScript = newScript("breaker")

const (
	// alarming is the evidence that, as the fleet's average, can open it.
	alarming = 0.3

	// With no OpenFor set, one instance probes at a time, and often. With one,
	// a few do, so that a prober's own fault does not cost a whole further wait.
	firstProbeAfter, laterProbesEvery = 250 * time.Millisecond, 750 * time.Millisecond
	probersPerOpenFor                 = 3
)

func isAlarming(b *breaker.Breaker) bool {
	return b != nil && b.State() == breaker.Closed && steps.Of(b).Evidence() >= alarming
}

// A sharedBreaker reports what a Pipeline's breaker has seen, and holds it open
// while the fleet's is. A hold runs out unless it is renewed, so an instance
// that loses touch goes back to probing for itself.
type sharedBreaker struct {
	fleet    *Fleet
	pipeline *seawall.Pipeline
	keys     []string
	breakerState
}

type breakerState struct {
	breaker *breaker.Breaker
	version int64 // Of the fleet's breaker, which changes when it opens or closes.
	open    bool
	held    bool
	turn    int // The last round of probes that this instance had a part in.
	probing bool

	calls      uint64 // The rest is as of the last report.
	evidence   float64
	reportedAt time.Time
}

func newSharedBreaker(f *Fleet, p *seawall.Pipeline) *sharedBreaker {
	return &sharedBreaker{fleet: f, pipeline: p, keys: f.config.keys(p.Name(), "breaker", "breaker:callers", "breaker:votes")}
}

type breakerReport struct {
	header
	Version   int64   `json:"version"`
	Calling   bool    `json:"calling"`
	Evidence  float64 `json:"evidence"`
	Alarming  float64 `json:"alarming"`
	Recovered bool    `json:"recovered"`
	MayProbe  bool    `json:"mayProbe"`
	Interval  int64   `json:"interval"`
	FirstWait int64   `json:"firstWait"`
	MostWait  int64   `json:"mostWait"`
	Probers   int     `json:"probers"`
}

type breakerAnswer struct {
	Version int64  `json:"version"`
	State   string `json:"state"`
	Wait    int64  `json:"wait"` // Until the next round of probes; negative if nobody has wanted it.
	Turn    int    `json:"turn"`
}

func (s *sharedBreaker) ask() *request {
	now, config := s.pipeline.Snapshot(), s.fleet.config
	own, b := now.Breaker, s.pipeline.Breaker()
	if b == nil || own == nil || own.Config.Disabled || own.Config.ObserveOnly || own.State == breaker.ForcedOpen {
		s.breakerState = breakerState{}
		return nil
	}
	if b != s.breaker {
		s.breakerState = breakerState{breaker: b}
	}
	s.probing = s.probing && own.State == breaker.HalfOpen

	calls, window := sum(now.Calls)+sum(now.Attempts), 2*config.lapse()
	report := breakerReport{
		header:  header{ID: s.fleet.id, Lapse: window.Milliseconds()},
		Version: s.version, Calling: calls != s.calls, Evidence: steps.Of(b).Evidence(), Alarming: alarming,
		Recovered: s.held && steps.Of(b).IsClosed(), MayProbe: !s.probing,
		Interval: config.Interval.Milliseconds(),
	}
	report.FirstWait, report.MostWait, report.Probers = probeSchedule(own.Config)

	r := newRequest(breakerScript, s.keys, report, func(fleet breakerAnswer) bool {
		changed := fleet.Version != s.version
		if report.Calling {
			s.reportedAt = time.Now()
		}
		if !changed { // Otherwise the report was about a state that has passed.
			s.calls, s.evidence = calls, report.Evidence
		}
		s.follow(fleet)
		return changed && !s.open && report.Evidence > 0
	})
	hasNews := report.Calling && (report.Evidence > 0 || time.Since(s.reportedAt) > window/3)
	r.quiet, r.version = !s.open && !hasNews && report.Evidence == s.evidence, s.version
	return r
}

func (s *sharedBreaker) follow(fleet breakerAnswer) {
	if fleet.Version != s.version {
		if fleet.State == "recovered" && s.version != 0 {
			steps.Of(s.breaker).Recover("the fleet's probe succeeded")
		}
		s.version, s.open = fleet.Version, fleet.State == "open"
		s.held, s.turn, s.probing, s.evidence = false, 0, false, 0
	}
	if !s.open || s.held && steps.Of(s.breaker).IsClosed() {
		return // A probe has just succeeded, which the next report will say.
	}

	const reason = "the fleet's breaker is open"
	// The margin is the time to learn that another instance took the next probe.
	// If none wants it, traffic is so light that each may probe for itself.
	hold := time.Duration(fleet.Wait)*time.Millisecond + 4*s.fleet.config.Interval
	switch {
	case fleet.Turn > s.turn:
		s.turn, s.probing, s.held = fleet.Turn, true, true
		if s.breaker.State() != breaker.HalfOpen {
			s.breaker.OpenFor(0, reason)
		}
	case s.probing:
	case hold > 0 || !s.held:
		s.held = true
		s.breaker.OpenFor(max(hold, 0), reason)
	}
}

func (s *sharedBreaker) alone() {}

// probeSchedule returns the first and the longest wait between rounds of probes,
// in milliseconds, and how many instances probe in each.
func probeSchedule(c breaker.Config) (first, most int64, probers int) {
	if c.OpenFor > 0 {
		return c.OpenFor.Milliseconds(), max(c.OpenFor, c.MaxOpenFor).Milliseconds(), probersPerOpenFor
	}
	longest := cmp.Or(c.MaxOpenFor, laterProbesEvery)
	return min(firstProbeAfter, longest).Milliseconds(), longest.Milliseconds(), 1
}

func sum[K comparable](counts map[K]uint64) (total uint64) {
	for _, n := range counts {
		total += n
	}
	return total
}
