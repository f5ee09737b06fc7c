package ratelimit

import (
	"time"

	"github.com/seawall-go/seawall/internal/clock"
)

// tokens is the arithmetic of a token bucket. Unlike a rate.Limiter from x/time, it
// takes no second lock, and can go into any debt.
type tokens struct {
	perSecond float64
	burst     int
	count     float64 // As of counted. It is negative in debt.
	counted   clock.Instant
	// No token is due before emptyUntil, so a flood is refused without arithmetic.
	emptyUntil clock.Instant
}

// at returns how many tokens there are at now.
func (t *tokens) at(now clock.Instant) float64 {
	gained := float64(max(now.Sub(t.counted), 0)) * t.perSecond / float64(time.Second)
	if count := t.count + gained; count < float64(t.burst) {
		return count
	}
	return float64(t.burst)
}

// change adds n tokens, or takes them if n is negative.
func (t *tokens) change(now clock.Instant, n int) {
	t.count, t.counted, t.emptyUntil = t.at(now)+float64(n), now, 0
}

// take spends cost tokens and returns zero, or returns how long it is until it could.
func (t *tokens) take(now clock.Instant, cost int) time.Duration {
	if cost == 1 && now < t.emptyUntil {
		return t.emptyUntil.Sub(now)
	}
	wait := t.timeUntil(now, cost)
	if wait == 0 {
		t.change(now, -cost)
	} else if cost == 1 {
		t.emptyUntil = now.Add(wait)
	}
	return wait
}

// timeFor returns how long it takes to gain n tokens.
func (t *tokens) timeFor(n float64) time.Duration {
	if n <= 0 {
		return 0
	}
	nanoseconds := n / t.perSecond * float64(time.Second)
	if nanoseconds >= float64(clock.Forever) {
		return clock.Forever
	}
	return time.Duration(nanoseconds)
}

// timeUntil returns how long it is until there are n tokens, or a whole burst.
func (t *tokens) timeUntil(now clock.Instant, n int) time.Duration {
	return t.timeFor(t.needs(n) - t.at(now))
}

func (t *tokens) needs(cost int) float64 { return float64(min(cost, t.burst)) }
