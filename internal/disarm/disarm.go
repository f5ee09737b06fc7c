// Package disarm provides a context whose deadline can be moved or removed. A
// server needs one: a deadline bounds the wait for an answer to begin, and must
// cut neither an upload that makes progress nor a stream that began in time.
package disarm

import (
	"context"
	"sync"
	"sync/atomic"
	"time"
)

// A Context ends at its deadline, as do its children, with
// [context.DeadlineExceeded]. Its Deadline method shows only its parent's.
type Context struct {
	// A standard context, so that children attach to it with no goroutine, even
	// through layers of values. It takes its error from its parent, the timed context.
	context.Context
	// BeforeExpiry, if set, is called when the deadline passes, and may still move it.
	BeforeExpiry func()

	cancel context.CancelFunc
	timed  timed
}

// Start makes c a child of parent, with no deadline. Call Cancel when the work is done.
func (c *Context) Start(parent context.Context) {
	t := &c.timed
	t.Context = parent
	c.Context, c.cancel = context.WithCancel(t)
	if parent.Done() != nil {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.unwatch = context.AfterFunc(parent, t.check)
	}
}

// Move sets the deadline, unless the context has ended. The zero time is none.
func (c *Context) Move(deadline time.Time) {
	t := &c.timed
	t.mu.Lock()
	defer t.mu.Unlock()
	t.deadline = deadline
	// A timer that fires too soon sets itself again, so only an earlier deadline costs anything.
	if !deadline.IsZero() && (t.firesAt.IsZero() || deadline.Before(t.firesAt)) {
		c.setTimer()
	}
}

// setTimer needs mu.
func (c *Context) setTimer() {
	t := &c.timed
	if t.ended.Load() {
		return
	}
	left := time.Until(t.deadline)
	switch t.firesAt = t.deadline; {
	case left <= 0:
		t.end(context.DeadlineExceeded)
	case t.timer == nil:
		t.timer = time.AfterFunc(left, c.expire)
	default:
		t.timer.Reset(left)
	}
}

func (c *Context) expire() {
	if c.BeforeExpiry != nil {
		c.BeforeExpiry()
	}
	t := &c.timed
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.firesAt = (time.Time{}); !t.deadline.IsZero() {
		c.setTimer()
	}
}

// Cancel ends the context, and frees its timer.
func (c *Context) Cancel() {
	c.timed.cancel(context.Canceled)
	c.cancel()
}

// Err implements [context.Context].
func (c *Context) Err() error {
	c.timed.check() // News of the parent's end comes by goroutine, so may be late.
	return c.Context.Err()
}

// A timed context decides when, and with which error, a Context ends. Its only
// child hears of that through AfterFunc, and never waits on its Done channel.
type timed struct {
	context.Context
	ended atomic.Bool

	mu                sync.Mutex
	err               error // Fixed once ended is set.
	deadline, firesAt time.Time
	notify            func()
	timer             *time.Timer
	unwatch           func() bool
}

var neverClosed = make(chan struct{})

func (t *timed) Done() <-chan struct{} { return neverClosed }

func (t *timed) Err() error {
	if t.ended.Load() {
		return t.err
	}
	return nil
}

// AfterFunc is how package context attaches the child.
func (t *timed) AfterFunc(notify func()) (stop func() bool) {
	t.notify = notify
	return func() bool { return false } // Telling a child that has ended does nothing.
}

func (t *timed) check() {
	if err := t.Context.Err(); err != nil {
		t.cancel(err)
	}
}

func (t *timed) cancel(err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.end(err)
}

// end needs mu. The parent's error, if it has one, comes before err.
func (t *timed) end(err error) {
	if t.ended.Load() {
		return
	}
	if t.err = t.Context.Err(); t.err == nil {
		t.err = err
	}
	t.ended.Store(true)
	t.notify()
	if t.timer != nil {
		t.timer.Stop()
	}
	if t.unwatch != nil {
		t.unwatch()
	}
}
