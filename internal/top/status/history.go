package status

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/internal/base/clock"
	"github.com/seawall-go/seawall/policy"
)

const (
	window      = 10 * time.Second // What "recent" means.
	chartPoints = 60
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
	chart    chart
	condition
	incidents   []seawall.Incident
	hadIncident bool             // Lately.
	outage      seawall.Incident // The one that goes on, if bad attempts are its cause.
}

// A mark is a Pipeline's counters at one reading.
type mark struct {
	at time.Time
	counts
}

// A chart has a point for each reading, oldest first: the calls since the one before, or a gap.
type chart struct {
	Seconds  []float32 `json:"seconds"`
	Answered []float32 `json:"answered"`
	Failed   []float32 `json:"failed"`
	Refused  []float32 `json:"refused"`
	Gap      []bool    `json:"gap"`
}

func (c chart) with(step traffic, isGap bool) chart {
	if isGap {
		step.counts = counts{}
	}
	return chart{
		push(c.Seconds, float32(step.span.Seconds())), push(c.Answered, float32(step.answered())),
		push(c.Failed, float32(step.failed())), push(c.Refused, float32(step.refused())), push(c.Gap, isGap),
	}
}

func push[T any](points []T, point T) []T {
	return append(points[max(len(points)+1-chartPoints, 0):], point)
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
	if t.health >= healthGood && t.hadIncident {
		return 2*int(healthGood) - 1
	}
	return 2 * int(t.health)
}

// extend only appends, so the earlier reading that shares its slices is unharmed.
func (t *trail) extend(now time.Time, late time.Duration) {
	m := mark{now, countsOf(&t.snapshot)}
	if len(t.marks) > 0 {
		t.chart = t.chart.with(m.after(t.marks[len(t.marks)-1]), late > latestForChart)
	} else {
		t.chart = chart{[]float32{}, []float32{}, []float32{}, []float32{}, []bool{}}
	}
	for len(t.marks) > 1 && now.Sub(t.marks[0].at) > window+time.Second/2 {
		t.marks = t.marks[1:]
	}
	if late > window {
		t.marks = nil
	}
	t.marks = append(t.marks, m)
}

func (t *trail) judge(now time.Time) {
	t.incidents = t.pipeline.Incidents()
	t.hadIncident = len(t.incidents) > 0 && (t.incidents[0].Ended.IsZero() || now.Sub(t.incidents[0].Ended) < recentIncident)
	t.outage = t.goingOn(false)
	earlier := t.condition
	t.condition = t.conditionAt(now)
	switch began := t.goingOn(t.state == stateShedding).Began; {
	case !t.since.IsZero():
	case !began.IsZero() && t.health < healthGood && t.state != stateRecovering:
		t.since = began
	case len(t.marks) < 3: // The earlier state had no rates, so it says nothing of when this one began.
	case t.state == earlier.state:
		t.since = earlier.since
	default:
		t.since = now
	}
}

func (t *trail) goingOn(ofRefusals bool) seawall.Incident {
	for _, in := range t.incidents {
		if in.Ended.IsZero() && (in.Fault == policy.Refused) == ofRefusals {
			return in
		}
	}
	return seawall.Incident{}
}

func (t *trail) recent() *traffic { return new(t.marks[len(t.marks)-1].after(t.marks[0])) }

// sinceLastAnswer is the end of the recent traffic, in which no call was answered.
func (t *trail) sinceLastAnswer() traffic {
	last := t.marks[len(t.marks)-1]
	return last.after(t.marks[slices.IndexFunc(t.marks, func(m mark) bool { return m.answered() == last.answered() })])
}

// isMeasured reports whether the present settings have run for a whole window.
func (t *trail) isMeasured() bool {
	return t.marks[len(t.marks)-1].at.Sub(t.snapshot.SettingsChanged) > window+time.Second
}
