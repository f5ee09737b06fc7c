package overload

import "math"

const (
	// Above the target, a round multiplies the window by deepCut to leastCut.
	deepCut, leastCut = 0.5, 0.85
	// Below it, the window grows by up to growth, and by step of what the usual
	// traffic needs, which evens out the shares of a fleet.
	growth, step = 0.4, 0.04
	mostPerRound = 64
	// Cuts are in vain after 2 to 6 rounds in which latency stayed within sameLatency; fewer
	// the more answers they had.
	vainAnswers, leastVainRounds, mostVainRounds, sameLatency = 18, 2, 6, 1.0 / 8
	// An attempt that runs for this many times the Target has hung, and gives up its slot.
	holdTargets = 3
	// A limit ends after it was not needed for this many rounds, and as many times the target.
	idleRounds = 8
	// A pause is at most this many usual gaps between answers, or a third of the timeout, and longestPause.
	pauseGaps, longestPause = 4, 16
)

// A Limit steers latency to its Target. It goes in rounds: attempts that started
// after the last change of the Window decide the next.
type Limit struct {
	Reason                    string
	Baseline, Target, Timeout float64
	// Wait is how long a call may wait for a slot, and Hold how long an attempt keeps one.
	Wait, Hold float64
	// Window is how many attempts may run at once. None starts before ResumeAt,
	// which under a Window of 1 puts a pause between them.
	Window, ResumeAt float64

	highest      float64 // Of the Target.
	least, usual float64 // The usual traffic needs a window of usual, at the Target.
	round        round
	latency      float64 // The last round's.
	vain         float64 // It reaches 1 when the cuts have been in vain.
	idle         int
	wantedAt     float64
}

type round struct {
	began, sum, workedSum     float64
	samples, worked, timedOut float64
}

// NewLimit returns a Limit that starts now, with the least window.
func NewLimit(set *Settings, reason string, baseline, target, timeout, now float64) *Limit {
	wait := timeout
	if set.WaitIsTimed {
		wait = max(timeout-target, 0) / 2
	}
	return &Limit{
		Reason: reason, Baseline: baseline, Target: target, Timeout: timeout, Wait: wait, Hold: min(timeout, holdTargets*target),
		highest: max(target, baseline+set.TargetShare*(timeout-baseline)), Window: set.LeastWindow, least: set.LeastWindow, usual: set.LeastWindow, round: round{began: now}, wantedAt: now,
	}
}

// Scale makes room for so many times the traffic.
func (l *Limit) Scale(times float64) {
	l.Window, l.usual = l.Window*times, l.usual*times
}

// Join makes room for a route that would have had a Limit of its own.
func (l *Limit) Join(other *Limit) {
	l.Window, l.usual, l.least = l.Window+other.usual/2, l.usual+other.usual, max(l.least, other.least)
}

// Want says that a call found no slot free.
func (l *Limit) Want(now float64) { l.wantedAt = now }

// IsInVain reports whether less load did not lower latency. The dependency has then only become slower.
func (l *Limit) IsInVain() bool { return l.vain > 0.999 }

// Observe takes in a sample, and reports whether the Limit is still needed.
func (l *Limit) Observe(s Sample) bool {
	took, r := s.End-s.Start, &l.round
	if s.Start >= r.began {
		r.samples, r.sum = r.samples+1, r.sum+took
		if didWork(s, l.Baseline) { // Answers that did no work, such as cache hits, have no say.
			r.worked, r.workedSum = r.worked+1, r.workedSum+took
		}
		if s.TimedOut {
			r.timedOut++
		}
		// With attempts piling up, quick answers alone do not show that there is room.
		isLate := s.End >= r.began+2*l.Target && (r.worked > 0 || s.InFlight <= l.Window+1)
		if isLate || r.worked >= min(l.Window/2, s.InFlight/2, mostPerRound) {
			l.steer(s.End)
		}
	}
	l.pause(s)
	return !l.IsInVain() && (l.idle < idleRounds || s.End < l.wantedAt+idleRounds*l.Target)
}

func (l *Limit) pause(s Sample) {
	if l.Window < 1 {
		longest := min(max(pauseGaps*l.Target/l.usual, l.Timeout/3), longestPause)
		l.ResumeAt = s.End + min(max(s.End-s.Start-l.Baseline, 0)*(1/l.Window-1), longest)
	}
}

func (l *Limit) steer(now float64) {
	r := &l.round
	latency := r.sum / r.samples
	if r.worked > 0 {
		latency = r.workedSum / r.worked
	}
	switch {
	case 2*r.timedOut > r.worked:
		l.Window *= deepCut
	case latency > l.Target:
		l.Window *= min(max(l.Target/latency, deepCut), leastCut)
		if l.latency > l.Target && (math.Abs(latency-l.latency) < sameLatency*latency || r.samples < 4) {
			l.vain += min(max(r.samples/vainAnswers, 1.0/mostVainRounds), 1.0/leastVainRounds)
			l.raiseTarget(min(2*latency, l.highest))
		}
	case l.wantedAt >= r.began:
		room := min((l.Target-latency)/(l.Target-l.Baseline), 1)
		l.Window, l.idle, l.vain = l.Window*(1+growth*room*room*room)+step*l.usual, 0, 0
	default:
		l.idle, l.vain = l.idle+1, 0
	}
	l.ResumeAt = min(l.ResumeAt, now)
	l.Window, l.latency, l.round = max(l.Window, l.least), latency, round{began: now}
}

// raiseTarget starts over, after a cut in vain, if the Target was far under the timeout.
// It leaves much room, since the Window barely grows just under the Target.
func (l *Limit) raiseTarget(target float64) {
	if target > l.Target {
		l.usual, l.Target = l.usual*target/l.Target, target
		l.Window, l.Hold = max(l.Window, l.usual/2), max(l.Hold, min(l.Timeout, holdTargets*target))
	}
}
