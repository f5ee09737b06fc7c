package ratelimit

import (
	"context"

	"github.com/seawall-go/seawall/internal/base/check"
	"github.com/seawall-go/seawall/internal/base/clock"
	"github.com/seawall-go/seawall/policy"
)

// Settle replaces the cost of one attempt with what it really used. ctx is the
// call's context, with its [WithCost] and any [WithKey]. Call it during the call or
// after it. Tokens that were not used come back, and those used beyond the cost are
// a debt that later calls wait for.
//
// An attempt is settled once. So Settle does nothing after a call that was refused,
// or whose tokens came back through [Limiter.Release]. A nil Limiter does nothing,
// which suits a Pipeline whose rate limit may be removed.
func (l *Limiter) Settle(ctx context.Context, used int) error {
	if ctx == nil {
		return check.ErrNilContext
	}
	c := charge{cost: costOf(ctx)}
	switch {
	case c.cost == nil:
		return check.Misuse("Settle needs the context that ratelimit.WithCost returned; give the same one to the call")
	case used < 0 || used > mostBurst:
		return check.Misuse("Settle was given %d tokens; use 0 to %d", used, mostBurst)
	case !l.isMade() || !c.cost.settleOne():
		return nil
	}
	hash := l.keys.hashOf(ctx)
	l.mu.Lock()
	defer l.mu.Unlock()
	now := clock.Now()
	if l.config.KeyRate > 0 {
		c.key, _ = l.keys.find(now, hash, &l.config)
	}
	l.adjust(now, c.key, used-c.tokens())
	return nil
}

// Release makes a Limiter a [policy.Gate], and need not be called otherwise. An
// attempt that did not run, which is one that is Refused and has no Latency, gets
// its tokens back. One that the dependency turned away, with a 429, a 503
// or an error marked Shed, RetryAfter or Unsent, gets back all but one: the limit
// must still hold while the dependency refuses everything.
func (l *Limiter) Release(permit policy.Permit, result policy.Result) {
	neverRan := result.Outcome == policy.Refused && result.Latency == 0
	turnedAway := result.Outcome == policy.Refused || result.Unsent || result.Unavailable || result.RetryAfter > 0
	if !turnedAway || result.Answered || permit == oneToken && !neverRan || !l.isMade() {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	c, ok := l.charges.remove(permit)
	if !ok || c.cost != nil && !c.cost.settleOne() {
		return
	}
	back := c.tokens()
	if neverRan {
		l.admitted--
	} else {
		back = max(back-1, 0)
	}
	l.adjust(clock.Now(), c.key, -back)
}

// adjust takes n more tokens, or gives some back. key may be nil.
func (l *Limiter) adjust(now clock.Instant, key *bucket, n int) {
	l.spent += uint64(n)
	if key != nil {
		key.adjust(now, n, refuseKey)
	}
	if l.config.Rate > 0 {
		l.asked += uint64(n)
		l.overall.adjust(now, n, l.refuseOverall)
	}
}

// A charge is what an attempt paid. The zero charge is one token, with no key.
type charge struct {
	cost *cost
	key  *bucket
}

func (c charge) tokens() int {
	if c.cost == nil {
		return 1
	}
	return c.cost.tokens
}

const (
	// oneToken is the permit of the zero charge.
	oneToken policy.Permit = 1
	// mostCharges is how many of the latest charges can be given back.
	mostCharges = 1024
)

// A ledger finds the charge of a permit. It is a ring, so that a success need not
// come back to free its place.
type ledger struct {
	ring  []charge
	count uint64
}

func (g *ledger) add(c charge) policy.Permit {
	if c == (charge{}) {
		return oneToken
	}
	if c.cost != nil {
		c.cost.unsettled.Add(1)
	}
	if len(g.ring) < mostCharges {
		g.ring = append(g.ring, c)
	}
	g.ring[g.count%mostCharges] = c
	g.count++
	return oneToken + policy.Permit(g.count)
}

func (g *ledger) remove(permit policy.Permit) (c charge, ok bool) {
	number := uint64(permit - oneToken - 1)
	if number < g.count && g.count-number <= mostCharges {
		c, g.ring[number%mostCharges] = g.ring[number%mostCharges], charge{}
	}
	return c, c != charge{} || permit == oneToken
}
