// Package overload decides how many attempts may run at once. A [Watch] finds an
// overload, and a [Limit] steers through it. Samples go in and a number comes out:
// there is no lock, clock or timer. Times are in seconds.
package overload

import "math"

// Settings are all that differs between a client and a server.
type Settings struct {
	// TargetShare is how far the target lies on the way from the baseline to the timeout.
	TargetShare float64
	// WaitIsTimed says that the wait for a slot uses up the timeout.
	WaitIsTimed bool
	// HitWeight is how much an answer that did no work, such as a cache hit, counts against a slow one.
	HitWeight float64
	// Trust is how long before its start a normal answer shows that a timeout met no queue.
	Trust float64
	// LeastWindow is the lowest limit. Under 1, a Limit pauses between attempts.
	LeastWindow float64
}

// A server's callers lose the time that they wait. Its handlers may finish work whose
// caller has left, and then end too seldom to outnumber cache hits. Anyone can hang up on it. It
// shares its capacity with no other limit.
var (
	Client = Settings{TargetShare: 0.4, HitWeight: 1, LeastWindow: 1.0 / 32}
	Server = Settings{TargetShare: 0.3, HitWeight: 0.25, Trust: 10, WaitIsTimed: true, LeastWindow: 1}
)

// A Sample is an attempt that was answered or timed out.
type Sample struct {
	Start, End, Timeout float64
	InFlight            float64
	// Weight is how many like it the Sample stands for.
	Weight float64
	// MayRetry says that our own timeout ended it, and not its caller.
	TimedOut, MayRetry, IsFirst bool
}

func didWork(s Sample, baseline float64) bool { return s.End-s.Start > baseline/2 }

// Why a limit starts.
const (
	TimingOut = "most attempts timed out"
	Rising    = "latency was rising toward the timeout"
)

const (
	// Timeouts must be this share of the attempts in flight. That spares a failover,
	// and a server with a few impatient callers.
	leastTimedOut = 1.0 / 8
	// Latency must rise by leastSlope a second, and have reached nearTimeout.
	leastSlope, nearTimeout = 0.1, 0.7
	firstCut                = 0.7
	// The baseline remembers this long, and at least so many answers.
	baselineMemory, leastMemory = 120, 32
	// After the first answers, it moves no faster than with this memory.
	firstAnswers, shortestMemory = 16, 8
	// The target is at most this many baselines above the baseline, or noticeable if that is more.
	mostBaselines, noticeable = 10, 0.25
	backAtBaseline            = 1.25
	// noise is a delay that a busy machine explains.
	noise = 0.005
)

// A Watch follows one route. The zero Watch has seen nothing.
type Watch struct {
	baseline, gap, timeout mean
	beside                 mean // How many other attempts run beside a quick one.
	lastEnd                float64
	normalAt               float64 // The start of the latest answer that did work, if that was not slow.
	slow, late             run
	trend                  trend
}

// Baseline is the latency when all is well, or zero before the first answer.
func (w *Watch) Baseline() float64 { return w.baseline.value }

// Target is the latency that a limit would steer to.
func (w *Watch) Target(set *Settings) float64 { return set.target(w.baseline.value, w.timeout.value) }

func (set *Settings) target(base, timeout float64) float64 {
	return base + min(max(set.TargetShare*(timeout-base), base/4), max(mostBaselines*base, noticeable))
}

// Rate is the usual answers a second.
func (w *Watch) Rate() float64 {
	if w.gap.samples == 0 {
		return 0
	}
	return 1 / max(w.gap.value, 1e-6)
}

func (w *Watch) slowFrom(set *Settings) float64 { return min(2*w.baseline.value+noise, w.Target(set)) }

// CalmBelow is the latency under which an answer changes only the means. It is zero during a run.
func (w *Watch) CalmBelow(set *Settings) float64 {
	if w.slow.excess > 0 || w.late.excess > 0 {
		return 0
	}
	return w.slowFrom(set)
}

// Recheck follows the start of a limit on another route, whose queue this one may
// share. It reports whether the latest answers are slower than a limit would allow.
func (w *Watch) Recheck(set *Settings) bool {
	w.normalAt = 0
	return w.slow.excess > 0 && w.trend.y > w.Target(set)
}

// IsSlow reports whether the route has more slow answers than chance explains.
func (w *Watch) IsSlow() bool { return w.gap.samples > 0 && w.slow.isUnusual(w.gap.value) }

// Excuses takes in every sample first. It reports a timeout that is the call's own
// fault: a queue delays everyone, and others are being answered as usual.
func (w *Watch) Excuses(set *Settings, s Sample) bool {
	switch {
	case s.TimedOut:
		return s.Start-set.Trust < w.normalAt
	case s.End-s.Start > w.slowFrom(set):
		w.normalAt = 0
	case didWork(s, w.baseline.value):
		w.normalAt = max(w.normalAt, s.Start)
	}
	return false
}

// Note takes in a sample from under a limit, which says nothing of the baseline. The
// limit keeps a queue short, so a route stays slow until it is back at its baseline.
func (w *Watch) Note(s Sample) (isSlow bool) {
	w.slow.add(s.TimedOut || s.End-s.Start > w.baseline.value*backAtBaseline+noise, s.Weight)
	w.lastEnd = s.End
	return w.slow.excess > 0
}

// Observe takes in a sample. It returns a Limit if most attempts time out, or are about to.
func (w *Watch) Observe(set *Settings, s Sample) *Limit {
	took := s.End - s.Start
	isSlow := s.TimedOut || w.baseline.samples > 0 && took > w.slowFrom(set)
	weight := s.Weight
	if !didWork(s, w.baseline.value) {
		weight *= set.HitWeight
	}
	if w.slow.add(isSlow, weight); isSlow {
		w.trend.add(s.Start, took)
	} else if w.slow.excess == 0 {
		w.trend = trend{}
	}
	if !s.TimedOut {
		w.learn(s)
	}
	w.lastEnd = s.End
	if s.IsFirst || !s.TimedOut { // One call's retries are no further evidence.
		w.late.add(s.TimedOut, weight)
	}
	if w.gap.samples == 0 {
		return nil
	}
	timeout, isTimingOut := w.timeout.value, s.TimedOut && w.late.isUnusual(w.gap.value)
	if isTimingOut { // Only so does a server learn how long its callers wait.
		timeout = min(took, s.Timeout)
	}
	target := set.target(w.baseline.value, timeout)
	usual := target * w.Rate()
	latency, isRising := w.extrapolate(s, timeout)
	switch {
	case isTimingOut && (isRising || w.late.excess >= leastTimedOut*s.InFlight):
		// The dependency may still be working on those, so the count in flight is no guide.
		return w.start(NewLimit(set, TimingOut, w.baseline.value, target, timeout, s.End), s, usual, usual/2)
	case isRising:
		usual = max(usual, s.InFlight*target/latency) // Traffic may just have grown.
		l := w.start(NewLimit(set, Rising, w.baseline.value, target, timeout, s.End), s, usual, firstCut*min(s.InFlight, usual))
		l.ResumeAt = max(l.ResumeAt, s.End+min(latency-target, target)) // Those in flight hold no slot, so let their queue drain.
		return l
	}
	return nil
}

// extrapolate returns the latency of an attempt that starts now, if a queue is taking it toward timeout.
func (w *Watch) extrapolate(s Sample, timeout float64) (latency float64, isRising bool) {
	// A queue adds attempts in flight, which a fixed number of callers never doubles.
	slope := w.trend.certainSlope()
	if !w.IsSlow() || s.InFlight <= 2*(w.beside.value+1) || slope <= max(leastSlope, 1/s.InFlight) {
		return 0, false
	}
	// A few calls that arrive together make a steep line, which must not be followed far.
	at := func(slope float64) float64 { return min(w.trend.y+slope*(s.End-w.trend.x), 3*(s.End-s.Start)) }
	return at(w.trend.slope()), at(slope) > nearTimeout*timeout
}

func (w *Watch) learn(s Sample) {
	took, gap, base := s.End-s.Start, max(s.End-w.lastEnd, 0), w.baseline
	if w.lastEnd > 0 {
		w.gap.add(gap/s.Weight, s.Weight, leastMemory)
	}
	if base.samples > 0 {
		took = min(took, 3*base.value+noise) // Or a growing queue would pass for normal.
	}
	if base.samples >= firstAnswers { // However fast answers come, a queue must not be learned at once.
		took = base.value + (took-base.value)*min(gap/shortestMemory*base.samples/s.Weight, 1)
	}
	memory := max(leastMemory, baselineMemory*w.Rate())
	w.baseline.add(took, s.Weight, memory)
	w.timeout.add(s.Timeout, 1, leastMemory)
	if w.slow.excess == 0 {
		w.beside.add(s.InFlight-1, s.Weight, memory)
	}
}

// start returns a Limit that is never under the attempts that ran at once while all
// was well. Those made no queue, and a fixed number of workers never needs more.
func (w *Watch) start(l *Limit, s Sample, usual, window float64) *Limit {
	well := max(w.beside.value, min(w.baseline.value*w.Rate(), 1))
	if l.least = max(l.least, math.Round(well)); s.TimedOut && !s.MayRetry { // A pause is only against a storm of retries.
		l.least = max(l.least, 1)
	}
	l.Window, l.usual = max(window, l.least), usual
	l.pause(s)
	return l
}

// Resume follows the end of a limit that held the route.
func (w *Watch) Resume(l *Limit) {
	if w.slow.excess, w.late.excess, w.trend = 0, 0, (trend{}); l.IsInVain() {
		w.baseline.value = max(w.baseline.value, l.Target)
	}
}
