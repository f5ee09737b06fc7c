package bulkhead

import (
	"fmt"
	"slices"
	"time"

	"github.com/seawall-go/seawall/internal/base/clock"
	"github.com/seawall-go/seawall/internal/rules/overload"
	"github.com/seawall-go/seawall/policy"
)

const (
	adaptiveQueue = 100_000
	// While shedding, one call may wait for this many slots, which keeps them busy.
	slotsPerWaiter = 4
	// Shedding starts once one in this many of the waiting calls has given up.
	waitersPerLoss = 8
	// A limit ends after this long with no call.
	forgetAfter = time.Minute
)

// adaptive is a Bulkhead's limit, and the attempts that hold its slots. It needs mu.
type adaptive struct {
	limit        *overload.Limit // Nil while there is none.
	cause        *lane           // The route that started it, or nil if the processors did.
	latest       *lane           // The route of the latest sample.
	sparesRoutes bool
	state        State
	reason       string

	// slots has the start of each attempt that holds one, oldest first. Attempts from
	// before the limit hold none, and one that hangs gives its slot up, so that
	// recovery need not wait out a long timeout.
	slots              []clock.Instant
	gaveUp             int // Waiters, since the queue was last empty.
	askedAt, refusedAt clock.Instant
}

func (b *Bulkhead) impose(limit *overload.Limit, cause *lane) {
	a := &b.adaptive
	a.limit, a.cause, a.askedAt = limit, cause, clock.Now()
	b.holdsAll.Store(cause == nil)
	b.isLimited.Store(true)
	b.enter(Watching, limit.Reason)
}

func (b *Bulkhead) steer(s overload.Sample) {
	if limit := b.adaptive.limit; b.queued.Load() > 0 {
		limit.Want(s.End)
	}
	switch limit := b.adaptive.limit; {
	case limit.Observe(s):
	case limit.IsInVain():
		b.lift("less load did not lower the latency")
	default:
		b.lift("the limit is no longer needed")
	}
}

func (b *Bulkhead) lift(reason string) {
	a := &b.adaptive
	for lane := range b.lanes.all() {
		if lane.isHeld.Swap(false) {
			lane.watch.Resume(a.limit)
		}
	}
	if a.cause == nil && a.limit.IsInVain() {
		b.backlog.Accept(int(b.queued.Load()))
	}
	*a = adaptive{latest: a.latest}
	b.isLimited.Store(false)
	b.holdsAll.Store(false)
	b.enter(Unlimited, reason)
}

// review makes the changes that time alone brings.
func (b *Bulkhead) review(now clock.Instant) {
	switch a := &b.adaptive; {
	case a.limit == nil:
	case now.Sub(a.askedAt) > forgetAfter && b.queued.Load() == 0:
		b.lift("no call came for a minute")
	case a.state == Shedding && now.Sub(a.refusedAt) > 2*duration(a.limit.Timeout):
		b.enter(Watching, a.limit.Reason)
	}
}

func (a *adaptive) window() int64 { return int64(min(max(a.limit.Window, 1), mostCalls)) }

// freeAt returns when a call that has room for so many can start, unless an attempt ends sooner.
func (a *adaptive) freeAt(room int64, now clock.Instant) clock.Instant {
	hold := duration(a.limit.Hold)
	for len(a.slots) > 0 && a.slots[0].Add(hold) <= now {
		a.slots = a.slots[1:]
	}
	if int64(len(a.slots)) >= room {
		return a.slots[0].Add(hold)
	}
	return clock.Instant(duration(a.limit.ResumeAt))
}

func (a *adaptive) free(permit policy.Permit) {
	if i, found := slices.BinarySearch(a.slots, startOf(permit)); found && permit&hasSlot != 0 {
		a.slots = slices.Delete(a.slots, i, i+1)
	}
}

// terms returns how many calls may wait under an adaptive limit, and for how long one may that has left to run.
func (b *Bulkhead) terms(priority policy.Priority, left time.Duration) (maxQueue int, maxWait time.Duration) {
	a := &b.adaptive
	if maxQueue = adaptiveQueue; a.state == Shedding && priority != policy.Critical {
		maxQueue = a.shortQueue()
	}
	return maxQueue, min(duration(a.limit.Wait), left/2)
}

func (a *adaptive) shortQueue() int { return int(a.window()+slotsPerWaiter-1) / slotsPerWaiter }

// noteGaveUp cuts the queue short, because in a lasting overload a long one only adds delay.
func (b *Bulkhead) noteGaveUp() {
	a := &b.adaptive
	if a.gaveUp++; a.limit == nil || int64(a.gaveUp*waitersPerLoss) < b.queued.Load() {
		return
	}
	if a.refusedAt = clock.Now(); a.state != Shedding {
		b.enter(Shedding, a.limit.Reason+", and calls waited too long")
	}
	for b.config.Load().MaxQueue == 0 && int(b.queued.Load()) > a.shortQueue() && b.evictBelow(policy.Critical) {
		continue
	}
}

// An overloadError is an adaptive limit's refusal. Alone, "full" would mislead, since nothing may be in flight.
type overloadError struct {
	limit  int64
	reason string
}

func (e *overloadError) Error() string {
	return fmt.Sprintf("%v: overloaded (%s), so the limit is %d at once", ErrFull, e.reason, e.limit)
}

func (e *overloadError) Unwrap() error { return ErrFull }
