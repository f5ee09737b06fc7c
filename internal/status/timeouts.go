package status

import (
	"fmt"
	"time"

	"github.com/seawall-go/seawall"
)

const (
	fewestSamplesForAdvice = 100 // Fewer have no 99th percentile.
	farAboveP99            = 20
	longestAdvised         = 1000 * time.Hour
)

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

func timedOutAdvice(s *seawall.Snapshot, given *seawall.Config) advice {
	limit, setting := attemptLimit(s)
	if limit == 0 {
		return advice{}
	}
	// How slow the dependency is cannot be seen, so the step is a large one.
	raised := roundTimeout(3 * min(max(limit, s.Timeout.Config.Attempt), longestAdvised))
	a := advice{setting, fmt.Sprintf(
		"Attempts outlast the timeout, %s. If the dependency hangs, leave it. If it is slow and still answers, try %s.",
		durationText(limit), durationText(raised)), withTimeout(setting, raised, given)}
	if limit < s.Timeout.Config.Attempt {
		a.Text, a.Set = fmt.Sprintf("Attempts outlast the adaptive timeout, now %s. It rises by itself.", durationText(limit)), nil
	}
	return a
}

func timeoutFitAdvice(s *seawall.Snapshot, given *seawall.Config) advice {
	fit := timeoutFit(s)
	if fit == "" || fit == fitGood {
		return advice{}
	}
	limit, setting := attemptLimit(s)
	p99 := s.Latency.P99
	if fit == fitNear {
		raised := roundTimeout(2 * p99)
		return advice{setting, fmt.Sprintf("The timeout, %s, is too near p99, %s, and cuts off slow answers. Try %s.",
			durationText(limit), latencyText(p99), durationText(raised)), withTimeout(setting, raised, given)}
	}
	// The p99 is of seconds, not days, so advice to tighten leaves more room.
	tightened := roundTimeout(max(4*p99, shortestAttempt(given)))
	a := advice{Setting: "timeout.attempt", Set: withTimeout("timeout.attempt", tightened, given)}
	if fit == fitNone {
		a.Text = fmt.Sprintf("There is no timeout, so a hang lasts as long as its caller waits. With p99 at %s, try %s.", latencyText(p99), durationText(tightened))
	} else if tightened < limit {
		a.Text = fmt.Sprintf("The timeout, %s, is far above p99, %s, so a hang is noticed late. Try %s.", durationText(limit), latencyText(p99), durationText(tightened))
	}
	return a
}

// shortestAttempt leaves room for each setting that an attempt must outlast.
func shortestAttempt(given *seawall.Config) (d time.Duration) {
	if given.Timeout != nil {
		d = given.Timeout.MinAttempt
	}
	if given.Hedge != nil {
		d = max(d, 2*min(given.Hedge.Delay, longestAdvised))
	}
	if given.Breaker != nil {
		d = max(d, 2*min(given.Breaker.SlowCall, longestAdvised))
	}
	return d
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

// roundTimeout rounds up to 1, 2 or 5 times a power of ten, and to at least
// 100 ms, below which a pause of this process would look like a timeout.
func roundTimeout(d time.Duration) time.Duration {
	for unit := 100 * time.Millisecond; ; unit *= 10 {
		for _, round := range []time.Duration{unit, 2 * unit, 5 * unit} {
			if round >= min(d, 10*longestAdvised) {
				return round
			}
		}
	}
}
