package waiting

import (
	"container/list"
	"context"
	"time"

	"github.com/seawall-go/seawall/internal/base/clock"
	"github.com/seawall-go/seawall/policy"
)

// A Call is one waiting call's place in a Queue.
type Call struct {
	Patience    time.Duration
	MaxAttempts int

	queue *Queue
	list  *list.List
	place *list.Element // Nil unless it is in its list.
	turn  chan struct{}

	began, firstStart, start              clock.Instant // Of the call, its first attempt and its latest turn.
	passedAt                              clock.Instant // When it first failed after a later call had succeeded.
	turns, runs, counted, succeededBefore int

	hasTurn, isProbe, asks, wasFree bool
	needsRoom                       bool // It has failed twice, so it must not meet a full server again.
}

// A Refusal is a gate's no.
type Refusal struct {
	By    policy.Refusal
	Err   error
	Lasts time.Duration // Nobody asks for this long.
}

// NewCall returns a Call that has not joined q yet.
func (q *Queue) NewCall(now clock.Instant) *Call { return &Call{queue: q, list: &q.fresh, began: now} }

// Wait returns when the call has a turn, or until ends. Done or Leave must follow. A call
// that still has a turn has met r, as any call would, and stays first. Wait returns the
// Refusal that held up the queue, if any.
func (c *Call) Wait(until context.Context, r Refusal) (ahead Refusal) {
	q, isPaused, hasTurn := c.queue, false, false
	q.change(func(now clock.Instant) {
		switch isPaused, ahead = q.isPaused(), q.refusal; {
		case c.hasTurn:
			q.wasRefused, q.refusal, q.askAt = true, r, now.Add(r.Lasts)
			c.endTurn()
			c.turn, c.place = make(chan struct{}), c.list.PushFront(c)
		case c.turns > 0 || q.length() > 0 || q.wasRefused || isPaused || now < q.holdUntil || q.running >= int(q.window.size):
			c.turn, c.place = make(chan struct{}), c.list.PushBack(c)
		default:
			c.startTurn(now)
			hasTurn = true
		}
	})
	if isPaused {
		HeldUp(until)
	}
	if !hasTurn {
		select {
		case <-c.turn:
		case <-until.Done():
			q.change(func(clock.Instant) { ahead = q.refusal })
		}
	}
	return ahead
}

func (c *Call) leaveList() {
	if c.place != nil {
		c.list.Remove(c.place)
		c.place = nil
		close(c.turn)
	}
}

func (c *Call) startTurn(now clock.Instant) {
	q := c.queue
	c.turns, c.start, c.succeededBefore = c.turns+1, now, q.succeeded
	c.hasTurn, c.isProbe, c.asks = true, q.isPaused(), q.wasRefused
	q.running, q.slotIsFree, q.lastWasFree = q.running+1, false, c.wasFree
	q.stallAt = now.Add(max(time.Second, 2*time.Duration(q.window.baseline)))
	if c.asks {
		q.asker = c
	}
	if c.isProbe { // In case it hangs.
		q.pause.probeAt = now.Add(c.Patience)
	}
	if c.needsRoom { // Or another could take its room.
		q.holdUntil = now.Add(time.Millisecond)
	}
	c.leaveList()
}

func (c *Call) endTurn() {
	q := c.queue
	if !c.hasTurn {
		return
	}
	if c.hasTurn, q.running = false, q.running-1; q.asker == c {
		q.asker = nil
	}
	if c.isProbe {
		q.pause.probeAt = 0
	}
}

// Leave gives up the call's turn or its place, if it has one.
func (c *Call) Leave() {
	c.queue.change(func(clock.Instant) {
		c.endTurn()
		c.leaveList()
	})
}

// Admitted returns the context for the attempt. If its function is held up in another
// Pipeline's queue, that one paces it, and it gives up its turn here.
func (c *Call) Admitted(ctx context.Context) context.Context {
	q, turn := c.queue, c.turns
	if c.asks {
		q.change(func(clock.Instant) { q.asker, q.refusal = nil, Refusal{} })
	}
	return OnHeldUp(context.WithValue(ctx, q, true), func() {
		q.change(func(clock.Instant) {
			if c.turns == turn {
				c.endTurn()
			}
		})
	})
}

// IsInside reports whether ctx belongs to an attempt that has a turn of q. A call
// that its function makes must not wait in q, because it would wait for itself.
func (q *Queue) IsInside(ctx context.Context) bool { return ctx.Value(q) != nil }

type heldUpKey struct{}

// OnHeldUp returns a context whose waiting calls run f when they wait for more than
// their turn. Other work can then go ahead, and may show that the dependency works.
func OnHeldUp(ctx context.Context, f func()) context.Context {
	return context.WithValue(ctx, heldUpKey{}, f)
}

// HeldUp runs the nearest function given to OnHeldUp.
func HeldUp(ctx context.Context) {
	if f, ok := ctx.Value(heldUpKey{}).(func()); ok {
		f()
	}
}
