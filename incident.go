package seawall

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/seawall-go/seawall/breaker"
	"github.com/seawall-go/seawall/internal/base/clock"
	"github.com/seawall-go/seawall/policy"
)

const (
	keptIncidents = 10
	// An incident takes this many lost calls, less one for every answersPerLoss
	// calls that were answered between them.
	lossesForIncident, answersPerLoss = 5, 100
	// An incident is over after quietGaps times the mean gap between its losses, within these bounds.
	leastQuiet, mostQuiet, quietGaps = 10 * time.Second, 10 * time.Minute, 10
	// Cancelled calls are lost once callers have been cancelling for this long, with no answer.
	hangAfter = 2 * time.Second
)

// An Incident is a time in which a Pipeline lost more than 1% of its calls and at
// least five, or its breaker was not closed, or it was disabled. The dependency,
// the kill switch, the Gates, the rate limit and the bulkhead each have their own
// incidents, which may overlap.
type Incident struct {
	// Began is when the first call was lost. Ended is zero while it goes on.
	Began, Ended time.Time
	// Cause is a phrase for people. It holds no text from your functions' errors.
	Cause string
	// Fault is how most of the bad attempts ended. It is [policy.Refused] if the
	// trouble was refusals instead, and [policy.Canceled] if nothing was answered
	// and callers gave up.
	Fault policy.Outcome
	// Refused counts the calls that a policy never sent, and Failed the other lost
	// calls, both before any fallback.
	Failed, Refused uint64
}

// Incidents returns the latest ten: those that go on, and then the last to end. They
// are recorded while the Pipeline is in a [Registry], by the calls that fail; one
// that succeeds pays nothing.
func (p *Pipeline) Incidents() []Incident {
	log := &p.incidents
	log.mu.Lock()
	defer log.mu.Unlock()
	all := slices.Clone(log.past)
	for _, t := range log.present {
		if t != nil && t.isIncident {
			all = append(all, t.incident(clock.Now()))
		}
	}
	never := time.Now().Add(time.Hour)
	slices.SortFunc(all, func(a, b Incident) int {
		return cmp.Or(cmp.Or(b.Ended, never).Compare(cmp.Or(a.Ended, never)), b.Began.Compare(a.Began))
	})
	return all[:min(len(all), keptIncidents)]
}

// byDependency is the source of every failure, and of the breaker's refusals.
const byDependency = policy.ByBreaker

// An incidentLog has no timer. The next event, or a reader, sees that an incident is over.
type incidentLog struct {
	mu      sync.Mutex
	present [policy.ByBulkhead + 1]*trouble // By source.
	past    []Incident

	// These are as of the last event.
	answered uint64
	attempts outcomeCounts
	cancelAt clock.Instant // Of the first call cancelled since the last answer.
	cancels  bool          // There was one.
}

type outcomeCounts [policy.Ignored + 1]uint64

// A trouble is one source's lost calls that are an incident, or may become one.
type trouble struct {
	began       time.Time
	start, last clock.Instant // Of the first loss, and of the latest that kept it going.
	isIncident  bool
	// isHeld is set while the breaker or the kill switch refuses calls, and
	// isReleased if the last thing that happened is that it stopped.
	isHeld, isReleased bool

	losses          float64 // Less those that answers have made up for.
	failed, refused uint64
	faults          outcomeCounts
	reason          string // What the policy first did, as a phrase.
}

var (
	faultPhrases = [policy.Ignored + 1]string{
		policy.Failed: "attempts failed", policy.TimedOut: "attempts timed out", policy.Expired: "callers' deadlines passed",
		policy.Canceled: "nothing was answered, and callers cancelled", policy.Panicked: "the function panicked",
		policy.Refused: "the dependency refused calls",
	}
	limitPhrases = map[policy.Refusal]string{
		policy.ByGate: "a gate refused calls", policy.ByRateLimit: "the rate limit refused calls", policy.ByBulkhead: "the bulkhead refused calls",
	}
)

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
	case policy.EventHedge, policy.EventWait, policy.EventFallback: // They lose no call, so they take no lock.
	case policy.EventUpdated: // It may have removed an open breaker, or brought one back.
		isOpen := func() bool { b := p.Breaker(); return b != nil && b.State() != breaker.Closed }
		wasOpen := isOpen()
		if p.incidents.record(e, &p.counters, wasOpen); isOpen() != wasOpen { // A later change may have been recorded first.
			p.recordIncident(e)
		}
	default:
		p.incidents.record(e, &p.counters, false)
	}
}

func (log *incidentLog) record(e *policy.Event, c *counters, isOpen bool) {
	log.mu.Lock()
	defer log.mu.Unlock()
	now := clock.Now()
	log.settle(now, c.calls[policy.Succeeded].Load()+c.calls[policy.Denied].Load()+c.calls[policy.Conflicted].Load())

	switch e.Kind {
	case policy.EventRefusal:
		if e.Attempt > 1 { // It was sent, and failed.
			log.of(byDependency, now).lose(now, true)
		} else {
			log.of(e.Refusal, now).lose(now, false)
		}
	case policy.EventFailure:
		log.fail(e, now)
	case policy.EventOpened:
		if t := log.present[byDependency]; e.Delay == 0 && t != nil && !t.isIncident {
			log.present[byDependency] = nil // It was forced, so those losses were not the cause.
		}
		log.of(byDependency, now).hold(now, fmt.Sprintf("the breaker opened (%.100s)", e.Reason))
	case policy.EventDisabled:
		log.of(policy.ByKillSwitch, now).hold(now, fmt.Sprintf("the kill switch was on, for %.100q", e.Reason))
	case policy.EventClosed, policy.EventUpdated:
		if isOpen {
			log.of(byDependency, now).hold(now, "the breaker was open")
		} else {
			log.present[byDependency].release(now)
		}
	case policy.EventEnabled:
		log.present[policy.ByKillSwitch].release(now)
	}
	// This follows a retry too, so that a failure which it hid is not blamed for later trouble.
	for outcome := range log.attempts {
		n := c.attempts[outcome].Load()
		// A hedge that loses is cancelled too, so fail counts the callers who cancel.
		if t := log.present[byDependency]; t != nil && faultPhrases[outcome] != "" && outcome != int(policy.Canceled) {
			t.faults[outcome] += n - log.attempts[outcome]
		}
		log.attempts[outcome] = n
	}
}

// of returns the trouble of source, which begins now if there was none.
func (log *incidentLog) of(source policy.Refusal, now clock.Instant) *trouble {
	if log.present[source] == nil {
		log.present[source] = &trouble{began: time.Now(), start: now, last: now, reason: limitPhrases[source]}
	}
	return log.present[source]
}

func (log *incidentLog) fail(e *policy.Event, now clock.Instant) {
	switch {
	case e.Outcome.IsFailure(), e.Outcome == policy.Expired, e.Outcome == policy.Refused && !wasStopped(e.Err):
		log.of(byDependency, now).lose(now, true)
	case e.Outcome != policy.Canceled || e.Attempt == 0:
	case !log.cancels:
		log.cancels, log.cancelAt = true, now
	case now.Sub(log.cancelAt) >= hangAfter:
		t := log.of(byDependency, now)
		t.lose(now, true)
		t.faults[policy.Canceled]++
	}
}

// wasStopped tells a policy's refusal, which had its own event, from the dependency's.
func wasStopped(err error) bool {
	failure, _ := errors.AsType[*Error](err)
	outcome := policy.Judge(context.Background(), valueOf(failure).Reason).Outcome
	return outcome == policy.Refused || outcome == policy.Denied // A Gate may mark its refusal Permanent.
}

// settle credits the answers since the last event, and ends each trouble that is over.
func (log *incidentLog) settle(now clock.Instant, answered uint64) {
	credit := float64(answered-log.answered) / answersPerLoss
	log.answered, log.cancels = answered, log.cancels && credit == 0
	for source, t := range log.present {
		if t == nil {
			continue
		}
		if t.losses = max(t.losses-credit, 0); !t.isOver(now) && (t.isIncident || t.losses > 0) {
			continue
		}
		if log.present[source] = nil; t.isIncident {
			// A new array of the exact size, where append would leave room for more.
			log.past = slices.Concat(log.past[max(len(log.past)+1-keptIncidents, 0):], []Incident{t.incident(now)})
		}
	}
}

// isOver waits longer where calls are rare, since losses are too.
func (t *trouble) isOver(now clock.Instant) bool {
	quiet := mostQuiet
	if t.isReleased {
		quiet = leastQuiet
	} else if t.isIncident {
		gap := t.last.Sub(t.start) / time.Duration(max(t.failed+t.refused, 1))
		quiet = min(max(quietGaps*gap, leastQuiet), mostQuiet)
	}
	return !t.isHeld && now.Sub(t.last) > quiet
}

func (t *trouble) lose(now clock.Instant, wasSent bool) {
	if wasSent {
		t.failed++
	} else {
		t.refused++
	}
	t.losses = min(t.losses+1, lossesForIncident)
	isDense := t.losses > lossesForIncident-1
	if isDense || !t.isIncident { // A stray failure does not make an incident longer.
		t.last, t.isReleased = now, false
	}
	t.isIncident = t.isIncident || isDense
}

func (t *trouble) hold(now clock.Instant, reason string) {
	t.last, t.isIncident, t.isHeld, t.isReleased, t.reason = now, true, true, false, cmp.Or(t.reason, reason)
}

func (t *trouble) release(now clock.Instant) {
	if t != nil && t.isHeld {
		t.last, t.isHeld, t.isReleased, t.losses = now, false, true, 0
	}
}

func (t *trouble) incident(now clock.Instant) Incident {
	in := Incident{Began: t.began, Cause: cmp.Or(t.reason, "calls ended before an attempt"), Fault: policy.Refused, Failed: t.failed, Refused: t.refused}
	if t.isReleased || t.isOver(now) {
		in.Ended = t.began.Add(t.last.Sub(t.start))
	}
	if most := slices.Max(t.faults[:]); most > 0 {
		in.Fault = policy.Outcome(slices.Index(t.faults[:], most))
		if in.Cause = faultPhrases[in.Fault]; t.reason != "" {
			in.Cause += "; " + t.reason
		}
	}
	return in
}
