// Package waiting decides when the calls that wait may ask to be admitted. It
// knows no policy: a call gets a turn, asks the gates, and reports their answer.
package waiting

import (
	"cmp"
	"container/list"
	"context"
	"sync"
	"time"

	"github.com/seawall-go/seawall/internal/clock"
	"github.com/seawall-go/seawall/internal/stripe"
	"github.com/seawall-go/seawall/policy"
)

const (
	// MaxPoll is the longest that waiters take to notice a change, such as Enable.
	MaxPoll = 250 * time.Millisecond
	// After so long without a call, what was learned is out of date.
	forgetAfter = 2 * time.Minute
	// Attempts with no timeout may never end, so a full window of them grows this often.
	stallAfter = 10 * time.Second
	// So many messages share the probes of an outage. If consumers took one at a time,
	// a broker would hand out the same one until its deliveries were used up.
	probesShared = 10
)

// A Queue holds the waiting calls of one Pipeline. The zero Queue is ready to use.
type Queue struct {
	// Successes counts the successes of all calls, including those that do not wait.
	Successes *stripe.Counter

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
	asking   int
	askAt    clock.Instant
	lastPoll time.Duration

	// While the dependency is down, only one call at a time runs, and not before probeAt.
	failingSince  clock.Instant
	probing       bool
	probeAt       clock.Instant
	seenSuccesses uint64
	readyCount    int // Consumers that have asked since lastReady.
	lastReady     clock.Instant
	lastDown      clock.Instant

	recent     *successes // Since the dependency was last down.
	lastFailed bool
}

// A Turn is one attempt's place in a Queue.
type Turn struct {
	queue   *Queue
	list    *list.List
	place   *list.Element // Nil once the turn has come.
	come    chan struct{}
	round   uint32
	isProbe bool

	start   clock.Instant
	failure failure // The last of this call that counted against the dependency.
}

// NewTurn returns the Turn of an attempt, whose number counts from 1. previous is
// the Turn of the call's attempt before it, or nil.
func (q *Queue) NewTurn(attempt int, previous *Turn) *Turn {
	t := &Turn{queue: q, list: &q.lists[min(attempt, len(q.lists))-1], come: make(chan struct{}, 1)}
	if previous != nil {
		t.failure = previous.failure
	}
	return t
}

// Join puts t at the back of its queue.
func (t *Turn) Join() {
	q := t.queue
	q.mu.Lock()
	defer q.mu.Unlock()
	now := clock.Now()
	if q.lastUsed == 0 || q.running == 0 && q.length() == 0 && now.Sub(q.lastUsed) > forgetAfter {
		q.window, q.recent = newWindow(q.window.round.number+1), new(successes)
	}
	q.lastUsed = now
	t.place = t.list.PushBack(t)
	q.serve(now)
}

// Wait returns true when the turn has come, and one of Admitted, Refused or Leave
// must follow. It returns false if ctx ends first.
func (t *Turn) Wait(ctx context.Context) bool {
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
	t.change(func(q *Queue, _ clock.Instant) {
		if t.place != nil {
			t.list.Remove(t.place)
			t.place = nil
		} else {
			q.asking--
			t.end()
		}
	})
}

// Admitted reports that the attempt starts. Done must follow.
func (t *Turn) Admitted(hasTimeout bool) {
	t.change(func(q *Queue, now clock.Instant) {
		if q.stallAt = 0; !hasTimeout {
			q.stallAt = now.Add(stallAfter)
		}
		q.asking--
		q.lastPoll, q.refusal = 0, Refusal{}
		q.refused = q.refused && q.length() > 0
	})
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
		q.asking--
		t.end()
		t.place = t.list.PushFront(t)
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
	now, isDown := clock.Now(), q.lastUsed != 0 && q.isDown()
	if !isDown && !onlyProbes {
		return true
	}
	if now.Sub(q.lastReady) >= time.Second {
		if isDown {
			q.lastUsed = now
		}
		if isDown && (q.probing || now < q.probeAt) {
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
	q.lastUsed = clock.Now()
	f(q, q.lastUsed)
	q.serve(q.lastUsed)
}

func (t *Turn) end() {
	if t.queue.running--; t.isProbe {
		t.queue.probing = false
	}
}

func (q *Queue) length() int { return q.lists[0].Len() + q.lists[1].Len() + q.lists[2].Len() }

// nextList lets retries go first, except where failure is likely: first attempts
// have more to spare.
func (q *Queue) nextList() *list.List {
	first, second, later := &q.lists[0], &q.lists[1], &q.lists[2]
	switch mayFail := q.lastFailed || q.window.round.grows; {
	case mayFail && first.Len() > 0:
		return first
	case second.Len() > 0:
		return second
	case later.Len() > 0:
		return later
	}
	return first
}

// isDown also notices when a call that does not wait has found the dependency well.
func (q *Queue) isDown() bool {
	if q.window.isDown() && q.Successes.Load() != q.seenSuccesses {
		q.window.recover()
	}
	return q.window.isDown()
}

// serve gives out every turn that is due, and sets the timer for the next.
func (q *Queue) serve(now clock.Instant) {
	for q.length() > 0 {
		isDown := q.isDown()
		switch {
		case isDown && (q.probing || now < q.probeAt):
			q.wakeAt(now, q.probeAt)
			return
		case !isDown && q.running >= q.window.size && q.stallAt != 0 && now >= q.stallAt:
			q.window.size, q.stallAt = q.running+1, now.Add(stallAfter)
			continue
		case !isDown && q.running >= q.window.size:
			if q.window.round.wasFull = true; q.stallAt != 0 {
				q.wakeAt(now, q.stallAt)
			}
			return
		case q.refused && q.asking > 0:
			return
		case q.refused && now < q.askAt:
			q.wakeAt(now, q.askAt)
			return
		}
		next := q.nextList()
		t := next.Remove(next.Front()).(*Turn)
		t.place, t.round, t.isProbe, t.start = nil, q.window.round.number, isDown, now
		q.running, q.asking, q.probing = q.running+1, q.asking+1, q.probing || isDown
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
