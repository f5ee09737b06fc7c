package seawall

import (
	"context"

	"github.com/seawall-go/seawall/internal/base/sent"
	"github.com/seawall-go/seawall/internal/steps"
	"github.com/seawall-go/seawall/policy"
)

// ErrMaybeSent is why a call was not repeated and no fallback answered it: it made
// a write that may have taken effect. A write is an [AtMostOnce] call, a commit, or
// a request that an adapter would not resend. Ask the dependency what happened
// before you send it again.
var ErrMaybeSent = steps.ErrMaybeSent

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
	if c.hasFallback { // The fallback's Scope holds this call alone, so it saves an allocation.
		if scope := sent.Nearest(a.ctx); !scope.MayHaveWritten() {
			a.writes.inside = scope
		}
	}
	if c.atMostOnce {
		var err error
		if a.writes.own, err = sent.Begin(a.ctx); err != nil {
			return a.abandon(policy.Ignored, policy.Ignore(err))
		}
	}
	if a.writes.inside == nil && (c.retries && c.maxAttempts > 1 || c.waits) {
		a.writes.inside = &sent.Scope{Context: a.ctx}
		a.ctx = a.writes.inside
	}
	return true
}

// judgeWrites forbids the retry of a failed attempt that may have written.
func (c *call) judgeWrites(a *attempt) {
	switch {
	case a.result.Unsent:
		a.writes.own.Undo()
	case c.atMostOnce:
		a.result.NoRetry = true
	}
	if a.writes.inside.MayHaveWritten() {
		if !a.result.NoRetry && a.result.Outcome != policy.Denied {
			a.err = steps.AfterWrite(a.err)
		}
		a.result.Unsent, a.result.NoRetry = false, true
	}
}

// Is matches [ErrMaybeSent] if the call was AtMostOnce, may have arrived and has no answer.
func (e *Error) Is(target error) bool {
	switch target {
	case ErrMaybeSent:
		return e.AtMostOnce && e.MaybeSent && policy.Judge(context.Background(), e.Err).Outcome != policy.Denied
	case steps.ErrAtMostOnce:
		return e.AtMostOnce
	}
	return false
}
