package bulkhead

import (
	"math"
	"runtime/metrics"
	"sync/atomic"
	"time"

	"github.com/seawall-go/seawall/internal/clock"
)

// A server's handler that only computes has its queue in Go's scheduler. A short
// one runs to its end before the next request reaches the bulkhead, so that queue
// shows in no latency and no count. Long ones share the processors, and too many
// have begun before any is answered. This file deals with both.

const (
	lookEvery = 5 * time.Millisecond
	// A backlog is this many waiting goroutines for each processor, beyond twice the usual number.
	backlogPerProc, usualMemory = 8, 10 * time.Second
	// The first look sets the usual number, up to this, in case it meets an overload.
	mostAtFirst = 32
	// Requests that could need less than this share of the processors did not cause it.
	leastDemand, demandMemory = 0.4, 100 * time.Millisecond
	// A backlog that lasts this long is no mere batch of arrivals.
	lastingBacklog = 50 * time.Millisecond
	// A limit for the processors starts at this many requests for each, and grows
	// by idleGrowth whenever they are found idle.
	requestsPerProc, idleGrowth, leastBusy = 2, 1.5, 0.5
	// It is in vain if the backlog and the latency stay high for this long, and this many rounds.
	vainFor, vainProcRounds = time.Second, 3
)

// A scheduler is what is known of the goroutines that wait for a processor.
// Inside a testing/synctest bubble it reads nothing, so that tests are repeatable.
type scheduler struct {
	lookedAt           atomic.Int64
	backlogged, isReal atomic.Bool

	// These need the Bulkhead's mu.
	waiting, usual float64 // Goroutines, for each processor. Background work keeps usual up.
	procs          float64
	// The share of the processors that recent requests could need, and how many have begun.
	demand      float64
	begun       int64
	backlogFrom clock.Instant
	// When a limit last seemed to work, and in which of its rounds.
	workedAt      clock.Instant
	workedInRound int
	polling       bool
	samples       [2]metrics.Sample
}

// shouldYield reports whether an admitted request should go to the back of the
// scheduler's queue once. The requests in that queue then reach the bulkhead
// first, and the wait for them counts as latency.
func (b *Bulkhead) shouldYield(now clock.Instant, ofRoute *Bulkhead) bool {
	s, isAdaptive := &b.scheduler, b.config.Load().isAdaptive()
	isLimited := isAdaptive && min(b.limit.Load(), ofRoute.limit.Load()) != unlimited
	if now.Sub(clock.Instant(s.lookedAt.Load())).Abs() >= lookEvery && b.mu.TryLock() {
		defer b.mu.Unlock()
		if b.look(); isAdaptive && !s.polling && b.needsPolling() {
			s.polling = true
			time.AfterFunc(lookEvery, b.poll)
		}
	}
	// A limit keeps the backlog short, and would otherwise take it for none.
	return s.backlogged.Load() || isLimited && s.isReal.Load()
}

// look needs mu.
func (b *Bulkhead) look() {
	s, now := &b.scheduler, clock.Now()
	last := clock.Instant(s.lookedAt.Swap(int64(now)))
	if s.isReal.Store(!clock.IsVirtual()); !s.isReal.Load() {
		s.backlogged.Store(false)
		return
	}
	s.samples[0].Name, s.samples[1].Name = "/sched/goroutines/runnable:goroutines", "/sched/gomaxprocs:threads"
	metrics.Read(s.samples[:])
	s.procs = float64(s.samples[1].Value.Uint64())
	s.waiting = float64(s.samples[0].Value.Uint64()) / s.procs
	if last == 0 {
		s.usual = min(s.waiting, mostAtFirst)
	} else if b.limiter.state == Unlimited {
		// One look after a quiet spell may see a batch of arrivals.
		s.usual += (s.waiting - s.usual) * float64(min(now.Sub(last), usualMemory/32)) / float64(usualMemory)
	}
	baseline, begun := b.baseline.mean.Get(), b.baseline.answers.Load()+b.running.Load()
	s.demand *= math.Exp(-float64(now.Sub(last)) / float64(demandMemory))
	s.demand += float64(max(begun-s.begun, 0)) * float64(baseline) / float64(demandMemory) / s.procs
	s.begun = begun
	// A fixed limit has no baseline. With one, requests may be too few or too quick to be the cause.
	mayBeRequests := baseline == 0 || s.demand > leastDemand && scale(baseline, s.waiting) > serverNoticeable/2
	backlogged := s.waiting > 2*s.usual+backlogPerProc && mayBeRequests
	if !s.backlogged.Swap(backlogged) {
		s.backlogFrom = now
	}
}

// needsPolling needs mu.
func (b *Bulkhead) needsPolling() bool {
	if b.limiter.state == Unlimited {
		return b.scheduler.backlogged.Load()
	}
	return b.limiter.forProcessors && b.running.Load() > 0
}

// poll runs on a timer, because requests reach a busy server in batches that are
// far apart. It limits requests that fill the processors, and sees that such a
// limit leaves no processor idle.
func (b *Bulkhead) poll() {
	b.mu.Lock()
	defer b.unlock()
	s, l, now := &b.scheduler, &b.limiter, clock.Now()
	if b.look(); s.waiting < backlogPerProc || b.running.Load() > b.limit.Load() || l.latency <= b.baseline.target() {
		s.workedAt, s.workedInRound = now, l.rounds
	}
	switch {
	case l.state == Unlimited && b.fillsProcessors():
		// Requests that wait for something else need no processor.
		parked := max(float64(b.running.Load())-s.waiting*s.procs, 0)
		b.limiter = b.newLimiter(now)
		l.window, l.latency, l.proved, l.forProcessors = parked+requestsPerProc*s.procs, b.baseline.mean.Get(), true, true
		b.enter(Watching, reasonProcessors)
		s.workedAt, s.workedInRound = now, 0
	case l.state == Unlimited || !l.forProcessors:
	case now.Sub(s.workedAt) > vainFor && l.rounds >= s.workedInRound+vainProcRounds:
		s.usual = s.waiting
		b.enter(Unlimited, "other goroutines keep the processors busy")
	case b.running.Load() < b.limit.Load() || s.waiting >= leastBusy:
	case l.latency > b.baseline.target():
		l.forProcessors = false // Something else is slow.
	default:
		l.window *= idleGrowth
	}
	b.applyLimit()
	if s.polling = b.config.Load().isAdaptive() && b.needsPolling(); s.polling {
		time.AfterFunc(lookEvery, b.poll)
	}
}

// fillsProcessors reports whether a backlog lasts, and the requests in flight could explain it. It needs mu.
func (b *Bulkhead) fillsProcessors() bool {
	s, baseline := &b.scheduler, b.baseline.mean.Get()
	usualInFlight := float64(baseline) / float64(max(b.baseline.gap.Get(), 1))
	return s.backlogged.Load() && clock.Now().Sub(s.backlogFrom) >= lastingBacklog &&
		scale(baseline, s.waiting) > noticeable && float64(b.running.Load()) > 2*usualInFlight+backlogPerProc*s.procs
}
