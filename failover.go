package seawall

import (
	"context"
	"errors"
	"slices"

	"github.com/seawall-go/seawall/fallback"
	"github.com/seawall-go/seawall/internal/sent"
	"github.com/seawall-go/seawall/policy"
)

// ErrMaybeSent is why an [AtMostOnce] call did not fail over. It may have taken
// effect, so ask the provider that was tried before you send it anywhere again.
var ErrMaybeSent = policy.NoRetry(errors.New("no failover, because the call may already have taken effect"))

// Failover returns a fallback that calls another provider, behind that
// provider's own Pipeline. For more than one, use [fallback.Chain].
//
// An [AtMostOnce] call fails over only if no attempt, at any provider so far,
// can have been sent; otherwise this fallback fails with [ErrMaybeSent]. The
// call stays AtMostOnce at p, whether or not opts say so. Other options of the
// first call do not carry over.
func Failover[T any](p *Pipeline, fn func(context.Context) (T, error), opts ...CallOption) fallback.Fallback[T] {
	if p == nil || fn == nil {
		return fallback.Fallback[T]{}
	}
	return fallback.Func(func(ctx context.Context, cause error) (T, error) { return failOver(ctx, cause, p, fn, opts) })
}

func failOver[T any](ctx context.Context, cause error, p *Pipeline, fn func(context.Context) (T, error), opts []CallOption) (value T, err error) {
	if wasAtMostOnce(ctx, cause) || slices.ContainsFunc(opts, isAtMostOnce) {
		if maybeSent(ctx, cause) {
			return value, ErrMaybeSent
		}
		opts = append([]CallOption{AtMostOnce()}, opts...)
	}
	return do(ctx, &call{isFallback: true}, p, fn, opts)
}

func isAtMostOnce(option CallOption) bool { return option.traits.atMostOnce }

// wasAtMostOnce reports whether any call in cause was AtMostOnce, even one in a
// Pipeline further in, or one that an earlier failover declined to make.
func wasAtMostOnce(ctx context.Context, cause error) bool {
	if _, ok := errors.AsType[*Error](cause); !ok {
		// No Pipeline says whether NoRetry means useless or unsafe, so assume unsafe.
		return policy.Judge(ctx, cause).NoRetry
	}
	return holdsAtMostOnce(cause) || errors.Is(cause, ErrMaybeSent)
}

// holdsAtMostOnce looks at every Error, where errors.As would stop at the first.
//
//nolint:errorlint // This is the walk.
func holdsAtMostOnce(err error) bool {
	if failed, ok := err.(*Error); ok && failed.AtMostOnce || sent.IsMark(err) {
		return true
	}
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		return slices.ContainsFunc(joined.Unwrap(), holdsAtMostOnce)
	}
	return err != nil && holdsAtMostOnce(errors.Unwrap(err))
}

// maybeSent is false only if every failure in err is proved to be unsent.
//
//nolint:errorlint // This is the walk.
func maybeSent(ctx context.Context, err error) bool {
	if policy.Judge(ctx, err).Unsent {
		return false
	}
	for ; err != nil; err = errors.Unwrap(err) {
		switch e := err.(type) {
		case *Error:
			return e.MaybeSent
		case interface{ Unwrap() []error }:
			return slices.ContainsFunc(e.Unwrap(), func(branch error) bool { return maybeSent(ctx, branch) })
		}
	}
	return true
}
