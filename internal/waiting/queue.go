// Package waiting decides when the calls that wait may ask to be admitted. It
// knows no policy: a call gets a turn, asks the gates, and reports their answer.
package waiting

import (
	"cmp"
	"container/list"
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/seawall-go/seawall/internal/clock"
	"github.com/seawall-go/seawall/policy"
)

const (
	// MaxPoll is the longest that waiters take to notice a change, such as Enable.
	MaxPoll = 250 * time.Millisecond
	// After so long without a call, what was learned is out of date.
	forgetAfter = 2 * time.Minute
	// A worker with a backlog makes its next call sooner than this.
	idleAfter = 10 * time.Millisecond
	// Attempts with no timeout may never end, so a full window of them grows this often.
	stallAfter = 10 * time.Second
	// So many messages share the probes of an outage. If consumers took one at a time,
	// a broker would hand out the same one until its deliveries were used up.
	probesShared = 10
)

// A Queue holds the waiting calls of one Pipeline. The zero Queue is ready to use.
type Queue struct {
	// Successes counts the successes of all calls, including those that do not wait.
	Successes *atomic.Uint64

	hasHadLines atomic.Bool // Until then, no call takes the lock to look for one.

	mu       sync.Mutex
	lists    [3]list.List // Calls before their first attempt, their second, and any later one.
	window   window
	running  int // Turns that have not ended.
	lastUsed clock.Instant
	timer    *time.Timer
	stallAt  clock.Instant // Zero if the latest attempt has a timeout.
	lines    map[string]*line

	// Once a gate has refused, only one call at a time asks, and not before askAt.
	refused  bool
	refusal  Refusal // The latest, until a call is admitted.
	asking   bool
	askAt    clock.Instant
	lastPoll time.Duration

	pause      pause
	probing    bool
	readyCount int // Consumers that have asked since lastReady.
	lastReady  clock.Instant

	lastDown clock.Instant
	// The end of the last pause, of the last of half a second, and of the last of shortestOutage.
	resumedAt, blipEnded, outageEnded clock.Instant
	throttledTurns                    [16]uint64 // Recent ones that were asked to wait.

	evidence            evidence
	served              served
	turns, successCount uint64 // How many have come, and succeeded.
	// The latest start of an attempt that succeeded, and its number.
	workedAt   clock.Instant
	workedTurn uint64
	slowest    time.Duration // Of recent successes.
	// Whether the last attempt to end failed, or added a slot to the window.
	lastFailed, lastGrew bool
}

// A Turn is one attempt's place in a Queue.
type Turn struct {
	queue    *Queue
	list     *list.List
	place    *list.Element // Nil once the turn has come.
	come     chan struct{} // Nil unless it has had to wait.
	context  attemptContext
	number   uint64
	start    clock.Instant
	failedAt clock.Instant // When an attempt of its call last did.
	round    uint32

	leastWait    time.Duration
	successCount uint64 // The Queue's, at the start.
	wasThrottled bool   // Its call's last failure asked for a wait.

	hasTimeout, isProbe, isDone bool
	asks                        bool // It is the one that asks after a refusal.
}

// NewTurn returns the Turn of an attempt, whose number counts from 1. previous is
// the Turn of the call's attempt before it, or nil.
func (q *Queue) NewTurn(attempt int, previous *Turn, hasTimeout bool) *Turn {
	t := &Turn{queue: q, list: &q.lists[min(attempt, len(q.lists))-1], hasTimeout: hasTimeout}
	if previous != nil {
		t.failedAt, t.wasThrottled = previous.failedAt, previous.wasThrottled
	}
	return t
}

// IsProbe reports whether the turn came while the dependency seemed down.
func (t *Turn) IsProbe() bool { return t.isProbe }

// Join puts t at the back of its queue. ctx is the call's.
func (t *Turn) Join(ctx context.Context) {
	isHeldUp := t.failedAt != 0
	t.change(func(q *Queue, now clock.Instant) {
		if !isHeldUp {
			wasIdle := q.lastUsed != 0 && now.Sub(q.lastUsed) >= idleAfter
			q.evidence.isLight = q.running == 0 && (wasIdle || q.evidence.isLight)
		}
		if q.length() == 0 && !q.refused && q.running < q.window.size && !q.isDown(now) && t.come == nil {
			q.give(t, now)
			return
		}
		isHeldUp = isHeldUp || q.isPaused()
		t.come, t.place = make(chan struct{}, 1), t.list.PushBack(t)
	})
	if isHeldUp {
		heldUp(ctx)
	}
}

// Wait returns true when the turn has come, and one of Admitted, Refused or Leave
// must follow. It returns false if ctx ends first.
func (t *Turn) Wait(ctx context.Context) bool {
	if t.come == nil && ctx.Err() == nil {
		return true
	}
	select {
	case <-t.come:
		if ctx.Err() == nil {
			return true
		}
	case <-ctx.Done():
	}
	t.Leave()
	return false
}

// Leave gives up the turn, or the place in the queue.
func (t *Turn) Leave() {
	t.change(func(*Queue, clock.Instant) {
		if t.place != nil {
			t.list.Remove(t.place)
			t.place = nil
		} else {
			t.end()
		}
	})
}

// Admitted reports that the attempt starts, and returns its context. Done must follow.
func (t *Turn) Admitted(ctx context.Context) context.Context {
	if t.asks {
		t.change(func(q *Queue, _ clock.Instant) {
			t.asks, q.asking = false, false
			q.lastPoll, q.refusal = 0, Refusal{}
			q.refused = q.length() > 0
		})
	}
	t.context = attemptContext{ctx, t}
	return &t.context
}

// A Refusal is a gate's no.
type Refusal struct {
	By  policy.Refusal
	Err error
	// Lasts is zero if unknown.
	Lasts time.Duration
	// IsStop says that all calls are stopped, and so should return by degrees.
	IsStop bool
}

// LastRefusal returns what holds up the front of the queue, if a gate does.
func (q *Queue) LastRefusal() Refusal {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.refusal
}

// Refused puts t back at the front, after a refusal that any call would meet.
func (t *Turn) Refused(r Refusal) {
	t.change(func(q *Queue, now clock.Instant) {
		t.end()
		t.come, t.place = make(chan struct{}, 1), t.list.PushFront(t)
		q.lastPoll = min(max(2*q.lastPoll, time.Millisecond), MaxPoll)
		q.refused, q.refusal, q.askAt = true, r, now.Add(min(cmp.Or(r.Lasts, q.lastPoll), MaxPoll))
		if w := &q.window; r.IsStop && w.size > firstSize {
			w.restart(w.size + w.round.slotsToAdd)
		}
	})
}

// MayTake reports whether a consumer should take more work, given that the gates
// would admit it. While only a probe is wanted, it says yes to one consumer a second,
// and if waiters have found the dependency down, to a few more with it.
func (q *Queue) MayTake(onlyProbes bool) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	now := clock.Now()
	isDown := q.isDown(now)
	if !isDown && !onlyProbes {
		return true
	}
	if now.Sub(q.lastReady) >= time.Second {
		if isDown {
			q.lastUsed = now
		}
		if isDown && (q.probing || now < q.pause.probeAt) {
			return false
		}
		q.lastReady, q.readyCount = now, 0
	}
	q.readyCount++
	return q.readyCount == 1 || isDown && q.readyCount <= probesShared
}

func (t *Turn) change(f func(*Queue, clock.Instant)) {
	q := t.queue
	q.mu.Lock()
	defer q.mu.Unlock()
	now := clock.Now()
	if q.lastUsed == 0 || q.running == 0 && q.length() == 0 && now.Sub(q.lastUsed) > forgetAfter {
		// The suspects and the pause stay, since only a success shows that an outage is over.
		q.window, q.evidence = newWindow(q.window.round.number+1), evidence{suspects: q.evidence.suspects}
		q.served, q.slowest = served{}, 0
	}
	f(q, now)
	q.lastUsed = now
	q.serve(now)
}

func (q *Queue) give(t *Turn, now clock.Instant) {
	q.running, q.turns = q.running+1, q.turns+1
	t.place, t.number, t.round, t.start = nil, q.turns, q.window.round.number, now
	t.successCount = q.successCount
	if t.isProbe = q.isPaused(); t.isProbe {
		q.probing, q.pause.probes = true, q.pause.probes+1
	}
	t.asks, q.asking = q.refused, q.refused
	if q.stallAt = 0; !t.hasTimeout {
		q.stallAt = now.Add(stallAfter)
	}
}

func (t *Turn) end() {
	q := t.queue
	q.running--
	q.probing, q.asking = q.probing && !t.isProbe, q.asking && !t.asks
}

func (q *Queue) length() int { return q.lists[0].Len() + q.lists[1].Len() + q.lists[2].Len() }

// serve gives out every turn that is due, and sets the timer for the next.
func (q *Queue) serve(now clock.Instant) {
	for q.length() > 0 {
		isDown := q.isDown(now)
		switch {
		case isDown && (q.probing || now < q.pause.probeAt):
			q.wakeAt(now, q.pause.probeAt)
			return
		case !isDown && q.running >= q.window.size && q.stallAt != 0 && now >= q.stallAt:
			q.window.size, q.stallAt = q.running+1, now.Add(stallAfter)
			continue
		case !isDown && q.running >= q.window.size:
			if q.window.round.wasFull = true; q.stallAt != 0 {
				q.wakeAt(now, q.stallAt)
			}
			return
		case q.refused && q.asking:
			return
		case q.refused && now < q.askAt:
			q.wakeAt(now, q.askAt)
			return
		}
		next := q.next
		if isDown {
			next = q.nextProbe
		}
		t := next().Value.(*Turn)
		t.list.Remove(t.place)
		q.give(t, now)
		t.come <- struct{}{}
	}
	if q.timer != nil {
		q.timer.Stop()
		q.timer = nil
	}
}

func (q *Queue) wakeAt(now, at clock.Instant) {
	wait := MaxPoll
	if at > now {
		wait = min(at.Sub(now), MaxPoll)
	}
	if q.timer != nil {
		q.timer.Reset(wait)
		return
	}
	q.timer = time.AfterFunc(wait, func() {
		q.mu.Lock()
		defer q.mu.Unlock()
		q.serve(clock.Now())
	})
}
