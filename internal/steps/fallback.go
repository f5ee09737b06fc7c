package steps

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/seawall-go/seawall/internal/base/sent"
	"github.com/seawall-go/seawall/policy"
)

// FallbackUse is embedded in a fallback.Fallback, for the root package to set.
type FallbackUse struct {
	// InDoOr says that the call is a Pipeline's, which counts it even if its caller has left.
	InDoOr bool
	// AtMostOnce says that the call and each of its fallbacks is a write.
	AtMostOnce bool
}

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

// A Pipeline's error matches these if it has the fields AtMostOnce and MaybeSent.
// Package fallback cannot name its type.
var (
	ErrAtMostOnce = errors.New("at most once")
	ErrReached    = errors.New("reached the dependency")
)

// IsUnsent reports whether err proves that its call never reached a dependency.
func IsUnsent(ctx context.Context, err error) bool {
	_, isPipelines := errors.AsType[pipelineError](err)
	return isPipelines && !errors.Is(err, ErrReached) || policy.Judge(ctx, err).Unsent
}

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
	AtMostOnce bool // Each fallback that does work is a write.
	ended      atomic.Bool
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

// End makes the scope an ordinary context, for work that outlives the function.
func (s *FallbackScope) End() { s.ended.Store(true) }

// Value implements [context.Context].
func (s *FallbackScope) Value(key any) any {
	if s.ended.Load() {
		return s.Context.Value(key)
	}
	return s.ShedWatch.Value(key)
}
