package breaker

import (
	"cmp"
	"fmt"
	"time"

	"github.com/seawall-go/seawall/internal/base/check"
	"github.com/seawall-go/seawall/internal/base/clock"
	"github.com/seawall-go/seawall/internal/steps"
	"github.com/seawall-go/seawall/policy"
)

// probes are what a breaker remembers while it is not closed.
type probes struct {
	running, passed int
	round           uint16        // Each probe that gives its place up ends one.
	expiry          clock.Instant // When the newest running probe counts as failed.
	failed          int           // Since the breaker was last closed.
	unanswered      int           // Those of them that did not return in time.

	byDefaultRule bool          // That rule opened it, and not for a set time, so routes are told apart.
	wantedAt      clock.Instant // When a call was last refused, or probed.
}

func (b *Breaker) state() State { return phase(b.phase.Load()).state() }

// lock also makes the changes that time alone brings, since no timer does.
func (b *Breaker) lock() *Config {
	check.Made(&b.config, errNotMade)
	b.mu.Lock()
	cfg, p := b.config.Load(), &b.probes
	if state := b.state(); state == Closed || state == ForcedOpen {
		return cfg
	}
	switch now := clock.Now(); {
	case cfg.Disabled:
		b.close("disabled")
	case b.recovery.isUnderWay():
		if now >= b.recovery.until {
			b.close("all traffic has returned")
		}
	case p.byDefaultRule && p.running == 0 && now.Sub(p.wantedAt) > forgetAfter && now >= b.outage.Load().until:
		b.close("no call came for a minute")
	default:
		if p.running > 0 && now >= p.expiry {
			p.unanswered = min(p.unanswered+1, mostHalfOpenDoublings)
			b.reopen(cfg, p.expiry, 0, "a probe did not return")
		}
		if b.state() == HalfOpen && p.passed >= cfg.Probes { // An Update asked for fewer.
			b.recover(cfg, "the probes succeeded")
		}
		if b.state() == Open && b.outage.Load().isOver(now) {
			b.halfOpen(&outage{until: clock.Never, early: clock.Never}, now, "")
		}
	}
	return cfg
}

func (b *Breaker) unlock() {
	b.calm.Store(b.isCalm())
	b.failing.Store(b.failures.isUnderWay())
	b.mu.Unlock()
	b.outbox.Deliver(b.config.Load().Observer)
}

func (b *Breaker) isCalm() bool {
	return !b.failures.isUnderWay() && b.failures.Usual() < leastOdds && b.window.isCalm()
}

// decide admits or refuses an attempt where that needs the lock.
func (b *Breaker) decide(r steps.Request) (ticket, error) {
	cfg := b.lock()
	defer b.unlock()
	t, p, o, now := ticket{phase: phase(b.phase.Load()), route: r.Route}, &b.probes, b.outage.Load(), clock.Now()
	switch rec := &b.recovery; {
	case o == nil, rec.isUnderWay() && (rec.routes.isWell(r.Route) || b.jitter.Below(rec.length) >= rec.until.Sub(now)):
		b.failures.running++
		t.kind = tracked
		return t, nil
	case rec.isUnderWay():
		return ticket{}, o.refusal(cfg)
	case p.byDefaultRule && b.failures.routes.isWell(r.Route):
		t.kind = spared
		return t, nil
	}
	p.wantedAt, o.refused = now, o.refused+1
	if b.state() == HalfOpen && o.isOver(now) { // A probe that hangs does not hold up the next.
		p.running, p.round = 0, p.round+1
	}
	if b.state() == HalfOpen && p.running+p.passed < cfg.Probes {
		b.startProbe(cfg, r, now)
		t.kind, t.round = probe, p.round
		return t, nil
	}
	if p.byDefaultRule && b.failures.routes.isDue(r.Route, now) {
		b.failures.routes.probe(r.Route, now)
		t.kind = spared
		return t, nil
	}
	return ticket{}, o.refusal(cfg)
}

func (b *Breaker) startProbe(cfg *Config, r steps.Request, now clock.Instant) {
	p := &b.probes
	p.running++
	b.failures.routes.probe(r.Route, now)
	if cfg.OpenFor == 0 && cfg.MaxOpenFor == 0 && cfg.HalfOpenFor == 0 && cfg.Probes == 1 {
		next := b.schedule(cfg, now, 0)
		next.err, p.expiry = b.outage.Load().err, clock.Never
		b.outage.Store(next)
		return
	}
	// A mere guess must grow, or calls that take longer could never close the breaker.
	limit := cmp.Or(cfg.HalfOpenFor, r.Timeout, defaultHalfOpenFor<<p.unanswered)
	// The extra moment lets a probe that its timeout ends report that itself.
	p.expiry = max(p.expiry, now.Add(limit).Add(1))
}

func (b *Breaker) record(t ticket, result *policy.Result, slow bool) {
	failed := result.Outcome.IsFailure() || result.Outcome == policy.Expired && result.Overdue
	counts := failed || result.Outcome.IsSuccess()
	if !counts && t.kind == ordinary {
		return
	}
	cfg := b.lock()
	defer b.unlock()
	if t.kind == tracked {
		b.failures.running--
	}
	if failed && result.Answered && result.Lasted < silence {
		b.owed.Add(1)
	} else if counts && result.Answered {
		b.owed.Store(0)
	}
	switch now := clock.Now(); {
	case t.kind == spared && b.probes.byDefaultRule && !b.recovery.isUnderWay():
		if counts && !failed {
			delete(b.failures.routes, t.route)
		} else if failed && result.Attempt <= 1 {
			b.failures.routes.fail(t.route, now, result.RetryAfter)
		}
	// A result from an earlier generation belongs to a state that has passed.
	// Counting it could close a half-open breaker that no probe has tested.
	case t.phase != phase(b.phase.Load()) || cfg.Disabled:
	case t.kind == probe:
		b.recordProbe(cfg, t, result, counts, failed, slow)
	case failed:
		b.failures.fail(t, result, now, &b.pace)
		b.count(cfg, now, failed, slow)
	case counts:
		b.failures.succeed(now.Add(-result.Latency))
		b.count(cfg, now, failed, slow)
	}
}

// count adds an attempt to the window, and opens the breaker if any rule holds.
func (b *Breaker) count(cfg *Config, now clock.Instant, failed, slow bool) {
	b.window.add(failed, slow)
	var reason string
	switch w, f := b.window.total, &b.failures; {
	case cfg.ConsecutiveFailures > 0 && f.attempts >= cfg.ConsecutiveFailures:
		reason = fmt.Sprintf("%d failures in a row", f.attempts)
	case cfg.hasDefaultRule() && failed && f.evidence(now, &b.pace) >= 1:
		reason = fmt.Sprintf("%d calls in a row failed", f.Calls)
		b.probes.byDefaultRule, b.probes.wantedAt = cfg.OpenFor == 0, now
		b.recovery.noteOutage(f.Began)
	case w.calls < cfg.MinCalls:
	case cfg.FailureRate > 0 && float64(w.failures)/float64(w.calls) >= cfg.FailureRate:
		reason = fmt.Sprintf("%d of %d calls failed", w.failures, w.calls)
	case cfg.SlowRate > 0 && float64(w.slow)/float64(w.calls) >= cfg.SlowRate:
		reason = fmt.Sprintf("%d of %d calls were slow", w.slow, w.calls)
	}
	if reason != "" {
		b.open(Open, now, b.schedule(cfg, now, b.failures.askedUntil.Sub(now)), reason)
	}
}

func (b *Breaker) recordProbe(cfg *Config, t ticket, result *policy.Result, counts, failed, slow bool) {
	p, now := &b.probes, clock.Now()
	isLatest := t.round == p.round
	if isLatest {
		p.running--
	}
	switch {
	case counts && !failed && !slow:
		if p.passed++; p.passed >= cfg.Probes {
			b.recover(cfg, "the probes succeeded")
		}
	case !counts || !isLatest:
	case failed:
		b.failures.routes.fail(t.route, now, result.RetryAfter)
		b.reopen(cfg, now, result.RetryAfter, "a probe failed")
	default:
		b.reopen(cfg, now, 0, "a probe was slow")
	}
}

func (b *Breaker) reopen(cfg *Config, at clock.Instant, asked time.Duration, reason string) {
	b.probes.failed++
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
	b.pace.latest.Store(0) // An outage is no usual gap.
	b.recovery.routes = nil
	b.enter(state, o)
	if from != state {
		b.outbox.Put(event)
	}
}

func (b *Breaker) halfOpen(o *outage, next clock.Instant, reason string) {
	now := time.Now()
	o.err = &OpenError{b.config.Load().Name, HalfOpen, b.since, now.Add(next.Sub(clock.At(now))), b.recovery.isUnderWay()}
	b.enter(HalfOpen, o)
	b.outbox.Put(policy.Event{Kind: policy.EventHalfOpened, Name: o.err.Name, Reason: reason})
}

// recover closes the breaker, or after a relapse starts to let traffic return.
func (b *Breaker) recover(cfg *Config, reason string) {
	r, now := &b.recovery, clock.Now()
	if r.until = now; r.length == 0 || cfg.OpenFor > 0 || b.failures.routes == nil {
		b.close(reason)
		return
	}
	r.until, r.routes = now.Add(r.length), b.failures.routes
	b.forget()
	b.halfOpen(&outage{until: clock.Never}, r.until, fmt.Sprintf("%s; traffic returns over %v", reason, r.length))
}

func (b *Breaker) close(reason string) {
	if b.state() != Closed {
		b.since = time.Now()
		b.outbox.Put(policy.Event{Kind: policy.EventClosed, Name: b.config.Load().Name, Reason: reason})
	}
	b.forget()
	b.reason, b.recovery.routes = "", nil
	b.enter(Closed, nil)
}

func (b *Breaker) forget() {
	b.failures.clear()
	b.window.clear()
	b.failures.attempts, b.probes = 0, probes{}
}

func (b *Breaker) enter(state State, o *outage) {
	b.probes.running, b.probes.passed, b.probes.expiry = 0, 0, 0
	b.outage.Store(o)
	b.phase.Store(uint32(phase(b.phase.Load()).next(state)))
}
