package bulkhead

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/seawall-go/seawall/internal/base/check"
	"github.com/seawall-go/seawall/internal/base/clock"
	"github.com/seawall-go/seawall/internal/rules/route"
	"github.com/seawall-go/seawall/internal/steps"
	"github.com/seawall-go/seawall/policy"
)

// A queue has one line of waiters for each priority.
type queue [policy.Critical - policy.Background + 1]line

func (q *queue) line(priority policy.Priority) *line { return &q[priority-policy.Background] }

// hasAny reports whether a call of this priority would have to wait behind another.
func (q *queue) hasAny(priority policy.Priority) bool {
	return slices.ContainsFunc(q[priority-policy.Background:], func(l line) bool { return l.first != nil })
}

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
	route         route.Slot
	permit        policy.Permit
	limit         int64 // When it came.
	refusal       error
}

type waitEnd uint8

const (
	stillWaiting waitEnd = iota
	admitted
	evicted
	gaveUp
)

// compete finds a slot when room is short.
func (b *Bulkhead) compete(ctx context.Context, r steps.Request) (_ policy.Permit, waited bool, _ error) {
	priority := policy.PriorityOf(ctx)
	b.reserve.review(priority)
	if cfg := b.config.Load(); !cfg.isAdaptive() { // A refusal at once needs no lock.
		if b.queued.Load() == 0 && b.takeFixed(cfg, priority) {
			return 0, false, nil
		}
		if cfg.NoQueue && priority != policy.Critical {
			return 0, false, ErrFull
		}
	}
	w := &waiter{route: r.Route}
	if waited = b.enqueue(w, priority, r.Wait, clock.Left(ctx)); waited {
		select {
		case <-w.told:
		case <-ctx.Done():
			b.leave(w)
		}
	}
	switch {
	case waited && ctx.Err() != nil:
		if w.end == admitted {
			b.release(nil, w.permit, &policy.Result{Outcome: policy.Canceled})
		}
		return 0, true, orTooLate(ctx, check.Ended(ctx))
	case w.end == admitted:
		return w.permit, waited, nil
	case priority == policy.Critical && r.Wait > 0:
		b.reserve.grow(w.limit)
	}
	return 0, waited, orTooLate(ctx, w.refusal)
}

// orTooLate replaces err if the caller's time ran out for want of room, whichever timer fired first.
func orTooLate(ctx context.Context, err error) error {
	if clock.Left(ctx) > 0 {
		return err
	}
	return fmt.Errorf("%w: %w", ErrFull, cmp.Or(check.Ended(ctx), context.DeadlineExceeded))
}

// enqueue reports whether w has to wait. If not, it is admitted or refused. It may
// wait no longer than mayWait, and its context ends after left.
func (b *Bulkhead) enqueue(w *waiter, priority policy.Priority, mayWait, left time.Duration) bool {
	b.mu.Lock()
	defer b.unlock()
	cfg, a, now := b.config.Load(), &b.adaptive, clock.Now()
	b.review(now)
	if a.askedAt = now; !b.queue.hasAny(priority) && b.take(w, priority) {
		w.end = admitted
		return false
	}
	maxQueue, maxWait := cfg.MaxQueue, cfg.MaxWait
	if w.limit, w.refusal = int64(cfg.MaxConcurrent), ErrFull; a.limit != nil {
		maxQueue, maxWait = b.terms(priority, min(mayWait, left))
		maxQueue, maxWait = cmp.Or(cfg.MaxQueue, maxQueue), cmp.Or(cfg.MaxWait, maxWait)
		w.limit, w.refusal = a.window(), &overloadError{a.window(), a.limit.Reason}
		a.limit.Want(seconds(now))
	}
	if mayWait <= 0 || cfg.NoQueue {
		return false
	}
	if int(b.queued.Load()) >= maxQueue {
		if a.refusedAt = now; !b.evictBelow(priority) {
			return false
		}
	}
	w.until, w.told = now.Add(min(mayWait, maxWait)), make(chan struct{})
	b.queue.line(priority).join(w)
	b.expiries.add(w)
	b.queued.Add(1)
	b.admitWaiters()
	return true
}

// take gives w its permit if there is room. It needs mu.
func (b *Bulkhead) take(w *waiter, priority policy.Priority) bool {
	cfg, a := b.config.Load(), &b.adaptive
	if !cfg.isAdaptive() {
		return b.takeFixed(cfg, priority)
	}
	now := clock.Now()
	if a.limit == nil {
		w.permit = b.start(now, w.route)
		return true
	}
	if at := a.freeAt(b.reserve.room(a.window(), priority), now); at > now {
		b.expiries.freeAt = at
		return false
	}
	w.permit = b.start(now, w.route) | hasSlot
	a.slots = append(a.slots, startOf(w.permit))
	return true
}

// leave gives up a place, unless the wait has ended.
func (b *Bulkhead) leave(w *waiter) {
	b.mu.Lock()
	defer b.unlock()
	if w.end == stillWaiting {
		b.tell(w, gaveUp)
		b.noteGaveUp()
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
	b.expiries.freeAt = clock.Never
	defer b.watchExpiries()
	for priority := policy.Critical; priority >= policy.Background; priority-- {
		for line := b.queue.line(priority); line.first != nil; {
			if !b.take(line.first, priority) {
				return
			}
			b.tell(line.first, admitted)
		}
	}
	b.adaptive.gaveUp = 0
}

func (b *Bulkhead) tell(w *waiter, end waitEnd) {
	b.queued.Add(-1)
	w.line.remove(w)
	b.expiries.remove(w)
	w.end = end
	close(w.told)
}
