// Package bulkhead limits how many calls run at once, so that one slow
// dependency cannot take all of a service's goroutines and connections.
//
// The limit is fixed, or adapts to the dependency's capacity. Calls beyond it
// wait in a bounded queue, first in, first out within each [policy.Priority],
// or are refused with [ErrFull].
package bulkhead

import (
	"context"
	"errors"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/seawall-go/seawall/internal/check"
	"github.com/seawall-go/seawall/internal/clock"
	"github.com/seawall-go/seawall/internal/events"
	"github.com/seawall-go/seawall/internal/steps"
	"github.com/seawall-go/seawall/policy"
)

// ErrFull is a bulkhead's refusal: there was no room, or none in time. It is marked shed.
var ErrFull = policy.Shed(errors.New("bulkhead is full"))

const (
	unlimited = math.MaxInt32
	// streaming is the permit of a call that holds no slot any more; see Answered.
	streaming policy.Permit = math.MaxUint64
)

var errNotMade = check.NotMade("Bulkhead", "bulkhead.New")

// A Bulkhead limits concurrent calls. It is a [policy.Gate], and safe for concurrent use.
type Bulkhead struct {
	handle
	config    atomic.Pointer[Config]
	limit     atomic.Int64
	reserve   reserve
	sharing   sharing
	queued    atomic.Int64
	running   atomic.Int64
	streams   atomic.Int64
	baseline  baseline
	scheduler scheduler
	routes    routes
	server    *Bulkhead // Set if this is the Bulkhead of one of its routes.
	outbox    events.Outbox

	mu       sync.Mutex
	queue    queue
	expiries expiries
	detector detector
	limiter  limiter
	changed  bool          // The outbox has an event.
	wakeAt   clock.Instant // When the latest timer for a pause fires.
}

// New returns a Bulkhead, or an error that names each bad setting.
func New(cfg Config) (*Bulkhead, error) {
	b := new(Bulkhead)
	steps.Bind(&b.handle, steps.Bulkhead(asSteps{b}))
	if err := b.Update(cfg); err != nil {
		return nil, err
	}
	return b, nil
}

func (b *Bulkhead) isMade() bool { return b != nil && steps.Of(b) != nil }

// Update changes the settings. Running calls keep their permits, waiting calls
// their places, and an adaptive bulkhead what it has learned. After an error
// nothing has changed.
func (b *Bulkhead) Update(cfg Config) error {
	if err := cfg.Validate(); err != nil {
		return err
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.config.Store(cfg.withDefaults())
	b.applyLimit()
	return nil
}

// applyLimit needs mu.
func (b *Bulkhead) applyLimit() {
	limit := int64(b.config.Load().MaxConcurrent)
	if limit == 0 {
		limit = b.limiter.limit()
	}
	if b.limit.Load() != limit { // Every call reads it.
		b.limit.Store(limit)
	}
	b.admitWaiters()
	if limit == 0 {
		b.wakeAfterPause()
	}
}

// Run calls fn once there is room. It returns fn's error as it is, or [ErrFull].
func (b *Bulkhead) Run(ctx context.Context, fn func(context.Context) error) error {
	if !b.isMade() {
		return errNotMade
	}
	if err := check.Call(ctx, fn == nil); err != nil {
		return err
	}
	permit, _, err := b.acquire(ctx, 0, clock.Forever)
	if err != nil {
		return err
	}
	result := policy.Result{Outcome: policy.Panicked}
	defer func() { b.Release(permit, result) }()
	if permit == 0 { // A fixed limit learns nothing.
		return fn(ctx)
	}
	start := clock.Instant(permit)
	err = fn(ctx)
	result = policy.Judge(ctx, err)
	result.Latency = clock.Latency(start)
	if deadline, ok := ctx.Deadline(); ok {
		result.Timeout = clock.At(deadline).Sub(start)
	}
	return err
}

// Acquire waits for room. It returns [ErrFull], or the context's error if that
// ends first. A deadline that passes in the queue gives an error that matches both.
func (b *Bulkhead) Acquire(ctx context.Context) (policy.Permit, error) {
	if !b.isMade() {
		return 0, errNotMade
	}
	if err := check.Call(ctx, false); err != nil {
		return 0, err
	}
	permit, _, err := b.acquire(ctx, 0, clock.Forever)
	return permit, err
}

// acquire waits no longer than limit, and reports whether it queued. It looks at
// ctx only if room is short. An adaptive limit's permit is the attempt's start,
// and now is zero if the clock has not been read.
func (b *Bulkhead) acquire(ctx context.Context, now clock.Instant, limit time.Duration) (permit policy.Permit, waited bool, err error) {
	// While there is room for the least important call, priority does not matter.
	if b.queued.Load() > 0 || !b.take(policy.Background) {
		b.sharing.noteOther()
		if waited, err = b.compete(ctx, limit); err != nil {
			return 0, waited, err
		}
	}
	if waited {
		now = 0
	}
	return b.permitAt(now), waited, nil
}

func (b *Bulkhead) permitAt(now clock.Instant) policy.Permit {
	switch {
	case !b.config.Load().isAdaptive():
		return 0
	case now == 0:
		now = clock.Now()
	}
	return policy.Permit(now)
}

// take claims a slot if a call of this priority has room.
func (b *Bulkhead) take(priority policy.Priority) bool {
	room := b.reserve.room(b.limit.Load(), priority)
	for {
		running := b.running.Load()
		if running >= room {
			return false
		}
		if b.running.CompareAndSwap(running, running+1) {
			return true
		}
	}
}

// Release frees a call's slot. An adaptive bulkhead learns from result, and
// needs its Latency and, if the call had a deadline, its Timeout.
// Releasing more than was acquired panics.
func (b *Bulkhead) Release(permit policy.Permit, result policy.Result) {
	if permit == streaming {
		b.streams.Add(-1)
		return
	}
	if permit >= onRoute {
		b.releaseOnRoute(permit, result)
		return
	}
	if check.Made(&b.config, errNotMade).isAdaptive() {
		b.learn(clock.Instant(permit), result)
	}
	b.free()
}

func (b *Bulkhead) free() {
	if b.running.Add(-1) < 0 {
		b.running.Add(1)
		panic("seawall: bulkhead: Release without Acquire; release each permit once")
	}
	// A waiter counts itself before it looks for room, so one of us sees the other.
	if b.queued.Load() > 0 {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.admitWaiters()
	}
}
