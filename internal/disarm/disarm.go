// Package disarm provides a context whose deadline can be called off. A server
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
	// through layers of values. It takes its error from its parent, the fuse.
	context.Context
	fuse fuse
}

// WithDeadline returns a child of parent that ends at deadline, as do its own
// children, with [context.DeadlineExceeded]. Call cancel when the work is done.
func WithDeadline(parent context.Context, deadline time.Time) (*Context, context.CancelFunc) {
	c := &Context{fuse: fuse{Context: parent, deadline: deadline, done: make(chan struct{})}}
	f := &c.fuse
	inner, cancel := context.WithCancel(f)
	c.Context = inner

	f.mu.Lock()
	defer f.mu.Unlock()
	if left := time.Until(deadline); left > 0 && parent.Err() == nil {
		f.timer = time.AfterFunc(left, f.expire)
		if parent.Done() != nil {
			f.unwatch = context.AfterFunc(parent, f.check)
		}
	} else {
		f.blow(context.DeadlineExceeded)
	}
	return c, func() {
		cancel()
		f.mu.Lock()
		defer f.mu.Unlock()
		f.blow(context.Canceled)
	}
}

// Disarm calls the deadline off, unless the context has already ended.
func (c *Context) Disarm() {
	f := &c.fuse
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.err == nil {
		f.disarmed.Store(true)
		f.timer.Stop()
	}
}

// Err implements [context.Context].
func (c *Context) Err() error {
	c.fuse.check() // News of the parent's end comes by goroutine, so may be late.
	return c.Context.Err()
}

// A fuse is the context that decides when, and with which error, a Context ends.
type fuse struct {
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

func (f *fuse) Deadline() (time.Time, bool) {
	inherited, ok := f.Context.Deadline()
	if f.disarmed.Load() || ok && inherited.Before(f.deadline) {
		return inherited, ok
	}
	return f.deadline, true
}

func (f *fuse) Done() <-chan struct{} { return f.done }

func (f *fuse) Err() error {
	select {
	case <-f.done:
		return f.err
	default:
		return nil
	}
}

// AfterFunc is how package context attaches the fuse's only child.
func (f *fuse) AfterFunc(notify func()) (stop func() bool) {
	f.notify = notify
	return func() bool { return false } // Telling a child that has ended does nothing.
}

func (f *fuse) check() {
	if err := f.Context.Err(); err != nil {
		f.mu.Lock()
		defer f.mu.Unlock()
		f.blow(err)
	}
}

func (f *fuse) expire() {
	f.mu.Lock()
	defer f.mu.Unlock()
	if !f.disarmed.Load() {
		f.blow(context.DeadlineExceeded)
	}
}

// blow needs mu. The parent's error, if it has one, comes before err.
func (f *fuse) blow(err error) {
	if f.err != nil {
		return
	}
	if f.err = f.Context.Err(); f.err == nil {
		f.err = err
	}
	close(f.done)
	f.notify()
	if f.timer != nil {
		f.timer.Stop()
	}
	if f.unwatch != nil {
		f.unwatch()
	}
}
