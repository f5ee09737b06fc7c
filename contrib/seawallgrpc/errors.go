package seawallgrpc

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/policy"
	"github.com/seawall-go/seawall/ratelimit"
)

// A status travels to other services, so ours name no Pipeline and give no
// reason. The error's text does.
var (
	unavailable = status.New(codes.Unavailable, "the call cannot be taken now")
	limited     = status.New(codes.ResourceExhausted, "rate limit exceeded")
	timedOut    = status.FromContextError(context.DeadlineExceeded)
	canceled    = status.FromContextError(context.Canceled)
)

// Classify marks an error by its status code, and is the default for
// [WithClassifier]. Codes that blame the request are answers: they are not
// retried and do not open a breaker. Unavailable, DeadlineExceeded,
// ResourceExhausted, Internal and Unknown are failures that a retry may cure,
// unless the call was too large or could not be encoded, which is ignored.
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
		if says(st, tooLarge...) {
			return policy.Ignore(err)
		}
	case codes.Internal:
		if says(st, "grpc: error while marshaling", `header key "`, "empty key in the header") || says(st, tooLarge...) {
			return policy.Ignore(err)
		}
	case codes.Unavailable:
		if says(st, "tls: failed to verify certificate", "does not look like a TLS handshake") {
			return policy.NoRetry(err)
		}
	}
	return err
}

// How the implementations of gRPC say that a message or its metadata is too large.
var tooLarge = []string{
	"larger than max", "message too large", "message exceeds maximum size",
	"header list size", "metadata size exceeds", "FRAME_SIZE_ERROR",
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

// forCaller gives the error of a Pipeline, or of one attempt, a status: the last
// attempt's, unless the caller left or time ran out after it. last is nil if no
// attempt of a client ran.
func forCaller(err error) (last *leg, _ error) {
	result, reason, cause := &statusError{err: err}, error(nil), err
	failure, isCall := err.(*seawall.Error) //nolint:errorlint // One further in is another Pipeline's.
	if isCall {
		reason, cause = failure.Reason, failure.Err
	}
	if attempt, ok := errors.AsType[*attemptError](cause); ok {
		last, result.status, result.detail = attempt.leg, attempt.status, attempt.status.Message()
	}
	switch stopped := statusFor(reason); {
	case result.status != nil:
		if (stopped == timedOut || stopped == canceled) && stopped.Code() != result.status.Code() {
			result.status = stopped
		}
	case stopped != nil:
		result.status = stopped
	case isCall: // Chaos failed the attempt.
		result.status = cmp.Or(statusFor(cause), unavailable)
	default: // A nil Pipeline, or a bad Option.
		result.status = status.New(codes.Internal, err.Error())
	}
	return last, result
}

// statusFor returns the status for a refusal or the end of a context, or nil.
func statusFor(err error) *status.Status {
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
	return nil
}
