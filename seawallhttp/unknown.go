package seawallhttp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/internal/base/sent"
	"github.com/seawall-go/seawall/policy"
)

// ErrOutcomeUnknown is the error of a write that may have taken effect: one with an
// idempotency key that got no final answer, or one whose resend was refused, perhaps
// because of its first copy. Ask the dependency what happened before you report a failure.
var ErrOutcomeUnknown = errors.New("the outcome is unknown, because a copy of the request may have taken effect")

// A first copy that outlasted its attempt needs more than the usual backoff to finish.
const waitForFirstCopy = time.Second

// unknownOutcome returns the error that takes the place of x's failed response,
// or nil if that response is the real answer.
func (c *call) unknownOutcome(x *exchange) error {
	if c.safety == atMostOnce || onlyReads(c.req) {
		return nil
	}
	_, keyed := idempotencyKey(&x.req)
	if c.attempts.Load()-c.harmless.Load() < 2 && !x.progress.resent.Load() {
		return nil
	}
	var unsettled, mayPass bool
	switch x.resp.StatusCode {
	case http.StatusConflict, http.StatusLocked, http.StatusTooEarly:
		// With a key, the server has the real answer once the first copy is done.
		unsettled, mayPass = true, keyed
	case http.StatusPreconditionFailed:
		unsettled = true
	case http.StatusNotFound, http.StatusGone:
		unsettled = c.req.Method == http.MethodDelete
	// The server did not look at the key, and a caller told no would try a new one.
	case http.StatusUnauthorized, http.StatusForbidden:
		unsettled = keyed
	case http.StatusTooManyRequests:
		unsettled, mayPass = keyed, true
	}
	if !unsettled {
		return nil
	}
	// The status is only text, so that no caller takes it for the answer.
	err := policy.Conflict(fmt.Errorf("%w: the resend got %s", ErrOutcomeUnknown, (&ResponseError{x.resp.StatusCode}).Error()))
	if !mayPass || retryAdvice(x.resp.Header) == "false" || isShed(x.resp.Header) {
		return policy.NoRetry(err)
	}
	return policy.RetryAfter(err, cmp.Or(waitAskedBy(x.resp), waitForFirstCopy))
}

// afterWrite makes failed the error of an AtMostOnce call that may have arrived.
// It takes a copy, since observers have the original.
func (c *call) afterWrite(failed seawall.Error, keyed bool) error {
	if errors.Is(failed.Err, ErrOutcomeUnknown) {
		_, _ = sent.Begin(c.req.Context()) // It fails only if a rival attempt has written, which stops as much.
	} else if keyed && failed.Err != nil && c.attempts.Load() > c.harmless.Load() && !isAnswerOrOwnFault(failed.Err) {
		failed.Err = fmt.Errorf("%w: %w", ErrOutcomeUnknown, failed.Err)
	}
	failed.AtMostOnce, failed.MaybeSent, failed.Err = true, true, policy.NoRetry(failed.Err)
	return &failed
}

func isAnswerOrOwnFault(err error) bool {
	return policy.Judge(context.Background(), err).Outcome == policy.Denied || isCallersFault(err)
}
