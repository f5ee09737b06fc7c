package breaker

import (
	"fmt"
	"sync/atomic"
	"time"

	"github.com/seawall-go/seawall/internal/clock"
	"github.com/seawall-go/seawall/policy"
)

// history is what a closed breaker remembers, and the rules that trip it.
type history struct {
	streak    int
	flakiness flakiness
	window    window
	// backlog is how far the calls in flight have grown since the streak began.
	// It is the one field that is written without the lock.
	backlog atomic.Int64
	// When answers are held up, a few quick errors overtake them and look like a
	// streak. It shows nothing while most calls made meanwhile are still to end.
	overtaking bool
}

// record counts a call, and returns the reason to trip, if there is one.
func (h *history) record(cfg *Config, outcome policy.Outcome, failed, slow bool) string {
	if failed {
		if h.streak++; h.streak == 1 {
			h.backlog.Store(0)
		}
	} else {
		h.flakiness, h.streak = h.flakiness.afterSuccess(h.streak), 0
	}
	h.overtaking = outcome == policy.Failed && h.backlog.Load() > int64(h.streak)
	h.window.add(failed, slow)

	limit := h.streakLimit(cfg)
	switch w := h.window.total; {
	case limit > 0 && h.streak >= limit:
		return fmt.Sprintf("%d failures in a row", h.streak)
	case w.calls < cfg.MinCalls:
	case cfg.FailureRate > 0 && float64(w.failures)/float64(w.calls) >= cfg.FailureRate:
		return fmt.Sprintf("%d of %d calls failed", w.failures, w.calls)
	case cfg.SlowRate > 0 && float64(w.slow)/float64(w.calls) >= cfg.SlowRate:
		return fmt.Sprintf("%d of %d calls were slow", w.slow, w.calls)
	}
	return ""
}

// streakLimit returns the length at which the streak under way trips, or zero.
func (h *history) streakLimit(cfg *Config) int {
	if h.streak > 0 && !h.overtaking && cfg.ConsecutiveFailures == 0 && cfg.FailureRate == 0 {
		return h.flakiness.streakLimit()
	}
	return cfg.ConsecutiveFailures
}

func (h *history) isCalm() bool { return h.streak == 0 && h.flakiness == 0 && h.window.isCalm() }

func (h *history) counts() tally {
	h.window.expire()
	return h.window.total
}

func (h *history) clear() {
	h.streak = 0
	clear(h.window.slots)
	h.window.total = tally{}
}

type tally struct{ calls, failures, slow int }

func (t *tally) add(other tally, sign int) {
	t.calls += sign * other.calls
	t.failures += sign * other.failures
	t.slow += sign * other.slow
}

// A window is a ring of slots: one for each call, or one for each tenth of a
// stretch of time. With no rate to watch, it has none.
type window struct {
	slots  []tally
	newest int
	total  tally
	width  time.Duration // Zero for a window of calls.
	ends   clock.Instant // When the newest slot does, in a window of time.
}

const slotsOfTime = 10

func (w *window) add(failed, slow bool) {
	if len(w.slots) == 0 {
		return
	}
	if w.width == 0 {
		w.turn()
	}
	w.expire()
	call := tally{calls: 1}
	if failed {
		call.failures = 1
	}
	if slow {
		call.slow = 1
	}
	w.put(call)
}

func (w *window) put(t tally) {
	w.slots[w.newest].add(t, 1)
	w.total.add(t, 1)
}

func (w *window) turn() {
	if w.newest++; w.newest == len(w.slots) {
		w.newest = 0
	}
	w.total.add(w.slots[w.newest], -1)
	w.slots[w.newest] = tally{}
}

func (w *window) expire() {
	if w.width == 0 {
		return
	}
	now := clock.Now()
	for range slotsOfTime {
		if now < w.ends {
			return
		}
		w.turn()
		w.ends = w.ends.Add(w.width)
	}
	w.ends = now.Add(w.width)
}

// Only a window of calls that is full of quick successes is unchanged by another.
func (w *window) isCalm() bool { return w.width == 0 && w.total == tally{calls: len(w.slots)} }

// reshape fits the window to new settings, and keeps the newest counts.
func (w *window) reshape(cfg *Config) {
	size, width := cfg.WindowCalls, time.Duration(0)
	if cfg.Window > 0 {
		size, width = slotsOfTime, max(cfg.Window/slotsOfTime, 1)
	}
	if size == len(w.slots) && width == w.width {
		return
	}
	w.expire()
	old := *w
	*w = window{slots: make([]tally, size), width: width, ends: clock.Now().Add(width)}
	// Slots of calls and slots of time do not convert.
	if size > 0 && (width == 0) == (old.width == 0) {
		for i := range old.slots {
			w.turn()
			w.put(old.slots[(old.newest+1+i)%len(old.slots)])
		}
	}
}
