package seawallgrpc

import (
	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/seawall-go/seawall/internal/top/rpc"
)

// ErrOutcomeUnknown is the error of a unary write that was resent and then refused,
// although an earlier copy may have taken effect, and may be the very cause of the
// refusal. Its code is Unknown.
var ErrOutcomeUnknown = rpc.ErrOutcomeUnknown

// Classify marks an error by its status code, and is the default for
// [WithClassifier]. Codes that blame the request are answers: they are not
// retried and do not open a breaker. Unavailable, DeadlineExceeded,
// ResourceExhausted, Internal and Unknown are failures that a retry may cure,
// unless the call was too large or could not be encoded, which is ignored.
func Classify(err error) error { return library{}.StatusOf(err).Classify(err) }

type library struct{}

func (library) StatusOf(err error) (s rpc.Status) {
	st, hasStatus := status.FromError(err)
	if hasStatus {
		s.Origin = err
	} else {
		st = status.FromContextError(err)
	}
	s.Code, s.Message = rpc.Code(st.Code()), st.Message()
	for _, detail := range st.Details() {
		if info, ok := detail.(*errdetails.RetryInfo); ok {
			s.RetryDelay = info.GetRetryDelay().AsDuration()
		}
	}
	return s
}

func (library) WithStatus(err error, s rpc.Status) error { return &statusError{err, s} }

// A statusError gives an error a status. Wrapping a status error with fmt.Errorf
// would keep the code, but change the message.
type statusError struct {
	error
	status rpc.Status
}

func (e *statusError) Unwrap() error { return e.error }

func (e *statusError) GRPCStatus() *status.Status {
	if e.status.Origin != nil {
		return status.Convert(e.status.Origin)
	}
	return status.New(codes.Code(e.status.Code), e.status.Message)
}
