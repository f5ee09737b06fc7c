package rpc

import (
	"context"
	"errors"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/policy"
	"github.com/seawall-go/seawall/ratelimit"
)

// An attemptError is what a Pipeline sees of a failed attempt. Its text goes to
// events and logs, so it leaves out the status message, which can quote the
// request or its metadata.
type attemptError struct {
	err    [1]error
	status Status
	method string // Empty on a server, where the caller chooses it.
	leg    Leg    // Nil on a server.
	unsent bool
}

func (e *attemptError) Error() string {
	text := e.status.Code.String()
	if e.method != "" {
		text = e.method + ": " + text
	}
	if e.unsent {
		text += " (not sent)"
	}
	return text
}

// Unwrap returns a list, through which a classifier's [policy.Unsent] is not read.
func (e *attemptError) Unwrap() []error { return e.err[:] }
func (e *attemptError) Timeout() bool   { return e.status.Code == DeadlineExceeded }
func (e *attemptError) Is(target error) bool {
	return target == context.DeadlineExceeded && e.Timeout()
}

// A quotedError adds the status message, for the caller alone.
type quotedError struct {
	error
	message string
}

func (e quotedError) Error() string { return e.error.Error() + ": " + e.message }
func (e quotedError) Unwrap() error { return e.error }

// explained corrects the code of a call that one of our timeouts ended. Those
// that can be disarmed cancel ctx, which the libraries report as Canceled.
func (s *Settings) explained(ctx context.Context, err error) (Status, error) {
	status := s.Library.StatusOf(err)
	if cause := context.Cause(ctx); status.Code == Canceled && errors.Is(cause, context.DeadlineExceeded) {
		return timedOut, s.Library.WithStatus(cause, timedOut)
	}
	return status, err
}

// ForCaller gives the error of a Pipeline, or of one attempt, a status: the last
// attempt's, unless the caller left or time ran out after it. last is nil if no
// attempt of a client ran.
func (s *Settings) ForCaller(err error) (last Leg, _ error) {
	reason, cause := error(nil), err
	failure, isCall := err.(*seawall.Error) //nolint:errorlint // One further in is another Pipeline's.
	if isCall {
		reason, cause = failure.Reason, failure.Err
	}
	status := statusFor(reason)
	switch attempt, ran := errors.AsType[*attemptError](cause); {
	case ran:
		if stopped := status.Code; stopped != DeadlineExceeded && stopped != Canceled || stopped == attempt.status.Code {
			status = attempt.status
		}
		if last = attempt.leg; attempt.status.Message != "" {
			err = quotedError{err, attempt.status.Message}
		}
	case status.Code != OK:
	case isCall: // Chaos failed the attempt.
		if status = statusFor(cause); status.Code == OK {
			status = unavailable
		}
	default: // A nil Pipeline, or a bad Option.
		status = Status{Code: Internal, Message: err.Error()}
	}
	return last, s.Library.WithStatus(err, status)
}

// statusFor returns the status for a refusal or the end of a context, and otherwise OK.
func statusFor(err error) Status {
	switch {
	case errors.Is(err, context.Canceled): // Its cause may be anything, even another call's refusal.
		if errors.Is(err, context.DeadlineExceeded) {
			return timedOut
		}
		return canceled
	case errors.Is(err, ratelimit.ErrLimited):
		return limited
	case policy.IsShed(err):
		return unavailable
	case errors.Is(err, context.DeadlineExceeded):
		return timedOut
	}
	return Status{}
}
