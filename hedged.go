package seawall

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/seawall-go/seawall/internal/base/check"
	"github.com/seawall-go/seawall/internal/base/clock"
	"github.com/seawall-go/seawall/internal/base/deadline"
	"github.com/seawall-go/seawall/internal/rules/race"
	"github.com/seawall-go/seawall/policy"
)

// DoHedged is [Do] for a call that is safe to run twice at once. If an attempt
// is slow to answer, another starts beside it, and the first answer wins. Losers
// are cancelled, and their values released; see [Discard].
//
// fn runs on other goroutines, and a loser may still be running when DoHedged
// returns. A panic in fn reaches the caller as a [*policy.PanicError]. Without
// Config.Hedge, or with [AtMostOnce] or [policy.WithWaiting], nothing is hedged.
// If fn makes a write, such as an AtMostOnce call, only the attempt that gets there
// first may make it, and the call has that attempt's result.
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
			a = *(&hedging[T]{call: c, ctx: ctx, fn: fn, discard: discard, before: c.attempts}).race(&a)
		} else {
			a.execute(c, fn)
		}
	}, func() { a.discard(discard) })
	return a.value, a.held, err
}

// A hedging is the [race.Rules] of one attempt and its hedges.
type hedging[T any] struct {
	*call
	ctx     context.Context
	fn      work[T]
	discard func(T)
	delay   time.Duration
	before  int          // The call's attempts before these.
	hedges  atomic.Int64 // Only those that run are numbered.
}

// race returns the best attempt. first has been admitted, so that no loser can be in a queue.
func (h *hedging[T]) race(first *attemptOf[T]) *attemptOf[T] {
	var most int
	h.delay, most = h.hedger.Next()
	best := race.Run(h.ctx, h, first, h.delay, min(most, h.maxAttempts-h.before-1))
	if best.result.Outcome.IsSuccess() {
		h.hedger.Record(clock.Latency(first.start))
	}
	if others := int(h.hedges.Load()); others > 0 {
		h.attempts, h.maybeSent = h.attempts+others, true
	}
	return best
}

func (h *hedging[T]) Run(loss *race.Loss, isHedge bool, a *attemptOf[T]) {
	if a.loss, a.isHedge = loss, isHedge; isHedge {
		if !h.admit(h.ctx, &a.attempt, h.before+int(h.hedges.Load())+2, clock.Now()) {
			return
		}
		a.number = h.before + int(h.hedges.Add(1)) + 1
	}
	a.ctx = loss.Watch(a.ctx)
	a.execute(h.call, h.fn)
}

func (h *hedging[T]) MayHedge(n int) bool {
	if !h.hedger.Allow() || h.strained() || !h.breakersAreClosed() || !h.retrier.Spend() {
		return false
	}
	h.pipeline.counters.hedges.Add(1)
	h.pipeline.notify(h.ctx, policy.Event{Kind: policy.EventHedge, Attempt: h.before + n + 1, Delay: h.delay})
	return true
}

func (h *hedging[T]) Rank(a *attemptOf[T]) race.Rank { return race.RankOf(a.result, a.ran) }

func (h *hedging[T]) Lose(a *attemptOf[T]) { a.discard(h.discard) }

func (h *hedging[T]) LatePanic(err error) {
	h.pipeline.notify(h.ctx, policy.Event{Kind: policy.EventPanic, Err: err})
}

// runRacing calls fn with a context that ends by d, or when a loses.
func (c *call) runRacing(a *attempt, d deadline.Deadline, fn func(context.Context) error) error {
	ctx, cancel := c.deadlines.Context(a.ctx, d)
	defer cancel()
	a.loss.Cancels(cancel)
	return d.Explain(fn(ctx))
}

func (a *claim) hasLost() bool { return a.loss != nil && a.loss.Happened() }

// caller returns the context to judge a's error by. To the policies, a loser's caller has left.
func (a *claim) caller() context.Context {
	if a.hasLost() {
		return canceled(context.WithoutCancel(a.ctx)) // Its deadline may have passed since.
	}
	return a.ctx
}

func canceled(ctx context.Context) context.Context {
	ctx, cancel := context.WithCancel(ctx)
	cancel()
	return ctx
}
