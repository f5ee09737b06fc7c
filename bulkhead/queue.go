package bulkhead

import (
	"cmp"
	"container/list"
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/seawall-go/seawall/internal/check"
	"github.com/seawall-go/seawall/internal/clock"
	"github.com/seawall-go/seawall/policy"
)

// A queue has one line of waiters for each priority.
type queue [policy.Critical - policy.Background + 1]list.List

func (q *queue) line(priority policy.Priority) *list.List { return &q[priority-policy.Background] }

// A waiter is told once, under mu, whether it got a slot.
type waiter struct {
	line     *list.List
	place    *list.Element
	woken    chan struct{}
	admitted bool
	told     atomic.Bool
}

// await returns once the waiter is told, ctx ends or d has passed.
func (w *waiter) await(ctx context.Context, d time.Duration) {
	if d <= 0 || w.isTold() {
		return
	}
	defer time.AfterFunc(d, w.wake).Stop() // Cheaper than selecting on a timer's channel.
	select {
	case <-w.woken:
	case <-ctx.Done():
	}
}

func (w *waiter) wake() {
	select {
	case w.woken <- struct{}{}:
	default:
	}
}

func (w *waiter) isTold() bool { return w.told.Load() }

// compete finds a slot when room is short.
func (b *Bulkhead) compete(ctx context.Context, limit time.Duration) (waited time.Duration, err error) {
	priority := policy.PriorityOf(ctx)
	b.reserve.review(priority)
	if b.queued.Load() == 0 && b.take(priority) {
		return 0, nil
	}
	switch cfg := b.config.Load(); {
	case cfg.isAdaptive():
		waited, err = b.waitAdaptive(ctx, cfg, priority, limit)
	case limit > 0 && !cfg.NoQueue:
		waited, err = b.wait(ctx, priority, cfg.MaxQueue, min(limit, cfg.MaxWait))
	default:
		err = ErrFull
	}
	if err != nil && priority == policy.Critical && limit > 0 && ctx.Err() == nil {
		b.reserve.grow(b.limit.Load())
	}
	return waited, err
}

func (b *Bulkhead) wait(ctx context.Context, priority policy.Priority, maxQueue int, limit time.Duration) (time.Duration, error) {
	w := b.enqueue(priority, maxQueue)
	if w == nil {
		return 0, ErrFull
	}
	start := clock.Now()
	w.await(ctx, limit)
	return b.finishWait(ctx, start, b.leave(w), ErrFull)
}

func (b *Bulkhead) finishWait(ctx context.Context, start clock.Instant, admitted bool, refusal error) (time.Duration, error) {
	waited, err := clock.Now().Sub(start), check.Ended(ctx)
	switch {
	case err != nil && admitted:
		b.free()
	case err == nil && !admitted:
		err = refusal
	}
	// Whichever timer fired first, the caller's time ran out for want of room.
	if err != nil && clock.Left(ctx) <= 0 {
		err = fmt.Errorf("%w: %w", ErrFull, cmp.Or(check.Ended(ctx), context.DeadlineExceeded))
	}
	return waited, err
}

// enqueue returns nil if the queue is full of calls that matter no less.
func (b *Bulkhead) enqueue(priority policy.Priority, maxQueue int) *waiter {
	b.mu.Lock()
	defer b.mu.Unlock()
	if int(b.queued.Load()) >= maxQueue && !b.evictBelow(priority) {
		return nil
	}
	w := &waiter{line: b.queue.line(priority), woken: make(chan struct{}, 1)}
	w.place = w.line.PushBack(w)
	b.queued.Add(1)
	b.applyLimit()
	return w
}

func (b *Bulkhead) evictBelow(priority policy.Priority) bool {
	for lower := policy.Background; lower < priority; lower++ {
		if line := b.queue.line(lower); line.Len() > 0 {
			b.tell(line.Back().Value.(*waiter), false)
			return true
		}
	}
	return false
}

// leave gives up a place, and reports whether a slot came first.
func (b *Bulkhead) leave(w *waiter) bool {
	if w.isTold() {
		return w.admitted
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if !w.isTold() {
		b.tell(w, false)
	}
	return w.admitted
}

// admitWaiters needs mu.
func (b *Bulkhead) admitWaiters() {
	for priority := policy.Critical; priority >= policy.Background; priority-- {
		for line := b.queue.line(priority); line.Len() > 0; {
			if !b.take(priority) {
				return
			}
			b.tell(line.Front().Value.(*waiter), true)
		}
	}
}

func (b *Bulkhead) tell(w *waiter, admitted bool) {
	b.queued.Add(-1)
	w.line.Remove(w.place)
	w.admitted = admitted
	w.told.Store(true)
	w.wake()
}
