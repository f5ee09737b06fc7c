package ratelimit

import (
	"container/list"
	"sync"
	"time"

	"github.com/seawall-go/seawall/internal/clock"
)

// A bucket is tokens with a queue. The Limiter's lock guards it, and
// the clock is read under that lock, because a stale time mints tokens.
//
// A waiter takes its tokens on credit, and is served once the debt is no more
// than that of the waiters behind it. So when one gives up, all the rest move
// forward.
//
// A fleet's lease can make the burst smaller than one attempt's cost. Such an
// attempt is admitted by a full bucket, and leaves it in debt.
type bucket struct {
	tokens
	queue *queue // Nil while nobody waits.
}

type queue struct {
	waiters list.List
	owed    int64 // The sum of their costs.
	timer   *time.Timer
}

type waiter struct {
	cost     int
	deadline clock.Instant
	place    *list.Element // Nil once err is decided.
	err      error
	decided  chan struct{}
}

// A refusal words the error for a caller whose turn is wait away.
type refusal func(wait time.Duration) error

func newBucket(perSecond float64, burst int) bucket {
	return bucket{tokens: tokens{perSecond: perSecond, burst: burst, count: float64(burst)}}
}

// fullAt returns when the bucket will be as good as new, if nobody uses it.
func (b *bucket) fullAt(now clock.Instant) clock.Instant {
	wait := b.timeUntil(now, b.burst)
	if b.queue != nil {
		wait = max(wait, 1)
	}
	return now.Add(wait)
}

// add puts n tokens in the bucket, up to its burst.
func (b *bucket) add(now clock.Instant, n int) {
	b.change(now, n)
	b.serve(now)
}

// join follows a take that failed. It takes the tokens on credit, and queues the
// caller until they are paid for. The queue's timer holds lock while it serves.
func (b *bucket) join(now, deadline clock.Instant, cost int, lock sync.Locker) *waiter {
	if b.queue == nil {
		b.queue = &queue{timer: time.AfterFunc(max(b.timeUntil(now, cost), 1), func() {
			lock.Lock()
			defer lock.Unlock()
			b.serve(clock.Now())
		})}
	}
	b.change(now, -cost)
	b.queue.owed += int64(cost)
	w := &waiter{cost: cost, deadline: deadline, decided: make(chan struct{})}
	w.place = b.queue.waiters.PushBack(w)
	return w
}

// leave returns the tokens of a waiter that gave up.
func (b *bucket) leave(now clock.Instant, w *waiter) {
	if w.place != nil {
		b.decide(w, nil)
	}
	if w.err == nil {
		b.add(now, w.cost)
	}
}

func (b *bucket) decide(w *waiter, err error) {
	b.queue.waiters.Remove(w.place)
	b.queue.owed -= int64(w.cost)
	w.place, w.err = nil, err
	close(w.decided)
}

// serve admits the waiters whose tokens are paid for, and sets the timer for
// the next.
func (b *bucket) serve(now clock.Instant) {
	if b.queue == nil {
		return
	}
	waiters, debt := &b.queue.waiters, -b.at(now)
	for waiters.Len() > 0 {
		first := waiters.Front().Value.(*waiter)
		if wait := b.timeFor(debt - (float64(b.queue.owed) - b.needs(first.cost))); wait > 0 {
			b.queue.timer.Reset(wait)
			return
		}
		b.decide(first, nil)
	}
	b.queue.timer.Stop()
	b.queue = nil
}

// tune changes the rate and the burst, and refuses each waiter whose turn would
// now come too late.
func (b *bucket) tune(now clock.Instant, perSecond float64, burst int, refuse refusal) {
	b.change(now, 0) // The time so far counts at the old rate.
	b.perSecond, b.burst = perSecond, burst
	b.serve(now)
	if b.queue == nil {
		return
	}
	ahead := -b.at(now) - float64(b.queue.owed)
	refused := 0
	for place := b.queue.waiters.Front(); place != nil; {
		w := place.Value.(*waiter)
		place = place.Next()
		if wait := b.timeFor(ahead + b.needs(w.cost)); wait > w.deadline.Sub(now) {
			b.decide(w, refuse(wait))
			refused += w.cost
		} else {
			ahead += float64(w.cost)
		}
	}
	b.add(now, refused)
}

// admitAll empties the queue of a bucket whose limit no longer applies.
func (b *bucket) admitAll(now clock.Instant) {
	if b.queue != nil {
		for b.queue.waiters.Len() > 0 {
			b.decide(b.queue.waiters.Front().Value.(*waiter), nil)
		}
		b.serve(now)
	}
}
