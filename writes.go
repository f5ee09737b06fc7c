package seawall

import (
	"github.com/seawall-go/seawall/internal/sent"
	"github.com/seawall-go/seawall/policy"
)

// writes is what an attempt knows of writes that may have taken effect.
type writes struct {
	own    sent.Write  // An AtMostOnce attempt is itself a write.
	inside *sent.Scope // Nil unless the attempt could be repeated.
}

// watchWrites runs once a is admitted, and reports whether it may start.
func (c *call) watchWrites(a *attempt) bool {
	if c.inbound {
		return true
	}
	if c.atMostOnce {
		var err error
		if a.writes.own, err = sent.Begin(a.ctx); err != nil {
			return a.abandon(policy.Ignored, policy.Ignore(err))
		}
	}
	if c.retrier != nil && c.maxAttempts > 1 {
		a.writes.inside = &sent.Scope{Context: a.ctx}
		a.ctx = a.writes.inside
	}
	return true
}

// judgeWrites forbids the retry of a failed attempt that may have written.
func (c *call) judgeWrites(a *attempt) {
	if a.writes.inside.MayHaveWritten() {
		a.result.Unsent, a.result.NoRetry = false, true
	}
	if a.result.Unsent {
		a.writes.own.Undo()
	} else if c.atMostOnce {
		a.result.NoRetry = true
	}
}
