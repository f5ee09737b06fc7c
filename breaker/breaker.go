// Package breaker stops calling a dependency that keeps failing, and probes it
// until it recovers.
//
// A breaker starts [Closed]. Failures make it [Open], and it refuses calls with
// [ErrOpen]. After a time it is [HalfOpen] and admits a few probes, which close
// it or open it again. The zero [Config] opens when no call has succeeded for 2 s,
// and more have failed than chance explains.
package breaker

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/seawall-go/seawall/internal/base/check"
	"github.com/seawall-go/seawall/internal/base/clock"
	"github.com/seawall-go/seawall/internal/base/events"
	"github.com/seawall-go/seawall/internal/base/jitter"
	"github.com/seawall-go/seawall/internal/rules/latency"
	"github.com/seawall-go/seawall/internal/steps"
	"github.com/seawall-go/seawall/policy"
)

var errNotMade = check.NotMade("Breaker", "breaker.New")

// A Breaker is a circuit breaker. Make one with [New]. It is a [policy.Gate], and
// safe for concurrent use.
type Breaker struct {
	handle
	// These are written under mu, and read without it by the hot paths: a success
	// when closed, and a refusal until a fixed time.
	config  atomic.Pointer[Config]
	phase   atomic.Uint32
	failing atomic.Bool // A streak is under way.
	calm    atomic.Bool // A quick success would change nothing.
	outage  atomic.Pointer[outage]
	// owed counts answers whose work soon failed. As many later answers are no success
	// until their work ends well, or a dependency that cuts every stream would never open it.
	owed atomic.Int64

	pace    pace
	usual   latency.Usual // Only for a breaker that works alone.
	sampler clock.Sampler
	jitter  jitter.Source
	outbox  events.Outbox

	mu       sync.Mutex
	failures failures
	window   window
	probes   probes
	recovery recovery
	since    time.Time
	reason   string // Why it ceased to be closed.
	trips    uint64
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
	b.window.reshape(settings)
	b.calm.Store(b.isCalm())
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

// A probeKey marks the context of a probe. Its value is the probe's phase.
type probeKey struct{ breaker *Breaker }

// admit returns a context only for a probe. A call made with that context is
// admitted as part of the probe, and is not counted. Otherwise a function that
// calls through its own breaker could never close it.
func (b *Breaker) admit(ctx context.Context, r steps.Request) (steps.Admission, error) {
	now := phase(b.phase.Load())
	switch o := b.outage.Load(); {
	case now.state() == Closed && !b.failing.Load():
		return steps.Admission{Permit: ticket{phase: now, route: r.Route}.permit()}, nil
	case now.state() == HalfOpen && ctx.Value(probeKey{b}) == now:
		return steps.Admission{}, nil
	case o != nil && o.isFixed && o.err.State != HalfOpen && orNow(r.Now) < o.until:
		if cfg := b.config.Load(); !cfg.Disabled {
			return steps.Admission{}, o.refusal(cfg)
		}
	}
	t, err := b.decide(r)
	if t.kind == probe {
		return steps.Admission{Permit: t.permit(), Context: context.WithValue(ctx, probeKey{b}, t.phase)}, nil
	}
	return steps.Admission{Permit: t.permit()}, err
}

func orNow(now clock.Instant) clock.Instant {
	if now == 0 {
		return clock.Now()
	}
	return now
}

// Release counts how an admitted call ended. Without result.Latency, it cannot
// tell a slow call, nor a hung dependency from a caller who had too little time.
func (b *Breaker) Release(permit policy.Permit, result policy.Result) {
	b.usual.Judge(&result)
	b.release(ticketOf(permit), &result)
}

func (b *Breaker) release(t ticket, result *policy.Result) {
	cfg := check.Made(&b.config, errNotMade)
	if t.phase == 0 || result.Answered && t.kind != unproven && !result.Outcome.IsFailure() { // It is not counted, or has been.
		return
	}
	slow := cfg.SlowCall > 0 && result.Latency > cfg.SlowCall
	if result.Outcome.IsSuccess() {
		if cfg.hasDefaultRule() && t.kind != probe {
			b.pace.succeed(result.Latency)
		}
		if !slow && t.kind == ordinary && t.phase.state() == Closed && b.calm.Load() {
			return
		}
	}
	b.record(t, result, slow)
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
	b.window.expire()
	counts := b.window.total
	s := Snapshot{
		Config: *cfg, State: b.state(), Since: b.since, Reason: b.reason, Trips: b.trips, Streak: b.failures.attempts,
		Calls: counts.calls, Failures: counts.failures, SlowCalls: counts.slow,
	}
	if o := b.outage.Load(); o != nil {
		s.NextProbe = o.err.NextProbe
	}
	if b.recovery.isUnderWay() {
		s.Admitting = b.recovery.share(clock.Now())
	}
	return s
}

// ForceOpen refuses every call until [Breaker.Reset], whatever the settings.
func (b *Breaker) ForceOpen() {
	b.lock()
	defer b.unlock()
	if b.state() != ForcedOpen {
		b.probes.byDefaultRule = false
		b.open(ForcedOpen, clock.Now(), &outage{until: clock.Never, isFixed: true}, "forced")
	}
}

// OpenFor opens the breaker for d from now, on evidence from elsewhere. It does
// nothing to a breaker that is disabled or forced open.
func (b *Breaker) OpenFor(d time.Duration, reason string) {
	cfg := b.lock()
	defer b.unlock()
	if now := clock.Now(); !cfg.Disabled && b.state() != ForcedOpen {
		b.probes.byDefaultRule = false
		b.open(Open, now, &outage{until: now.Add(d), early: clock.Never, isFixed: true}, reason)
	}
}

// Reset closes the breaker and clears its counts.
func (b *Breaker) Reset() {
	b.lock()
	defer b.unlock()
	b.close("reset")
	b.failures, b.recovery = failures{}, recovery{}
}
