package fallback

import (
	"context"
	"errors"
	"log/slog"
	"runtime/debug"
	"sync"

	"github.com/seawall-go/seawall/internal/base/check"
	"github.com/seawall-go/seawall/internal/base/clock"
	"github.com/seawall-go/seawall/internal/base/sent"
	"github.com/seawall-go/seawall/internal/steps"
	"github.com/seawall-go/seawall/policy"
)

// A Group lets concurrent calls for one key share one fetch. Put it outside a
// Pipeline, so that a shared fetch takes one permit and counts as one call.
//
// The zero Group is ready to use. It is safe for concurrent use, and must not
// be copied after that.
type Group[K comparable, V any] struct {
	mu      sync.Mutex
	flights map[K]*flight[V]
}

type flight[V any] struct {
	started ticket
	// openUntil is the first caller's deadline. Without it, a stream of
	// newcomers would keep a hung fetch alive, and its key dead, for good.
	openUntil clock.Instant
	cancel    context.CancelCauseFunc
	waiters   int // Guarded by Group.mu, as is the closing of done.
	done      chan struct{}
	// Every caller hears of the fetch's writes. The race is between a first write
	// and the last caller's leaving.
	writes sent.Scope
	race   sent.Race

	value    V
	err      error
	panicked *policy.PanicError
}

var errGoexit = policy.NoRetry(errors.New("seawall: a shared fetch called runtime.Goexit"))

// Do returns the result of the fetch in flight for key, or starts fn as that
// fetch. Every caller gets the same value, so treat it as read-only.
//
// fn runs on its own goroutine. Its context has the first caller's values, but
// no deadline, and ends when every caller has given up; so give fn a timeout of
// its own. Each caller returns when its own context ends. A fetch takes no new
// callers once the first caller's deadline has passed.
//
// If fn panics, each caller panics with a [*policy.PanicError]. If none is left, the
// panic is logged with [slog.Default].
func (g *Group[K, V]) Do(ctx context.Context, key K, fn func(context.Context) (V, error)) (value V, err error) {
	if err := check.Call(ctx, fn == nil); err != nil {
		return value, err
	}
	value, err = g.wait(ctx, key, g.join(ctx, key, fn))
	if policy.IsShed(err) {
		policy.ReportShed(ctx) // The fetch could tell only its first caller.
	}
	return value, err
}

// DoOr is [Group.Do] with a fallback, which each caller runs for itself. Prefer
// it to wrapping Group.Do in [Do]: it tells a [Cache] when the fetch started,
// not when the caller joined, so a late joiner cannot revive a forgotten key.
func (g *Group[K, V]) DoOr(ctx context.Context, key K, fn func(context.Context) (V, error), fb Fallback[V]) (Result[V], error) {
	if err := checkCall(ctx, fn == nil, fb); err != nil {
		return Result[V]{}, err
	}
	var started ticket
	return fb.guard(ctx, func(ctx context.Context) (V, error) {
		// The fetch may outlive this caller, so it gets a scope that does not end. Each
		// caller reports a shed fetch for itself.
		f := g.join(steps.WithFallback(ctx), key, fn)
		started = f.started
		return g.wait(ctx, key, f)
	}, &started)
}

// Forget makes the next call for key start a new fetch. Use it after a write,
// so that later readers do not share a read which began before it.
func (g *Group[K, V]) Forget(key K) {
	g.mu.Lock()
	defer g.mu.Unlock()
	delete(g.flights, key)
}

func (g *Group[K, V]) join(ctx context.Context, key K, fn func(context.Context) (V, error)) *flight[V] {
	g.mu.Lock()
	defer g.mu.Unlock()
	if f := g.flights[key]; f != nil && (f.openUntil == clock.Never || clock.Now() < f.openUntil) {
		f.waiters++
		return f
	}
	f := &flight[V]{started: nextTicket(), openUntil: clock.Never, waiters: 1, done: make(chan struct{})}
	f.writes.Context, f.cancel = context.WithCancelCause(context.WithoutCancel(ctx))
	f.writes.Race = &f.race
	if deadline, ok := ctx.Deadline(); ok {
		f.openUntil = clock.At(deadline)
	}
	if g.flights == nil {
		g.flights = make(map[K]*flight[V])
	}
	if findable(key) {
		g.flights[key] = f
	}
	go g.fetch(&f.writes, key, f, fn)
	return f
}

func (g *Group[K, V]) fetch(ctx context.Context, key K, f *flight[V], fn func(context.Context) (V, error)) {
	defer func() {
		if value := recover(); value != nil {
			f.panicked = &policy.PanicError{Value: value, Stack: debug.Stack()}
		}
		f.cancel(nil)
		g.mu.Lock()
		g.remove(key, f)
		unheard := f.waiters == 0
		close(f.done)
		g.mu.Unlock()
		if unheard && f.panicked != nil {
			slog.ErrorContext(ctx, "seawall: a shared fetch panicked after its callers left", "error", f.panicked)
		}
	}()
	f.err = errGoexit // Stays only if fn does not return.
	f.value, f.err = fn(ctx)
}

func (g *Group[K, V]) wait(ctx context.Context, key K, f *flight[V]) (value V, err error) {
	defer func() {
		if f.mayHaveWritten() {
			_, _ = sent.Begin(ctx) // It fails only if this caller's result is not wanted.
		}
	}()
	select {
	case <-f.done:
	case <-ctx.Done():
		if err := check.Ended(ctx); g.leave(key, f, err) {
			return value, err
		}
	}
	if f.panicked != nil {
		panic(f.panicked)
	}
	return f.value, f.err
}

// nobody wins the race of a fetch that every caller has left, so that it writes no more.
var nobody = new(sent.Scope)

func (f *flight[V]) mayHaveWritten() bool {
	select {
	case <-f.done:
		return f.writes.MayHaveWritten()
	default:
		return f.race.Writer() == &f.writes
	}
}

// leave gives up on f, and reports false if f has finished after all.
func (g *Group[K, V]) leave(key K, f *flight[V], why error) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	select {
	case <-f.done:
		return false
	default:
	}
	if f.waiters--; f.waiters == 0 {
		g.remove(key, f)
		f.race.Claim(nobody)
		f.cancel(why) // The cause lets a breaker tell a hang from a cancellation.
	}
	return true
}

// remove leaves alone a newer flight that has taken f's place.
func (g *Group[K, V]) remove(key K, f *flight[V]) {
	if g.flights[key] == f {
		delete(g.flights, key)
	}
}
