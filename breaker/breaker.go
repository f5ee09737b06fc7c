// Package breaker stops calling a dependency that keeps failing, and probes it
// until it recovers.
//
// A breaker starts [Closed]. Failures make it [Open], and it refuses calls with
// [ErrOpen]. After a time it is [HalfOpen] and admits a few probes, which close
// it or open it again. The zero [Config] opens only when the dependency is down
// for everyone, and stays closed through flakiness and bad calls.
package breaker

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/seawall-go/seawall/internal/check"
	"github.com/seawall-go/seawall/internal/clock"
	"github.com/seawall-go/seawall/internal/events"
	"github.com/seawall-go/seawall/internal/jitter"
	"github.com/seawall-go/seawall/internal/steps"
	"github.com/seawall-go/seawall/policy"
)

var errNotMade = check.NotMade("Breaker", "breaker.New")

// A Breaker is a circuit breaker. Make one with [New]. It is a [policy.Gate], and
// safe for concurrent use.
type Breaker struct {
	handle
	// These are written under mu, and read without it by the two hot paths:
	// success when closed, and refusal when open.
	config  atomic.Pointer[Config]
	phase   atomic.Uint32
	failing atomic.Bool // A streak is under way.
	calm    atomic.Bool // A quick success would change nothing.
	outage  atomic.Pointer[outage]

	// owed is set when work fails after its answer was counted as a success. The
	// next answer is then not counted, so that a dependency which cuts every stream
	// still opens the breaker.
	owed atomic.Bool

	usual   usual
	waiters atomic.Int32
	jitter  jitter.Source
	sampler clock.Sampler
	outbox  events.Outbox

	mu         sync.Mutex
	history    history
	probes     probes
	since      time.Time
	reason     string        // Why it ceased to be closed.
	blipUntil  clock.Instant // A probe that fails after this shows a real outage. Zero unless the default rule opened it.
	probeCalls int           // The calls whose first attempt has failed as a probe.
	reopens    int           // Failed probes since the breaker was last closed.
	unanswered int           // Those of them that did not return in time.
	trips      uint64
}

// New returns a closed Breaker, or an error that names each bad setting.
func New(cfg Config) (*Breaker, error) {
	b := &Breaker{since: time.Now()}
	steps.Bind(&b.handle, steps.Breaker(asSteps{b}))
	b.phase.Store(uint32(phase(0).next(Closed)))
	b.jitter.Start()
	if err := b.Update(cfg); err != nil {
		return nil, err
	}
	return b, nil
}

func (b *Breaker) isMade() bool { return b != nil && steps.Of(b) != nil }

// Update changes the settings, and keeps the state and the counts. After an
// error nothing has changed.
func (b *Breaker) Update(cfg Config) error {
	if err := cfg.Validate(); err != nil {
		return err
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	settings := cfg.withDefaults()
	b.history.window.reshape(settings)
	b.calm.Store(b.history.isCalm())
	b.config.Store(settings)
	return nil
}

// Run calls fn if the breaker admits it, and counts how it ended. It returns
// fn's error as it is, or an [*OpenError].
func (b *Breaker) Run(ctx context.Context, fn func(context.Context) error) error {
	if !b.isMade() {
		return errNotMade
	}
	if err := check.Call(ctx, fn == nil); err != nil {
		return err
	}
	admission, err := b.admit(ctx, steps.Alone())
	if err != nil {
		return err
	}
	if admission.Context != nil {
		ctx = admission.Context
	}
	// Reading the clock would be most of the cost, so only calls that need it pay.
	var start clock.Instant
	timed := b.config.Load().SlowCall > 0 || b.sampler.Due()
	if _, mayExpire := ctx.Deadline(); timed || mayExpire {
		start = clock.Now()
	}
	result := policy.Result{Outcome: policy.Panicked}
	defer func() { b.Release(admission.Permit, result) }()

	err = fn(ctx)
	result = policy.Judge(ctx, err)
	if timed || start != 0 && err != nil {
		result.Latency = clock.Latency(start)
	}
	return err
}

// Acquire admits a call or returns an [*OpenError]. It never waits.
func (b *Breaker) Acquire(ctx context.Context) (policy.Permit, error) {
	if !b.isMade() {
		return 0, errNotMade
	}
	if err := check.Call(ctx, false); err != nil {
		return 0, err
	}
	admission, err := b.admit(ctx, steps.Alone())
	return admission.Permit, err
}

// A probeKey marks the context of a probe. Its value is the probe's permit.
type probeKey struct{ breaker *Breaker }

// admit returns a context only for a probe. A call made with that context is
// admitted as part of the probe, and is not counted. Otherwise a function that
// calls through its own breaker could never close it.
func (b *Breaker) admit(ctx context.Context, r steps.Request) (a steps.Admission, err error) {
	p := phase(b.phase.Load())
	if p.state() == Closed {
		// A server's failures come from some of its routes, and an open breaker would refuse all.
		if r.Has(steps.Inbound) && !b.config.Load().hasThresholds() {
			return a, nil
		}
		if r.Has(steps.MayBeBadItem) && !b.config.Load().hasThresholds() {
			return steps.Admission{Permit: p.permit(onlySuccess)}, nil
		}
		if b.failing.Load() {
			return steps.Admission{Permit: p.permit(b.history.streak.numbers.Add(1))}, nil
		}
		return steps.Admission{Permit: p.permit(0)}, nil
	}
	if p.state() == HalfOpen && ctx.Value(probeKey{b}) == p.permit(0) {
		return a, nil
	}
	if a.Permit, err = b.admitWhileNotClosed(r); err != nil && r.Has(steps.Retries) {
		r.Now = 0 // It is about to pass.
		a.Permit, a.Waited, err = b.await(ctx, r, err)
	}
	if phaseOf(a.Permit).state() == HalfOpen {
		a.Context = context.WithValue(ctx, probeKey{b}, a.Permit)
	}
	return a, err
}

// Release counts how an admitted call ended. Without result.Latency, it cannot
// tell a slow call, nor a hung dependency from a caller in a hurry.
func (b *Breaker) Release(permit policy.Permit, result policy.Result) {
	if result.Answered {
		if !result.Outcome.IsFailure() { // Its success was counted.
			return
		}
		b.owed.Store(true)
	}
	cfg := check.Made(&b.config, errNotMade)
	slow := cfg.SlowCall > 0 && result.Latency > cfg.SlowCall
	if result.Outcome.IsSuccess() {
		if b.usual.learnLatency(result.Latency); cfg.hasDefaultRule() {
			b.usual.learnGap()
		}
		if !slow && phaseOf(permit).state() == Closed && b.calm.Load() {
			return
		}
	}
	b.record(permit, result, slow)
}

// State returns the present state.
func (b *Breaker) State() State {
	if phase(b.phase.Load()).state() == Closed {
		return Closed
	}
	return b.Snapshot().State
}

// Snapshot returns the present state and counts.
func (b *Breaker) Snapshot() Snapshot {
	cfg := b.lock()
	defer b.unlock()
	b.history.window.expire()
	counts := b.history.window.total
	s := Snapshot{
		Config: *cfg, State: b.state(), Since: b.since, Reason: b.reason, Trips: b.trips, Streak: b.history.streak.attempts,
		Calls: counts.calls, Failures: counts.failures, SlowCalls: counts.slow,
	}
	if o := b.outage.Load(); o != nil {
		s.NextProbe = o.err.NextProbe
	}
	return s
}

// ForceOpen refuses every call until [Breaker.Reset], whatever the settings.
func (b *Breaker) ForceOpen() {
	b.lock()
	defer b.unlock()
	if b.state() != ForcedOpen {
		b.open(ForcedOpen, clock.Now(), &outage{until: clock.Never, early: clock.Never}, "forced")
	}
}

// OpenFor opens the breaker for d from now, on evidence from elsewhere. It does
// nothing to a breaker that is disabled or forced open.
func (b *Breaker) OpenFor(d time.Duration, reason string) { b.openFor(d, reason, false) }

func (b *Breaker) openFor(d time.Duration, reason string, mayBeBlip bool) {
	cfg := b.lock()
	defer b.unlock()
	if cfg.Disabled || b.state() == ForcedOpen {
		return
	}
	now := clock.Now()
	if !mayBeBlip {
		b.blipUntil = 0
	} else if b.state() == Closed {
		b.beginBlip(cfg, now)
	}
	b.open(Open, now, &outage{until: now.Add(d), early: clock.Never, waitUntil: b.blipUntil}, reason)
}

// Reset closes the breaker and clears its counts.
func (b *Breaker) Reset() {
	b.lock()
	defer b.unlock()
	b.history.streak.usual = 0
	b.close("reset")
}
