package bulkhead

import (
	"cmp"
	"math"
	"sync/atomic"
	"time"

	"github.com/seawall-go/seawall/internal/clock"
	"github.com/seawall-go/seawall/policy"
)

const (
	// A slow round multiplies the window by a factor between these.
	deepestCut, gentlestCut = 0.5, 0.8
	// The window stays above this, and above this share of where it began.
	leastWindow, leastOfPeak = 1.0 / 24, 1.0 / 32

	// The longest pause between attempts, before and after overload is proved.
	longestDoubtfulPause, longestPause = 2 * time.Second, 8 * time.Second

	// An episode ends after at most this many rounds in a row with room to spare.
	idleRounds = 8
	// It also ends if no attempt has finished for this long, or for three timeouts.
	longestSilence = 15 * time.Second
)

// An episode is a stretch of trouble, during which attempts are limited.
//
// It goes in rounds. The first attempt to come back of those admitted since the
// last change of the window decides the next change. Being the quickest of its
// round, it shows what all had to wait, and not the bad luck of a few.
type episode struct {
	baseline *baseline
	peak     atomic.Int64 // In flight when it began, or became a crowd.
	buckled  atomic.Bool  // The dependency has failed calls while sluggish.

	// The Bulkhead's mu guards the rest.

	// window is how many attempts may be in flight, on average: below 1, they
	// run one at a time with a pause between them.
	window   float64
	slots    int64 // Follows window up one at a time, so that no burst is let loose.
	resumeAt clock.Instant
	heardAt  clock.Instant

	roundAfter policy.Permit // The last attempt admitted before this round.
	roundLoad  int64         // In flight when this round began.
	idle       int64         // Rounds in a row with room to spare.
	timeouts   int           // Rounds in a row that ended with no answer.

	evidence
	replaced time.Duration // The usual latency before this episode accepted a longer one.
	shedding bool          // The queue has proved too long to be worth waiting in.
}

func newEpisode(baseline *baseline, inFlight int64) *episode {
	inFlight = max(inFlight, 1)
	e := &episode{
		baseline: baseline, window: float64(inFlight), slots: inFlight, roundLoad: inFlight,
		evidence: evidence{crowded: inFlight >= crowd},
	}
	e.peak.Store(inFlight)
	return e
}

// size returns inFlight as it would be with no limit. e may be nil.
func (e *episode) size(inFlight int64) int64 {
	if e == nil {
		return inFlight
	}
	return max(inFlight, e.peak.Load())
}

func (e *episode) limit() int64 {
	if e.window < 1 && clock.Now() < e.resumeAt {
		return 0
	}
	return max(e.slots, 1)
}

func (e *episode) isOver() bool { return e.idle >= min(e.peak.Load(), idleRounds) }

// isStale reports that what was learned is too old to use, or that the slots are
// held by attempts that will never end.
func (e *episode) isStale() bool {
	return clock.Now().Sub(e.heardAt) > max(longestSilence, 3*e.baseline.allowed())
}

// observe takes in a finished attempt. issued is the newest permit.
func (e *episode) observe(s *sample, issued policy.Permit, waiting int64) {
	e.heardAt = clock.Now()
	if e.neverHadAChance(s) {
		return
	}
	e.timedOut = e.timedOut || s.slow && !s.answered
	if s.permit > e.roundAfter && (s.answered || s.slow) {
		switch {
		case !s.answered:
			e.timedOutRound(waiting)
		case s.slow || e.isOnTheLine(s):
			e.slowRound(s)
		default:
			e.fastRound(s)
		}
		if e.idle++; s.slow || waiting > 0 || e.window < float64(2*s.inFlight) {
			e.idle = 0
		}
		if s.answered {
			e.timeouts = 0
		}
		e.roundAfter, e.roundLoad = issued, s.inFlight
	}

	if s.answered {
		e.slots++
	}
	if waiting == 0 || e.slots > int64(e.window) {
		e.slots = int64(e.window)
	}
	if e.window < 1 {
		e.pause(s.latency)
	}
}

// neverHadAChance reports that an attempt was given too little time for the
// latency that is known already, perhaps because it waited here.
func (e *episode) neverHadAChance(s *sample) bool {
	known := max(e.baseline.usualLatency(), e.trial.latency)
	return s.hurried && !s.answered && float64(s.latency) < (1+sameWithin)*float64(known)
}

// isOnTheLine reports that a crowd's trial has met a latency just short of slow.
// It goes on, or the window would hover below the need and never find out why.
func (e *episode) isOnTheLine(s *sample) bool {
	return e.crowded && e.trial.isUnderWay() && !e.trial.hasFallenTo(s.latency) &&
		float64(s.latency) > (1-sameWithin)*float64(s.line)
}

// pause spaces attempts so that one is in flight for window of the time.
func (e *episode) pause(latency time.Duration) {
	longest := longestDoubtfulPause
	if e.isProved() {
		longest = longestPause
	}
	pause := time.Duration(float64(min(latency, e.baseline.allowed())) * (1/e.window - 1))
	e.resumeAt = max(e.resumeAt, e.heardAt.Add(min(pause, longest)))
}

func (e *episode) timedOutRound(waiting int64) {
	e.cut(deepestCut)
	if e.replaced > 0 { // So load was the cause after all.
		e.baseline.accept(min(e.replaced, e.baseline.usualLatency()))
		e.replaced = 0
	}
	e.strikes++
	// Two in a row may be chance. A busy client can soon see a third, but a fleet of rare ones cannot wait.
	const rareQueue = 2
	if e.timeouts++; (e.timeouts > 2 || e.timeouts == 2 && waiting <= rareQueue) && !e.baseline.hasTightTimeout() {
		e.strikes = max(e.strikes, strikesOfFew)
	}
}

func (e *episode) slowRound(s *sample) {
	const aim = 0.9 // A little under the line.
	if !e.crowded && s.inFlight >= crowd {
		// From now on the line is a crowd's, or it would move with every round.
		e.crowded = true
		e.peak.Store(s.inFlight)
	}
	switch finding := e.evidence.slowRound(e.window, s.latency); {
	case e.isMerelySlow():
		e.accept(s.latency)
	case finding == notOurLoad:
		e.window = max(e.window, e.trial.from)
		e.accept(s.latency)
	case finding == unchanged:
		e.cut(gentlestCut)
	default:
		e.cut(min(max(aim*float64(s.line)/float64(s.latency), deepestCut), gentlestCut))
		e.strikes++
	}
}

// accept takes latency for the dependency's new normal.
func (e *episode) accept(latency time.Duration) {
	e.replaced = cmp.Or(e.replaced, e.baseline.usualLatency())
	e.baseline.accept(latency)
	e.trial, e.strikes, e.shedding = trial{}, 0, false
}

func (e *episode) cut(factor float64) {
	// One of a few attempts in flight overstates the average, often by far.
	if e.roundAfter == 0 && !e.crowded {
		factor *= factor
	}
	e.trial.noteCut(factor)
	e.window = max(e.window*factor, leastWindow, float64(e.peak.Load())*leastOfPeak)
}

// fastRound grows the window from the load that the attempt really met, by less
// the nearer it came to the line.
func (e *episode) fastRound(s *sample) {
	// The step matters only to small windows, and evens out a fleet's shares.
	const step, leastSpare, ampleSpare = 0.4, 0.2, 0.4
	load := min(e.window, float64(e.roundLoad+1))
	factor := min(math.Sqrt(float64(s.line)/float64(max(s.latency, 1))), 2)
	spare := float64(s.line-s.latency) / float64(max(s.line-e.baseline.usualLatency(), 1))
	grown := max(e.window, load*factor+step*min(max(spare, leastSpare), 1)*min(load, 2))

	e.evidence.fastRound(e.window, grown, s.latency)
	e.window = grown
	if e.baseline.isQuick(s.latency) {
		e.shedding = false
	}
	if spare > ampleSpare {
		e.roomyRound()
	}
}
