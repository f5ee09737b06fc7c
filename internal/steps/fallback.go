package steps

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/seawall-go/seawall/policy"
)

// FallbackUse is embedded in a fallback.Fallback, for seawall.DoOr to set.
type FallbackUse struct {
	// InDoOr says that the call knows of its fallback, and needs no FallbackScope.
	InDoOr bool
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

// A FallbackScope is the context of a function that has a fallback. It tells the
// Pipelines that the function calls, and holds back their reports of a shed call
// until it is known whether the fallback answers.
type FallbackScope struct {
	policy.ShedWatch
	ended atomic.Bool
}

type fallbackKey struct{}

// WithFallback returns a scope that lasts until its End.
func WithFallback(ctx context.Context) *FallbackScope {
	return &FallbackScope{ShedWatch: policy.ShedWatch{Context: ctx}}
}

// End makes the scope an ordinary context, for work that outlives the function.
func (s *FallbackScope) End() { s.ended.Store(true) }

// Value implements [context.Context].
func (s *FallbackScope) Value(key any) any {
	switch {
	case s.ended.Load():
		return s.Context.Value(key)
	case key == (fallbackKey{}):
		return s
	}
	return s.ShedWatch.Value(key)
}
