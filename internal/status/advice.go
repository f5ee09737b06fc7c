package status

import (
	"math"
	"strconv"
	"time"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/bulkhead"
	"github.com/seawall-go/seawall/policy"
	"github.com/seawall-go/seawall/ratelimit"
)

// An advice is one thing to do, and the key of the setting that it concerns, if any.
type advice struct {
	Setting string `json:"setting,omitempty"`
	Text    string `json:"text"`
	// Set holds values to try, by key. Together, they are valid beside the other settings.
	Set map[string]string `json:"set,omitempty"`
}

// advice lists the most urgent first.
func (t *trail) advice(given *seawall.Config) []advice {
	s, recent := &t.snapshot, t.recent()
	all := []advice{}
	offer := func(applies bool, a advice) {
		if applies && a.Text != "" {
			all = append(all, a)
		}
	}
	add := func(applies bool, setting, text string) { offer(applies, advice{Setting: setting, Text: text}) }
	often := func(n uint64) bool { return shareOf(n, recent.ended()) >= degradedShareOfCalls }
	// The timeout itself may be the fault, and p99 cannot show it: it is only of answers.
	timesOut := t.fault == stateTimingOut && (t.state == stateOpen || t.state == stateTimingOut) &&
		s.Attempts[policy.TimedOut] > 0 && recent.attempts[policy.TimedOut] >= recent.attempts[policy.Expired]

	offer(injectsFaults(given), advice{"chaos", "This Pipeline injects faults on purpose. Remove the setting to stop them.", map[string]string{"chaos": "off"}})
	add(t.state == stateDisabled, "", "Your code called Disable, here or elsewhere in its fleet. It holds through reloads, until Enable is called.")
	add(t.state == stateForcedOpen, "", "Your code called ForceOpen. It holds through reloads, until Reset is called.")
	add(t.state == stateOpen, "", "Look at the dependency. The breaker closes by itself once probes succeed.")
	offer(timesOut, timedOutAdvice(s, given))
	add(t.state == stateLimiting, "", "Look at the dependency's load. If it has only become slower, the bulkhead finds that out and lifts the limit.")
	add(t.state == stateStalled, "timeout.attempt", "Calls hold every slot and do not end. If the dependency hangs, a shorter timeout frees them.")
	add(recent.attempts[policy.Panicked] > 0, "", "Your function panicked. The stack is wherever your service logs panics.")
	add(t.state == stateFailing && recent.attempts[policy.Failed] > 0, "",
		"The dependency returns errors. If some are answers, such as \"not found\", mark them policy.Permanent.")
	add(often(recent.refusals[policy.ByBudget]), "retry.budget",
		"The retry budget is spent, so failed calls are not tried again. That protects the dependency; raise it only if the dependency has room.")
	add(often(recent.refusals[policy.ByGate]), "", "One of your own Gates refuses calls.")
	offer(often(recent.refusals[policy.ByRateLimit]), rateLimitAdvice(s.RateLimit, recent))
	offer(often(recent.refusals[policy.ByBulkhead]), bulkheadAdvice(s.Bulkhead, recent))
	add(often(recent.attempts[policy.Refused]), "", "The dependency, or a Pipeline further down, sheds these calls. Look there.")
	add(often(recent.calls[policy.Expired]), "", "Callers' own deadlines pass before the answer comes. No timeout here can give them longer.")
	// A p99 that a queue has raised is no reason for a longer timeout, which would let the queue grow.
	offer(!timesOut && !isLimiting(s), timeoutFitAdvice(s, given))
	return all
}

func rateLimitAdvice(l *ratelimit.Snapshot, recent traffic) advice {
	const tooFast = "Calls come faster than the limit. Raise it if the dependency allows."
	asked := float64(recent.endedAttempts()+recent.refusals[policy.ByRateLimit]) / recent.span.Seconds()
	switch {
	case l == nil:
		return advice{}
	case 2*l.RefusedByKey > l.Refused:
		return advice{Setting: "rate_limit.key_rate", Text: tooFast}
	case l.Lease.Rate > 0: // The rest of the demand is at other instances.
		return advice{Setting: "rate_limit.rate", Text: tooFast}
	case asked > l.Config.Rate:
		return advice{"rate_limit.rate", tooFast, map[string]string{"rate_limit.rate": countText(1.25 * asked)}}
	}
	return advice{
		"rate_limit.burst", "Calls are within the rate, but come in bunches. Raise the burst if the dependency allows, or let them wait with rate_limit.max_wait.",
		map[string]string{"rate_limit.burst": countText(1.25 * (float64(l.Config.Burst) + float64(recent.refusals[policy.ByRateLimit])))},
	}
}

func bulkheadAdvice(b *bulkhead.Snapshot, recent traffic) advice {
	switch {
	case b == nil:
		return advice{}
	case b.Config.MaxConcurrent == 0:
		return advice{Text: "The dependency is overloaded, so the bulkhead sends only what it can answer in time. " +
			"The limit lifts by itself. To lose fewer calls, add capacity or send less; more at once would only queue."}
	}
	a := advice{Setting: "bulkhead.max_concurrent", Text: "Every slot is taken. If latency is as usual, raise the limit, or remove it so that it adapts. If latency has risen, more slots would make it worse."}
	if admitted := float64(recent.endedAttempts()); admitted > 0 {
		// Twice the mean demand, since calls do not come evenly.
		needed := 2 * float64(b.Limit) * (1 + float64(recent.refusals[policy.ByBulkhead])/admitted)
		a.Set = map[string]string{a.Setting: countText(needed)}
	}
	return a
}

// countText rounds up to two digits, and to no more than a setting may be.
func countText(n float64) string {
	unit := math.Pow(10, max(math.Floor(math.Log10(n))-1, 0))
	return strconv.Itoa(int(min(math.Ceil(n/unit)*unit, 1e9)))
}

func injectsFaults(cfg *seawall.Config) bool {
	c := cfg.Chaos
	return c != nil && c.ErrorRate+c.HangRate+c.LatencyRate > 0
}

// latencyText keeps two digits, which is all that the histogram knows.
func latencyText(d time.Duration) string {
	unit := time.Duration(1)
	for d >= 100*unit {
		unit *= 10
	}
	return durationText(d.Round(unit))
}
