package seawall

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/seawall-go/seawall/breaker"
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
// Config.Hedge, or with [AtMostOnce], nothing is hedged.
func DoHedged[T any](ctx context.Context, p *Pipeline, fn func(context.Context) (T, error), opts ...CallOption) (T, error) {
	value, _, err := hedged(ctx, p, fn == nil, opts, func(ctx context.Context, c *terms, now clock.Instant, mayWait bool, number func() int) (a answer[T]) {
		var t try
		if c.admit(ctx, &t, now, mayWait) {
			number()
			c.attempt(ctx, &t, keepingValue(&a.value, fn))
		}
		a.verdict = t.verdict
		return a
	})
	return value, err
}

// HoldHedged is [Hold] with the hedging of [DoHedged].
func HoldHedged[T any](ctx context.Context, p *Pipeline, fn func(context.Context, *Attempt) (T, error), opts ...CallOption) (T, *Attempt, error) {
	return hedged(ctx, p, fn == nil, opts, func(ctx context.Context, c *terms, now clock.Instant, mayWait bool, number func() int) answer[T] {
		return holdOnce(ctx, c, now, mayWait, number, fn)
	})
}

// An attemptFunc admits and runs one attempt. It calls number once, if admitted.
type attemptFunc[T any] func(ctx context.Context, c *terms, now clock.Instant, mayWait bool, number func() int) answer[T]

func hedged[T any](ctx context.Context, p *Pipeline, fnIsNil bool, opts []CallOption, once attemptFunc[T]) (T, *Attempt, error) {
	var c call
	return untilAnswered(ctx, &c, p, fnIsNil, opts, func(discard func(T)) answer[T] {
		if c.hedger == nil || c.atMostOnce {
			return once(ctx, &c.terms, c.now, true, func() int { return c.attempts + 1 })
		}
		return raceAttempts(ctx, &c, once, discard)
	})
}

func raceAttempts[T any](ctx context.Context, c *call, once attemptFunc[T], discard func(T)) answer[T] {
	start, before := c.now, c.attempts
	var ran atomic.Int64
	number := func() int { return before + int(ran.Add(1)) }
	delay, most := c.hedger.Next()

	best, cancel := race.Run(ctx, race.Rules[answer[T]]{
		Delay:     delay,
		MaxHedges: min(most, c.maxAttempts-before-1),
		MayHedge:  func(n int) bool { return c.mayHedge(ctx, before+n+1, delay) },
		Rank:      func(a *answer[T]) race.Rank { return race.RankOf(a.result, a.ran) },
		Lose:      func(a *answer[T]) { a.drop(discard) },
		LatePanic: func(err error) { c.pipeline.notify(ctx, policy.Event{Kind: policy.EventPanic, Err: err}) },
	}, func(ctx context.Context, isHedge bool) answer[T] {
		if isHedge { // A hedge that had to queue would only add to the strain.
			return once(ctx, &c.terms, clock.Now(), false, number)
		}
		return once(ctx, &c.terms, start, true, number)
	})

	if best.attempt != nil {
		best.attempt.winRace(cancel)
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
	if !c.hedger.Allow() || c.strained() || c.breaker != nil && c.breaker.State() != breaker.Closed || !c.budget.Spend() {
		return false
	}
	c.pipeline.counters.hedges.Add(1)
	c.pipeline.notify(ctx, policy.Event{Kind: policy.EventHedge, Attempt: attempt, Delay: delay})
	return true
}
