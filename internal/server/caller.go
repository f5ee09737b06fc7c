package server

import (
	"context"
	"sync"
	"sync/atomic"
	"time"
)

// A Caller is the context that the Pipeline sees of a request with a deadline. It
// shows no deadline, which a bulkhead would judge latency against. When the
// deadline passes it is cancelled, so the Pipeline counts no timeout.
type Caller struct {
	context.Context
	deadline           time.Time
	inHeader           bool // Context does not end at the deadline.
	responding, gaveUp atomic.Bool

	// Most requests never wait for admission, and so need no timer.
	startTimer sync.Once
	done       <-chan struct{}
	cancel     context.CancelFunc
}

// Begin returns the context to give to the Pipeline. The caller's deadline is the
// earlier of ctx's and the end of a header's timeout, which is zero for none. With
// no deadline the Caller is nil. Call its End when the Pipeline returns.
func Begin(ctx context.Context, timeout time.Duration) (context.Context, *Caller) {
	deadline, _ := ctx.Deadline()
	inHeader := timeout > 0 && (deadline.IsZero() || timeout < time.Until(deadline))
	if inHeader {
		deadline = time.Now().Add(timeout)
	} else if deadline.IsZero() {
		return ctx, nil
	}
	c := &Caller{Context: ctx, deadline: deadline, inHeader: inHeader}
	return c, c
}

// End frees the timer, if one was needed.
func (c *Caller) End() {
	if c != nil && c.cancel != nil {
		c.cancel()
	}
}

// Deadline implements [context.Context].
func (c *Caller) Deadline() (time.Time, bool) { return time.Time{}, false }

// Done implements [context.Context].
func (c *Caller) Done() <-chan struct{} {
	if !c.inHeader {
		return c.Context.Done()
	}
	c.startTimer.Do(func() {
		timed, cancel := context.WithDeadline(c.Context, c.deadline)
		c.done, c.cancel = timed.Done(), cancel
	})
	return c.done
}

// Err implements [context.Context].
func (c *Caller) Err() error {
	if c.Context.Err() != nil || c.gaveUp.Load() || c.inHeader && !c.responding.Load() && c.outOfTime() {
		return context.Canceled
	}
	return nil
}

// Value hides the cause of an ended context, which may be its deadline.
func (c *Caller) Value(key any) any {
	if c.Context.Err() != nil {
		return context.WithoutCancel(c.Context).Value(key)
	}
	return c.Context.Value(key)
}

func (c *Caller) outOfTime() bool { return time.Until(c.deadline) <= 0 }
