package rpc

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/internal/base/sent"
	"github.com/seawall-go/seawall/internal/steps"
	"github.com/seawall-go/seawall/internal/top/oauth"
	"github.com/seawall-go/seawall/policy"
)

// ErrOutcomeUnknown is the error of a write whose resend was refused, perhaps because of its first copy.
var ErrOutcomeUnknown = errors.New("the outcome is unknown, because an earlier copy of the call may have taken effect")

// A Call is what the attempts of a client's call share.
type Call struct {
	Settings
	attempts, unsent atomic.Int64
}

// A Leg is what the library reports of one attempt, which failed with err.
type Leg interface {
	// Unsent reports whether the attempt provably never left. No status code proves that.
	Unsent(err error) bool
	// Trailer returns what the server sent under a key, which is in lower case.
	Trailer(err error, key string) []string
}

// Options returns what to give the Pipeline.
func (c *Call) Options() (opts [3]seawall.CallOption) {
	opts[0], opts[1] = seawall.Route(c.FullMethod), seawall.WithTimeout(c.Timeout)
	if c.Safety == AtMostOnce {
		opts[2] = seawall.AtMostOnce()
	}
	return opts
}

// Begin comes before each attempt, and returns how many came before it.
func (c *Call) Begin() (previous int64) { return c.attempts.Add(1) - 1 }

// judged returns the error of the attempt l with its marks.
func (c *Call) judged(ctx context.Context, l Leg, err error) (*attemptError, error) {
	e := &attemptError{method: c.FullMethod, leg: l, unsent: l.Unsent(err)}
	e.status, err = c.explained(ctx, err)
	switch {
	case !e.unsent: // Permanent stays outermost: an answer is one, whatever else was shed.
		err = c.classified(withTrailer(err, e.status, l), e.status)
	case oauth.IsRefusedGrant(e.status.Message):
		err = policy.Ignore(err)
	case e.status.Code == Unauthenticated: // Our own credentials failed, so this is no answer.
		err = policy.NoRetry(err)
	default:
		err = c.classified(err, e.status)
	}
	switch e.err[0] = err; {
	case e.unsent:
		return e, policy.Unsent(e)
	case c.Safety == AtMostOnce:
		return e, policy.NoRetry(e)
	case e.status.Code == Unavailable:
		return e, steps.Unavailable(e)
	}
	return e, e
}

// Failed returns what to give the Pipeline for the attempt l of a unary call.
func (c *Call) Failed(ctx context.Context, l Leg, err error) error {
	e, err := c.judged(ctx, l, err)
	if e.unsent {
		c.unsent.Add(1)
		return err
	}
	if c.attempts.Load()-c.unsent.Load() < 2 || !c.Safety.firstCopyMayCause(e.status.Code) ||
		policy.Judge(context.Background(), err).Outcome != policy.Denied { // A classifier may have it retried.
		return err
	}
	_, _ = sent.Begin(ctx) // It fails only if another write has told the same attempts.
	e.status = Status{Code: Unknown, Message: fmt.Sprintf("%v: the resend got %v", ErrOutcomeUnknown, e.status.Code)}
	e.err[0] = c.Library.WithStatus(ErrOutcomeUnknown, e.status)
	return policy.NoRetry(policy.Conflict(e))
}

func (s Safety) firstCopyMayCause(code Code) bool {
	switch code {
	case AlreadyExists, Aborted:
		return s == SafeToRepeat || s == SafeToRace
	case NotFound, FailedPrecondition: // A call that is safe to race may well be a read.
		return s == SafeToRepeat
	}
	return false
}
