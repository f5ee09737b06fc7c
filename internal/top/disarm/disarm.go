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

// Most work ends sooner than this, and so never pays to be registered with its parent.
const watchAfter = 5 * time.Millisecond

// A Context ends at its deadline, as do its children, with
// [context.DeadlineExceeded]. Its Deadline method shows only its parent's. If its
// parent ends, Err says so at once, and Done no sooner than watchAfter from its start.
type Context struct {
	// A standard context, so that children attach to it with no goroutine, even
	// through layers of values. It takes its error from its parent, the timed context.
	context.Context
	// BeforeExpiry, if set, is called when the deadline passes, and may still move it.
	BeforeExpiry func()

	timed timed
}

// Start makes c a child of parent. The zero time is no deadline. Call Cancel when the work is done.
func (c *Context) Start(parent context.Context, deadline time.Time) {
	t := &c.timed
	t.Context, t.wake = parent, c.wake
	child, cancel := context.WithCancel(t)
	c.Context, _ = child, cancel // t.notify does what cancel would, which is then never allocated.
	t.mu.Lock()
	defer t.mu.Unlock()
	if err := parent.Err(); err != nil {
		t.end(err)
		return
	}
	t.firesAt, t.timer = time.Now().Add(watchAfter), time.AfterFunc(watchAfter, t.wake)
	t.move(deadline)
}

// Move sets the deadline, unless the context has ended. The zero time is none.
func (c *Context) Move(deadline time.Time) {
	c.timed.mu.Lock()
	defer c.timed.mu.Unlock()
	c.timed.move(deadline)
}

// wake runs when the parent ends or the timer fires.
func (c *Context) wake() {
	t := &c.timed
	if t.check(); t.ended.Load() {
		return
	}
	if c.BeforeExpiry != nil && t.isDue() {
		c.BeforeExpiry()
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.unwatch == nil && !t.ended.Load() {
		t.unwatch = context.AfterFunc(t.Context, t.wake)
	}
	t.firesAt = time.Time{}
	t.move(t.deadline)
}

// Cancel ends the context, and frees its timer.
func (c *Context) Cancel() { c.timed.cancel(context.Canceled) }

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
	notify, wake      func()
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

// move needs mu. A timer that fires too soon sets itself again, so only an earlier deadline costs anything.
func (t *timed) move(deadline time.Time) {
	t.deadline = deadline
	if deadline.IsZero() || t.ended.Load() || !t.firesAt.IsZero() && !deadline.Before(t.firesAt) {
		return
	}
	if left := time.Until(deadline); left > 0 {
		t.firesAt = deadline
		t.timer.Reset(left)
	} else {
		t.end(context.DeadlineExceeded)
	}
}

func (t *timed) isDue() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return !t.deadline.IsZero() && time.Until(t.deadline) <= 0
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
