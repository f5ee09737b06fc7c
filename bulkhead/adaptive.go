package bulkhead

import (
	"math"
	"time"

	"github.com/seawall-go/seawall/internal/clock"
)

const (
	// The first cut is deeper the faster latency rises. From a slope of steep, the
	// rise alone proves overload: a trial would come too late.
	gentleCut, deepCut, cutPerSlope, steep = 0.75, 0.5, 1.5, 0.3
	// Once overload is proved, a cut aims at the target, but is at least this.
	leastCut = 0.85
	// Latency has fallen once it is under this share of what it was.
	fallen = 0.88
	// Cuts are in vain after this many rounds with no fall, or after this many
	// answers if latency has never come down to the target.
	vainRounds, vainAnswers = 6, 18

	// Below the target the window grows by up to growth, and by step of the usual
	// traffic, which evens out the shares of a fleet.
	growth, step, leastWindow = 0.7, 0.04, 1.0 / 32
	mostPerRound              = 64

	// The limit must last this many rounds before shedding, and ends after idleRounds half unused.
	trialRounds, idleRounds = 4, 8
	// A pause is at most this many of the usual gaps between answers, and longestPause.
	pauseGaps, longestPause = 4, 16 * time.Second
)

// A limiter holds attempts to a window while a dependency is overloaded. It goes
// in rounds: attempts that started after the last change of the window decide the next.
type limiter struct {
	state  State
	reason string
	began  clock.Instant
	// window is how many attempts may be in flight, on average. Below 1, they run
	// one at a time with a pause between them.
	window   float64
	usual    float64 // The window that the usual traffic needs, at the target latency.
	resumeAt clock.Instant

	round   round
	rounds  int
	latency time.Duration // The last round's.
	wasCut  bool          // The last round ended with a cut, whose effect this one shows.
	idle    int

	// Nobody is refused until overload is proved. doubt counts toward the finding
	// that the dependency has only become slower.
	proved, metTarget bool
	doubt             int
	longestQueue      int64
}

type round struct {
	began              clock.Instant
	attempts, timeouts int
	sum                time.Duration
}

// observe takes in an attempt that the baseline could not pass over. It needs mu.
func (b *Bulkhead) observe(s sample) {
	l, d := &b.limiter, &b.detector
	// An attempt that lost some of its time here did not time out for the dependency's fault.
	if s.expired && l.state != Unlimited && s.latency < min(l.latency, b.baseline.timeout()*9/10) {
		return
	}
	d.heardAt = s.end
	d.noteTimeout(s, &b.baseline)
	if l.state == Unlimited {
		b.detect(s)
	} else {
		b.steer(s)
	}
	if l.state == Unlimited {
		return
	}
	l.proved = l.proved || d.timeoutsProveOverload(s)
	if l.window < 1 {
		// A third of the timeout is a pause that a lone caller waits out.
		longest := max(min(pauseGaps*b.baseline.gap.Get(), longestPause), b.baseline.timeout()/3)
		l.resumeAt = s.end.Add(min(scale(s.latency-b.baseline.mean.Get(), 1/l.window-1), longest))
	}
}

// detect starts a limit, or learns that the dependency has become slower.
func (b *Bulkhead) detect(s sample) {
	d, target := &b.detector, b.baseline.target()
	usual := float64(target) / float64(max(b.baseline.gap.Get(), 1))
	start := limiter{began: s.end, round: round{began: s.end}, usual: usual}
	switch d.noteSlow(s, &b.baseline); {
	case d.keepsTimingOut(s, &b.baseline):
		// The server may still be working on those, so the count in flight is no guide.
		start.window, start.latency = usual*deepCut, s.latency
		b.limiter = start
		b.enter(Watching, reasonTimeouts)
	case d.trend.leastSlope()*s.inFlight >= 1 && d.trend.at(s.end) > target:
		slope := d.trend.slope()
		start.window = s.inFlight * min(max(1-cutPerSlope*slope, deepCut), gentleCut)
		start.latency, start.wasCut, start.proved = d.trend.at(s.end), true, slope > steep
		b.limiter = start
		b.enter(Watching, reasonRising)
	case s.answered && d.trend.isSettled() && d.trend.mean() > target:
		b.baseline.mean.Set(d.trend.mean())
		d.trend = trend{}
	}
}

// steer ends a round once half of the window has come back.
func (b *Bulkhead) steer(s sample) {
	l, r := &b.limiter, &b.limiter.round
	if s.start < r.began {
		return
	}
	r.attempts, r.sum = r.attempts+1, r.sum+s.latency
	if !s.answered {
		r.timeouts++
	}
	if float64(r.attempts) < min(l.window/2, s.inFlight/2, mostPerRound) {
		return
	}
	latency, target := r.sum/time.Duration(r.attempts), b.baseline.target()
	allTimedOut := r.timeouts == r.attempts
	if !allTimedOut {
		l.judgeCut(latency, target)
	}
	switch {
	case allTimedOut:
		l.window *= deepCut
	case l.doubt >= vainAnswers:
		b.baseline.mean.Set(latency)
		b.enter(Unlimited, "less load did not lower the latency, so it is the new baseline")
	case latency > target && l.proved:
		l.window *= min(max(float64(target)/float64(latency), deepCut), leastCut)
	case latency > target:
		l.window *= gentleCut
	case !l.proved && (l.reason == reasonTimeouts || b.baseline.isQuick(latency)):
		b.enter(Unlimited, "answers came in time, so there was no queue")
	case b.queued.Load() > 0 || l.window < 2*s.inFlight:
		room := 1 - float64(latency)/float64(target)
		l.window, l.idle = l.window*(1+growth*math.Pow(room, 3))+step*l.usual, 0
	default:
		if l.idle++; l.idle >= idleRounds {
			b.enter(Unlimited, "the limit is no longer needed")
		}
	}
	l.window, l.rounds = max(l.window, leastWindow), l.rounds+1
	l.latency, l.wasCut, l.round = latency, latency > target && !allTimedOut, round{began: s.end}
}

// judgeCut tells a queue, which less load shortens, from a dependency that has only become slower.
func (l *limiter) judgeCut(latency, target time.Duration) {
	fell := l.wasCut && latency < scale(l.latency, fallen)
	l.proved = l.proved || fell
	switch {
	case latency <= target:
		if l.proved {
			l.metTarget, l.doubt = true, 0
		}
	case fell:
		l.doubt = 0
	case l.wasCut && l.metTarget: // Other clients can hide the effect of a few cuts.
		l.doubt += vainAnswers / vainRounds
	case l.wasCut:
		l.doubt += max(vainAnswers/vainRounds, l.round.attempts)
	}
}

// mayShed is true of a limit that has outlasted its trial.
func (l *limiter) mayShed() bool {
	return l.state == Watching && l.proved && l.rounds >= trialRounds && l.doubt == 0
}

func (l *limiter) limit() int64 {
	switch {
	case l.state == Unlimited:
		return unlimited
	case l.window < 1 && clock.Now() < l.resumeAt:
		return 0
	}
	return int64(min(max(l.window, 1), mostCalls))
}

func scale(d time.Duration, by float64) time.Duration { return time.Duration(float64(d) * by) }
