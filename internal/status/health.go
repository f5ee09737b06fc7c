package status

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/breaker"
	"github.com/seawall-go/seawall/bulkhead"
	"github.com/seawall-go/seawall/policy"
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
)

type condition struct {
	health health
	state  string
	since  time.Time // Zero if the state began before anyone looked.
}

func conditionOf(s *seawall.Snapshot, recent traffic, now time.Time) condition {
	b := s.Breaker
	switch {
	case s.Disabled:
		return condition{healthDown, stateDisabled, s.DisabledSince}
	case b != nil && b.State == breaker.ForcedOpen:
		return condition{healthDown, stateForcedOpen, b.Since}
	case b != nil && b.State != breaker.Closed: // A probe is part of the outage, so that the row keeps still.
		return condition{healthDown, stateOpen, b.Since}
	case b != nil && b.Trips > 0 && now.Sub(b.Since) <= recent.span:
		return condition{healthDegraded, stateRecovering, b.Since}
	case recent.refusals[policy.ByBreaker]+recent.refusals[policy.ByKillSwitch] > 0:
		return condition{health: healthDegraded, state: stateRecovering}
	}

	lost := recent.failed() + recent.refused()
	c := condition{health: healthDegraded}
	if lost >= fewestCallsForDown && shareOf(lost, recent.ended()) >= downShareOfCalls {
		c.health = healthDown
	}
	isLosing := shareOf(lost, recent.ended()) >= degradedShareOfCalls
	switch {
	case isLosing && 2*recent.refused() > lost:
		c.state = stateShedding
		if recent.answered() > 0 { // The limit is doing its work, however much it turns away.
			c.health = healthDegraded
		}
	case isLosing || shareOf(recent.badAttempts(), recent.endedAttempts()) >= degradedShareOfAttempts:
		c.state = cmp.Or(recent.fault(), stateFailing)
	case recent.ended() > 0 && isLimiting(s):
		c.state = stateLimiting
	case recent.ended() > 0 && badMembers(s.Replicas) > 0:
		c.state = stateMembers
	case recent.ended() > 0:
		c = condition{health: healthGood, state: stateHealthy}
	case s.Bulkhead != nil && s.Bulkhead.Queued > 0:
		c.state = stateStalled
	case b != nil && b.Streak > 0: // A dependency that is rarely called may have no recent traffic.
		c.state = stateFailing
	default:
		c = condition{health: healthIdle, state: stateIdle}
	}
	return c
}

func isLimiting(s *seawall.Snapshot) bool {
	return s.Bulkhead != nil && s.Bulkhead.State != bulkhead.Unlimited
}

// summary says what is happening, and what it means for the callers.
func (t *trail) summary(now time.Time) string {
	s, recent := &t.snapshot, t.recent()
	var what string
	switch t.state {
	case stateHealthy, stateIdle:
		if t.state == stateIdle && s.Bulkhead != nil && s.Bulkhead.InFlight > 0 {
			return fmt.Sprintf("No call has ended lately; %d in flight.", s.Bulkhead.InFlight)
		}
		return ""
	case stateStalled:
		return fmt.Sprintf("No call has ended lately; %d in flight and %d waiting.", s.Bulkhead.InFlight, s.Bulkhead.Queued)
	case stateLimiting:
		return fmt.Sprintf("The bulkhead allows %d at once, because %s. Other calls wait.", s.Bulkhead.Limit, s.Bulkhead.Reason)
	case stateDisabled:
		what = fmt.Sprintf("The kill switch refuses every call, for %.200q.", s.DisabledReason)
	case stateForcedOpen:
		what = "The breaker refuses every call until it is reset."
	case stateOpen:
		what = cmp.Or(faultSummaries[t.fault], fmt.Sprintf("It opened for %.200q. ", s.Breaker.Reason)) + openSummary(s.Breaker, now)
	case stateMembers:
		return membersSummary(s.Replicas)
	case stateRecovering:
		return "Calls are being sent again."
	case stateShedding:
		what = fmt.Sprintf("%s of calls are refused, %s.", percentOf(recent.refused(), recent.ended()), chiefRefuser(recent))
	default:
		what = failureSummary(s, recent, t.state)
	}
	lost := recent.failed() + recent.refused()
	switch {
	case lost == 0:
		return what
	case recent.fallbacks == 0:
		return what + " Callers get errors."
	case shareOf(recent.fallbacks, lost) >= 0.95: // The counters are read one by one.
		return what + " Fallbacks are answering."
	}
	return fmt.Sprintf("%s Fallbacks answer %s of those calls.", what, percentOf(recent.fallbacks, lost))
}

var faultSummaries = map[string]string{stateFailing: "Attempts fail. ", stateTimingOut: "Attempts time out. "}

func openSummary(b *breaker.Snapshot, now time.Time) string {
	switch {
	case b.Config.ObserveOnly:
		return "The breaker only observes, so calls are still sent."
	case b.State == breaker.HalfOpen || !b.NextProbe.After(now):
		return "Calls are refused until a probe succeeds."
	}
	return fmt.Sprintf("Calls are refused; next probe within %s.", durationText(b.NextProbe.Sub(now).Truncate(time.Second)+time.Second))
}

func failureSummary(s *seawall.Snapshot, recent traffic, state string) string {
	switch {
	case recent.ended() == 0 && s.Breaker != nil && s.Breaker.Streak > 0:
		return fmt.Sprintf("No call has ended lately; failures since the last success: %d.", s.Breaker.Streak)
	case recent.badAttempts() == 0:
		return fmt.Sprintf("%s of calls run out of time before an attempt.", percentOf(recent.failed(), recent.ended()))
	}
	what := percentOf(recent.badAttempts(), recent.endedAttempts()) + " of attempts fail"
	if state == stateTimingOut {
		what = percentOf(recent.lateAttempts(), recent.endedAttempts()) + " of attempts time out"
	}
	if lost := recent.failed() + recent.refused(); lost > 0 {
		return fmt.Sprintf("%s, and %s of calls are lost.", what, percentOf(lost, recent.ended()))
	}
	return what + "; no call is lost."
}

func chiefRefuser(recent traffic) string {
	most, who := recent.attempts[policy.Refused], "further down"
	for _, by := range []policy.Refusal{policy.ByGate, policy.ByRateLimit, policy.ByBulkhead} {
		if recent.refusals[by] > most {
			most, who = recent.refusals[by], "by the "+strings.ReplaceAll(by.String(), "_", " ")
		}
	}
	return who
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
