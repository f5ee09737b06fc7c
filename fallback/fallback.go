package fallback

import (
	"context"

	"github.com/seawall-go/seawall/internal/base/clock"
	"github.com/seawall-go/seawall/internal/steps"
	"github.com/seawall-go/seawall/policy"
)

// A Fallback is a source of second-best answers. It is safe for concurrent
// use, and cheap enough to make anew for each call. The zero Fallback is not
// valid, and [Do] refuses it.
type Fallback[T any] struct {
	// One closure, not an interface: when the constructor is inlined, the
	// closure and what it captures stay on the caller's stack. Keep the
	// constructors small enough for that.
	//
	// Asked to answer, it returns a Degraded result, or else only a Cause; its
	// context is then the call's steps.FallbackScope. Asked to look up, it sets
	// Degraded if it has a fresh value.
	handle func(context.Context, request[T]) Result[T]
	// caches is true if handle also takes lookUp, remember and forget.
	caches bool
	// gate is that of Limited, or else a steps.Ungated. It is nil if the Fallback is not valid.
	gate policy.Gate
}

// writes reports whether the call and each of its fallbacks is a write.
func (fb Fallback[T]) writes() bool { return fb.gate == steps.Ungated(true) }

type request[T any] struct {
	op      operation
	cause   error  // For answer: every failure so far.
	value   T      // For remember.
	started ticket // For remember and forget.
}

type operation uint8

const (
	answer operation = iota
	lookUp
	remember
	forget
)

// Value answers with value. Every caller gets the same one, so treat a slice,
// a map or a pointer as read-only.
func Value[T any](value T) Fallback[T] {
	return Fallback[T]{gate: steps.Ungated(false), handle: func(_ context.Context, req request[T]) Result[T] {
		return Result[T]{Value: value, Degraded: true, Cause: req.cause}
	}}
}

// Func answers with what fn returns. fn runs on the caller's context, and only
// while that is live. Its cause matches every failure of the call so far.
//
// In an outage fn gets all of the dependency's traffic. If it does real work,
// use [Limited]. If the call was seawall.AtMostOnce, fn counts as a write too,
// unless it returns an error marked [policy.Unsent].
func Func[T any](fn func(ctx context.Context, cause error) (T, error)) Fallback[T] {
	if fn == nil {
		return Fallback[T]{}
	}
	return Fallback[T]{gate: steps.Ungated(false), handle: func(ctx context.Context, req request[T]) Result[T] {
		return work(ctx, nil, fn, req.cause)
	}}
}

// Limited is like [Func], but fn runs only if gate admits it. The gate is
// usually a bulkhead or a rate limiter that all calls share. A refusal is a
// failure of this fallback, so a [Chain] moves on to the next.
func Limited[T any](gate policy.Gate, fn func(ctx context.Context, cause error) (T, error)) (fb Fallback[T]) {
	if fn == nil {
		return
	}
	return Fallback[T]{gate: gate, handle: func(ctx context.Context, req request[T]) Result[T] {
		return work(ctx, gate, fn, req.cause)
	}}
}

// work runs fn, behind gate if there is one.
func work[T any](ctx context.Context, gate policy.Gate, fn func(context.Context, error) (T, error), cause error) Result[T] {
	if ctx.Err() != nil || clock.Left(ctx) <= 0 {
		return Result[T]{Cause: cause}
	}
	value, err := runStep(ctx, func(ctx context.Context) (T, error) {
		if gate == nil {
			return fn(ctx, cause)
		}
		return runBehind(ctx, gate, fn, cause)
	})
	if err != nil {
		return Result[T]{Cause: &failedError{err, cause}}
	}
	return Result[T]{Value: value, Degraded: true, Cause: cause}
}

func runBehind[T any](ctx context.Context, gate policy.Gate, fn func(context.Context, error) (T, error), cause error) (value T, err error) {
	permit, err := gate.Acquire(ctx)
	if err != nil {
		return value, policy.Unsent(policy.Shed(err))
	}
	result, start := policy.Result{Outcome: policy.Panicked}, clock.Now()
	defer func() {
		result.Latency = clock.Latency(start)
		gate.Release(permit, result)
	}()
	value, err = fn(ctx, cause)
	result = policy.Judge(ctx, err)
	return value, err
}

// Chain answers with the first of fallbacks that can. It stops early if the
// caller cancels, if one of them may have written, or if one returns an error marked
// [policy.Permanent] or [policy.Ignore], which no fallback may hide. Every cache in
// it learns from a successful call, and can save a call, wherever it stands.
func Chain[T any](fallbacks ...Fallback[T]) (chain Fallback[T]) {
	for _, fb := range fallbacks {
		if fb.gate == nil {
			return fb
		}
		chain.caches = chain.caches || fb.caches
		chain.gate = steps.Ungated(chain.writes() || fb.writes())
	}
	if len(fallbacks) > 0 {
		chain.handle = func(ctx context.Context, req request[T]) Result[T] { return handleAll(ctx, fallbacks, req) }
	}
	return chain
}

func handleAll[T any](ctx context.Context, fallbacks []Fallback[T], req request[T]) Result[T] {
	for _, fb := range fallbacks {
		if req.op != answer {
			if fb.caches {
				if fresh := fb.handle(ctx, req); fresh.Degraded {
					return fresh
				}
			}
			continue
		}
		result := fb.handle(ctx, req)
		if result.Degraded {
			return result
		}
		if mayGoOn, _ := mayFallBack(ctx, result.Cause); !mayGoOn {
			return result
		}
		req.cause = result.Cause
	}
	return Result[T]{Cause: req.cause}
}

// A failedError is a fallback's error, with the failures that led to it.
type failedError struct{ err, cause error }

func (e *failedError) Error() string { return e.cause.Error() + "; fallback: " + e.err.Error() }

// Unwrap puts the latest failure first, so that errors.As finds the last
// provider that was tried, and its answer outranks an earlier refusal.
func (e *failedError) Unwrap() []error { return []error{e.err, e.cause} }
