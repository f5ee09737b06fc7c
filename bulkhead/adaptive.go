package bulkhead

import (
	"time"

	"github.com/seawall-go/seawall/internal/clock"
	"github.com/seawall-go/seawall/internal/steps"
)

const (
	// The first cut is deeper the faster latency rises. From a slope of steep, the
	// rise alone proves overload: a trial would come too late.
	gentleCut, deepCut, cutPerSlope, steep = 0.75, 0.5, 1.5, 0.3
	// A line through fewer samples is not believed beyond them: one straggler
	// before a mere slowdown makes such a line too.
	provingSamples = 5
	// A later cut aims at the target, but is at least this.
	leastCut = 0.85
	// Latency has fallen once it is under this share of what it was.
	fallen = 0.88
	// A fall proves overload in a round of this many answers.
	provingAnswers = 3
	// Cuts are in vain after this many rounds with no fall, or after this many
	// answers. Once latency has met the target, it takes at least half of the rounds.
	vainRounds, vainAnswers = 6, 18
	// Under this share of the usual traffic, any latency above the target counts as in vain.
	deepest = 1.0 / 20

	// Below the target the window grows by up to growth, and by step of the usual
	// traffic, which evens out the shares of a fleet.
	growth, step, leastWindow = 0.4, 0.04, 1.0 / 32
	mostPerRound              = 64

	// A queue does not come and go this often with no slow answer in between.
	mostMixed = 2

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
	doubt             float64
	// demand is the calls that were running or waiting at demandAt.
	demand   int64
	demandAt clock.Instant
	// stuck is how many calls were in flight if timeouts started the limit, and otherwise zero.
	stuck float64
	// mixed counts quick answers that came straight after a timeout, since the last slow one.
	mixed int

	serverLimiter
}

type round struct {
	began              clock.Instant
	attempts, timeouts int
	sum                time.Duration
	wentAhead          bool
}

// observe takes in an attempt that the baseline could not pass over. It needs mu.
func (b *Bulkhead) observe(s sample) {
	l, d := &b.limiter, &b.detector
	// An attempt that lost some of its time here did not time out for the dependency's fault.
	if s.expired && l.state != Unlimited && s.latency < min(l.latency, b.baseline.timeout()*9/10) {
		return
	}
	d.heardAt = s.end
	if d.noteTimeout(s, &b.baseline, l.state != Unlimited && l.proved) {
		l.mixed++
	} else if s.answered && !b.baseline.isQuick(s.latency) {
		l.mixed = 0
	}
	switch {
	case l.state == Unlimited:
		b.detect(s)
	case l.mixed >= mostMixed:
		d.excused += float64(b.baseline.answers.Load())
		b.enter(Unlimited, "some calls time out and the rest are quick, so there is no queue")
	default:
		b.steer(s)
	}
	if l.state == Unlimited {
		return
	}
	if s.answered {
		l.hangUps = max(l.hangUps-1, 0)
	}
	// Where cores are shared, a few slow answers still come between the timeouts.
	mostTimeOut := d.excess >= provingExcess && s.end.Sub(l.began) >= steps.Blip
	l.proved = l.proved || mostTimeOut || d.timeoutsProveOverload(s, b.baseline.gap.Get())
	if l.window < 1 {
		// A third of the timeout is a pause that a lone caller waits out.
		longest := max(min(pauseGaps*b.baseline.gap.Get(), longestPause), b.baseline.timeout()/3)
		l.resumeAt = s.end.Add(min(scale(s.latency-b.baseline.mean.Get(), 1/l.window-1), longest))
	}
}

func (b *Bulkhead) newLimiter(now clock.Instant) limiter {
	gap := max(b.baseline.gap.Get(), 1)
	return limiter{began: now, round: round{began: now}, usual: float64(b.baseline.target()) / float64(gap), serverLimiter: serverLimiter{gap: gap}}
}

// detect starts a limit, or learns that the dependency has become slower.
func (b *Bulkhead) detect(s sample) {
	d, target := &b.detector, b.baseline.target()
	start := b.newLimiter(s.end)
	switch d.noteSlow(s, &b.baseline); {
	case d.keepsTimingOut(s, &b.baseline) && b.mayLimit(s):
		// The server may still be working on those, so the count in flight is no guide.
		start.window, start.latency, start.stuck = start.usual*deepCut, s.latency, s.inFlight
		b.limiter = start
		b.enter(Watching, reasonTimeouts)
	// A few calls that arrive together make a very steep line, which must not be followed far.
	case d.trend.leastSlope()*s.inFlight >= 1 && min(d.trend.at(s.end), 3*s.latency) > b.threshold(target) && b.mayLimit(s):
		slope := d.trend.slope()
		start.window = s.inFlight * min(max(1-cutPerSlope*slope, deepCut), gentleCut)
		start.latency, start.wasCut = s.latency, true
		if d.trend.n >= provingSamples {
			start.latency, start.proved = min(d.trend.at(s.end), b.baseline.timeout()), slope > steep
		}
		start.usual = max(start.usual, s.inFlight*float64(target)/float64(start.latency)) // Traffic may just have grown.
		if start.proved {
			start.window = min(start.window, start.usual*gentleCut)
		}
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
	// If calls went ahead, the round does not show what the limit would do.
	held, size := l.proved || l.rounds == 0 && l.wasCut || !r.wentAhead, min(s.inFlight/2, mostPerRound)
	if held {
		size = min(size, l.window/2)
	}
	if float64(r.attempts) < size {
		return
	}
	latency, target := r.sum/time.Duration(r.attempts), b.baseline.target()
	timedOut := 2*r.timeouts > r.attempts
	if !timedOut && (held || b.detector.excess < provingExcess) {
		l.judgeCut(latency, target, held)
	}
	switch {
	case timedOut:
		if held {
			l.window *= deepCut
		}
	case latency > target && b.baseline.isServer.Load() && b.steerServer(latency, target):
	case l.doubt >= vainAnswers:
		b.baseline.mean.Set(min(latency, target)) // One round can be far too slow. The trend will learn the rest.
		b.enter(Unlimited, "less load did not lower the latency, so it is the new baseline")
	case latency > target && !held:
	case latency > target:
		l.window *= min(max(float64(target)/float64(latency), deepCut), leastCut)
	case !l.proved:
		b.enter(Unlimited, "answers came in time, so there was no queue")
	case b.queued.Load() > 0 || l.window < 2*s.inFlight:
		room := min(float64(target-latency)/float64(max(target-b.baseline.mean.Get(), 1)), 1)
		l.window, l.idle = l.window*(1+growth*room*room*room)+step*l.usual, 0
	default:
		if l.idle++; l.idle >= idleRounds {
			b.enter(Unlimited, "the limit is no longer needed")
		}
	}
	l.window, l.rounds = max(l.window, b.leastWindow()), l.rounds+1
	l.latency, l.wasCut, l.round = latency, latency > target && !timedOut, round{began: s.end}
}

// judgeCut tells a queue, which less load shortens, from a dependency that has only become slower.
func (l *limiter) judgeCut(latency, target time.Duration, held bool) {
	fell := held && l.wasCut && latency < scale(l.latency, fallen)
	l.proved = l.proved || fell && l.round.attempts >= provingAnswers

	// A small client's round says little: it is noisy, and other clients can hide its cut.
	weight := max(vainAnswers/vainRounds, float64(l.round.attempts), l.usual/3)
	switch {
	case !held:
		weight = vainAnswers / vainRounds
	case !l.proved:
		weight = max(weight, 2*vainAnswers/vainRounds)
	case l.metTarget:
		weight = min(weight, 2*vainAnswers/vainRounds)
	}
	switch isDeep := l.window < l.usual*deepest; {
	case latency > target && (isDeep || l.wasCut && !fell):
		l.doubt += weight
	case latency <= target && l.proved && !isDeep:
		l.metTarget, l.doubt = true, max(l.doubt-2*weight, 0)
	}
}

// mayShed is true of a limit that has outlasted its trial, or its callers' patience.
func (l *limiter) mayShed() bool {
	return l.state == Watching && l.proved && (l.rounds >= trialRounds && (l.doubt == 0 || l.metTarget) || l.hangUps >= manyHangUps)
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
