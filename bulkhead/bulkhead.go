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

	"github.com/seawall-go/seawall/internal/base/check"
	"github.com/seawall-go/seawall/internal/base/clock"
	"github.com/seawall-go/seawall/internal/base/events"
	"github.com/seawall-go/seawall/internal/rules/backlog"
	"github.com/seawall-go/seawall/internal/rules/latency"
	"github.com/seawall-go/seawall/internal/rules/overload"
	"github.com/seawall-go/seawall/internal/rules/route"
	"github.com/seawall-go/seawall/internal/steps"
	"github.com/seawall-go/seawall/policy"
)

// ErrFull is a bulkhead's refusal: there was no room, or none in time. It is marked shed.
var ErrFull = policy.Shed(errors.New("bulkhead is full"))

// The permit of a fixed limit is zero. That of an adaptive one is the attempt's start,
// with its route and hasSlot in place of the last digits.
const (
	hasSlot policy.Permit = route.Slots
	// streaming is the permit of a call that no longer counts as running; see Answered.
	streaming policy.Permit = math.MaxUint64
)

func startOf(permit policy.Permit) clock.Instant { return clock.Instant(permit &^ (2*hasSlot - 1)) }

// start counts an attempt of an adaptive bulkhead, and returns its permit.
func (b *Bulkhead) start(now clock.Instant, slot route.Slot) policy.Permit {
	b.running.Add(1)
	b.lanes.get(slot).running.Add(1)
	return policy.Permit(startOf(policy.Permit(now))) | policy.Permit(slot)
}

var errNotMade = check.NotMade("Bulkhead", "bulkhead.New")

// A Bulkhead limits concurrent calls. It is a [policy.Gate], and safe for concurrent use.
type Bulkhead struct {
	handle
	config                   atomic.Pointer[Config]
	running, streams, queued atomic.Int64
	reserve                  reserve
	lanes                    lanes
	isLimited, holdsAll      atomic.Bool   // Of an adaptive limit.
	isSlow                   atomic.Bool   // The route of the latest sample is.
	usual                    latency.Usual // Only for a Bulkhead that works alone.
	backlog                  backlog.Meter
	outbox                   events.Outbox

	mu       sync.Mutex
	queue    queue
	expiries expiries
	adaptive adaptive
	changed  bool // The outbox has an event.
}

// New returns a Bulkhead, or an error that names each bad setting.
func New(cfg Config) (*Bulkhead, error) {
	b := new(Bulkhead)
	steps.Bind(&b.handle, steps.Bulkhead(&asSteps{b, &overload.Client}))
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
	defer b.unlock()
	if b.config.Store(cfg.withDefaults()); !cfg.isAdaptive() && b.adaptive.limit != nil {
		b.lift("a fixed limit was set")
	}
	b.admitWaiters()
	return nil
}

// Run calls fn once there is room. It returns fn's error as it is, or [ErrFull].
func (b *Bulkhead) Run(ctx context.Context, fn func(context.Context) error) error {
	if !b.isMade() {
		return errNotMade
	}
	if err := check.Call(ctx, fn == nil); err != nil {
		return err
	}
	permit, _, err := b.acquire(ctx, steps.Alone())
	if err != nil {
		return err
	}
	result := policy.Result{Outcome: policy.Panicked}
	defer func() { b.Release(permit, result) }()
	if permit == 0 { // A fixed limit learns nothing.
		return fn(ctx)
	}
	start := clock.Now()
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
	permit, _, err := b.acquire(ctx, steps.Alone())
	return permit, err
}

// acquire reports whether it queued. It looks at ctx only if room is short.
func (b *Bulkhead) acquire(ctx context.Context, r steps.Request) (permit policy.Permit, waited bool, err error) {
	switch cfg := b.config.Load(); {
	case !cfg.isAdaptive():
		// While there is room for the least important call, priority does not matter.
		if b.queued.Load() == 0 && b.takeFixed(cfg, policy.Background) {
			return 0, false, nil
		}
	case !b.holds(r.Route):
		if r.Now == 0 {
			r.Now = clock.Now()
		}
		return b.start(r.Now, r.Route), false, nil
	}
	return b.compete(ctx, r)
}

// takeFixed claims a slot if a call of this priority has room.
func (b *Bulkhead) takeFixed(cfg *Config, priority policy.Priority) bool {
	room := b.reserve.room(int64(cfg.MaxConcurrent), priority)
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
	check.Made(&b.config, errNotMade)
	b.usual.Judge(&result)
	b.release(&overload.Client, permit, &result)
}

func (b *Bulkhead) release(set *overload.Settings, permit policy.Permit, result *policy.Result) {
	if permit == streaming {
		b.streams.Add(-1)
		return
	}
	if b.running.Add(-1) < 0 {
		b.running.Add(1)
		panic("seawall: bulkhead: Release without Acquire; release each permit once")
	}
	var inFlight int64
	if permit != 0 {
		inFlight = b.lanes.get(route.Slot(permit)).running.Add(-1) + 1
	}
	// A waiter counts itself before it looks for room, so one of us sees the other.
	isNews := permit != 0 && b.isNews(permit, result)
	if isNews || permit&hasSlot != 0 || b.queued.Load() > 0 {
		b.mu.Lock()
		defer b.unlock()
		if b.adaptive.free(permit); isNews {
			b.learn(set, permit, result, inFlight)
		}
		b.admitWaiters()
	}
}
