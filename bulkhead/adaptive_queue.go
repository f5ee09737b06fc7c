package bulkhead

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/seawall-go/seawall/internal/clock"
	"github.com/seawall-go/seawall/policy"
)

const (
	// A call's patience is this many attempt timeouts, and at least leastPatience.
	patienceInTimeouts = 2
	leastPatience      = time.Second
	// While overload is in doubt, a call waits up to this many times its patience.
	doubtfulPatience = 10

	// The queue holds what arrives during a trial: this many calls for each that
	// was in flight when the episode began, and at least leastQueue.
	queuePerPeak, leastQueue = 8, 1000
)

// Alone, "full" would mislead, since nothing may be in flight.
var errPaused = fmt.Errorf("%w, and pausing between attempts because the dependency is slow", ErrFull)

// waitAdaptive is wait for an adaptive limit, whose queue adapts too.
func (b *Bulkhead) waitAdaptive(ctx context.Context, cfg *Config, priority policy.Priority, limit time.Duration) (time.Duration, error) {
	maxQueue, isShort := b.reviewEpisode(priority)
	maxQueue = cmp.Or(cfg.MaxQueue, maxQueue)
	switch {
	case b.queued.Load() == 0 && b.take(priority):
		return 0, nil
	case limit <= 0 || cfg.NoQueue:
		return 0, ErrFull
	case cfg.MaxWait > 0:
		return b.wait(ctx, priority, maxQueue, min(limit, cfg.MaxWait))
	}

	w := b.enqueue(priority, maxQueue)
	if w == nil {
		if cfg.MaxQueue == 0 && !isShort && b.decide(cfg, true) {
			return 0, nil
		}
		return 0, ErrFull
	}
	start := clock.Now()
	patience := max(patienceInTimeouts*b.learner.baseline.allowed(), leastPatience)
	// An attempt that starts with no time left is load that helps nobody.
	longest := min(doubtfulPatience*patience, min(limit, clock.Left(ctx))/2)
	if !w.await(ctx, min(patience, longest)) && longest > patience && b.isWorthWaiting(priority) {
		w.await(ctx, longest-patience)
	}
	timedOut := !w.isTold() && ctx.Err() == nil
	admitted := b.leave(w) || timedOut && b.decide(cfg, longest >= patience)
	return b.finishWait(ctx, start, admitted)
}

// reviewEpisode makes the changes that time alone brings. It returns how many
// calls may wait, and whether that is few because the bulkhead is shedding.
func (b *Bulkhead) reviewEpisode(priority policy.Priority) (maxQueue int, isShort bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	defer b.applyLimit()
	switch e := b.learner.episode.Load(); {
	case e == nil:
	case e.isStale():
		b.learner.endEpisode()
	case e.shedding && priority != policy.Critical:
		// Just enough that no slot stands idle.
		return int(e.window/4) + 2, true
	default:
		return max(queuePerPeak*int(e.peak.Load()), leastQueue), false
	}
	return leastQueue, false
}

func (b *Bulkhead) isWorthWaiting(priority policy.Priority) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	e := b.learner.episode.Load()
	return e != nil && (e.isInDoubt() || e.isProved() && priority == policy.Critical)
}

// decide gives a slot beyond the limit to a call that can wait no longer, or
// reports that it is refused. If the queue is to blame, and not a caller in a
// hurry, then under overload a long one only adds delay: it is emptied, and kept short.
func (b *Bulkhead) decide(cfg *Config, queueIsTooLong bool) (admitted bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	switch e := b.learner.episode.Load(); {
	case !b.config.Load().isAdaptive():
	case e == nil || !e.mayRefuse():
		b.running.Add(1)
		return true
	case e.isProved() && queueIsTooLong && !e.shedding && cfg.MaxQueue == 0:
		e.shedding = true
		for evicted := true; evicted; {
			evicted = b.evictBelow(policy.Critical)
		}
	}
	return false
}

// wakeAfterPause sees that waiters are admitted when a pause ends, since no
// Release will do it. It needs mu.
func (b *Bulkhead) wakeAfterPause() {
	resumeAt := b.learner.episode.Load().resumeAt
	if b.queued.Load() == 0 || b.wakeAt == resumeAt {
		return
	}
	b.wakeAt = resumeAt
	time.AfterFunc(resumeAt.Sub(clock.Now()), func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.applyLimit()
	})
}
