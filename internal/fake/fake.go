// Package fake holds the dependencies, callers and observer that the tests of
// several packages share.
package fake

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/seawall-go/seawall/policy"
)

// ErrDown is an ordinary failure.
var ErrDown = errors.New("connection reset")

// A Func is one attempt at a dependency.
type Func = func(context.Context) error

// A Runner is the Run method of a policy or of a Pipeline.
type Runner func(context.Context, Func) error

// Succeed answers at once.
func Succeed(context.Context) error { return nil }

// Fail returns ErrDown at once.
func Fail(context.Context) error { return ErrDown }

// Panic panics with ErrDown.
func Panic(context.Context) error { panic(ErrDown) }

// Hang returns only when its context ends.
func Hang(ctx context.Context) error {
	<-ctx.Done()
	return ctx.Err()
}

// Return returns err at once.
func Return(err error) Func { return func(context.Context) error { return err } }

// After returns err after d, unless its context ends first.
func After(d time.Duration, err error) Func {
	return func(ctx context.Context) error {
		if d <= 0 {
			return err
		}
		select {
		case <-time.After(d):
			return err
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// Deaf returns err after d, whatever its context says.
func Deaf(d time.Duration, err error) Func {
	return func(context.Context) error {
		time.Sleep(d)
		return err
	}
}

// A Dependency plays one step for each attempt, and then repeats the last.
type Dependency struct {
	steps []Func
	runs  atomic.Int64
}

// Script returns a Dependency that plays steps.
func Script(steps ...Func) *Dependency { return &Dependency{steps: steps} }

// Call is one attempt.
func (d *Dependency) Call(ctx context.Context) error {
	_, err := d.Get(ctx)
	return err
}

// Get is one attempt, whose value is its number, counted from 1.
func (d *Dependency) Get(ctx context.Context) (int, error) {
	n := int(d.runs.Add(1))
	return n, d.steps[min(n, len(d.steps))-1](ctx)
}

// Runs returns how many attempts have begun.
func (d *Dependency) Runs() int { return int(d.runs.Load()) }

// Call runs fn for a caller with no deadline.
func (run Runner) Call(fn Func) error { return run(context.Background(), fn) }

// Times makes n calls, one after another, and returns how many succeeded.
func (run Runner) Times(n int, fn Func) (succeeded int) {
	for range n {
		if run.Call(fn) == nil {
			succeeded++
		}
	}
	return succeeded
}

// Within runs fn for a caller who has d left.
func (run Runner) Within(d time.Duration, fn Func) error {
	ctx, cancel := context.WithTimeout(context.Background(), d)
	defer cancel()
	return run(ctx, fn)
}

// CancelAfter runs fn for a caller who cancels after d, with the given cause.
func (run Runner) CancelAfter(d time.Duration, cause error, fn Func) error {
	ctx, cancel := context.WithCancelCause(context.Background())
	defer cancel(nil)
	defer time.AfterFunc(d, func() { cancel(cause) }).Stop()
	return run(ctx, fn)
}

// Go starts a call, and returns where its error will arrive.
func (run Runner) Go(ctx context.Context, fn Func) <-chan error {
	done := make(chan error, 1)
	go func() { done <- run(ctx, fn) }()
	return done
}

// Events records what an observer hears.
type Events struct {
	mu  sync.Mutex
	all []policy.Event
}

// Observe is a [policy.Observer].
func (e *Events) Observe(_ context.Context, event policy.Event) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.all = append(e.all, event)
}

// Of returns the events of the given kinds, or all of them, in order.
func (e *Events) Of(kinds ...policy.EventKind) []policy.Event {
	e.mu.Lock()
	defer e.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(e.all), func(event policy.Event) bool {
		return len(kinds) > 0 && !slices.Contains(kinds, event.Kind)
	})
}

// Names is [Events.Of], with each event as the name of its kind.
func (e *Events) Names(kinds ...policy.EventKind) (names []string) {
	for _, event := range e.Of(kinds...) {
		names = append(names, event.Kind.String())
	}
	return names
}

// BadFields returns the Field of each [policy.ConfigError] in err.
//
//nolint:errorlint // This is a walk, so it looks at one link at a time.
func BadFields(err error) (fields []string) {
	switch e := err.(type) {
	case *policy.ConfigError:
		return []string{e.Field}
	case interface{ Unwrap() error }:
		return BadFields(e.Unwrap())
	case interface{ Unwrap() []error }:
		for _, branch := range e.Unwrap() {
			fields = append(fields, BadFields(branch)...)
		}
	}
	return fields
}
