package bulkhead

import (
	"cmp"
	"time"

	"github.com/seawall-go/seawall/internal/clock"
	"github.com/seawall-go/seawall/policy"
)

// A server is not told how long its callers wait. It learns that when they hang
// up, but anyone can hang up, so it trusts them only together with other signs.

const (
	// A server's target is lower than a client's, since its callers may have far
	// less time than its own timeout allows.
	serverShare, serverBaselines, serverNoticeable = 0.33, 3, 30 * time.Millisecond

	// Chance does not explain this many usual gaps with no answer.
	serverSilentGaps = 12
	// A hang-up adds hangUpWeight to a score, and an answer takes one off. The score
	// so reaches manyHangUps only if a third of the callers leave.
	hangUpWeight, manyHangUps = 2, 16
	// A server's short queue has one place for this many slots. A wait there uses up a caller's time.
	slotsPerWaiter = 16
	// A server's window is at least this share of what its usual traffic needs at the target.
	leastUsual = 0.25
)

// A serverLimiter is the part of a limiter that only a server uses.
type serverLimiter struct {
	forProcessors bool          // A backlog in the scheduler started it.
	isCounted     bool          // It is one of routes.watching.
	wasRestored   bool          // Its cuts were in vain, and were undone.
	gap           time.Duration // Between answers, before the limit.
	hangUps       int
}

// noteUnanswered reports whether a request that got no answer shows a queue. It
// must be overdue for its route, and with no limit, nobody else may be getting answers.
func (b *Bulkhead) noteUnanswered(start clock.Instant, result policy.Result) (showsQueue bool) {
	isLimited := b.limit.Load() != unlimited
	if !isLimited && b.server == nil {
		return false // That is for the route to judge.
	}
	if result.Outcome == policy.Canceled && isLimited && (result.Overdue || b.queued.Load() > 0) {
		b.noteHangUp(result.Latency)
	}
	base := &b.baseline
	silence := start.Add(result.Latency).Sub(clock.Instant(base.lastAnswer.Load()))
	isSilent := silence/serverSilentGaps > base.gap.Get()
	if result.Overdue && isSilent {
		raise(&base.patience, result.Latency)
	}
	return result.Overdue && (isSilent || isLimited)
}

// noteHangUp takes in a caller who left under a limit, having waited at least so
// long. If many do, those at the head of the queue have no time left for an answer.
func (b *Bulkhead) noteHangUp(waited time.Duration) {
	b.mu.Lock()
	defer b.unlock()
	l := &b.limiter
	if l.hangUps = min(l.hangUps+hangUpWeight, 2*manyHangUps); l.hangUps < manyHangUps || l.state == Unlimited {
		return
	}
	b.shed(b.config.Load(), "callers hang up before their turn")
	if !b.baseline.isQuick(waited) {
		raise(&b.baseline.patience, waited)
	}
}

// mayBeStall reports whether a short stall explains an attempt's end as well as a
// queue does: its caller left, and no rise of latency came before. It needs mu.
func (b *Bulkhead) mayBeStall(outcome policy.Outcome) bool {
	return outcome == policy.Expired || outcome == policy.Canceled && (b.limiter.state == Unlimited || b.limiter.reason == reasonTimeouts)
}

// leastWindow needs mu. A server shares its capacity with no other limit, so it never pauses.
func (b *Bulkhead) leastWindow() float64 {
	if b.baseline.isServer.Load() && !b.limiter.forProcessors {
		return max(1, b.limiter.usual*leastUsual)
	}
	return leastWindow
}

// steerServer ends a round that was too slow, if a server has its own way to. It needs mu.
func (b *Bulkhead) steerServer(latency, target time.Duration) (steered bool) {
	l := &b.limiter
	isSpent := l.doubt >= vainAnswers || l.window <= b.leastWindow()
	isInVain := l.rounds > 0 && l.wasCut && latency > max(scale(l.latency, fallen), 2*target)
	// If there is a queue after all, callers must have time to spare for it.
	mayRestore := !l.metTarget && !l.wasRestored && 2*latency < b.baseline.timeout()
	switch {
	case l.forProcessors: // The scheduler tells whether these cuts are in vain.
		l.window = max(l.window*max(float64(target)/float64(latency), deepCut), requestsPerProc*b.scheduler.procs)
	case l.proved && mayRestore && (isSpent || isInVain):
		// It has become slower, and may have no queue at all. The usual traffic gets
		// its room back, and as much again for those who waited.
		b.baseline.mean.Set(latency)
		l.window, l.wasRestored = max(l.window, 2*float64(latency)/float64(l.gap)), true
	case l.proved && isSpent:
		// It is slower, and overloaded too. The limit stays, or the queue would flood it.
		b.baseline.mean.Set((b.baseline.mean.Get() + latency) / 2)
	default:
		return false
	}
	b.limiter.doubt = 0
	return true
}

// threshold is the latency at which a rise starts a limit. A server's low target
// is worth holding only in an overload, which a smaller rise does not show.
func (b *Bulkhead) threshold(target time.Duration) time.Duration {
	if b.baseline.isServer.Load() {
		mean := b.baseline.mean.Get()
		allowed := cmp.Or(time.Duration(b.baseline.allowed.Load()), assumedTimeout)
		return max(target, min(mean+max((serverBaselines+1)*mean, noticeable), allowed/2))
	}
	return target
}
