package breaker

import (
	"cmp"
	"time"

	"github.com/seawall-go/seawall/internal/check"
	"github.com/seawall-go/seawall/internal/clock"
	"github.com/seawall-go/seawall/internal/steps"
	"github.com/seawall-go/seawall/policy"
)

type probes struct {
	running, passed int
	expiry          clock.Instant // When the newest running probe is given up on.
}

func (b *Breaker) state() State { return phase(b.phase.Load()).state() }

// lock also makes the changes that time alone brings, since no timer does.
func (b *Breaker) lock() *Config {
	check.Made(&b.config, errNotMade)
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
		b.trip(cfg, b.probes.expiry, 0, "a probe did not return")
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
	b.failing.Store(b.history.streak.attempts > 0)
	b.mu.Unlock()
	b.outbox.Deliver(b.config.Load().Observer)
}

func (b *Breaker) admitWhileNotClosed(r steps.Request) (policy.Permit, error) {
	if o, cfg := b.outage.Load(), b.config.Load(); o != nil && o.err.State != HalfOpen && !cfg.Disabled {
		switch {
		case o.early == clock.Never:
		case r.Has(steps.GivesWay): // Such calls space their own probes.
			o.refused.Add(o.enough)
		default:
			o.refused.Add(1)
		}
		if r.Now == 0 {
			r.Now = clock.Now()
		}
		if !o.isOver(r.Now) {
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
		limit := cmp.Or(cfg.HalfOpenFor, r.Timeout, defaultHalfOpenFor<<b.unanswered)
		// The extra moment lets a probe that its timeout ends report that itself.
		b.probes.expiry = max(b.probes.expiry, clock.Now().Add(limit).Add(1))
	default:
		return 0, b.outage.Load().refusal(cfg)
	}
	return policy.Permit(b.phase.Load()), nil
}

func (b *Breaker) record(permit policy.Permit, result policy.Result, slow bool) {
	admitted, number := phaseOf(permit), numberOf(permit)
	failed := result.Outcome.IsFailure() || result.Outcome == policy.Expired && result.Latency >= b.usual.hang()
	counts := failed || result.Outcome.IsSuccess()
	if !counts && admitted.state() == Closed && number == 0 || number == onlySuccess && !result.Outcome.IsSuccess() {
		return
	}

	cfg := b.lock()
	defer b.unlock()
	streak := &b.history.streak
	if failed && result.Latency > b.usual.hang() {
		streak.noteSlow(result.Latency)
	}
	// A result from an earlier generation belongs to a state that has passed.
	// Counting it could close a half-open breaker that no probe has tested.
	if admitted != phase(b.phase.Load()) || cfg.Disabled {
		return
	}
	if b.state() == Closed {
		if counts {
			if reason := b.history.record(cfg, number, result, failed, slow, &b.usual); reason != "" {
				b.trip(cfg, clock.Now(), streak.asked, reason)
			}
		} else if streak.includes(number) {
			streak.uncounted++
		}
		return
	}
	b.probes.running--
	switch {
	case !counts:
	case failed:
		b.extendBlip(result)
		b.trip(cfg, clock.Now(), result.RetryAfter, "a probe failed")
	case slow:
		b.trip(cfg, clock.Now(), 0, "a probe was slow")
	default:
		b.probes.passed++
	}
	if b.state() == HalfOpen && b.probes.passed >= cfg.Probes {
		if clock.Now() < b.blipUntil { // It may have been one tenant's flood, and will then come again.
			streak.learn(streak.calls + b.probeCalls)
		}
		b.close("the probes succeeded")
	}
}

// trip opens the breaker on its own evidence.
func (b *Breaker) trip(cfg *Config, at clock.Instant, asked time.Duration, reason string) {
	if b.state() == HalfOpen {
		b.reopens++
	} else {
		b.beginBlip(cfg, at)
	}
	b.open(Open, at, b.schedule(cfg, at, asked), reason)
}

func (b *Breaker) open(state State, at clock.Instant, o *outage, reason string) {
	from, now := b.state(), time.Now()
	if from == Closed {
		b.since = now
		b.trips++
	}
	if from == Closed || state == ForcedOpen {
		b.reason = reason
	}
	event := policy.Event{Kind: policy.EventOpened, Name: b.config.Load().Name, Reason: reason}
	o.err = &OpenError{Name: event.Name, State: state, Since: b.since}
	if state == Open {
		o.err.NextProbe, event.Delay = now.Add(o.until.Sub(clock.At(now))), o.until.Sub(at)
	}
	b.enter(state, o)
	if from != state {
		b.outbox.Put(event)
	}
}

func (b *Breaker) halfOpen() {
	o := b.outage.Load()
	err := *o.err
	err.State, err.NextProbe = HalfOpen, time.Now()
	b.enter(HalfOpen, &outage{err: &err, waitUntil: o.waitUntil})
	b.outbox.Put(policy.Event{Kind: policy.EventHalfOpened, Name: err.Name})
}

func (b *Breaker) close(reason string) {
	if b.state() != Closed {
		b.since = time.Now()
		b.outbox.Put(policy.Event{Kind: policy.EventClosed, Name: b.config.Load().Name, Reason: reason})
	}
	b.history.clear()
	b.reopens, b.unanswered, b.blipUntil, b.probeCalls, b.reason = 0, 0, 0, 0, ""
	b.enter(Closed, nil)
}

func (b *Breaker) enter(state State, o *outage) {
	b.probes = probes{}
	b.outage.Store(o)
	b.phase.Store(uint32(phase(b.phase.Load()).next(state)))
}
