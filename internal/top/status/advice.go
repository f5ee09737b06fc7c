package status

import (
	"fmt"
	"math"
	"strconv"
	"time"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/policy"
)

const fewestSamplesForP99 = 100

// An advice is one thing to do, and the key of the setting that it concerns, if any.
type advice struct {
	Setting string `json:"setting,omitempty"`
	Text    string `json:"text"`
	// Set holds values to paste, by key, where a measurement gives them. Together, they
	// are valid beside the other settings.
	Set map[string]string `json:"set,omitempty"`
}

// advice concerns the state alone, since each further piece would be about an effect of it.
func (t *trail) advice(given *seawall.Config) advice {
	s, recent := &t.snapshot, t.recent()
	switch {
	case t.state == stateDisabled:
		return advice{Text: "Your code called Disable, here or elsewhere in its fleet. It holds through reloads, until Enable is called."}
	case t.state == stateForcedOpen:
		return advice{Text: "Your code called ForceOpen. It holds through reloads, until Reset is called."}
	case injectsFaults(given):
		return advice{Setting: "chaos", Text: "This Pipeline injects faults on purpose. Remove the setting to stop them."}
	case !t.isMeasured():
		return advice{}
	case t.state == stateTimingOut, t.state == stateOpen && (t.outage.Fault == policy.TimedOut || t.outage.Fault == policy.Expired):
		return t.timedOutAdvice()
	case t.state == stateOpen:
		return advice{Text: "Look at the dependency. The breaker closes by itself once a probe, a single trial call, succeeds."}
	case t.state == stateCancelled:
		return advice{Text: "Look at the dependency: it hangs, or is slower than its callers will wait."}
	case t.state == stateFailing && recent.attempts[policy.Panicked] > 0:
		return advice{Text: "Your function panicked. The stack is wherever your service logs panics."}
	case t.state == stateFailing && recent.attempts[policy.Failed] > 0:
		return advice{Text: `The dependency returns errors. If some are answers, such as "not found", mark them policy.Permanent.`}
	case t.state == stateLimiting, t.state == stateShedding && recent.chiefRefuser() == policy.ByBulkhead && isLimiting(s):
		return advice{Text: "Look at the dependency's load. The limit ends by itself. To lose fewer calls, add capacity or send less."}
	case t.state == stateShedding:
		return refusalAdvice(s, recent)
	case isNearTimeout(s):
		limit, setting := attemptLimit(s)
		// Under 100 ms, a pause of this process would look like a timeout.
		raised := time.Duration(roundUp(max(2*float64(s.Latency.P99.Milliseconds()), 100))) * time.Millisecond
		return advice{setting, fmt.Sprintf("The slowest answers take nearly as long as the timeout, %s. Try %s.",
			durationText(limit), durationText(raised)), withTimeout(setting, raised, given)}
	}
	return advice{}
}

func refusalAdvice(s *seawall.Snapshot, recent *traffic) advice {
	const tooFast = "Calls come faster than the rate limit. Raise it only if the dependency allows."
	l, b := s.RateLimit, s.Bulkhead
	asked := float64(recent.tokensAsked) / recent.span.Seconds()
	switch by := recent.chiefRefuser(); {
	case by == policy.NotRefused:
		return advice{Text: "The dependency, or a Pipeline inside your function, refuses these calls. Look there."}
	case by == policy.ByBulkhead && b != nil && b.Config.MaxConcurrent > 0:
		return advice{Setting: "bulkhead.max_concurrent", Text: "Every slot is taken. If latency is as usual, raise the limit, or remove it so that it adapts. Otherwise look at the dependency."}
	case by != policy.ByRateLimit || l == nil:
		return advice{}
	case 2*recent.refusedByKey > recent.refusals[by]:
		return advice{Setting: "rate_limit.key_rate", Text: tooFast}
	case l.Lease.Rate > 0 || s.Waiting > 0: // The rest of the demand is at other instances, or asks again and again.
		return advice{Setting: "rate_limit.rate", Text: tooFast}
	case asked > l.Config.Rate:
		return advice{"rate_limit.rate", tooFast, map[string]string{"rate_limit.rate": strconv.Itoa(roundUp(1.25 * asked))}}
	}
	return advice{Setting: "rate_limit.burst", Text: "Calls are within the rate, but come in bunches. Raise the burst if the dependency allows, or let them wait with rate_limit.max_wait."}
}

func (t *trail) timedOutAdvice() advice {
	s, recent := &t.snapshot, t.recent()
	limit, setting := attemptLimit(s)
	switch {
	case limit == 0 || recent.attempts[policy.Expired] > recent.attempts[policy.TimedOut] || s.Attempts[policy.TimedOut] == 0:
		return advice{Text: "Callers' own deadlines pass before the answer comes. Look at the dependency; no timeout here can give them longer."}
	case limit < s.Timeout.Config.Attempt:
		return advice{Text: fmt.Sprintf("Attempts outlast the adaptive timeout, now %s. It rises by itself.", durationText(limit))}
	case recent.lateAttempts() == 0 && s.SettingsChanged.After(t.since): // Those attempts had another timeout.
		return advice{}
	}
	return advice{Setting: setting, Text: fmt.Sprintf("Attempts outlast the timeout, %s. Look at the dependency. Raise the timeout only if it is slow and still answers.", durationText(limit))}
}

// attemptLimit is the timeout that ends an attempt, and its key. It is zero for none.
func attemptLimit(s *seawall.Snapshot) (limit time.Duration, setting string) {
	switch {
	case s.Timeout == nil:
		return 0, ""
	case s.Timeout.Attempt > 0:
		return s.Timeout.Attempt, "timeout.attempt"
	}
	return s.Timeout.Config.Total, "timeout.total"
}

// isNearTimeout is false while an adaptive timeout has room to rise, and for a p99
// that a queue has raised, which a longer timeout would let grow.
func isNearTimeout(s *seawall.Snapshot) bool {
	limit, _ := attemptLimit(s)
	return limit > 0 && limit >= s.Timeout.Config.Attempt && !isLimiting(s) &&
		s.Latency != nil && s.Latency.Samples >= fewestSamplesForP99 && limit < s.Latency.SuggestedTimeout
}

// withTimeout returns the new timeout, and each setting that must grow with it.
func withTimeout(setting string, to time.Duration, given *seawall.Config) map[string]string {
	set := map[string]string{setting: durationText(to)}
	if t := given.Timeout; setting == "timeout.attempt" && t != nil && t.Total > 0 && t.Total <= to {
		set["timeout.total"] = durationText(3 * to) // So that a retry still fits.
	}
	if b := given.Breaker; b != nil && b.HalfOpenFor > 0 && b.HalfOpenFor < to {
		set["breaker.half_open_for"] = durationText(to)
	}
	return set
}

// roundUp keeps two digits, and gives no more than a setting may be.
func roundUp(n float64) int {
	unit := math.Pow(10, max(math.Floor(math.Log10(n))-1, 0))
	return int(min(math.Ceil(n/unit)*unit, 1e9))
}

func injectsFaults(cfg *seawall.Config) bool {
	c := cfg.Chaos
	return c != nil && c.ErrorRate+c.HangRate+c.LatencyRate > 0
}
