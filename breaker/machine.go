package breaker

import (
	"cmp"
	"sync/atomic"
	"time"

	"github.com/seawall-go/seawall/internal/clock"
	"github.com/seawall-go/seawall/policy"
)

// An outage holds all that a refusal needs, so that refusing takes no lock and
// allocates nothing. Each change of state makes a new one.
type outage struct {
	err     *OpenError
	until   clock.Instant
	early   clock.Instant // From then on, enough refusals bring the probe forward.
	enough  int64
	refused atomic.Int64
}

func (o *outage) refusal(cfg *Config) error {
	if (cfg.ObserveOnly || cfg.Disabled) && o.err.State != ForcedOpen {
		return nil
	}
	return o.err
}

func (o *outage) isOver(now clock.Instant) bool {
	return now >= o.until || now >= o.early && o.refused.Load() >= o.enough
}

type probes struct {
	running, passed int
	expiry          clock.Instant // When the newest running probe is given up on.
}

func (b *Breaker) state() State { return phase(b.phase.Load()).state() }

// lock also makes the changes that time alone brings, since no timer does.
func (b *Breaker) lock() *Config {
	b.mu.Lock()
	cfg := b.config.Load()
	if state := b.state(); state == Closed || state == ForcedOpen {
		return cfg
	}
	if cfg.Disabled {
		b.close("disabled")
		return cfg
	}
	now := clock.Now()
	if b.state() == HalfOpen && b.probes.running > 0 && now >= b.probes.expiry {
		b.unanswered = min(b.unanswered+1, mostHalfOpenDoublings)
		b.trip(cfg, b.probes.expiry, "a probe did not return")
	}
	if b.state() == HalfOpen && b.probes.passed >= cfg.Probes { // An Update asked for fewer.
		b.close("the probes succeeded")
	}
	if b.state() == Open && b.outage.Load().isOver(now) {
		b.halfOpen()
	}
	return cfg
}

func (b *Breaker) unlock() {
	b.calm.Store(b.history.isCalm())
	b.mu.Unlock()
	b.outbox.Deliver(b.config.Load().Observer)
}

func (b *Breaker) admitWhileNotClosed(timeout time.Duration) (policy.Permit, error) {
	if o, cfg := b.outage.Load(), b.config.Load(); o != nil && o.err.State != HalfOpen && !cfg.Disabled {
		if o.early != clock.Never {
			o.refused.Add(1)
		}
		if !o.isOver(clock.Now()) {
			return 0, o.refusal(cfg)
		}
	}

	cfg := b.lock()
	defer b.unlock()
	switch state := b.state(); {
	case state == Closed:
	case state == HalfOpen && b.probes.running+b.probes.passed < cfg.Probes:
		b.probes.running++
		// A mere guess must grow, or calls that take longer could never close the breaker.
		limit := cmp.Or(cfg.HalfOpenFor, timeout, defaultHalfOpenFor<<b.unanswered)
		// The extra moment lets a probe that its timeout ends report that itself.
		b.probes.expiry = max(b.probes.expiry, clock.Now().Add(limit).Add(1))
	default:
		return 0, b.outage.Load().refusal(cfg)
	}
	return policy.Permit(b.phase.Load()), nil
}

func (b *Breaker) record(admitted phase, result policy.Result, slow bool) {
	failed := result.Outcome.IsFailure() || result.Outcome == policy.Expired && b.usual.isWellPast(result.Latency)
	counts := failed || result.Outcome.IsSuccess()
	b.history.backlog.Add(-1)
	if !counts && admitted.state() == Closed {
		return
	}

	cfg := b.lock()
	defer b.unlock()
	// A result from an earlier generation belongs to a state that has passed.
	// Counting it could close a half-open breaker that no probe has tested.
	if uint64(admitted) != b.phase.Load() || cfg.Disabled {
		return
	}
	if b.state() == Closed {
		if reason := b.history.record(cfg, result.Outcome, failed, slow); reason != "" {
			b.trip(cfg, clock.Now(), reason)
		}
		return
	}
	b.probes.running--
	switch {
	case !counts:
	case failed:
		b.trip(cfg, clock.Now(), "a probe failed")
	case slow:
		b.trip(cfg, clock.Now(), "a probe was slow")
	default:
		b.probes.passed++
	}
	if b.state() == HalfOpen && b.probes.passed >= cfg.Probes {
		b.history.flakiness = b.history.flakiness.afterRecovery(b.history.streak, b.reopens)
		b.close("the probes succeeded")
	}
}

// trip opens the breaker on its own evidence.
func (b *Breaker) trip(cfg *Config, at clock.Instant, reason string) {
	if b.state() == HalfOpen {
		b.reopens++
	}
	o := b.open(Open, at, openTime(cfg, b.reopens), reason)
	if cfg.OpenFor == 0 {
		refusals, soonest := earlyProbe(b.reopens)
		b.outage.Store(&outage{err: o.err, until: o.until, early: at.Add(soonest), enough: refusals})
	}
}

func (b *Breaker) open(state State, at clock.Instant, d time.Duration, reason string) *outage {
	from, now := b.state(), time.Now()
	if from == Closed {
		b.since = now
		b.trips++
	}
	name := b.config.Load().Name
	o := &outage{err: &OpenError{Name: name, State: state, Since: b.since}, until: clock.Never, early: clock.Never}
	if state == Open {
		o.until = at.Add(d)
		o.err.NextProbe = now.Add(o.until.Sub(clock.At(now)))
	}
	b.enter(state, o)
	if from != state {
		b.outbox.Put(policy.Event{Kind: policy.EventOpened, Name: name, Delay: d, Reason: reason})
	}
	return o
}

func (b *Breaker) halfOpen() {
	err := *b.outage.Load().err
	err.State, err.NextProbe = HalfOpen, time.Now()
	b.enter(HalfOpen, &outage{err: &err})
	b.outbox.Put(policy.Event{Kind: policy.EventHalfOpened, Name: err.Name})
}

func (b *Breaker) close(reason string) {
	if b.state() != Closed {
		b.since = time.Now()
		b.outbox.Put(policy.Event{Kind: policy.EventClosed, Name: b.config.Load().Name, Reason: reason})
	}
	b.history.clear()
	b.reopens, b.unanswered = 0, 0
	b.enter(Closed, nil)
}

func (b *Breaker) enter(state State, o *outage) {
	b.probes = probes{}
	b.outage.Store(o)
	b.phase.Store(uint64(phase(b.phase.Load()).next(state)))
}
