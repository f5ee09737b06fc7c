package status

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/breaker"
	"github.com/seawall-go/seawall/bulkhead"
	"github.com/seawall-go/seawall/policy"
	"github.com/seawall-go/seawall/ratelimit"
)

// A health orders the page: the worst comes first.
type health uint8

const (
	healthDown health = iota
	healthDegraded
	healthGood
	healthIdle
)

var healthNames = [...]string{"down", "degraded", "healthy", "idle"}

// The states, which say why a Pipeline has its health.
const (
	stateDisabled   = "disabled"
	stateForcedOpen = "forced_open"
	stateOpen       = "open"
	stateRecovering = "recovering"
	stateFailing    = "failing"
	stateTimingOut  = "timing_out"
	stateCancelled  = "unanswered"
	stateWaiting    = "waiting"
	stateShedding   = "shedding"
	stateLimiting   = "limiting"
	stateStalled    = "stalled"
	stateMembers    = "bad_members"
	stateHealthy    = "healthy"
	stateIdle       = "idle"
)

// Trouble begins at these shares of recent traffic.
const (
	degradedShareOfCalls    = 0.01
	degradedShareOfAttempts = 0.05
	downShareOfCalls        = 0.5
	fewestCallsForDown      = 5
	longQueue               = time.Second // The callers who wait are this much of the traffic.
)

type condition struct {
	health health
	state  string
	since  time.Time // Zero if the state began before anyone looked.
}

func (t *trail) conditionAt(now time.Time) condition {
	s, b, recent := &t.snapshot, t.snapshot.Breaker, t.recent()
	switch {
	case s.Disabled:
		return condition{healthDown, stateDisabled, s.DisabledSince}
	case b != nil && b.State == breaker.ForcedOpen:
		return condition{healthDown, stateForcedOpen, b.Since}
	case b != nil && b.Admitting > 0:
		return condition{health: healthDegraded, state: stateRecovering}
	case b != nil && b.State != breaker.Closed: // A probe is part of the outage, so that the row keeps still.
		return condition{healthDown, stateOpen, b.Since}
	}

	c := condition{health: healthDegraded}
	if recent.lost() >= fewestCallsForDown && shareOf(recent.lost(), recent.ended()) >= downShareOfCalls {
		c.health = healthDown
	}
	isLosing, unanswered := shareOf(recent.lost(), recent.ended()) >= degradedShareOfCalls, t.sinceLastAnswer()
	waiters, waiting := t.waiters()
	switch {
	case unanswered.badAttempts() >= fewestCallsForDown: // Then refusals are an effect.
		c.state = unanswered.fault()
	case t.outage.Fault == policy.Canceled && unanswered.calls[policy.Canceled] > 0:
		c.health, c.state = healthDown, stateCancelled
	case b != nil && b.Trips > 0 && now.Sub(b.Since) <= recent.span:
		c = condition{healthDegraded, stateRecovering, b.Since}
	case recent.refusals[policy.ByBreaker]+recent.refusals[policy.ByKillSwitch] > 0:
		c.health, c.state = healthDegraded, stateRecovering
	case isLosing && 2*recent.refused() > recent.lost() && (recent.answered() > 0 || recent.badAttempts() == 0):
		if c.state = stateShedding; recent.answered() > 0 { // The limit is doing its work, however much it turns away.
			c.health = healthDegraded
		}
	case isLosing || shareOf(recent.badAttempts(), recent.endedAttempts()) >= degradedShareOfAttempts:
		c.state = cmp.Or(recent.fault(), stateFailing)
	case recent.answered() > 0 && isLimiting(s):
		c.state = stateLimiting
	case recent.answered() == 0 && (recent.inFlight >= fewestCallsForDown || waiters[policy.ByBulkhead] > 0):
		c.state = stateStalled
	case waiting > 0 && time.Duration(waiting)*recent.span >= time.Duration(recent.ended())*longQueue:
		c.state = stateWaiting
	case recent.answered() > 0 && badMembers(s.Replicas) > 0:
		c.state = stateMembers
	case recent.answered() > 0:
		c = condition{health: healthGood, state: stateHealthy}
	case b != nil && b.Streak > 0: // A dependency that is rarely called may have no recent traffic.
		c.state = stateFailing
	default:
		c = condition{health: healthIdle, state: stateIdle}
	}
	return c
}

// waiters counts the callers who wait, by policy. Those under WithWaiting stand in no
// policy's queue, so they count for the first one that has no room.
func (t *trail) waiters() (by [policy.ByPace + 1]uint64, all uint64) {
	s, first := &t.snapshot, policy.ByPace
	l, b := cmp.Or(s.RateLimit, &ratelimit.Snapshot{}), cmp.Or(s.Bulkhead, &bulkhead.Snapshot{})
	switch {
	case s.Disabled:
		first = policy.ByKillSwitch
	case s.Breaker != nil && s.Breaker.State != breaker.Closed && !s.Breaker.Config.ObserveOnly:
		first = policy.ByBreaker
	case l.Tokens < float64(l.Config.Burst)/2 || t.recent().delays[policy.ByRateLimit] > 0:
		first = policy.ByRateLimit
	case b.Limit > 0 && b.InFlight >= b.Limit:
		first = policy.ByBulkhead
	}
	by[policy.ByRateLimit], by[policy.ByBulkhead] = uint64(l.Waiting), uint64(b.Queued)
	by[first] += uint64(s.Waiting)
	return by, uint64(l.Waiting + b.Queued + s.Waiting)
}

func (t *trail) isUnused() bool {
	return t.state == stateIdle && t.marks[len(t.marks)-1].counts == counts{}
}

func isLimiting(s *seawall.Snapshot) bool {
	return s.Bulkhead != nil && s.Bulkhead.State != bulkhead.Unlimited
}

var policyNames = [...]string{
	policy.NotRefused: "the dependency", policy.ByKillSwitch: "the kill switch", policy.ByBudget: "the retry budget", policy.ByBreaker: "the breaker",
	policy.ByGate: "one of your Gates", policy.ByRateLimit: "the rate limit", policy.ByBulkhead: "the bulkhead", policy.ByPace: "their turn",
}

// summary says what is happening, and what it means for the callers.
func (t *trail) summary(now time.Time) []string {
	recent := t.recent()
	sentences := []string{t.stateSummary(now)}
	switch lost := recent.lost(); {
	case lost == 0 || t.health >= healthGood || t.state == stateRecovering:
	case recent.fallbacks == 0:
		sentences = append(sentences, "Callers get errors.")
	case shareOf(recent.fallbacks, lost) >= 0.95: // The counters are read one by one.
		sentences = append(sentences, "Fallbacks are answering.")
	default:
		sentences = append(sentences, fmt.Sprintf("Fallbacks answer %s of the lost calls.", percentOf(recent.fallbacks, lost)))
	}
	waiters, all := t.waiters()
	for by, n := range waiters {
		if n > 0 && t.health < healthGood {
			sentences = append(sentences, fmt.Sprintf("Callers waiting for %s: %d.", policyNames[by], n))
		}
	}
	if most := slices.Max(recent.delays[:]); (all == 0 || t.health >= healthGood) && shareOf(most, recent.ended()) >= degradedShareOfAttempts {
		sentences = append(sentences, fmt.Sprintf("%s of calls waited for %s.", percentOf(most, recent.ended()), policyNames[slices.Index(recent.delays[:], most)]))
	}
	if t.health < healthGood && !t.isMeasured() {
		sentences = append(sentences, "The settings have just changed; some counts are from before.")
	}
	return sentences
}

func (t *trail) stateSummary(now time.Time) string {
	s, b, recent := &t.snapshot, t.snapshot.Breaker, t.recent()
	switch t.state {
	case stateHealthy, stateWaiting:
		return ""
	case stateIdle, stateStalled:
		if s.Bulkhead != nil && s.Bulkhead.InFlight > 0 {
			return fmt.Sprintf("No call was answered lately; %d in flight.", s.Bulkhead.InFlight)
		} else if t.isUnused() {
			return "Never called. Is its name spelt right?"
		}
		return ""
	case stateLimiting:
		return fmt.Sprintf("At most %d calls run at once, because %s.", s.Bulkhead.Limit, s.Bulkhead.Reason)
	case stateDisabled:
		return fmt.Sprintf("The kill switch refuses every call, for %.200q.", s.DisabledReason)
	case stateForcedOpen:
		return "The breaker refuses every call until it is reset."
	case stateOpen:
		return cmp.Or(faultSummaries[t.outage.Fault], fmt.Sprintf("It opened for %.200q. ", b.Reason)) + t.openSummary(now)
	case stateCancelled:
		return "No call is answered, and callers cancel."
	case stateMembers:
		return membersSummary(s.Replicas)
	case stateRecovering:
		if b == nil || b.Admitting == 0 {
			return "Calls are being sent again."
		}
		return fmt.Sprintf("The breaker is half-open. It had to open again soon after closing, so it admits %s of calls now, and all within %s.",
			percentOf(uint64(1e6*b.Admitting), 1e6), within(b.NextProbe, now))
	case stateShedding:
		return fmt.Sprintf("%s of calls are refused, by %s.", percentOf(recent.refused(), recent.ended()), policyNames[recent.chiefRefuser()])
	}
	return failureSummary(s, recent, t.state)
}

var faultSummaries = map[policy.Outcome]string{
	policy.Failed: "Attempts fail. ", policy.TimedOut: "Attempts time out. ", policy.Expired: "Attempts time out. ",
}

func (t *trail) openSummary(now time.Time) string {
	switch b, recent := t.snapshot.Breaker, t.recent(); {
	case b.Config.ObserveOnly:
		return "The breaker only observes, so calls are still sent."
	case now.Sub(b.Since) > recent.span && recent.answered() > 0: // Such as those of a route that is well.
		return fmt.Sprintf("%s of calls are refused, and %s still answered.", percentOf(recent.refused(), recent.ended()), percentOf(recent.answered(), recent.ended()))
	case b.State == breaker.HalfOpen || !b.NextProbe.After(now):
		return "Calls are refused until a probe succeeds."
	default:
		return fmt.Sprintf("Calls are refused; next probe within %s.", within(b.NextProbe, now))
	}
}

func within(at, now time.Time) string {
	return durationText(at.Sub(now).Truncate(time.Second) + time.Second)
}

func failureSummary(s *seawall.Snapshot, recent *traffic, state string) string {
	switch {
	case recent.lost()+recent.badAttempts() == 0 && s.Breaker != nil:
		return fmt.Sprintf("No call was answered lately; failures since the last success: %d.", s.Breaker.Streak)
	case recent.badAttempts() == 0:
		return fmt.Sprintf("%s of calls run out of time before an attempt.", percentOf(recent.failed(), recent.ended()))
	}
	what := percentOf(recent.badAttempts(), recent.endedAttempts()) + " of attempts fail"
	if state == stateTimingOut {
		what = percentOf(recent.lateAttempts(), recent.endedAttempts()) + " of attempts time out"
	}
	if recent.lost() > 0 {
		return fmt.Sprintf("%s, and %s of calls are lost.", what, percentOf(recent.lost(), recent.ended()))
	}
	return what + "; no call is lost."
}

func shareOf(part, whole uint64) float64 { return min(float64(part)/float64(max(whole, 1)), 1) }

// percentOf never rounds some to none, or most to all.
func percentOf(part, whole uint64) string {
	switch percent := 100 * shareOf(part, whole); {
	case percent > 0 && percent < 1:
		return "under 1%"
	case percent > 99 && percent < 100:
		return "over 99%"
	default:
		return fmt.Sprintf("%.0f%%", percent)
	}
}
