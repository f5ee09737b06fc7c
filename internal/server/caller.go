package server

import (
	"context"
	"sync"
	"sync/atomic"
	"time"
)

// A caller is the context that the Pipeline sees of a request with a deadline. It
// shows no deadline, which a bulkhead would judge latency against. When the
// deadline passes it is cancelled, so the Pipeline counts no timeout.
type caller struct {
	context.Context
	// inContext is the deadline of Context, and inHeader the end of a header's timeout.
	inContext, inHeader time.Time
	arrived             time.Time
	admitted, gaveUp    atomic.Bool

	// Most requests never wait for admission, and so need no timer.
	startTimer sync.Once
	done       <-chan struct{}
	cancel     context.CancelFunc
	timer      *time.Timer
}

// newCaller returns nil for a request with no deadline, now or later.
func newCaller(ctx context.Context, terms *Terms) *caller {
	deadline, hasDeadline := ctx.Deadline()
	if !hasDeadline && terms.Timeout == 0 {
		return nil
	}
	c := &caller{Context: ctx, inContext: deadline, arrived: time.Now()}
	if terms.Timeout > 0 && !terms.LongBody {
		c.inHeader = c.arrived.Add(terms.Timeout)
	}
	return c
}

// end frees the timer, if one was needed.
func (c *caller) end() {
	if c.timer != nil {
		c.timer.Stop()
		c.closeDone()
	}
}

func (c *caller) Deadline() (time.Time, bool) { return time.Time{}, false }

func (c *caller) Done() <-chan struct{} {
	if c.inHeader.IsZero() {
		return c.Context.Done()
	}
	c.startTimer.Do(func() {
		waiting, cancel := context.WithCancel(c.Context)
		c.done, c.cancel = waiting.Done(), cancel
		c.timer = time.AfterFunc(max(time.Until(c.inHeader), 1), func() {
			if !c.admitted.Load() {
				c.closeDone()
			}
		})
	})
	return c.done
}

// closeDone sets Err first. Package context panics if a parent is done and has no error.
func (c *caller) closeDone() {
	c.gaveUp.Store(true)
	c.cancel()
}

// Err leaves a header's timeout to the Request once that is admitted, since it may move.
func (c *caller) Err() error {
	if c.Context.Err() != nil || c.gaveUp.Load() || !c.admitted.Load() && hasPassed(c.inHeader) {
		return context.Canceled
	}
	return nil
}

// Value hides the cause of an ended context, which may be its deadline.
func (c *caller) Value(key any) any {
	if c.Context.Err() != nil {
		return context.WithoutCancel(c.Context).Value(key)
	}
	return c.Context.Value(key)
}

// In this package, a zero time is no deadline.

func hasPassed(deadline time.Time) bool { return !deadline.IsZero() && time.Until(deadline) <= 0 }

func earlier(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}
