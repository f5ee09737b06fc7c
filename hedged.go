package seawall

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/seawall-go/seawall/internal/check"
	"github.com/seawall-go/seawall/internal/clock"
	"github.com/seawall-go/seawall/internal/race"
	"github.com/seawall-go/seawall/policy"
)

// DoHedged is [Do] for a call that is safe to run twice at once. If an attempt
// is slow to answer, another starts beside it, and the first answer wins. Losers
// are cancelled, and their values released; see [Discard].
//
// fn runs on other goroutines, and a loser may still be running when DoHedged
// returns. A panic in fn reaches the caller as a [*policy.PanicError]. Without
// Config.Hedge, or with [AtMostOnce] or [policy.WithWaiting], nothing is hedged.
func DoHedged[T any](ctx context.Context, p *Pipeline, fn func(context.Context) (T, error), opts ...CallOption) (T, error) {
	if fn == nil {
		return *new(T), check.ErrNilFunc
	}
	value, _, err := hedged(ctx, new(call), p, func(ctx context.Context, _ *Attempt, _ any) (T, error) { return fn(ctx) }, opts)
	return value, err
}

// HoldHedged is [Hold] with the hedging of [DoHedged].
func HoldHedged[T any](ctx context.Context, p *Pipeline, fn func(context.Context, *Attempt) (T, error), opts ...CallOption) (T, *Attempt, error) {
	if fn == nil {
		return *new(T), nil, check.ErrNilFunc
	}
	return hedged(ctx, &call{holds: true}, p, func(ctx context.Context, a *Attempt, _ any) (T, error) { return fn(ctx, a) }, opts)
}

// hedged is apart from unhedged because its goroutines move fn and c to the heap.
func hedged[T any](ctx context.Context, c *call, p *Pipeline, fn work[T], opts []CallOption) (none T, _ *Attempt, _ error) {
	discard, err := beginWithDiscard[T](ctx, c, p, opts)
	if err != nil {
		return none, nil, err
	}
	var a attemptOf[T]
	err = c.loop(ctx, &a.attempt, func() {
		if c.hedger != nil && !c.atMostOnce && !c.waits {
			a = raceAttempts(ctx, c, fn, discard)
		} else if c.admit(ctx, &a.attempt, c.attempts+1, c.now) {
			a.execute(c, fn)
		}
	}, func() { a.discard(discard) })
	return a.value, a.held, err
}

// raceAttempts runs an attempt and its hedges, and returns the best.
func raceAttempts[T any](ctx context.Context, c *call, fn work[T], discard func(T)) attemptOf[T] {
	start, before := c.now, c.attempts
	var ran atomic.Int64
	delay, most := c.hedger.Next()

	best, cancel := race.Run(ctx, race.Rules[attemptOf[T]]{
		Delay:     delay,
		MaxHedges: min(most, c.maxAttempts-before-1),
		MayHedge:  func(n int) bool { return c.mayHedge(ctx, before+n+1, delay) },
		Rank:      func(a *attemptOf[T]) race.Rank { return race.RankOf(a.result, a.ran) },
		Lose:      func(a *attemptOf[T]) { a.discard(discard) },
		LatePanic: func(err error) { c.pipeline.notify(ctx, policy.Event{Kind: policy.EventPanic, Err: err}) },
	}, func(ctx context.Context, isHedge bool) (a attemptOf[T]) {
		now := start
		if a.isHedge = isHedge; isHedge {
			now = clock.Now()
		}
		if c.admit(ctx, &a.attempt, before+int(ran.Load())+1, now) {
			a.number = before + int(ran.Add(1)) // Only attempts that run are numbered.
			a.execute(c, fn)
		}
		return a
	})

	if best.held != nil {
		best.held.winRace(cancel)
	} else {
		cancel()
	}
	if best.result.Outcome.IsSuccess() {
		c.hedger.Record(clock.Latency(start))
	}
	if others := int(ran.Load()) - 1; others > 0 {
		c.attempts, c.maybeSent = c.attempts+others, true
	}
	return best
}

func (c *call) mayHedge(ctx context.Context, attempt int, delay time.Duration) bool {
	if !c.hedger.Allow() || c.strained() || !c.breakersAreClosed() || !c.retrier.Spend() {
		return false
	}
	c.pipeline.counters.hedges.Add(1)
	c.pipeline.notify(ctx, policy.Event{Kind: policy.EventHedge, Attempt: attempt, Delay: delay})
	return true
}
