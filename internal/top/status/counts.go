package status

import (
	"time"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/policy"
)

type counts struct {
	calls, attempts            [policy.Ignored + 1]uint64
	refusals, delays           [policy.ByPace + 1]uint64
	retries, hedges, fallbacks uint64
	refusedRetries             uint64
	tokensAsked, refusedByKey  uint64 // Of the rate limit.
	inFlight                   uint64 // In a traffic, how far it rose.
}

func countsOf(s *seawall.Snapshot) counts {
	c := counts{retries: s.Retries, hedges: s.Hedges, fallbacks: s.Degraded, refusedRetries: s.RefusedRetries}
	for i := range c.calls {
		c.calls[i], c.attempts[i] = s.Calls[policy.Outcome(i)], s.Attempts[policy.Outcome(i)]
	}
	for i := range c.refusals {
		c.refusals[i], c.delays[i] = s.Refusals[policy.Refusal(i)], s.Delays[policy.Refusal(i)]
	}
	if l := s.RateLimit; l != nil {
		c.tokensAsked, c.refusedByKey = l.Asked, l.RefusedByKey
	}
	if b := s.Bulkhead; b != nil {
		c.inFlight = uint64(b.InFlight)
	}
	return c
}

// A traffic is what happened in a span of time.
type traffic struct {
	span time.Duration
	counts
}

func (m mark) after(earlier mark) traffic {
	t := traffic{m.at.Sub(earlier.at), m.counts}
	for i := range t.calls {
		t.calls[i] -= earlier.calls[i]
		t.attempts[i] -= earlier.attempts[i]
	}
	for i := range t.refusals {
		t.refusals[i] -= earlier.refusals[i]
		t.delays[i] -= earlier.delays[i]
	}
	t.retries, t.hedges, t.fallbacks = t.retries-earlier.retries, t.hedges-earlier.hedges, t.fallbacks-earlier.fallbacks
	t.refusedRetries, t.refusedByKey = t.refusedRetries-earlier.refusedRetries, rise(earlier.refusedByKey, t.refusedByKey)
	t.tokensAsked, t.inFlight = rise(earlier.tokensAsked, t.tokensAsked), rise(earlier.inFlight, t.inFlight)
	return t
}

func rise(from, to uint64) uint64 { return to - min(from, to) }

// An ignored call says nothing about the dependency, and is in none of these. An
// expired one counts as failed, and so does one whose retry was refused.

func (c *counts) ended() uint64   { return c.answered() + c.lost() + c.calls[policy.Canceled] }
func (c *counts) lost() uint64    { return c.failed() + c.refused() }
func (c *counts) refused() uint64 { return rise(c.refusedRetries, c.calls[policy.Refused]) }

func (c *counts) answered() uint64 {
	return c.calls[policy.Succeeded] + c.calls[policy.Denied] + c.calls[policy.Conflicted]
}

func (c *counts) failed() uint64 {
	return c.calls[policy.Failed] + c.calls[policy.TimedOut] + c.calls[policy.Expired] + c.attempts[policy.Panicked] + c.refusedRetries
}

func (c *counts) lateAttempts() uint64 {
	return c.attempts[policy.TimedOut] + c.attempts[policy.Expired]
}

func (c *counts) badAttempts() uint64 {
	return c.lateAttempts() + c.attempts[policy.Failed] + c.attempts[policy.Panicked]
}

func (c *counts) fault() string {
	switch {
	case c.badAttempts() == 0:
		return ""
	case 2*c.lateAttempts() > c.badAttempts():
		return stateTimingOut
	}
	return stateFailing
}

func (c *counts) endedAttempts() uint64 {
	return c.badAttempts() + c.attempts[policy.Succeeded] + c.attempts[policy.Denied] + c.attempts[policy.Conflicted] + c.attempts[policy.Refused]
}

// chiefRefuser is NotRefused if the dependency refused the most.
func (c *counts) chiefRefuser() policy.Refusal {
	most, who := c.attempts[policy.Refused], policy.NotRefused
	for by := policy.ByGate; by <= policy.ByBulkhead; by++ {
		if c.refusals[by] > most {
			most, who = c.refusals[by], by
		}
	}
	return who
}
