package bulkhead

import (
	"cmp"
	"fmt"
	"time"

	"github.com/seawall-go/seawall/internal/clock"
	"github.com/seawall-go/seawall/policy"
)

const (
	adaptiveQueue = 100_000
	// Demand that grows by this much within a timeout is no burst, nor a fixed number of workers.
	growing = 1.1
	// A queue that is shorter than this may be chance.
	longWait = time.Second
	// A limit outlasts a spell in which the breaker is open.
	leastStale = 10 * time.Second
)

// Alone, "full" would mislead, since nothing may be in flight.
var errOverloaded = fmt.Errorf("%w: its limit is lowered because the dependency is overloaded", ErrFull)

// review makes the changes that time alone brings. It returns how many calls may
// wait, and for how long one may that has left to run.
func (b *Bulkhead) review(cfg *Config, priority policy.Priority, left time.Duration) (maxQueue int, patience time.Duration) {
	b.mu.Lock()
	defer b.unlock()
	defer b.applyLimit()
	l, now, timeout := &b.limiter, clock.Now(), b.baseline.timeout()
	b.liftIfStale()
	if queued := b.queued.Load(); now.Sub(max(l.began, l.demandAt)) > timeout {
		demand := queued + b.running.Load()
		if l.demand > 0 && float64(demand) > growing*float64(l.demand) && scale(l.latency, float64(queued)/l.window) > longWait {
			b.shed(cfg, "the queue is still growing, so it is no burst")
		}
		l.demand, l.demandAt = demand, now
	}

	maxQueue = adaptiveQueue
	if l.state == Shedding && priority != policy.Critical {
		maxQueue = b.shortQueue()
	}
	// A call waits for as long as it could have at the dependency. While overload is
	// in doubt, it waits too little to notice, and keeps ample time for its answer.
	patience, needs := max(timeout-l.latency, timeout/2), min(l.latency, b.baseline.target())
	switch {
	case !l.proved:
		patience, needs = l.latency/3, 2*l.latency
		left = min(left, cmp.Or(time.Duration(b.baseline.patience.Load()), left))
	case l.latency >= timeout: // It may be a stall, which retries would outlast.
		patience = timeout
	}
	return cmp.Or(cfg.MaxQueue, maxQueue), min(cmp.Or(cfg.MaxWait, patience), (left-needs)/2)
}

// liftIfStale ends a limit that is too old to trust, or whose slots are held by
// attempts that never end. It needs mu.
func (b *Bulkhead) liftIfStale() {
	heardAt := max(b.detector.heardAt, b.limiter.resumeAt)
	if b.limiter.state != Unlimited && clock.Now().Sub(heardAt) > max(3*b.baseline.timeout(), 8*b.baseline.gap.Get(), leastStale) {
		b.enter(Unlimited, "no attempt has ended for a long time")
		b.applyLimit()
	}
}

// shortQueue is just enough that no slot stands idle.
func (b *Bulkhead) shortQueue() int {
	window := int(min(b.limiter.window, mostCalls))
	if b.baseline.isServer.Load() {
		return (window + slotsPerWaiter/2) / slotsPerWaiter
	}
	return window/4 + 2
}

// goAhead gives a slot beyond the limit to a call that can wait no longer, unless overload is proved.
func (b *Bulkhead) goAhead(cfg *Config) bool {
	b.mu.Lock()
	defer b.unlock()
	if b.config.Load().isAdaptive() && (b.limiter.state == Unlimited || !b.limiter.proved) {
		b.running.Add(1)
		b.limiter.round.wentAhead = true
		return true
	}
	b.shed(cfg, "a call waited in vain")
	return false
}

// shed cuts the queue short, because in a lasting overload a long one only adds delay. It needs mu.
func (b *Bulkhead) shed(cfg *Config, why string) {
	// With no new callers, these may be workers on a few records that hang. Refused at once, they would lose all the rest.
	mayBeWorkers := !b.baseline.isServer.Load() && float64(b.queued.Load()+b.running.Load()) <= 2*b.limiter.stuck
	if !b.limiter.mayShed() || mayBeWorkers {
		return
	}
	b.enter(Shedding, b.limiter.reason+", and "+why)
	for cfg.MaxQueue == 0 && int(b.queued.Load()) > b.shortQueue() && b.evictBelow(policy.Critical) {
		continue
	}
}

// wakeAfterPause sees that waiters are admitted when a pause ends, since no
// Release will do it. It needs mu.
func (b *Bulkhead) wakeAfterPause() {
	resumeAt := b.limiter.resumeAt
	if b.queued.Load() == 0 || b.wakeAt == resumeAt {
		return
	}
	b.wakeAt = resumeAt
	time.AfterFunc(max(resumeAt.Sub(clock.Now()), 1), func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.applyLimit()
	})
}
