package bulkhead

import (
	"cmp"
	"container/list"
	"context"
	"fmt"
	"time"

	"github.com/seawall-go/seawall/internal/check"
	"github.com/seawall-go/seawall/internal/clock"
	"github.com/seawall-go/seawall/policy"
)

// A queue has one line of waiters for each priority.
type queue [policy.Critical - policy.Background + 1]list.List

func (q *queue) line(priority policy.Priority) *list.List { return &q[priority-policy.Background] }

// A waiter is told once, under mu, whether it got a slot.
type waiter chan bool

// compete finds a slot when room is short.
func (b *Bulkhead) compete(ctx context.Context, limit time.Duration) (waited time.Duration, err error) {
	priority := policy.PriorityOf(ctx)
	b.reserve.review(priority)
	if b.queued.Load() == 0 && b.take(priority) {
		return 0, nil
	}
	cfg := b.config.Load()
	err = ErrFull
	if limit > 0 && !cfg.NoQueue {
		waited, err = b.wait(ctx, priority, cfg.MaxQueue, min(limit, cfg.MaxWait))
	}
	if err != nil && priority == policy.Critical && limit > 0 && ctx.Err() == nil {
		b.reserve.grow(b.limit.Load())
	}
	return waited, err
}

func (b *Bulkhead) wait(ctx context.Context, priority policy.Priority, maxQueue int, limit time.Duration) (time.Duration, error) {
	place, w := b.enqueue(priority, maxQueue)
	if place == nil {
		return 0, ErrFull
	}
	start := clock.Now()
	timer := time.NewTimer(limit)
	defer timer.Stop()

	var admitted bool
	select {
	case admitted = <-w:
	case <-timer.C:
		admitted = b.leave(priority, place, w)
	case <-ctx.Done():
		admitted = b.leave(priority, place, w)
	}
	waited, err := clock.Now().Sub(start), check.Ended(ctx)
	switch {
	case err != nil && admitted:
		b.free()
	case err == nil && !admitted:
		err = ErrFull
	}
	// Whichever timer fired first, the caller's time ran out for want of room.
	if err != nil && clock.Left(ctx) <= 0 {
		err = fmt.Errorf("%w: %w", ErrFull, cmp.Or(check.Ended(ctx), context.DeadlineExceeded))
	}
	return waited, err
}

// enqueue returns nil if the queue is full of calls that matter no less.
func (b *Bulkhead) enqueue(priority policy.Priority, maxQueue int) (*list.Element, waiter) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if int(b.queued.Load()) >= maxQueue && !b.evictBelow(priority) {
		return nil, nil
	}
	w := make(waiter, 1)
	place := b.queue.line(priority).PushBack(w)
	b.queued.Add(1)
	b.admitWaiters()
	return place, w
}

func (b *Bulkhead) evictBelow(priority policy.Priority) bool {
	for lower := policy.Background; lower < priority; lower++ {
		if line := b.queue.line(lower); line.Len() > 0 {
			b.tell(line, line.Back(), false)
			return true
		}
	}
	return false
}

// leave gives up a place, and reports whether a slot came first.
func (b *Bulkhead) leave(priority policy.Priority, place *list.Element, w waiter) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(w) == 0 {
		b.tell(b.queue.line(priority), place, false)
	}
	return <-w
}

// admitWaiters needs mu.
func (b *Bulkhead) admitWaiters() {
	for priority := policy.Critical; priority >= policy.Background; priority-- {
		for line := b.queue.line(priority); line.Len() > 0; {
			if !b.take(priority) {
				return
			}
			b.tell(line, line.Front(), true)
		}
	}
}

func (b *Bulkhead) tell(line *list.List, place *list.Element, admitted bool) {
	b.queued.Add(-1)
	line.Remove(place).(waiter) <- admitted
}
