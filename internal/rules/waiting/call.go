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
	Kind        Kind

	queue *Queue
	list  *list.List
	place *list.Element // Its latest, which may have been removed.
	turn  chan struct{}

	began, firstStart, start clock.Instant // Of the call, its first attempt and its latest turn.
	passedAt                 clock.Instant // When it first failed after a later call had succeeded.
	runs, counted            int

	hasTurn, isProbe, asks, wasFree, hadRoom bool
	needsRoom                                bool // It has failed twice, so it must not meet a full server again.
}

// A Kind groups the calls that are likely to be lost if one of them was.
type Kind struct {
	RunsOnce bool   // It may not be resent.
	Key      string // Its tenant, if the caller named one.
}

// A Refusal is a gate's no.
type Refusal struct {
	By    policy.Refusal
	Err   error
	Lasts time.Duration // Nobody asks for this long.
}

// NewCall returns a Call that has not joined q yet.
func (q *Queue) NewCall(now clock.Instant) *Call {
	return &Call{queue: q, list: &q.fresh, place: new(list.Element), began: now}
}

// Wait returns when the call has a turn, or until ends. Done or Leave must follow. A call
// that still has a turn has met r, as any call would, and stays first. Wait returns the
// Refusal that held up the queue, if any.
func (c *Call) Wait(until context.Context, r Refusal) (ahead Refusal) {
	q, isPaused := c.queue, false
	q.change(func(now clock.Instant) {
		isPaused, ahead, c.turn = q.isPaused(), q.refusal, make(chan struct{})
		if c.place = c.list.PushBack(c); c.hasTurn {
			q.wasRefused, q.refusal, q.askAt = true, r, now.Add(r.Lasts)
			c.endTurn()
			c.list.MoveToFront(c.place)
		}
	})
	if isPaused {
		HeldUp(until)
	}
	select {
	case <-c.turn:
	case <-until.Done():
		q.change(func(clock.Instant) { ahead = q.refusal })
	}
	return ahead
}

func (c *Call) startTurn(now clock.Instant) {
	q := c.queue
	c.start, c.hadRoom = now, q.room > 0
	c.hasTurn, c.isProbe, c.asks = true, q.isPaused(), q.wasRefused
	q.running, q.room, q.lastWasFree = q.running+1, max(q.room-1, 0), c.wasFree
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
	c.list.Remove(c.place)
	close(c.turn)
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
		c.list.Remove(c.place)
	})
}

// Admitted returns the context for the attempt. If its function is held up in another
// Pipeline's queue, that one paces it, and it gives up its turn here.
func (c *Call) Admitted(ctx context.Context) context.Context {
	q, turn := c.queue, c.turn
	if c.asks {
		q.change(func(clock.Instant) { q.asker, q.refusal = nil, Refusal{} })
	}
	return OnHeldUp(context.WithValue(ctx, q, true), func() {
		q.change(func(clock.Instant) {
			if c.turn == turn {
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
