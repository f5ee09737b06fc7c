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
	window      = 10 * time.Second // What "recent" means.
	chartSpan   = time.Minute
	forgetAfter = 90 * time.Second // Browsers let a hidden tab ask once a minute.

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
	isFirst  bool    // It has nothing to be compared with.
	trails   []trail // Worst first, then by name.
}

// A trail is one Pipeline's present and its last minute.
type trail struct {
	pipeline *seawall.Pipeline
	snapshot seawall.Snapshot
	marks    []mark // The window's start, and each reading since.
	chart    []point
	condition
	// fault is how attempts last went wrong, which an open breaker may leave
	// unseen for long: stateFailing, stateTimingOut or, if unknown, empty.
	fault string
}

// A mark is a Pipeline's counters at one reading.
type mark struct {
	at time.Time
	counts
}

// A point is the calls that ended between two readings.
type point struct{ seconds, answered, failed, refused float32 }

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
	reading := &reading{at: now, next: now.Add(time.Second), isFirst: last == nil, trails: make([]trail, len(pipelines))}
	known := make(map[*seawall.Pipeline]*trail, len(pipelines))
	if last != nil {
		reading.next = now.Add(max(time.Second, time.Duration(len(pipelines))*time.Second/pipelinesPerSecond))
		for i := range last.trails {
			known[last.trails[i].pipeline] = &last.trails[i]
		}
	}
	for i, p := range pipelines {
		trail := &reading.trails[i]
		if earlier := known[p]; earlier != nil {
			*trail = *earlier
		}
		trail.extend(p, now)
	}
	slices.SortStableFunc(reading.trails, func(a, b trail) int { return cmp.Compare(a.health, b.health) })
	return reading
}

// extend only appends, so the earlier reading that shares its slices is unharmed.
func (t *trail) extend(p *seawall.Pipeline, now time.Time) {
	t.pipeline, t.snapshot = p, p.Snapshot()
	mark := mark{now, countsOf(&t.snapshot)}
	if len(t.marks) > 0 {
		step := mark.after(t.marks[len(t.marks)-1])
		t.chart = append(t.chart, point{float32(step.span.Seconds()), float32(step.answered()), float32(step.failed()), float32(step.refused())})
	}
	if excess := len(t.chart) - int(chartSpan/time.Second); excess > 0 {
		t.chart = t.chart[excess:]
	}
	for len(t.marks) > 1 && now.Sub(t.marks[0].at) > window+time.Second/2 {
		t.marks = t.marks[1:]
	}
	t.marks = append(t.marks, mark)

	earlier, recent := t.condition, t.recent()
	t.condition = conditionOf(&t.snapshot, recent, now)
	if recent.badAttempts() > 0 || t.health == healthGood {
		t.fault = recent.fault()
	}
	switch {
	case !t.since.IsZero():
	case t.state == earlier.state:
		t.since = earlier.since
	case len(t.chart) > 1: // Before that, there was no rate to have changed.
		t.since = now
	}
}

func (t *trail) recent() traffic { return t.marks[len(t.marks)-1].after(t.marks[0]) }

type counts struct {
	calls, attempts            [policy.Panicked + 1]uint64
	refusals                   [policy.ByBulkhead + 1]uint64
	retries, hedges, fallbacks uint64
}

func countsOf(s *seawall.Snapshot) counts {
	c := counts{retries: s.Retries, hedges: s.Hedges, fallbacks: s.Degraded}
	for i := range c.calls {
		c.calls[i], c.attempts[i] = s.Calls[policy.Outcome(i)], s.Attempts[policy.Outcome(i)]
	}
	for i := range c.refusals {
		c.refusals[i] = s.Refusals[policy.Refusal(i)]
	}
	return c
}

// A traffic is what happened in a span of time.
type traffic struct {
	span time.Duration
	counts
}

func (m mark) after(earlier mark) traffic {
	t := traffic{m.at.Sub(earlier.at), m.counts}
	for i := range t.calls {
		t.calls[i] -= earlier.calls[i]
		t.attempts[i] -= earlier.attempts[i]
	}
	for i := range t.refusals {
		t.refusals[i] -= earlier.refusals[i]
	}
	t.retries -= earlier.retries
	t.hedges -= earlier.hedges
	t.fallbacks -= earlier.fallbacks
	return t
}

// A cancelled call says nothing about the dependency, and is in none of these.
// An expired one counts as failed: it is how a hang looks to a hurried caller.

func (c *counts) answered() uint64 { return c.calls[policy.Succeeded] + c.calls[policy.Denied] }
func (c *counts) refused() uint64  { return c.calls[policy.Refused] }
func (c *counts) ended() uint64    { return c.answered() + c.failed() + c.refused() }

func (c *counts) failed() uint64 {
	return c.calls[policy.Failed] + c.calls[policy.TimedOut] + c.calls[policy.Expired] + c.attempts[policy.Panicked]
}

func (c *counts) lateAttempts() uint64 {
	return c.attempts[policy.TimedOut] + c.attempts[policy.Expired]
}

func (c *counts) badAttempts() uint64 {
	return c.lateAttempts() + c.attempts[policy.Failed] + c.attempts[policy.Panicked]
}

func (c *counts) fault() string {
	switch {
	case c.badAttempts() == 0:
		return ""
	case 2*c.lateAttempts() > c.badAttempts():
		return stateTimingOut
	}
	return stateFailing
}

func (c *counts) endedAttempts() uint64 {
	return c.badAttempts() + c.attempts[policy.Succeeded] + c.attempts[policy.Denied] + c.attempts[policy.Refused]
}
