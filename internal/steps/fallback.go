package steps

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/seawall-go/seawall/internal/base/sent"
	"github.com/seawall-go/seawall/policy"
)

// Ungated is the gate of a fallback that needs none. It is true if the call and each of its
// fallbacks is a write, which is how seawall.Failover says so.
type Ungated bool

// Acquire implements [policy.Gate].
func (Ungated) Acquire(context.Context) (policy.Permit, error) { return 0, nil }

// Release implements [policy.Gate].
func (Ungated) Release(policy.Permit, policy.Result) {}

type pipelineError interface {
	error
	Holder[Pipeline]
}

// Degraded counts a fallback's answer in the Pipeline that returned failure, if one did.
func Degraded(ctx context.Context, failure, cause error, age time.Duration) {
	if failed, ok := errors.AsType[pipelineError](failure); ok && Of(failed) != nil {
		Of(failed).Degraded(ctx, cause, age)
	}
}

// ErrMaybeSent is seawall.ErrMaybeSent.
var ErrMaybeSent = policy.NoRetry(errors.New("a write may already have taken effect"))

// ErrAtMostOnce matches a Pipeline's error whose AtMostOnce is set. Package fallback cannot name its type.
var ErrAtMostOnce = errors.New("at most once")

// AfterWrite makes err say, once, why nothing further was tried.
func AfterWrite(err error) error {
	if _, saysSo := errors.AsType[*afterWriteError](err); saysSo {
		return err
	}
	return &afterWriteError{err}
}

type afterWriteError struct{ err error }

func (e *afterWriteError) Error() string {
	return e.err.Error() + "; stopped, because " + ErrMaybeSent.Error()
}

func (e *afterWriteError) Unwrap() []error { return []error{e.err, ErrMaybeSent} }

// A FallbackScope is the context of a function and of its fallbacks. It hears of
// their writes, and holds back their reports of a shed call until it is known
// whether a fallback answers.
type FallbackScope struct {
	policy.ShedWatch
	Writes     sent.Scope
	Step       sent.Write // The function or fallback that is running, if that is a write.
	AtMostOnce bool       // Each fallback that does work is a write.
	// Offered says that seawall.DoOr made the scope, for fallback.Do to take as its own.
	Offered bool
	ended   atomic.Bool
}

// WithFallback returns a scope that lasts until its End.
func WithFallback(ctx context.Context) *FallbackScope {
	s := &FallbackScope{Writes: sent.Scope{Context: ctx}}
	s.Context = &s.Writes
	return s
}

// IsAtMostOnce reports whether ctx was given to a fallback of a write.
func IsAtMostOnce(ctx context.Context) bool {
	s, ok := ctx.(*FallbackScope)
	return ok && s.AtMostOnce
}

// SentNothing takes back the write of the step that was given ctx, if it is one. A
// Pipeline's error does not prove that much, since the step may have done more than that call.
func SentNothing(ctx context.Context) {
	if s, ok := ctx.(*FallbackScope); ok {
		s.Step.Undo()
		s.Step = sent.Write{}
	}
}

// End makes the scope an ordinary context, for work that outlives the function.
func (s *FallbackScope) End() { s.ended.Store(true) }

// Value implements [context.Context].
func (s *FallbackScope) Value(key any) any {
	if s.ended.Load() {
		return s.Context.Value(key)
	}
	return s.ShedWatch.Value(key)
}
