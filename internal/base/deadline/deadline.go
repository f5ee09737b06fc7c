// Package deadline works out when a call and its attempts must end.
//
// Contexts are nearly all of a call's cost, so deadlines are kept as numbers,
// and only an attempt gets a context: one, with the earliest deadline, and none
// when that is the caller's own.
package deadline

import (
	"context"
	"time"

	"github.com/seawall-go/seawall/internal/base/clock"
)

// A Source is the setting that a deadline comes from.
type Source uint8

// The sources. The first three depend on the caller's deadline.
const (
	Caller Source = iota
	Share
	Reserve
	Total
	Attempt
	Adaptive
)

// A Deadline is a moment, and the setting that chose it.
type Deadline struct {
	At     clock.Instant // clock.Never if there is none.
	length time.Duration
	source Source
}

// IsOurs reports whether we must enforce d, because the caller's deadline is later.
func (d Deadline) IsOurs() bool { return d.source != Caller }

// IsShortened reports whether d is the caller's deadline less a share or a reserve.
func (d Deadline) IsShortened() bool { return d.source == Share || d.source == Reserve }

// Left returns the time from now until d, or clock.Forever.
func (d Deadline) Left(now clock.Instant) time.Duration {
	if d.At == clock.Never {
		return clock.Forever
	}
	return d.At.Sub(now)
}

// Within returns the earlier of d and the end of a timeout that starts now. A
// zero timeout is none.
func (d Deadline) Within(now clock.Instant, timeout time.Duration, source Source) Deadline {
	if at := now.Add(timeout); timeout > 0 && (at < d.At || at == d.At && d.source == Total) {
		return Deadline{at, timeout, source}
	}
	return d
}

// Later returns d moved by the given time, but not past latest.
func (d Deadline) Later(by time.Duration, latest Deadline) Deadline {
	if d.At == clock.Never {
		return d
	}
	if d.At = d.At.Add(by); d.At >= latest.At {
		return latest
	}
	return d
}

// Limits are the settings that bound a whole call. A zero field sets no limit.
type Limits struct {
	Total, Reserve time.Duration
	Share          float64
}

// A Call holds the deadlines of one call.
type Call struct {
	// End is the earliest of the caller's deadline and our limits.
	End Deadline
	// Latest is the caller's deadline, less any share or reserve. End never moves past it.
	Latest Deadline
	caller clock.Instant
	wall   clock.Wall
}

// Start sets the deadlines of a call that begins now, and returns now.
func (c *Call) Start(ctx context.Context, limits Limits) (now clock.Instant) {
	now, c.caller = clock.Now(), clock.Never
	c.wall.Read(now)
	deadline, hasDeadline := ctx.Deadline()
	if hasDeadline {
		c.caller = c.wall.At(deadline)
	}
	c.End = Deadline{At: c.caller}
	if left := c.caller.Sub(now); hasDeadline && left > 0 {
		if limits.Reserve > 0 {
			c.End = Deadline{now.Add(left - limits.Reserve), limits.Reserve, Reserve}
		}
		if limits.Share > 0 {
			c.End = c.End.Within(now, max(left-time.Duration(float64(left)*(1-limits.Share)), 1), Share)
		}
	}
	c.Latest, c.End = c.End, c.End.Within(now, limits.Total, Total)
	return now
}

// Time converts a deadline for the world outside.
func (c *Call) Time(d Deadline) time.Time { return c.wall.Time(d.At) }

// Run calls fn with a context that ends by d.
func (c *Call) Run(ctx context.Context, d Deadline, fn func(context.Context) error) error {
	if !d.IsOurs() {
		return fn(ctx)
	}
	ctx, cancel := c.Context(ctx, d)
	defer cancel()
	return d.Explain(fn(ctx))
}

// Context returns a child of ctx that ends by d.
func (c *Call) Context(ctx context.Context, d Deadline) (context.Context, context.CancelFunc) {
	if !d.IsOurs() {
		return context.WithCancel(ctx)
	}
	return context.WithDeadlineCause(ctx, c.Time(d), ErrExceeded)
}

// Missed returns the error for a call that found no time left at now.
func (c *Call) Missed(now clock.Instant) error {
	if now >= c.caller {
		return context.DeadlineExceeded
	}
	return &Error{deadline: c.End}
}
