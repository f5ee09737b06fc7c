package status

import (
	"time"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/policy"
)

type counts struct {
	calls, attempts            [policy.Ignored + 1]uint64
	refusals                   [policy.ByBulkhead + 1]uint64
	retries, hedges, fallbacks uint64
	refusedRetries             uint64
}

func countsOf(s *seawall.Snapshot) counts {
	c := counts{retries: s.Retries, hedges: s.Hedges, fallbacks: s.Degraded, refusedRetries: s.RefusedRetries}
	for i := range c.calls {
		c.calls[i], c.attempts[i] = s.Calls[policy.Outcome(i)], s.Attempts[policy.Outcome(i)]
	}
	for i := range c.refusals {
		c.refusals[i] = s.Refusals[policy.Refusal(i)]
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
	}
	t.retries -= earlier.retries
	t.hedges -= earlier.hedges
	t.fallbacks -= earlier.fallbacks
	t.refusedRetries -= earlier.refusedRetries
	return t
}

// A cancelled or ignored call says nothing about the dependency, and is in none of
// these. An expired one counts as failed: it is how a hang looks to a hurried caller.
// So does one that was sent, and whose retry was refused.

func (c *counts) ended() uint64 { return c.answered() + c.failed() + c.refused() }
func (c *counts) refused() uint64 {
	return c.calls[policy.Refused] - min(c.refusedRetries, c.calls[policy.Refused])
}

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
