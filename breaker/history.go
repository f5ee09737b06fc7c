package breaker

import (
	"fmt"

	"github.com/seawall-go/seawall/policy"
)

// history is what a closed breaker remembers, and the rules that trip it.
type history struct {
	streak streak
	window window
}

// record counts an attempt, and returns the reason to trip, if there is one.
func (h *history) record(cfg *Config, number uint32, result policy.Result, failed, slow bool, usual *usual) string {
	if failed {
		h.streak.fail(number, result, usual)
	} else {
		h.streak.succeed()
	}
	h.window.add(failed, slow)

	switch w := h.window.total; {
	case cfg.ConsecutiveFailures > 0 && h.streak.attempts >= cfg.ConsecutiveFailures:
		return fmt.Sprintf("%d failures in a row", h.streak.attempts)
	case cfg.hasDefaultRule() && failed && h.streak.isOutage(usual.gap.Get()):
		return fmt.Sprintf("%d calls in a row failed", h.streak.calls)
	case w.calls < cfg.MinCalls:
	case cfg.FailureRate > 0 && float64(w.failures)/float64(w.calls) >= cfg.FailureRate:
		return fmt.Sprintf("%d of %d calls failed", w.failures, w.calls)
	case cfg.SlowRate > 0 && float64(w.slow)/float64(w.calls) >= cfg.SlowRate:
		return fmt.Sprintf("%d of %d calls were slow", w.slow, w.calls)
	}
	return ""
}

// isCalm reports that a quick success would change nothing.
func (h *history) isCalm() bool {
	return h.streak.attempts == 0 && h.streak.usual == 0 && h.window.isCalm()
}

func (h *history) clear() {
	h.streak.clear()
	h.window.clear()
}
