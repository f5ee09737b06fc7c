package seawallgrpc

import (
	"context"
	"errors"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/policy"
	"github.com/seawall-go/seawall/ratelimit"
)

// Classify marks an error by its status code, and is the default for
// [WithClassifier]. Codes that blame the request are answers: they are not
// retried and do not open a breaker. Unavailable, DeadlineExceeded,
// ResourceExhausted, Internal and Unknown are failures that a retry may cure.
func Classify(err error) error {
	st := statusOf(err)
	switch st.Code() {
	case codes.InvalidArgument, codes.NotFound, codes.AlreadyExists, codes.PermissionDenied, codes.FailedPrecondition,
		codes.Aborted, codes.OutOfRange, codes.Unimplemented, codes.Unauthenticated:
		return policy.Permanent(err)
	case codes.Canceled, codes.DataLoss:
		return policy.NoRetry(err)
	// gRPC tells the rest apart from overload and outage only in words.
	case codes.ResourceExhausted:
		if says(st, "larger than max") {
			return policy.Permanent(err)
		}
	case codes.Internal:
		if says(st, "error while marshaling", "header key ", "empty key in the header") {
			return policy.Permanent(err)
		}
	case codes.Unavailable:
		if says(st, "tls: failed to verify certificate", "does not look like a TLS handshake") {
			return policy.NoRetry(err)
		}
	}
	return err
}

func says(st *status.Status, phrases ...string) bool {
	for _, phrase := range phrases {
		if strings.Contains(st.Message(), phrase) {
			return true
		}
	}
	return false
}

// statusOf returns the status that a gRPC server would send for err.
func statusOf(err error) *status.Status {
	if st, ok := status.FromError(err); ok {
		return st
	}
	return status.FromContextError(err)
}

var timedOut = status.FromContextError(context.DeadlineExceeded)

// explained corrects the code of a call that one of our timeouts ended. Those
// that can be disarmed cancel ctx, which gRPC reports as Canceled.
func explained(ctx context.Context, err error) error {
	if ctx.Err() == nil {
		return err
	}
	if cause := context.Cause(ctx); errors.Is(cause, context.DeadlineExceeded) && statusOf(err).Code() == codes.Canceled {
		return &statusError{timedOut, cause, ""}
	}
	return err
}

// An attemptError is what a Pipeline sees of a failed attempt. Its text goes to
// events and logs, so it leaves out the status message, which can quote the
// request or its metadata.
type attemptError struct {
	err    error
	status *status.Status
	method string // Empty on a server, where the caller chooses it.
	leg    *leg   // Nil on a server.
}

func (e *attemptError) Error() string {
	text := e.status.Code().String()
	if e.method != "" {
		text = e.method + ": " + text
	}
	if e.leg != nil && e.leg.unsent() {
		text += " (not sent)"
	}
	return text
}

func (e *attemptError) GRPCStatus() *status.Status { return e.status }
func (e *attemptError) Unwrap() error              { return e.err }
func (e *attemptError) Timeout() bool              { return e.status.Code() == codes.DeadlineExceeded }
func (e *attemptError) Is(target error) bool {
	return target == context.DeadlineExceeded && e.Timeout()
}

// A statusError gives err a status. Wrapping a status error with fmt.Errorf
// would keep the code, but change the message.
type statusError struct {
	status *status.Status
	err    error
	detail string // What the text of err leaves out.
}

func (e *statusError) Error() string {
	if e.detail == "" {
		return e.err.Error()
	}
	return e.err.Error() + ": " + e.detail
}

func (e *statusError) Unwrap() error { return e.err }

func (e *statusError) GRPCStatus() *status.Status { return e.status }

// endedWith reports whether a context or a timeout stopped a Pipeline's call.
func endedWith(err error) (codes.Code, bool) {
	failure, ok := errors.AsType[*seawall.Error](err)
	switch {
	case !ok || policy.IsShed(failure.Reason):
		return codes.OK, false
	case errors.Is(failure.Reason, context.DeadlineExceeded):
		return codes.DeadlineExceeded, true
	}
	return codes.Canceled, errors.Is(failure.Reason, context.Canceled)
}

// codeOf returns the code for a Pipeline's error that holds no status.
func codeOf(err error) codes.Code {
	if code, ok := endedWith(err); ok {
		return code
	}
	failure, ok := errors.AsType[*seawall.Error](err)
	switch {
	case !ok: // A nil Pipeline, or a bad Option.
		return codes.Internal
	case errors.Is(failure.Reason, ratelimit.ErrLimited):
		return codes.ResourceExhausted
	case !policy.IsShed(failure.Reason): // Chaos.
		if code := status.FromContextError(failure.Err).Code(); code == codes.DeadlineExceeded || code == codes.Canceled {
			return code
		}
	}
	return codes.Unavailable
}
