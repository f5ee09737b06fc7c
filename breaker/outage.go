package breaker

import (
	"cmp"
	"context"
	"sync/atomic"
	"time"

	"github.com/seawall-go/seawall/internal/clock"
	"github.com/seawall-go/seawall/internal/steps"
	"github.com/seawall-go/seawall/policy"
)

const (
	firstOpenFor, laterOpenFor = 2 * time.Second, 4 * time.Second
	// A longer wait that the dependency asks for is checked by a probe this often.
	longestAsked = time.Minute

	// Under heavy traffic a probe is a tiny share of the load, so with no OpenFor
	// set, enough refusals bring it forward, though never before soonestProbe. Both
	// start low, in case the streak was chance, and double this often.
	firstRefusals, refusalDoublings = 8, 4
	soonestProbe                    = 25 * time.Millisecond

	// During a blip, a call may probe after this many of the usual gaps between
	// successes, and blipProbe. It takes many probes to find the few good calls in a flood.
	blipGaps, blipProbe = 4, 10 * time.Millisecond
	// A blip outlasts this many failed calls, while no new caller is waiting.
	mostLoneCalls = 16

	// Calls that wait for a probe look again at random, so that they return by degrees.
	lookEvery   = 50 * time.Millisecond
	mostWaiters = 10_000
)

// An outage holds all that a refusal needs, so that refusing takes no lock and
// allocates nothing. Each change of state makes a new one.
type outage struct {
	err     *OpenError
	until   clock.Instant
	early   clock.Instant // From then on, enough refusals bring the probe forward.
	enough  int64
	refused atomic.Int64

	// Until waitUntil, a call with no fallback waits where it would be refused.
	waitUntil clock.Instant
	asked     bool // The dependency said to come back at until.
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

// invites reports whether a call that has until end should wait for a probe.
func (o *outage) invites(ctx context.Context, r steps.Request, end clock.Instant) bool {
	return r.Has(steps.Retries) && !r.Has(steps.GivesWay) && clock.Now() < o.waitUntil && (!o.asked || o.until < end) && !r.HasFallback(ctx)
}

// beginBlip does nothing beside a setting that says exactly when to refuse.
func (b *Breaker) beginBlip(cfg *Config, at clock.Instant) {
	if cfg.hasDefaultRule() && cfg.SlowRate == 0 && cfg.OpenFor == 0 {
		b.blipUntil = at.Add(steps.Blip)
	}
}

// extendBlip gives a loop the time to get past its bad records, which are the only
// probes. It runs when one fails. Several loops count as one if slow failures have
// held up each of them; more waiters than that are new callers.
func (b *Breaker) extendBlip(probe policy.Result) {
	if probe.Attempt <= 1 {
		b.probeCalls++
	}
	if b.outage.Load().waitUntil == clock.Never && int(b.waiters.Load()) <= b.history.streak.held && b.probeCalls <= mostLoneCalls {
		b.blipUntil = max(b.blipUntil, clock.Now().Add(soonestProbe))
	}
}

// schedule says when a breaker that opens at a time, on its own evidence, probes.
// asked is the wait that the dependency asked for.
func (b *Breaker) schedule(cfg *Config, at clock.Instant, asked time.Duration) *outage {
	o := &outage{until: at.Add(b.openTime(cfg)), early: clock.Never}
	if cfg.OpenFor > 0 {
		return o
	}
	doublings := min(b.reopens, refusalDoublings)
	switch {
	case asked > 0:
		o.until, o.asked = at.Add(min(asked, cmp.Or(cfg.MaxOpenFor, longestAsked))), true
	case at < b.blipUntil:
		o.early, o.enough = at.Add(max(blipProbe, blipGaps*b.usual.sureGap())), 1
	default:
		o.early, o.enough = at.Add(soonestProbe<<doublings), firstRefusals<<doublings
	}
	if at < b.blipUntil || o.asked && b.blipUntil != 0 {
		o.waitUntil = clock.Never
	}
	return o
}

// openTime doubles with each failed probe. Unless it was set, it is jittered,
// so that a fleet does not probe in step.
func (b *Breaker) openTime(cfg *Config) time.Duration {
	most := cmp.Or(cfg.MaxOpenFor, cfg.OpenFor, laterOpenFor)
	d := cmp.Or(cfg.OpenFor, firstOpenFor)
	if d > most>>b.reopens {
		d = most
	} else {
		d <<= b.reopens
	}
	if cfg.OpenFor > 0 {
		return d
	}
	if cfg.MaxOpenFor > 0 {
		d = min(d, most/3*2+1)
	}
	return d/2 + b.jitter.Below(d)
}

// await keeps a refused call for as long as the outage may be a blip, or until
// the time that the dependency asked for. Refused at once, a loop would lose all
// of its work in that time. A call that can wait no longer goes ahead, uncounted.
func (b *Breaker) await(ctx context.Context, r steps.Request, refusal error) (_ policy.Permit, waited bool, _ error) {
	o := b.outage.Load()
	if o != nil && (o.waitUntil == 0 || r.Wait == 0) {
		return 0, false, refusal
	}
	start := clock.Now()
	end := b.latestStart(start, r)
	if o != nil && !o.invites(ctx, r, end) {
		return 0, false, refusal
	}
	defer b.waiters.Add(-1)
	if b.waiters.Add(1) > mostWaiters {
		return 0, false, refusal
	}
	for {
		now, wait := clock.Now(), 1+b.jitter.Below(lookEvery)
		switch {
		case o == nil:
		case o.asked:
			wait += max(o.until.Sub(now), 0)
		case now.Add(wait) > start.Add(end.Sub(start)/2):
			return 0, now > start, nil
		}
		if o != nil && !clock.Sleep(ctx, wait) {
			return 0, true, refusal
		}
		permit, err := b.admitWhileNotClosed(r)
		if o = b.outage.Load(); err == nil || o != nil && !o.invites(ctx, r, end) {
			return permit, true, err
		}
		refusal = err
	}
}

// latestStart is when a call must start, to have time for an answer.
func (b *Breaker) latestStart(now clock.Instant, r steps.Request) clock.Instant {
	return now.Add(r.Wait - b.usual.hang() - lookEvery)
}
