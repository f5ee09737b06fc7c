package bulkhead

import "time"

const (
	// Latencies within this fraction of each other are the same.
	sameWithin = 0.15
	// A trial needs the depth of four of the gentlest cuts, and twice that
	// depth after this many strikes, when a run of like latencies is more likely luck.
	trialDepth      = 0.42
	doubtfulStrikes = 4
)

// A trial tells a dependency that is overloaded from one that has only become
// slower. Less load shortens a queue; if cut after cut leaves the latency where
// it was, there is none. The zero value is no trial.
type trial struct {
	from    float64 // The window before the cuts.
	latency time.Duration
	// depth is the product of the window's changes since the latency last fell.
	// A deep cut counts as a gentle one, so that no two samples can decide.
	depth float64
}

type finding uint8

const (
	changed finding = iota
	unchanged
	notOurLoad
)

func (t *trial) hasFallenTo(latency time.Duration) bool {
	return float64(latency) < (1-sameWithin)*float64(t.latency)
}

func (t *trial) slowRound(window float64, latency time.Duration, strikes int) finding {
	switch {
	case t.from == 0:
		*t = trial{from: window, latency: latency, depth: 1}
	case t.hasFallenTo(latency):
		t.latency, t.depth = latency, 1
	case float64(latency) > (1+sameWithin)*float64(t.latency):
		// This may be a longer queue, or one unlucky attempt.
		t.latency = (t.latency + latency) / 2
	case t.depth > trialDepth, strikes >= doubtfulStrikes && t.depth > trialDepth/2:
		return unchanged
	default:
		return notOurLoad
	}
	return changed
}

func (t *trial) noteCut(factor float64) { t.depth *= max(factor, gentlestCut) }

// fastRound ends the trial only if there is nothing left to explain. A latency
// that sits on the line is fast as often as slow.
func (t *trial) fastRound(window, grown float64, latency time.Duration) {
	if t.hasFallenTo(latency) || window >= t.from {
		*t = trial{}
		return
	}
	t.depth = min(t.depth*grown/window, 1)
}
