package status

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/internal/clock"
	"github.com/seawall-go/seawall/policy"
)

const (
	window    = 10 * time.Second // What "recent" means.
	chartSpan = time.Minute
	// A reading that is later than this leaves a gap in the chart. Its calls cannot
	// be placed, and spread evenly they would draw a short outage as a long one.
	latestForChart = 2 * time.Second
	recentIncident = time.Hour
	forgetAfter    = 90 * time.Second // Browsers let a hidden tab ask once a minute.

	// However many people look, the Registry is read no faster than this, and at
	// most once a second.
	pipelinesPerSecond = 5000
)

// A history turns counters into rates. Requests drive it, so it needs no
// goroutine and no closing.
type history struct {
	registry *seawall.Registry

	mu     sync.Mutex
	latest *reading
	forget *time.Timer
}

// A reading is the Registry at one moment, and never changes.
type reading struct {
	at, next time.Time
	isFirst  bool    // It has nothing recent to be compared with.
	trails   []trail // Worst first, then by name.
}

// A trail is one Pipeline's present and its last minute.
type trail struct {
	pipeline *seawall.Pipeline
	snapshot seawall.Snapshot
	marks    []mark // The window's start, and each reading since.
	chart    []point
	condition
	hadRate  bool             // Without one, the earlier state says nothing of when this one began.
	incident seawall.Incident // The latest, if it is recent.
	// fault is how attempts go wrong, or did before the breaker opened:
	// stateFailing, stateTimingOut or, if unknown, empty.
	fault string
}

// A mark is a Pipeline's counters at one reading.
type mark struct {
	at time.Time
	counts
}

// A point is the calls that ended between two readings, or a gap.
type point struct {
	seconds, answered, failed, refused float32
	isGap                              bool
}

// read returns a reading that has rates, waiting for one if need be.
func (h *history) read(ctx context.Context) (*reading, error) {
	for {
		reading := h.advance()
		if !reading.isFirst {
			return reading, nil
		}
		if !clock.Sleep(ctx, time.Until(reading.next)) {
			return nil, ctx.Err()
		}
	}
}

func (h *history) advance() *reading {
	h.mu.Lock()
	defer h.mu.Unlock()
	now := time.Now()
	if h.latest != nil && now.Before(h.latest.next) {
		return h.latest
	}
	reading := readRegistry(h.registry, h.latest, now)
	if h.forget != nil {
		h.forget.Stop()
	}
	h.latest, h.forget = reading, time.AfterFunc(forgetAfter, func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		if h.latest == reading {
			h.latest = nil
		}
	})
	return reading
}

func readRegistry(registry *seawall.Registry, last *reading, now time.Time) *reading {
	pipelines := registry.All()
	r := &reading{at: now, next: now.Add(time.Second), isFirst: true, trails: make([]trail, len(pipelines))}
	known := make(map[*seawall.Pipeline]*trail, len(pipelines))
	var late time.Duration
	if last != nil {
		late = now.Sub(last.next)
		r.isFirst = late > window
		for i := range last.trails {
			known[last.trails[i].pipeline] = &last.trails[i]
		}
	}
	if !r.isFirst {
		r.next = now.Add(max(time.Second, time.Duration(len(pipelines))*time.Second/pipelinesPerSecond))
	}
	for i, p := range pipelines {
		t := &r.trails[i]
		if earlier := known[p]; earlier != nil {
			*t = *earlier
		}
		t.pipeline, t.snapshot = p, p.Snapshot()
		t.extend(now, late)
		t.judge(now)
	}
	slices.SortStableFunc(r.trails, func(a, b trail) int { return cmp.Compare(a.rank(), b.rank()) })
	return r
}

// rank puts a Pipeline that had an incident lately after those that are in trouble now.
func (t *trail) rank() int {
	if t.health >= healthGood && t.hadIncident() {
		return 2*int(healthGood) - 1
	}
	return 2 * int(t.health)
}

func (t *trail) hadIncident() bool { return !t.incident.Began.IsZero() }

// extend only appends, so the earlier reading that shares its slices is unharmed.
func (t *trail) extend(now time.Time, late time.Duration) {
	m := mark{now, countsOf(&t.snapshot)}
	if len(t.marks) > 0 {
		step := m.after(t.marks[len(t.marks)-1])
		p := point{seconds: float32(step.span.Seconds()), isGap: late > latestForChart}
		if !p.isGap {
			p.answered, p.failed, p.refused = float32(step.answered()), float32(step.failed()), float32(step.refused())
		}
		t.chart = append(t.chart, p)
	}
	if excess := len(t.chart) - int(chartSpan/time.Second); excess > 0 {
		t.chart = t.chart[excess:]
	}
	for len(t.marks) > 1 && now.Sub(t.marks[0].at) > window+time.Second/2 {
		t.marks = t.marks[1:]
	}
	if late > window {
		t.marks, t.hadRate = nil, false
	}
	t.marks = append(t.marks, m)
}

func (t *trail) judge(now time.Time) {
	t.incident = seawall.Incident{}
	if all := t.pipeline.Incidents(); len(all) > 0 && (all[0].Ended.IsZero() || now.Sub(all[0].Ended) < recentIncident) {
		t.incident = all[0]
	}
	earlier, recent := t.condition, t.recent()
	t.condition = conditionOf(&t.snapshot, recent, now)
	goesOn := t.hadIncident() && t.incident.Ended.IsZero()
	if t.fault = recent.fault(); t.fault == "" && goesOn {
		t.fault = faultStates[t.incident.Fault]
	}
	switch {
	case !t.since.IsZero():
	case goesOn && t.health < healthGood:
		t.since = t.incident.Began
	case !t.hadRate:
	case t.state == earlier.state:
		t.since = earlier.since
	default:
		t.since = now
	}
	t.hadRate = len(t.marks) > 1
}

var faultStates = map[policy.Outcome]string{
	policy.Failed: stateFailing, policy.Panicked: stateFailing, policy.TimedOut: stateTimingOut, policy.Expired: stateTimingOut,
}

func (t *trail) recent() traffic { return t.marks[len(t.marks)-1].after(t.marks[0]) }
