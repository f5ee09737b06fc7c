package breaker

import (
	"time"

	"github.com/seawall-go/seawall/internal/base/clock"
)

type tally struct{ calls, failures, slow int }

func (t *tally) add(other tally, sign int) {
	t.calls += sign * other.calls
	t.failures += sign * other.failures
	t.slow += sign * other.slow
}

// A mark is what a window knows of one call.
type mark uint8

const (
	failedMark mark = 1 << iota
	slowMark

	bitsPerMark, marksPerByte = 2, 4
	slotsOfTime               = 10
)

func (m mark) tally() tally { return tally{1, int(m & failedMark), int(m & slowMark >> 1)} }

// A window is a ring, with a mark for each call or a tally for each tenth of a
// stretch of time. With no rate to watch, it is empty.
type window struct {
	total  tally
	size   int
	newest int

	marks []mark // Packed.

	slots []tally
	width time.Duration
	ends  clock.Instant // When the newest slot does.
}

func (w *window) add(failed, slow bool) {
	var m mark
	if failed {
		m |= failedMark
	}
	if slow {
		m |= slowMark
	}
	switch {
	case w.slots != nil:
		w.expire()
		w.slots[w.newest].add(m.tally(), 1)
		w.total.add(m.tally(), 1)
	case w.size > 0:
		w.push(m)
	}
}

func (w *window) turn() {
	if w.newest++; w.newest == w.size {
		w.newest = 0
	}
}

func (w *window) markAt(i int) mark {
	return w.marks[i/marksPerByte] >> (i % marksPerByte * bitsPerMark) & (failedMark | slowMark)
}

func (w *window) push(m mark) {
	w.turn()
	oldest := w.markAt(w.newest)
	if w.total.calls == w.size {
		w.total.add(oldest.tally(), -1)
	}
	w.marks[w.newest/marksPerByte] ^= (oldest ^ m) << (w.newest % marksPerByte * bitsPerMark)
	w.total.add(m.tally(), 1)
}

// expire drops the slots whose time has passed.
func (w *window) expire() {
	if w.slots == nil {
		return
	}
	now := clock.Now()
	for range slotsOfTime {
		if now < w.ends {
			return
		}
		w.turn()
		w.total.add(w.slots[w.newest], -1)
		w.slots[w.newest], w.ends = tally{}, w.ends.Add(w.width)
	}
	w.ends = now.Add(w.width)
}

func (w *window) clear() {
	clear(w.slots)
	w.total = tally{}
}

// Only a window of calls that is full of quick successes is unchanged by another.
func (w *window) isCalm() bool { return w.slots == nil && w.total == tally{calls: w.size} }

// reshape fits the window to new settings, and keeps the newest counts. Marks and
// slots do not convert.
func (w *window) reshape(cfg *Config) {
	w.expire()
	switch old, width := *w, max(cfg.Window/slotsOfTime, 1); {
	case cfg.Window > 0 && old.slots == nil:
		*w = window{size: slotsOfTime, slots: make([]tally, slotsOfTime), width: width, ends: clock.Now().Add(width)}
	case cfg.Window > 0 && width != old.width:
		w.width, w.ends = width, clock.Now().Add(width)
	case cfg.Window == 0 && (old.slots != nil || cfg.WindowCalls != old.size):
		*w = window{size: cfg.WindowCalls, marks: make([]mark, (cfg.WindowCalls+marksPerByte-1)/marksPerByte)}
		for age := min(old.total.calls, w.size) - 1; age >= 0 && old.slots == nil; age-- {
			w.push(old.markAt((old.newest - age + old.size) % old.size))
		}
	}
}
