// Package hedge cuts tail latency: if an attempt is slow to answer, it starts a
// second beside it and takes the first answer. Use it only for calls that are
// safe to run twice.
//
// Hedges are extra load, so they are paid from a budget, and stop when so many
// calls are slow that the dependency must be short of capacity.
//
// [Do] hedges with a [Hedger] alone. With a Pipeline, use seawall.DoHedged.
package hedge

import (
	"cmp"
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/seawall-go/seawall/internal/base/check"
	"github.com/seawall-go/seawall/internal/base/clock"
	"github.com/seawall-go/seawall/internal/base/events"
	"github.com/seawall-go/seawall/internal/rules/budget"
	"github.com/seawall-go/seawall/internal/rules/latency"
	"github.com/seawall-go/seawall/internal/rules/race"
	"github.com/seawall-go/seawall/internal/steps"
	"github.com/seawall-go/seawall/policy"
)

const (
	mostHedges = 10
	// Fewer answers than this have no 95th percentile.
	minSamples = 20
	// Timers and the scheduler cannot resolve less.
	shortestDelay = time.Millisecond

	// One call in twenty passes the 95th percentile. When many more do, the
	// dependency has slowed as a whole, and a second attempt would only add to it.
	allowanceBurst, allowanceRatio = 10, 0.075
)

var errNotMade = check.NotMade("Hedger", "hedge.New")

// Config says when to hedge.
type Config struct {
	// Delay is how long to wait for an answer before each hedge. The default is
	// the 95th percentile of recent calls, and at least 1 ms; then nothing is
	// hedged until 20 calls were measured, nor more than 7.5% of calls.
	Delay time.Duration
	// MaxHedges is how many hedges may join one attempt, up to 10. The default is 1.
	MaxHedges int

	// Observer hears of each hedge, and of a panic that came after its call
	// returned. The default is none; in a Pipeline, use the Pipeline's instead.
	Observer policy.Observer
}

// Validate returns a [policy.ConfigError] for each bad setting.
func (c Config) Validate() error {
	var p check.Problems
	p.Duration("Hedge.Delay", c.Delay)
	p.Count("Hedge.MaxHedges", c.MaxHedges, mostHedges)
	return p.Err()
}

// A Hedger hedges the calls to one dependency. Make one with [New]. It is safe
// for concurrent use.
type Hedger struct {
	handle
	config    atomic.Pointer[Config]
	latencies latency.Histogram
	allowance budget.Bucket
	budget    budget.Bucket // For Do. A Pipeline pays from its retry budget.
}

// New returns a Hedger, or an error that names each bad setting.
func New(cfg Config) (*Hedger, error) {
	h := new(Hedger)
	steps.Bind(&h.handle, steps.Hedger(asSteps{h}))
	if err := h.Update(cfg); err != nil {
		return nil, err
	}
	h.allowance.Resize(allowanceBurst, allowanceRatio)
	h.budget.Resize(budget.DefaultBurst, budget.DefaultRatio)
	return h, nil
}

// Update changes the settings, and keeps what was measured. After an error
// nothing has changed.
func (h *Hedger) Update(cfg Config) error {
	if err := cfg.Validate(); err != nil {
		return err
	}
	cfg.MaxHedges = cmp.Or(cfg.MaxHedges, 1)
	h.config.Store(&cfg)
	return nil
}

// Do calls fn, hedges it if it is slow, and returns the first answer or, if all
// attempts fail, the error of one. Losers are cancelled, and may still be running
// when Do returns; a loser's value is closed if it is an [io.Closer]. A panic in
// fn reaches the caller as a [*policy.PanicError].
//
// If fn makes a write, such as a seawall.AtMostOnce call, only the attempt that
// gets there first may make it, and Do returns that attempt's result.
func Do[T any](ctx context.Context, h *Hedger, fn func(context.Context) (T, error)) (value T, err error) {
	if err := check.Call(ctx, fn == nil); err != nil {
		return value, err
	}
	if h == nil || h.config.Load() == nil {
		return value, errNotMade
	}
	c, start := &call[T]{asSteps: asSteps{h}, ctx: ctx, fn: fn, observer: h.config.Load().Observer}, clock.Now()
	var most int
	c.delay, most = c.Next()
	best := race.Run(ctx, c, new(answer[T]), c.delay, most)
	if best.result.Outcome.IsSuccess() {
		h.budget.Earn()
		c.Record(clock.Latency(start))
	}
	switch {
	case best.err == nil:
		return best.value, nil
	case c.hedged:
		// A join hides an Unsent mark, which says nothing of the other attempts.
		return value, errors.Join(best.err)
	}
	return value, best.err
}

// A call is the [race.Rules] of one [Do].
type call[T any] struct {
	asSteps
	ctx      context.Context
	fn       func(context.Context) (T, error)
	observer policy.Observer
	delay    time.Duration
	hedged   bool
}

type answer[T any] struct {
	value  T
	err    error
	result policy.Result
}

func (c *call[T]) Run(loss *race.Loss, _ bool, a *answer[T]) {
	ctx, cancel := context.WithCancel(loss.Watch(c.ctx))
	defer cancel()
	loss.Cancels(cancel)
	a.value, a.err = c.fn(ctx)
	a.result = policy.Judge(ctx, a.err)
}

func (c *call[T]) MayHedge(n int) bool {
	if !c.Allow() || !c.budget.Spend() {
		return false
	}
	c.hedged = true
	events.Notify(c.ctx, c.observer, policy.Event{Kind: policy.EventHedge, Attempt: n + 1, Delay: c.delay})
	return true
}

func (c *call[T]) Rank(a *answer[T]) race.Rank { return race.RankOf(a.result, true) }

func (c *call[T]) Lose(a *answer[T]) {
	if a.err == nil {
		race.Release(a.value, nil)
	}
}

func (c *call[T]) LatePanic(err error) {
	events.Notify(c.ctx, c.observer, policy.Event{Kind: policy.EventPanic, Err: err})
}

func (h *Hedger) measuredDelay() time.Duration {
	if recent := h.latencies.Cached(); recent.Samples >= minSamples {
		return max(recent.P95, shortestDelay)
	}
	return 0
}

// A Snapshot is a Hedger's state at one moment.
type Snapshot struct {
	// Config holds the settings, with defaults filled in.
	Config Config
	// Delay is the delay in force. It is zero until enough calls were measured.
	Delay time.Duration
}

// Snapshot returns the present state.
func (h *Hedger) Snapshot() Snapshot {
	cfg := check.Made(&h.config, errNotMade)
	return Snapshot{*cfg, cmp.Or(cfg.Delay, h.measuredDelay())}
}
