package seawall

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/seawall-go/seawall/breaker"
	"github.com/seawall-go/seawall/internal/clock"
	"github.com/seawall-go/seawall/policy"
)

const (
	keptIncidents = 10
	// An incident takes this many lost calls, less one for every answersPerLoss
	// calls that were answered between them.
	lossesForIncident = 5
	answersPerLoss    = 100
	// An incident is over after quietGaps times the mean gap between its losses, within these bounds.
	leastQuiet, mostQuiet, quietGaps = 10 * time.Second, 10 * time.Minute, 10
)

// An Incident is a time in which a Pipeline lost more than 1% of its calls and at
// least five, or its breaker was not closed, or it was disabled.
type Incident struct {
	// Began is when the first call was lost. Ended is zero while it goes on.
	Began, Ended time.Time
	// Cause is a phrase for people. It holds no text from your functions' errors.
	Cause string
	// Fault is how most of the bad attempts ended. It is [policy.Refused] if the
	// trouble was refusals instead.
	Fault policy.Outcome
	// Refused counts the calls that a policy never sent, and Failed the other lost
	// calls, both before any fallback.
	Failed, Refused uint64
}

// Incidents returns the latest ten, newest first. They are recorded while the
// Pipeline is in a [Registry], by the calls that fail; one that succeeds pays nothing.
func (p *Pipeline) Incidents() []Incident {
	log := &p.incidents
	log.mu.Lock()
	defer log.mu.Unlock()
	all := slices.Clone(log.past)
	if t := log.present; t != nil && t.isIncident {
		all = append(all, t.incident(clock.Now()))
	}
	slices.Reverse(all)
	return all[:min(len(all), keptIncidents)]
}

// An incidentLog has no timer. The next event, or a reader, sees that an incident is over.
type incidentLog struct {
	mu      sync.Mutex
	seen    faultCounts // As of the last event.
	limited string      // Why the adaptive bulkhead has a limit, if it has.
	present *trouble
	past    []Incident
}

// A trouble is lost calls that are an incident, or may become one.
type trouble struct {
	began       time.Time
	start, last clock.Instant // Of the first loss, and of the latest that kept it going.
	isIncident  bool
	// isHeld is set while the breaker or the kill switch refuses calls, and
	// isReleased if the last thing that happened is that they stopped.
	isHeld, isReleased bool

	losses   float64 // Less those that answers have made up for.
	answered uint64  // The Pipeline's count at the latest loss.

	failed, refused  uint64
	faults           faultCounts
	opened, disabled string // The first reason for each, as a phrase.
	limited          string // The log's first while it went on.
}

// faults are what can cause an incident.
var faults = [...]struct {
	attempt policy.Outcome
	refusal policy.Refusal
	phrase  string
}{
	{policy.Failed, policy.NotRefused, "attempts failed"},
	{policy.TimedOut, policy.NotRefused, "attempts timed out"},
	{policy.Expired, policy.NotRefused, "callers' deadlines passed"},
	{policy.Panicked, policy.NotRefused, "the function panicked"},
	{policy.Refused, policy.NotRefused, "calls were shed further down"},
	{policy.Refused, policy.ByGate, "a gate refused calls"},
	{policy.Refused, policy.ByRateLimit, "the rate limit refused calls"},
	{policy.Refused, policy.ByBulkhead, "the bulkhead refused calls"},
}

type faultCounts [len(faults)]uint64

func (c *counters) faults() (counts faultCounts) {
	for i, f := range &faults {
		if f.refusal == policy.NotRefused {
			counts[i] = c.attempts[f.attempt].Load()
		} else {
			counts[i] = c.refusals[f.refusal].Load()
		}
	}
	return counts
}

func (c *counters) answered() uint64 {
	return c.calls[policy.Succeeded].Load() + c.calls[policy.Denied].Load() + c.calls[policy.Conflicted].Load()
}

// recordState starts an incident for a Pipeline that joins a Registry while it refuses calls.
func (p *Pipeline) recordState() {
	if off := p.off.Load(); off != nil {
		p.recordIncident(&policy.Event{Kind: policy.EventDisabled, Reason: off.reason})
	}
	p.recordIncident(&policy.Event{Kind: policy.EventUpdated})
}

// recordIncident must be called with no lock held.
func (p *Pipeline) recordIncident(e *policy.Event) {
	switch e.Kind {
	case policy.EventFailure:
		if e.Outcome.IsFailure() || e.Outcome == policy.Refused || e.Outcome == policy.Expired {
			p.logEvent(e, false)
		}
	case policy.EventRetry: // So that a failure which a retry hid is not blamed for later trouble.
		p.logEvent(e, false)
	case policy.EventWatching, policy.EventUnlimited:
		p.incidents.noteLimit(e)
	case policy.EventOpened, policy.EventClosed, policy.EventDisabled, policy.EventEnabled, policy.EventUpdated:
		isHeld := p.isHeld()
		if p.logEvent(e, isHeld); p.isHeld() != isHeld { // A later change may have been logged first.
			p.recordIncident(&policy.Event{Kind: policy.EventUpdated})
		}
	}
}

func (p *Pipeline) isHeld() bool {
	b := p.Breaker()
	return p.off.Load() != nil || b != nil && b.State() != breaker.Closed
}

func (p *Pipeline) logEvent(e *policy.Event, isHeld bool) {
	isLoss := e.Kind == policy.EventFailure
	isChange := !isLoss && e.Kind != policy.EventRetry
	begins := isHeld || e.Kind == policy.EventOpened || e.Kind == policy.EventDisabled

	log := &p.incidents
	log.mu.Lock()
	defer log.mu.Unlock()
	now := clock.Now()
	log.settle(now, p.counters.answered())
	isByHand := begins && e.Delay == 0
	if t := log.present; isByHand && t != nil && !t.isIncident && now.Sub(t.last) > leastQuiet {
		log.present = nil // Those losses were not the cause.
	}
	if log.present == nil && (isLoss || begins) {
		log.present = &trouble{began: time.Now(), start: now, last: now, answered: p.counters.answered()}
	}
	seen, t := log.seen, log.present
	if log.seen = p.counters.faults(); t == nil {
		return
	}
	t.limited = cmp.Or(t.limited, log.limited)
	for i := range seen {
		t.faults[i] += log.seen[i] - seen[i]
	}
	if isLoss {
		t.lose(e, now)
	} else if isChange && (begins || t.isHeld) {
		t.change(e, now, isHeld)
	}
}

func (log *incidentLog) noteLimit(e *policy.Event) {
	log.mu.Lock()
	defer log.mu.Unlock()
	if e.Kind == policy.EventUnlimited {
		log.limited = ""
	} else {
		log.limited = cmp.Or(log.limited, e.Reason)
	}
}

// settle credits the answers since the last event, and ends trouble that is over.
func (log *incidentLog) settle(now clock.Instant, answered uint64) {
	t := log.present
	if t == nil {
		return
	}
	t.losses = max(t.losses-float64(answered-t.answered)/answersPerLoss, 0)
	t.answered = answered
	if !t.isOver(now) && (t.isIncident || t.losses > 0) {
		return
	}
	log.present = nil
	if t.isIncident {
		// A new array of the exact size, where append would leave room for more.
		log.past = slices.Concat(log.past[max(len(log.past)+1-keptIncidents, 0):], []Incident{t.incident(now)})
	}
}

func (t *trouble) isOver(now clock.Instant) bool { return !t.isHeld && now.Sub(t.last) > t.quiet() }

// quiet is the time without a loss that ends t. Where calls are rare, so are losses.
func (t *trouble) quiet() time.Duration {
	switch {
	case !t.isIncident:
		return mostQuiet
	case t.isReleased:
		return leastQuiet
	}
	gap := t.last.Sub(t.start) / time.Duration(max(t.failed+t.refused, 1))
	return min(max(quietGaps*gap, leastQuiet), mostQuiet)
}

func (t *trouble) lose(e *policy.Event, now clock.Instant) {
	if e.Outcome == policy.Refused && e.Attempt == 0 {
		t.refused++
	} else {
		t.failed++
	}
	t.losses = min(t.losses+1, lossesForIncident)
	isDense := t.losses > lossesForIncident-1
	if isDense || !t.isIncident { // A stray failure does not make an incident longer.
		t.last, t.isReleased = now, false
	}
	t.isIncident = t.isIncident || isDense
}

func (t *trouble) change(e *policy.Event, now clock.Instant, isHeld bool) {
	t.last, t.isIncident, t.isHeld, t.isReleased = now, true, isHeld, !isHeld
	if t.isReleased {
		t.losses = 0
	}
	switch {
	case e.Kind == policy.EventDisabled && t.disabled == "":
		t.disabled = fmt.Sprintf("the kill switch was on, for %.100q", e.Reason)
	case t.opened != "":
	case e.Kind == policy.EventUpdated && t.disabled == "" && isHeld:
		t.opened = "the breaker was open"
	case e.Kind != policy.EventOpened:
	case e.Delay == 0:
		t.opened = "the breaker was forced open"
	default:
		t.opened = fmt.Sprintf("the breaker opened (%.100s)", e.Reason)
	}
}

func (t *trouble) incident(now clock.Instant) Incident {
	in := Incident{Began: t.began, Fault: policy.Refused, Failed: t.failed, Refused: t.refused}
	if t.isReleased || t.isOver(now) {
		in.Ended = t.began.Add(t.last.Sub(t.start))
	}
	var chief string
	if most := slices.Max(t.faults[:]); most > 0 {
		f := faults[slices.Index(t.faults[:], most)]
		chief, in.Fault = f.phrase, f.attempt
		if f.refusal == policy.ByBulkhead && t.limited != "" {
			chief += " (" + t.limited + ")"
		}
	}
	in.Cause = strings.Join(slices.DeleteFunc([]string{chief, t.opened, t.disabled}, func(s string) bool { return s == "" }), "; ")
	if in.Cause == "" {
		in.Cause = "calls ended before an attempt"
	}
	return in
}
