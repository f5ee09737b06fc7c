package bulkhead

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/seawall-go/seawall/internal/check"
	"github.com/seawall-go/seawall/internal/clock"
	"github.com/seawall-go/seawall/policy"
)

// A queue has one line of waiters for each priority.
type queue [policy.Critical - policy.Background + 1]line

func (q *queue) line(priority policy.Priority) *line { return &q[priority-policy.Background] }

// A line is linked through its waiters, which spares each an allocation.
type line struct{ first, last *waiter }

func (l *line) join(w *waiter) {
	if w.line, w.ahead = l, l.last; l.last == nil {
		l.first = w
	} else {
		l.last.behind = w
	}
	l.last = w
}

func (l *line) remove(w *waiter) {
	if w.ahead == nil {
		l.first = w.behind
	} else {
		w.ahead.behind = w.behind
	}
	if w.behind == nil {
		l.last = w.ahead
	} else {
		w.behind.ahead = w.ahead
	}
}

// A waiter is told once, under mu, how its wait ended.
type waiter struct {
	line          *line
	ahead, behind *waiter
	until         clock.Instant
	index         int // In Bulkhead.expiries.
	told          chan struct{}
	end           waitEnd
}

type waitEnd uint8

const (
	stillWaiting waitEnd = iota
	admitted
	evicted
	outOfPatience
	callerLeft
)

// compete finds a slot when room is short.
func (b *Bulkhead) compete(ctx context.Context, limit time.Duration) (waited bool, err error) {
	priority := policy.PriorityOf(ctx)
	b.reserve.review(priority)
	if b.queued.Load() == 0 && b.take(priority) {
		return false, nil
	}
	cfg := b.config.Load()
	maxQueue, patience, refusal := cfg.MaxQueue, min(limit, cfg.MaxWait), ErrFull
	if cfg.isAdaptive() {
		maxQueue, patience = b.review(cfg, priority, min(limit, clock.Left(ctx)))
		if refusal = errOverloaded; b.queued.Load() == 0 && b.take(priority) {
			return false, nil
		}
	}
	if limit <= 0 || cfg.NoQueue {
		return false, b.refuse(ctx, priority, limit, refusal)
	}
	start := clock.Now()
	w := b.enqueue(priority, maxQueue, start.Add(patience))
	if w == nil {
		return false, b.refuse(ctx, priority, limit, refusal)
	}
	select {
	case <-w.told:
	case <-ctx.Done():
		b.leave(w)
	}
	hasSlot := w.end == admitted
	if ctx.Err() != nil {
		return true, b.giveUp(ctx, cfg, start, hasSlot)
	}
	if hasSlot || w.end == outOfPatience && cfg.isAdaptive() && b.goAhead(cfg) {
		return true, nil
	}
	return true, b.refuse(ctx, priority, limit, orTooLate(ctx, refusal))
}

// refuse keeps more room for critical calls, if it is one that could have waited.
func (b *Bulkhead) refuse(ctx context.Context, priority policy.Priority, limit time.Duration, refusal error) error {
	if priority == policy.Critical && limit > 0 && ctx.Err() == nil {
		b.reserve.grow(b.limit.Load())
	}
	return refusal
}

// giveUp is for a caller whose context ended in the queue.
func (b *Bulkhead) giveUp(ctx context.Context, cfg *Config, start clock.Instant, hasSlot bool) error {
	if cfg.isAdaptive() && b.baseline.isServer.Load() {
		b.noteHangUp(clock.Now().Sub(start))
	}
	if hasSlot {
		b.free()
	}
	return orTooLate(ctx, check.Ended(ctx))
}

// orTooLate replaces err if the caller's time ran out for want of room, whichever timer fired first.
func orTooLate(ctx context.Context, err error) error {
	if clock.Left(ctx) > 0 {
		return err
	}
	return fmt.Errorf("%w: %w", ErrFull, cmp.Or(check.Ended(ctx), context.DeadlineExceeded))
}

// enqueue returns nil if the queue is full of calls that matter no less.
func (b *Bulkhead) enqueue(priority policy.Priority, maxQueue int, until clock.Instant) *waiter {
	b.mu.Lock()
	defer b.mu.Unlock()
	if int(b.queued.Load()) >= maxQueue && !b.evictBelow(priority) {
		return nil
	}
	w := &waiter{until: until, told: make(chan struct{})}
	b.queue.line(priority).join(w)
	b.expiries.add(w)
	b.queued.Add(1)
	b.applyLimit()
	b.watchExpiries()
	return w
}

// leave gives up a place, unless the wait has ended.
func (b *Bulkhead) leave(w *waiter) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if w.end == stillWaiting {
		b.tell(w, callerLeft)
	}
}

func (b *Bulkhead) evictBelow(priority policy.Priority) bool {
	for lower := policy.Background; lower < priority; lower++ {
		if line := b.queue.line(lower); line.last != nil {
			b.tell(line.last, evicted)
			return true
		}
	}
	return false
}

// admitWaiters needs mu.
func (b *Bulkhead) admitWaiters() {
	for priority := policy.Critical; priority >= policy.Background; priority-- {
		for line := b.queue.line(priority); line.first != nil; {
			if !b.take(priority) {
				return
			}
			b.tell(line.first, admitted)
		}
	}
}

func (b *Bulkhead) tell(w *waiter, end waitEnd) {
	b.queued.Add(-1)
	w.line.remove(w)
	b.expiries.remove(w)
	w.end = end
	close(w.told)
}
