// Package deadline works out when a call and its attempts must end.
//
// Contexts are nearly all of a call's cost, so deadlines are kept as numbers,
// and only an attempt gets a context: one, with the earliest deadline, and none
// when that is the caller's own.
package deadline

import (
	"context"
	"errors"
	"time"

	"github.com/seawall-go/seawall/internal/clock"
)

// ErrExceeded is timeout.ErrExceeded.
var ErrExceeded error = &exceededError{}

// exceededError wraps what a function returned after one of our deadlines.
type exceededError struct{ err error }

func (e *exceededError) Error() string {
	if e.err == nil || e.err == ErrExceeded || e.err == context.DeadlineExceeded { //nolint:errorlint // These add nothing to the text.
		return "timeout exceeded"
	}
	return "timeout exceeded: " + e.err.Error()
}

func (e *exceededError) Is(target error) bool {
	return target == ErrExceeded || target == context.DeadlineExceeded
}

func (e *exceededError) Unwrap() error { return e.err }
func (e *exceededError) Timeout() bool { return true }

// cutShortError is a timeout at a deadline that was derived from the caller's.
type cutShortError struct{ error }

func (e *cutShortError) Unwrap() error { return e.error }
func (e *cutShortError) Timeout() bool { return true }

// CutShort reports whether a share or a reserve ended the call that returned
// err. Such a call runs out of its caller's time before that deadline passes.
func CutShort(err error) bool {
	_, is := errors.AsType[*cutShortError](err)
	return is
}

// Limits are the settings that bound a whole call. A zero field sets no limit.
type Limits struct {
	Total, Reserve time.Duration
	Share          float64
}

// A Call holds the deadlines of one call.
type Call struct {
	// End is the earliest of the caller's deadline and our limits.
	End    clock.Instant
	caller clock.Instant
	// borrowed is set if End is the caller's deadline less a share or a reserve.
	borrowed bool
	wall     clock.Wall
}

// Start sets the deadlines of a call that begins now, and returns now.
func (c *Call) Start(ctx context.Context, limits Limits) (now clock.Instant) {
	now, c.caller = clock.Now(), clock.Never
	c.wall.Read(now)
	deadline, hasDeadline := ctx.Deadline()
	if hasDeadline {
		c.caller = c.wall.At(deadline)
	}

	c.End = c.caller
	if hasDeadline && c.caller > now && (limits.Share > 0 || limits.Reserve > 0) {
		left := c.caller.Sub(now)
		giveUp := limits.Reserve
		if limits.Share > 0 {
			giveUp = max(giveUp, time.Duration(float64(left)*(1-limits.Share)))
		}
		c.End, c.borrowed = now.Add(left-giveUp), true
	}
	if total := now.Add(limits.Total); limits.Total > 0 && total < c.End {
		c.End, c.borrowed = total, false
	}
	return now
}

// Left returns the time from now until the call must end, or clock.Forever.
func (c *Call) Left(now clock.Instant) time.Duration {
	if c.End == clock.Never {
		return clock.Forever
	}
	return c.End.Sub(now)
}

// Attempt returns the deadline of an attempt that starts now. A zero limit adds
// nothing to the call's.
func (c *Call) Attempt(now clock.Instant, limit time.Duration) clock.Instant {
	if limit > 0 {
		return min(c.End, now.Add(limit))
	}
	return c.End
}

// Ours reports whether we must enforce deadline, because the caller's is later.
func (c *Call) Ours(deadline clock.Instant) bool { return deadline < c.caller }

// Callers reports whether deadline is the caller's, or derived from it. Its
// passing then says as much about the caller as about the dependency.
func (c *Call) Callers(deadline clock.Instant) bool {
	return deadline == c.End && (c.borrowed || c.End == c.caller)
}

// Borrowed reports whether End is the caller's deadline less a share or a reserve.
func (c *Call) Borrowed() bool { return c.borrowed }

// Time converts a deadline for the world outside.
func (c *Call) Time(deadline clock.Instant) time.Time { return c.wall.Time(deadline) }

// Run calls fn with a context that ends by deadline.
func (c *Call) Run(ctx context.Context, deadline clock.Instant, fn func(context.Context) error) error {
	if !c.Ours(deadline) {
		return fn(ctx)
	}
	ctx, cancel := context.WithDeadlineCause(ctx, c.Time(deadline), ErrExceeded)
	defer cancel()
	return c.Explain(deadline, fn(ctx))
}

// Explain makes err match ErrExceeded if our deadline has passed. It asks the
// clock, since a socket's copy of the deadline can fire before our timer.
func (c *Call) Explain(deadline clock.Instant, err error) error {
	if err == nil || !c.Ours(deadline) || clock.Now() < deadline {
		return err
	}
	if !errors.Is(err, ErrExceeded) {
		err = &exceededError{err}
	}
	if c.Callers(deadline) {
		return &cutShortError{err}
	}
	return err
}

// Missed returns the error for a call that found no time left at now.
func (c *Call) Missed(now clock.Instant) error {
	switch {
	case now >= c.caller:
		return context.DeadlineExceeded
	case c.borrowed:
		return &cutShortError{ErrExceeded}
	}
	return ErrExceeded
}
