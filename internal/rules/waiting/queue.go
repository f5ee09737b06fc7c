// Package waiting decides when the calls that wait may ask to be admitted. It
// knows no policy: a call gets a turn, asks the gates, and reports what happened.
package waiting

import (
	"cmp"
	"container/list"
	"sync"
	"sync/atomic"
	"time"

	"github.com/seawall-go/seawall/internal/base/clock"
	"github.com/seawall-go/seawall/internal/rules/streak"
)

// MaxPoll is the longest that waiters take to notice a change, such as Enable.
const MaxPoll = 250 * time.Millisecond

// A Queue holds the waiting calls of one Pipeline.
type Queue struct {
	successes *atomic.Uint64 // Of all calls, including those that do not wait.

	mu             sync.Mutex
	fresh, retries list.List
	lines          map[string]*line
	timer          *time.Timer
	window         window
	running        int
	holdUntil      clock.Instant // No turn comes before this.
	stallAt        clock.Instant // If none comes until this, attempts may hang, and the window grows.

	// From a gate's refusal until the queue is empty, one call at a time asks.
	wasRefused bool
	refusal    Refusal
	asker      *Call
	askAt      clock.Instant

	pause             pause
	streak            streak.Streak
	failures, answers int // Failed attempts in the streak, and probes in a row that got a Permanent answer or a conflict.
	room              int // Slots that a success has freed, and no turn has taken. Even a full server has these.
	// retriesWork says that a retry has succeeded since a call last failed for good, so good items fail too.
	retriesWork, lastWasFree bool
}

// Start makes q ready. successes counts those of all calls.
func (q *Queue) Start(successes *atomic.Uint64) {
	q.successes, q.lines, q.window.size = successes, make(map[string]*line), firstSize
}

// IsPaused reports whether calls wait for a probe to succeed.
func (q *Queue) IsPaused() (isPaused bool) {
	q.change(func(clock.Instant) { isPaused = q.isPaused() })
	return isPaused
}

// Restart makes the calls return by degrees, after a stop.
func (q *Queue) Restart() { q.change(func(clock.Instant) { q.window.restart() }) }

func (q *Queue) length() int { return q.fresh.Len() + q.retries.Len() }

// change runs f under the lock, and then gives out the turns that are due.
func (q *Queue) change(f func(now clock.Instant)) {
	q.mu.Lock()
	defer q.mu.Unlock()
	now := clock.Now()
	if q.answers >= enoughAnswers || q.isPaused() && q.running == 0 && q.successes.Load() != q.pause.successes {
		q.pause, q.failures = pause{}, 0
		q.streak.Clear()
	}
	if f(now); q.timer != nil {
		q.timer.Stop()
	}
	for q.length() > 0 {
		next, at := q.next(now)
		if next == nil {
			q.timer = time.AfterFunc(min(at.Sub(now), MaxPoll), func() { q.change(func(clock.Instant) {}) })
			return
		}
		next.Value.(*Call).startTurn(now)
	}
	if q.timer = nil; q.asker == nil {
		q.wasRefused, q.refusal = false, Refusal{}
	}
}

// next returns the call whose turn has come, or else when to look again.
func (q *Queue) next(now clock.Instant) (*list.Element, clock.Instant) {
	fresh, retry := q.fresh.Front(), q.retries.Front()
	at := max(q.askAt, q.pause.probeAt, q.holdUntil)
	switch {
	case q.asker != nil:
		return nil, clock.Never
	case now < at:
		return nil, at
	case q.isPaused():
		return q.probe(now)
	case now >= q.stallAt:
		q.window.size = max(q.window.size, float64(q.running+1))
		return cmp.Or(fresh, retry), clock.Never
	case q.running >= int(q.window.size):
		return nil, q.stallAt
	case fresh != nil && q.lastWasFree && q.room == 0: // Such retries have no end, so they take turns with new calls.
	case retry != nil && (!retry.Value.(*Call).needsRoom || q.running == 0 || q.room > 0 && !q.isUnusual()):
		return retry, clock.Never
	}
	return fresh, q.stallAt
}

// probe prefers the newest call, which is the least likely to share the fault of those before it.
func (q *Queue) probe(now clock.Instant) (*list.Element, clock.Instant) {
	notHeld := func(e *list.Element, next func(*list.Element) *list.Element) *list.Element {
		for ; e != nil; e = next(e) {
			if kind := e.Value.(*Call).Kind; now >= max(q.pause.held[kind], q.pause.held[Kind{RunsOnce: kind.RunsOnce}]) {
				break
			}
		}
		return e
	}
	q.pause.probeAt = now.Add(leastGap) // If all are held, a long queue is not searched at every change.
	fresh, retry := notHeld(q.fresh.Back(), (*list.Element).Prev), notHeld(q.retries.Front(), (*list.Element).Next)
	if fresh == nil || retry != nil && q.answers > 0 { // After a Permanent answer, a call that has failed tells more.
		return retry, q.pause.probeAt
	}
	return fresh, q.pause.probeAt
}
