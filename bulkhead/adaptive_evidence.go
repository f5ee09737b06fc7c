package bulkhead

import "time"

const (
	// This many strikes prove overload.
	strikesOfCrowd, strikesOfFew = 3, 6

	// Latencies within this fraction of each other are the same.
	sameWithin = 0.15
	// A trial needs the depth of four of the gentlest cuts, and twice that
	// depth after this many strikes, when a run of like latencies is more likely luck.
	trialDepth      = 0.42
	doubtfulStrikes = 4
)

// evidence says how sure we are that load is the cause of an episode. Refusing
// calls to a healthy dependency does harm, so it takes more than delaying them.
type evidence struct {
	crowded bool // A slow round had a crowd in flight.
	// An attempt has timed out, or latency has fallen well under the line. Neither
	// happens with a dependency that is steadily slower.
	timedOut, hadRoom bool
	// A strike is a round that a dependency which has merely become slower would
	// not explain, or the first.
	strikes int
	trial   trial
}

// mayRefuse asks more of a client with no crowd. It may be one of a fleet, whose
// own cuts are too small to move the latency.
func (v *evidence) mayRefuse() bool {
	return v.strikes > 1 && (v.crowded || v.timedOut) || v.isProved()
}

func (v *evidence) isCorroborated() bool { return v.timedOut || v.hadRoom }

func (v *evidence) isProved() bool {
	return v.crowded && v.strikes >= strikesOfCrowd || v.isCorroborated() && v.strikes >= strikesOfFew
}

func (v *evidence) isInDoubt() bool { return v.strikes > 1 && !v.isProved() }

// isMerelySlow reports that the next strike would prove overload, but nothing corroborates it.
func (v *evidence) isMerelySlow() bool {
	return !v.crowded && !v.isCorroborated() && v.strikes >= strikesOfFew-1
}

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

func (t *trial) isUnderWay() bool { return t.from > 0 }

func (t *trial) hasFallenTo(latency time.Duration) bool {
	return float64(latency) < (1-sameWithin)*float64(t.latency)
}

func (t *trial) hasRisenTo(latency time.Duration) bool {
	return t.isUnderWay() && float64(latency) > (1+sameWithin)*float64(t.latency)
}

func (t *trial) noteCut(factor float64) { t.depth *= max(factor, gentlestCut) }

func (v *evidence) slowRound(window float64, latency time.Duration) finding {
	switch t := &v.trial; {
	case !t.isUnderWay():
		*t = trial{from: window, latency: latency, depth: 1}
	case t.hasFallenTo(latency):
		t.latency, t.depth = latency, 1
	case t.hasRisenTo(latency):
		// This may be a longer queue, or one unlucky attempt.
		t.latency = (t.latency + latency) / 2
	case t.depth > trialDepth, v.strikes >= doubtfulStrikes && t.depth > trialDepth/2:
		return unchanged
	default:
		return notOurLoad
	}
	return changed
}

// fastRound ends the trial only if there is nothing left to explain. A latency
// that sits on the line is fast as often as slow.
func (v *evidence) fastRound(window, grown float64, latency time.Duration) {
	t := &v.trial
	if t.hasRisenTo(latency) {
		t.latency = latency
		v.strikes++
	}
	if t.hasFallenTo(latency) || window >= t.from {
		*t = trial{}
		return
	}
	t.depth = min(t.depth*grown/window, 1)
}

// roomyRound, which came in well under the line, takes a strike back, and the
// proof with it. The quickest attempt of a crowd is often quick by luck.
func (v *evidence) roomyRound() {
	v.hadRoom = true
	if !v.crowded && v.strikes > 1 {
		v.strikes = min(v.strikes, strikesOfFew) - 1
	}
}
