package seawallgrpc

import (
	"context"
	"errors"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/seawall-go/seawall/internal/sent"
	"github.com/seawall-go/seawall/policy"
)

// ErrOutcomeUnknown is the error of a unary write that was resent and then refused,
// although an earlier copy may have taken effect, and may be the very cause of the
// refusal. Its code is Unknown.
var ErrOutcomeUnknown = errors.New("the outcome is unknown, because an earlier copy of the call may have taken effect")

// unlessUnknown returns err, the judged error of the attempt l, if it is the real answer.
func (u *unary) unlessUnknown(l *leg, err error) error {
	code := statusOf(err).Code()
	if l.unsent() || code == codes.ResourceExhausted {
		u.harmless.Add(1)
		return err
	}
	if u.attempts.Load()-u.harmless.Load() < 2 || !u.safety.firstCopyMayCause(code) ||
		policy.Judge(context.Background(), err).Outcome != policy.Denied { // A classifier may have it retried.
		return err
	}
	st := status.Newf(codes.Unknown, "%v: the resend got %v", ErrOutcomeUnknown, code)
	return sent.Mark(policy.Conflict(&attemptError{ErrOutcomeUnknown, st, u.fullMethod, l}))
}

func (s safety) firstCopyMayCause(code codes.Code) bool {
	switch code {
	case codes.AlreadyExists, codes.Aborted:
		return s == safeToRepeat || s == safeToRace
	case codes.NotFound, codes.FailedPrecondition: // A call that is safe to race may well be a read.
		return s == safeToRepeat
	}
	return false
}
