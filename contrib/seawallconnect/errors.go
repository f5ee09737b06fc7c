package seawallconnect

import (
	"context"
	"errors"

	"connectrpc.com/connect"
	"google.golang.org/genproto/googleapis/rpc/errdetails"

	"github.com/seawall-go/seawall/internal/top/rpc"
)

// ErrOutcomeUnknown is the error of a unary write that was resent and then refused,
// although an earlier copy may have taken effect, and may be the very cause of the
// refusal. Its code is Unknown.
var ErrOutcomeUnknown = rpc.ErrOutcomeUnknown

// Classify marks an error by its code, and is the default for [WithClassifier].
// Codes that blame the request are answers, as is "not modified": they are not
// retried and do not open a breaker. Unavailable, DeadlineExceeded,
// ResourceExhausted, Internal and Unknown are failures that a retry may cure,
// unless the call was too large or could not be encoded, which is ignored.
func Classify(err error) error { return library{}.StatusOf(err).Classify(err) }

type library struct{}

func (library) StatusOf(err error) rpc.Status {
	coded, _ := errors.AsType[*connect.Error](err)
	switch {
	case connect.IsNotModifiedError(err):
		return rpc.Status{Code: rpc.OK, Origin: coded}
	case coded != nil:
		s := rpc.Status{Code: rpc.Code(coded.Code()), Message: coded.Message(), Origin: coded}
		for _, detail := range coded.Details() {
			value, _ := detail.Value()
			if info, ok := value.(*errdetails.RetryInfo); ok {
				s.RetryDelay = info.GetRetryDelay().AsDuration()
			}
		}
		return s
	case errors.Is(err, context.Canceled):
		return rpc.Status{Code: rpc.Canceled}
	case errors.Is(err, context.DeadlineExceeded):
		return rpc.Status{Code: rpc.DeadlineExceeded}
	}
	return rpc.Status{Code: rpc.Unknown}
}

func (library) WithStatus(err error, s rpc.Status) error {
	coded, isOriginal := s.Origin.(*connect.Error) //nolint:errorlint // StatusOf has unwrapped it.
	if !isOriginal {
		coded = connect.NewError(connect.Code(s.Code), errors.New(s.Message))
	}
	return &statusError{err, coded}
}

// A statusError gives an error a code. To wrap it in a [connect.Error] would
// change the message, and send the name of a Pipeline to other services.
type statusError struct {
	error
	coded *connect.Error
}

func (e *statusError) Unwrap() error { return e.error }

func (e *statusError) As(target any) bool {
	coded, ok := target.(**connect.Error)
	if ok {
		*coded = e.coded
	}
	return ok
}
