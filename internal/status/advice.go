package status

import (
	"fmt"
	"time"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/policy"
)

const (
	fewestSamplesForAdvice = 100 // Fewer have no 99th percentile.
	farAboveP99            = 20
)

// A advice is one thing to do, and the key of the setting that it concerns, if any.
type advice struct {
	Setting string `json:"setting,omitempty"`
	Text    string `json:"text"`
}

// advice lists the most urgent first.
func (t *trail) advice(given *seawall.Config) []advice {
	s, recent := &t.snapshot, t.recent()
	all := []advice{}
	add := func(applies bool, setting, text string) {
		if applies {
			all = append(all, advice{setting, text})
		}
	}
	often := func(n uint64) bool { return shareOf(n, recent.ended()) >= degradedShareOfCalls }
	limit, limitKey := attemptLimit(s)
	// The timeout itself may be the fault, and p99 cannot show it: it is only of answers.
	timesOut := t.fault == stateTimingOut && limit > 0 && s.Attempts[policy.TimedOut] > 0 &&
		recent.attempts[policy.TimedOut] >= recent.attempts[policy.Expired]

	add(injectsFaults(given), "chaos", "This Pipeline injects faults on purpose. Remove the setting to stop them.")
	add(t.state == stateDisabled, "", "Your code called Disable, here or elsewhere in its fleet. It holds through reloads, until Enable is called.")
	add(t.state == stateForcedOpen, "", "Your code called ForceOpen. It holds through reloads, until Reset is called.")
	add(t.state == stateOpen, "", "Look at the dependency. The breaker closes by itself once probes succeed.")
	add(timesOut && (t.state == stateOpen || t.state == stateTimingOut), limitKey, fmt.Sprintf(
		"Attempts outlast the timeout, %s. If the dependency is slow and still answers, raise it. If it hangs, leave it.", durationText(limit)))
	add(t.state == stateStalled, "timeout.attempt", "Calls hold every slot and do not end. If the dependency hangs, a shorter timeout frees them.")
	add(recent.attempts[policy.Panicked] > 0, "", "Your function panicked. The stack is wherever your service logs panics.")
	add(t.state == stateFailing && recent.attempts[policy.Failed] > 0, "",
		"The dependency returns errors. If some are answers, such as \"not found\", mark them policy.Permanent.")
	add(often(recent.refusals[policy.ByBudget]), "retry.budget",
		"The retry budget is spent, so failed calls are not tried again. That protects the dependency; raise it only if the dependency has room.")
	add(often(recent.refusals[policy.ByGate]), "", "One of your own Gates refuses calls.")
	if limiter := s.RateLimit; limiter != nil && often(recent.refusals[policy.ByRateLimit]) {
		setting := "rate_limit.rate"
		if 2*limiter.RefusedByKey > limiter.Refused {
			setting = "rate_limit.key_rate"
		}
		add(true, setting, "Calls come faster than the limit. Raise it if the dependency allows; rate_limit.max_wait smooths short bursts.")
	}
	if b := s.Bulkhead; b != nil && often(recent.refusals[policy.ByBulkhead]) {
		add(b.Config.MaxConcurrent > 0, "bulkhead.max_concurrent",
			"Every slot is taken. If latency is as usual, raise the limit. If latency has risen, more slots would make it worse.")
		add(b.Config.MaxConcurrent == 0, "", "The dependency slowed down, so the bulkhead lowered its limit. It rises again by itself.")
	}
	add(often(recent.attempts[policy.Refused]), "", "The dependency, or a Pipeline further down, sheds these calls. Look there.")
	add(often(recent.calls[policy.Expired]), "", "Callers' own deadlines pass before the answer comes. No timeout here can give them longer.")

	setting, text := timeoutAdvice(s)
	add(text != "", setting, text)
	return all
}

func injectsFaults(cfg *seawall.Config) bool {
	c := cfg.Chaos
	return c != nil && c.ErrorRate+c.HangRate+c.LatencyRate > 0
}

// attemptLimit is the timeout that ends an attempt, and its key. It is zero for none.
func attemptLimit(s *seawall.Snapshot) (limit time.Duration, setting string) {
	switch {
	case s.Timeout == nil:
		return 0, "timeout.attempt"
	case s.Timeout.Attempt > 0:
		return s.Timeout.Attempt, "timeout.attempt"
	}
	return s.Timeout.Config.Total, "timeout.total"
}

// How a timeout stands against p99.
const fitNone, fitNear, fitFar, fitGood = "none", "near", "far", "good"

// timeoutFit is empty while too little has been measured.
func timeoutFit(s *seawall.Snapshot) string {
	limit, _ := attemptLimit(s)
	switch {
	case s.Latency == nil || s.Latency.Samples < fewestSamplesForAdvice:
		return ""
	case limit == 0:
		return fitNone
	case limit < s.Timeout.Config.Attempt: // It adapts, and has room to rise.
		return fitGood
	case limit < s.Latency.SuggestedTimeout:
		return fitNear
	case limit > max(farAboveP99*s.Latency.P99, time.Second):
		return fitFar
	}
	return fitGood
}

func timeoutAdvice(s *seawall.Snapshot) (setting, text string) {
	fit := timeoutFit(s)
	if fit == "" || fit == fitGood {
		return "", ""
	}
	limit, setting := attemptLimit(s)
	p99 := s.Latency.P99
	// The p99 is of seconds, not days, so advice to tighten leaves more room.
	raised, tightened := durationText(roundTimeout(2*p99)), durationText(roundTimeout(4*p99))
	switch fit {
	case fitNone:
		return setting, fmt.Sprintf("There is no timeout, so a hang lasts as long as its caller waits. With p99 at %s, try %s.", latencyText(p99), tightened)
	case fitNear:
		return setting, fmt.Sprintf("The timeout, %s, is too near p99, %s, and cuts off slow answers. Try %s.", durationText(limit), latencyText(p99), raised)
	}
	return "timeout.attempt", fmt.Sprintf("The timeout, %s, is far above p99, %s, so a hang is noticed late. Try %s.", durationText(limit), latencyText(p99), tightened)
}

// roundTimeout rounds up to 1, 2 or 5 times a power of ten, and to at least
// 100 ms, below which a pause of this process would look like a timeout.
func roundTimeout(d time.Duration) time.Duration {
	for unit := 100 * time.Millisecond; ; unit *= 10 {
		for _, round := range []time.Duration{unit, 2 * unit, 5 * unit} {
			if round >= d {
				return round
			}
		}
	}
}

// latencyText keeps two digits, which is all that the histogram knows.
func latencyText(d time.Duration) string {
	unit := time.Duration(1)
	for d >= 100*unit {
		unit *= 10
	}
	return durationText(d.Round(unit))
}
