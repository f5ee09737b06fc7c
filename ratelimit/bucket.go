package ratelimit

import (
	"container/list"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/seawall-go/seawall/internal/base/clock"
)

// A bucket is a rate.Limiter with a queue. The Limiter's lock guards it, and
// the clock is read under that lock, because a stale time mints tokens.
//
// A waiter takes its tokens on credit, and is served once the debt is no more
// than that of the waiters behind it. So when one gives up, all the rest move
// forward; rate.Reservation would keep most of the abandoned tokens.
//
// A fleet's lease can make the burst smaller than one attempt's cost. Such an
// attempt is admitted by a full bucket, and leaves it in debt.
type bucket struct {
	tokens *rate.Limiter
	queue  *queue // Nil while nobody waits.
	aside  int    // The costs of the background calls that wait outside the queue.
	// No token is due before emptyUntil, so a flood is refused without arithmetic.
	emptyUntil clock.Instant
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

// timeOf gives the rate package a monotonic time for one read of the clock,
// where time.Now costs two.
func timeOf(now clock.Instant) time.Time { return origin.Add(now.Sub(originAt)) }

var (
	origin   = time.Now()
	originAt = clock.At(origin)
)

func newBucket(perSecond float64, burst int) bucket {
	return bucket{tokens: rate.NewLimiter(rate.Limit(perSecond), burst)}
}

// timeFor returns how long the bucket takes to gain n tokens.
func (b *bucket) timeFor(n float64) time.Duration {
	if n <= 0 {
		return 0
	}
	nanoseconds := n / float64(b.tokens.Limit()) * float64(time.Second)
	if nanoseconds >= float64(clock.Forever) {
		return clock.Forever
	}
	return time.Duration(nanoseconds)
}

// take spends cost tokens and returns zero, or returns how long a caller who
// joined the queue now would wait.
func (b *bucket) take(now clock.Instant, cost int) time.Duration {
	if cost != 1 {
		wait := b.timeUntil(now, cost)
		if wait == 0 {
			b.spend(now, cost)
		}
		return wait
	}
	if now >= b.emptyUntil {
		if b.tokens.AllowN(timeOf(now), 1) {
			return 0
		}
		b.emptyUntil = now.Add(max(b.timeUntil(now, 1), 1))
	}
	return b.emptyUntil.Sub(now)
}

// timeUntil returns how long it is until the bucket holds n tokens, or is full.
func (b *bucket) timeUntil(now clock.Instant, n int) time.Duration {
	return b.timeFor(b.needs(n) - b.tokens.TokensAt(timeOf(now)))
}

func (b *bucket) needs(cost int) float64 { return float64(min(cost, b.tokens.Burst())) }

// spend takes n tokens, on credit if need be.
func (b *bucket) spend(now clock.Instant, n int) {
	if burst := b.tokens.Burst(); n > burst { // ReserveN would refuse.
		b.tokens.SetBurstAt(timeOf(now), n)
		defer b.tokens.SetBurstAt(timeOf(now), burst)
	}
	b.tokens.ReserveN(timeOf(now), n)
	b.emptyUntil = 0
}

// fullAt returns when the bucket will be as good as new, if nobody uses it.
func (b *bucket) fullAt(now clock.Instant) clock.Instant {
	wait := b.timeFor(float64(b.tokens.Burst()) - b.tokens.TokensAt(timeOf(now)))
	if b.queue != nil {
		wait = max(wait, 1)
	}
	return now.Add(wait)
}

// add puts n tokens in the bucket, up to its burst.
func (b *bucket) add(now clock.Instant, n int) {
	b.tokens.ReserveN(timeOf(now), -n)
	b.emptyUntil = 0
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
	b.spend(now, cost)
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
	waiters, debt := &b.queue.waiters, -b.tokens.TokensAt(timeOf(now))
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

// adjust takes n more tokens for an attempt that has run, or gives some back.
func (b *bucket) adjust(now clock.Instant, n int, refuse refusal) {
	if n <= 0 {
		b.add(now, -n)
		return
	}
	b.spend(now, n)
	b.refuseLate(now, refuse)
}

// tune changes the rate and the burst.
func (b *bucket) tune(now clock.Instant, perSecond float64, burst int, refuse refusal) {
	b.tokens.SetLimitAt(timeOf(now), rate.Limit(perSecond))
	b.tokens.SetBurstAt(timeOf(now), burst)
	b.emptyUntil = 0
	b.refuseLate(now, refuse)
}

// refuseLate refuses each waiter whose turn would now come too late.
func (b *bucket) refuseLate(now clock.Instant, refuse refusal) {
	b.serve(now)
	if b.queue == nil {
		return
	}
	ahead := -b.tokens.TokensAt(timeOf(now)) - float64(b.queue.owed)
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
