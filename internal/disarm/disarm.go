// Package disarm provides a context whose deadline can be removed. A server
// needs one: a caller's deadline bounds the wait for an answer to begin, and
// must not cut a stream that began in time.
package disarm

import (
	"context"
	"sync"
	"sync/atomic"
	"time"
)

// A Context is like one from [context.WithDeadline] until it is disarmed, and
// like one from [context.WithCancel] after.
//
// Package context sets no timer for a child whose deadline is later than its
// parent's. Such a child, if made before Disarm, has no deadline after it.
type Context struct {
	// A standard context, so that children attach to it with no goroutine, even
	// through layers of values. It takes its error from its parent, the timed context.
	context.Context
	timed timed
}

// WithDeadline returns a child of parent that ends at deadline, as do its own
// children, with [context.DeadlineExceeded]. Call cancel when the work is done.
func WithDeadline(parent context.Context, deadline time.Time) (*Context, context.CancelFunc) {
	c := &Context{timed: timed{Context: parent, deadline: deadline, done: make(chan struct{})}}
	t := &c.timed
	inner, cancel := context.WithCancel(t)
	c.Context = inner

	t.mu.Lock()
	defer t.mu.Unlock()
	if left := time.Until(deadline); left > 0 && parent.Err() == nil {
		t.timer = time.AfterFunc(left, t.expire)
		if parent.Done() != nil {
			t.unwatch = context.AfterFunc(parent, t.check)
		}
	} else {
		t.end(context.DeadlineExceeded)
	}
	return c, func() {
		cancel()
		t.mu.Lock()
		defer t.mu.Unlock()
		t.end(context.Canceled)
	}
}

// Disarm removes the deadline, unless the context has already ended.
func (c *Context) Disarm() {
	t := &c.timed
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.err == nil {
		t.disarmed.Store(true)
		t.timer.Stop()
	}
}

// Err implements [context.Context].
func (c *Context) Err() error {
	c.timed.check() // News of the parent's end comes by goroutine, so may be late.
	return c.Context.Err()
}

// A timed context decides when, and with which error, a Context ends.
type timed struct {
	context.Context
	deadline time.Time
	disarmed atomic.Bool
	done     chan struct{}

	mu      sync.Mutex
	err     error // Fixed once done is closed.
	notify  func()
	timer   *time.Timer
	unwatch func() bool
}

func (t *timed) Deadline() (time.Time, bool) {
	inherited, ok := t.Context.Deadline()
	if t.disarmed.Load() || ok && inherited.Before(t.deadline) {
		return inherited, ok
	}
	return t.deadline, true
}

func (t *timed) Done() <-chan struct{} { return t.done }

func (t *timed) Err() error {
	select {
	case <-t.done:
		return t.err
	default:
		return nil
	}
}

// AfterFunc is how package context attaches the only child.
func (t *timed) AfterFunc(notify func()) (stop func() bool) {
	t.notify = notify
	return func() bool { return false } // Telling a child that has ended does nothing.
}

func (t *timed) check() {
	if err := t.Context.Err(); err != nil {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.end(err)
	}
}

func (t *timed) expire() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.disarmed.Load() {
		t.end(context.DeadlineExceeded)
	}
}

// end needs mu. The parent's error, if it has one, comes before err.
func (t *timed) end(err error) {
	if t.err != nil {
		return
	}
	if t.err = t.Context.Err(); t.err == nil {
		t.err = err
	}
	close(t.done)
	t.notify()
	if t.timer != nil {
		t.timer.Stop()
	}
	if t.unwatch != nil {
		t.unwatch()
	}
}
