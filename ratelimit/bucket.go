package ratelimit

import (
	"container/list"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/seawall-go/seawall/internal/clock"
)

// A bucket is a rate.Limiter with a queue. The Limiter's lock guards it, and
// the clock is read under that lock, because a stale time mints tokens.
//
// A waiter takes its token on credit, and is served once the debt is no more
// than that of the waiters behind it. So when one gives up, all the rest move
// forward; rate.Reservation would keep most of the abandoned tokens.
type bucket struct {
	tokens *rate.Limiter
	queue  *queue // Nil while nobody waits.
}

type queue struct {
	waiters list.List
	timer   *time.Timer
}

type waiter struct {
	deadline time.Time
	place    *list.Element // Nil once err is decided.
	err      error
	decided  chan struct{}
}

// A refusal words the error for a caller whose turn is wait away.
type refusal func(wait time.Duration) error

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

// delay returns how long a caller who arrives now would wait.
func (b *bucket) delay(now time.Time) time.Duration {
	return b.timeFor(1 - b.tokens.TokensAt(now))
}

// fullAt returns when the bucket will be as good as new, if nobody uses it.
func (b *bucket) fullAt(now time.Time) time.Time {
	wait := b.timeFor(float64(b.tokens.Burst()) - b.tokens.TokensAt(now))
	if b.queue != nil {
		wait = max(wait, 1)
	}
	return now.Add(wait)
}

// add puts n tokens in the bucket, up to its burst.
func (b *bucket) add(now time.Time, n int) {
	b.tokens.ReserveN(now, -n)
	b.serve(now)
}

// join takes a token on credit, and queues the caller until it is paid for.
// The queue's timer holds lock while it serves.
func (b *bucket) join(now, deadline time.Time, lock sync.Locker, readClock func() time.Time) *waiter {
	if b.queue == nil {
		b.queue = &queue{timer: time.AfterFunc(b.delay(now), func() {
			lock.Lock()
			defer lock.Unlock()
			b.serve(readClock())
		})}
	}
	b.tokens.ReserveN(now, 1)
	w := &waiter{deadline: deadline, decided: make(chan struct{})}
	w.place = b.queue.waiters.PushBack(w)
	return w
}

// leave returns the token of a waiter that gave up.
func (b *bucket) leave(now time.Time, w *waiter) {
	if w.place != nil {
		b.decide(w, nil)
	}
	if w.err == nil {
		b.add(now, 1)
	}
}

func (b *bucket) decide(w *waiter, err error) {
	b.queue.waiters.Remove(w.place)
	w.place, w.err = nil, err
	close(w.decided)
}

// serve admits the waiters whose tokens are paid for, and sets the timer for
// the next.
func (b *bucket) serve(now time.Time) {
	if b.queue == nil {
		return
	}
	waiters, debt := &b.queue.waiters, -b.tokens.TokensAt(now)
	for waiters.Len() > 0 {
		if wait := b.timeFor(debt - float64(waiters.Len()-1)); wait > 0 {
			b.queue.timer.Reset(wait)
			return
		}
		b.decide(waiters.Front().Value.(*waiter), nil)
	}
	b.queue.timer.Stop()
	b.queue = nil
}

// tune changes the rate and the burst, and refuses each waiter whose turn would
// now come too late.
func (b *bucket) tune(now time.Time, perSecond float64, burst int, refuse refusal) {
	b.tokens.SetLimitAt(now, rate.Limit(perSecond))
	b.tokens.SetBurstAt(now, burst)
	b.serve(now)
	if b.queue == nil {
		return
	}
	owed := -b.tokens.TokensAt(now) - float64(b.queue.waiters.Len()-1)
	refused := 0
	for place := b.queue.waiters.Front(); place != nil; {
		w := place.Value.(*waiter)
		place = place.Next()
		if wait := b.timeFor(owed); wait > w.deadline.Sub(now) {
			b.decide(w, refuse(wait))
			refused++
		} else {
			owed++
		}
	}
	b.add(now, refused)
}

// admitAll empties the queue of a bucket whose limit no longer applies.
func (b *bucket) admitAll(now time.Time) {
	if b.queue != nil {
		b.add(now, b.queue.waiters.Len()+1)
	}
}
