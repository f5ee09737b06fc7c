package waiting

import (
	"math"

	"github.com/seawall-go/seawall/policy"
)

const (
	firstSize = 8
	// Latency does not shrink the window below this. Here it measures the baseline anew.
	baselineSize = 4
	minRound     = 8
)

// A window is how many attempts may run at once. It changes in rounds, each of
// about as many attempts as the window holds:
//
//   - It grows, by one slot for each success, until latency is twice the baseline.
//     Above that it shrinks. A server then has a short queue and no idle worker.
//   - Each failure that bad items do not explain takes one slot away, but not the last.
//   - A round that grew and had failures is followed by one that does not grow.
//     Failures that go on in that round are not caused by load, and are made up for.
type window struct {
	size     int
	step     float64 // The share by which the next round may grow.
	baseline baseline
	// refund is the part of a lost slot that a success gives back, and owed adds those up.
	refund, owed float64
	lastLength   int // Of the round before this one.
	round        round
}

type round struct {
	number        uint32
	length, ended int // In attempts.
	grows         bool
	slotsToAdd    int
	wasFull       bool
	failures      int
	lost          int // Slots that failures took and no success gave back.
	latencies     latencies
}

func newWindow(number uint32) window {
	return window{size: firstSize, step: 1, round: round{number: number, length: minRound}}
}

func (w *window) startRound(slotsToAdd int) {
	w.lastLength = w.round.length
	w.round = round{number: w.round.number + 1, length: max(w.size+slotsToAdd, minRound), grows: slotsToAdd > 0, slotsToAdd: slotsToAdd}
}

// restart makes the window small, to grow back to the given size.
func (w *window) restart(size int) {
	w.size = min(size, firstSize)
	w.startRound(size - w.size)
}

func (w *window) succeeded(round uint32, result policy.Result) {
	r := &w.round
	if r.slotsToAdd > 0 {
		r.slotsToAdd--
		w.size++
	}
	if w.owed = min(w.owed+w.refund, 2); w.owed >= 1 && r.lost > 0 {
		w.owed, r.lost, w.size = w.owed-1, r.lost-1, w.size+1
	}
	if round == r.number {
		r.latencies.add(result)
		w.count()
	}
}

// failed is told how many attempts still run.
func (w *window) failed(round uint32, running int) {
	w.round.lost++
	// Slots that nobody uses go too, or they would prolong an outage's failures.
	w.size = max(min(w.size-1, max(running+running/16, firstSize)), 1)
	if round == w.round.number {
		w.round.failures++
		w.count()
	}
}

func (w *window) count() {
	r := &w.round
	if r.ended++; r.ended < r.length {
		return
	}
	if !r.grows && w.baseline.isSet() { // The first round may have been too large.
		w.refund = min(float64(r.failures)/float64(r.ended)*1.5, 1)
	}
	size, room := float64(w.size), w.baseline.room(&r.latencies, w.size <= baselineSize)
	add := size * w.step
	switch {
	case room < 1:
		w.size, add = max(int(size*max(room, 0.5)), min(w.size, baselineSize)), 0
	case !r.wasFull:
		add = 0
	case r.failures == 0:
		w.step = min(2*w.step, 1)
	case r.grows:
		add = 0
	default:
		add = size/8 + 3*float64(r.failures)
	}
	if r.failures > 0 && r.grows {
		w.step = 1.0 / 8
	}
	w.startRound(int(math.Ceil(min(add, size*max(min(room, 2)-1, 0)))))
}
