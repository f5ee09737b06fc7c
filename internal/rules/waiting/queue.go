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

	pause           pause
	streak          streak.Streak
	calls, failures int // Those that have run, and the failed attempts since the last streak ended.
	succeeded       int // Attempts.
	// slotIsFree says that no turn has come since a success. retriesWork says that a
	// retry has succeeded since a call last failed for good, so good items fail too.
	slotIsFree, retriesWork, lastWasFree bool
}

// Start makes q ready. successes counts those of all calls.
func (q *Queue) Start(successes *atomic.Uint64) {
	q.successes, q.streak, q.lines = successes, noBadItems, make(map[string]*line)
	q.window = window{size: firstSize, served: firstSize}
}

// Paused reports whether calls wait for a probe to succeed, and whether one that has not yet run is among them.
func (q *Queue) Paused() (isPaused, hasFresh bool) {
	q.change(func(clock.Instant) { isPaused, hasFresh = q.isPaused(), q.fresh.Len() > 0 })
	return isPaused, hasFresh
}

// Restart makes the calls return by degrees, after a stop.
func (q *Queue) Restart() { q.change(func(clock.Instant) { q.window.restart() }) }

func (q *Queue) length() int { return q.fresh.Len() + q.retries.Len() }

// change runs f under the lock, and then gives out the turns that are due.
func (q *Queue) change(f func(now clock.Instant)) {
	q.mu.Lock()
	defer q.mu.Unlock()
	now := clock.Now()
	if q.isPaused() && q.running == 0 && q.successes.Load() != q.pause.successes {
		q.pause, q.failures = pause{}, 0
		q.streak.Clear()
	}
	f(now)
	for q.length() > 0 {
		next, at := q.next(now)
		if next != nil {
			next.Value.(*Call).startTurn(now)
			continue
		}
		if q.timer == nil {
			q.timer = time.AfterFunc(MaxPoll, func() { q.change(func(clock.Instant) {}) })
		}
		q.timer.Reset(min(at.Sub(now), MaxPoll))
		return
	}
	if q.asker == nil {
		q.wasRefused, q.refusal = false, Refusal{}
	}
	if q.timer != nil {
		q.timer.Stop()
		q.timer = nil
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
	case q.isPaused(): // The newest call is the least likely to share the fault of those before it.
		return cmp.Or(q.fresh.Back(), retry), clock.Never
	case now >= q.stallAt:
		q.window.size = max(q.window.size, float64(q.running+1))
		return cmp.Or(fresh, retry), clock.Never
	case q.running >= int(q.window.size):
		return nil, q.stallAt
	case fresh != nil && q.lastWasFree && !q.slotIsFree: // Such retries have no end, so they take turns with new calls.
	case retry != nil && (!retry.Value.(*Call).needsRoom || q.hasRoom()):
		return retry, clock.Never
	}
	return fresh, q.stallAt
}

// hasRoom reports whether even a full server would take another attempt now.
func (q *Queue) hasRoom() bool {
	return q.running == 0 || (q.slotIsFree || q.running < q.window.served) && !q.isUnusual()
}
