package waiting

import (
	"cmp"
	"time"

	"github.com/seawall-go/seawall/internal/clock"
	"github.com/seawall-go/seawall/policy"
)

// Done reports how an admitted attempt answered or ended. Only the first report counts.
func (t *Turn) Done(result policy.Result) {
	t.change(func(q *Queue, now clock.Instant) {
		q.askAt = 0 // It may have freed a slot of a bulkhead.
		if t.isDone {
			return
		}
		t.isDone = true
		t.end()
		switch {
		case result.Outcome.IsSuccess():
			q.succeeded(t, result, now)
		case result.Outcome.IsFailure() || result.Outcome == policy.Refused:
			q.failed(t, result, now)
		}
	})
}

// LeastWait is how long the call should wait before it tries again. Where failures are
// rare, a last attempt waits for those that now run, since they may show an outage.
func (t *Turn) LeastWait() time.Duration {
	t.queue.mu.Lock()
	defer t.queue.mu.Unlock()
	return t.leastWait
}

func (q *Queue) succeeded(t *Turn, result policy.Result, now clock.Instant) {
	q.workedAt, q.workedTurn = max(q.workedAt, t.start), max(q.workedTurn, t.number)
	q.slowest = max(q.slowest-q.slowest/256, result.Latency)
	q.pause.successes++
	wasPaused := q.isPaused()
	if wasPaused && t.isProbe {
		q.resume(now)
	}
	// One that began before every suspect proves nothing, and ends no pause.
	if q.evidence.succeeded(t.start, q.window.lastLength, wasPaused) && q.isPaused() {
		q.resume(now)
	}
	if t.failedAt != 0 {
		q.evidence.retrySucceeded(t.failedAt <= q.outageEnded)
	}
	q.successCount++
	if t.start >= q.resumedAt {
		q.served.succeeded(q.successCount - t.successCount)
	}
	size := q.window.size
	q.window.succeeded(t.round, result)
	q.lastFailed, q.lastGrew = false, q.window.size > size
}

func (q *Queue) failed(t *Turn, result policy.Result, now clock.Instant) {
	e, w, previous := &q.evidence, &q.window, t.failedAt
	t.failedAt, t.wasThrottled, q.lastFailed = now, result.RetryAfter > 0, true
	if previous != 0 {
		e.failedRetries++
	}
	if t.wasThrottled {
		q.throttled(t, result.RetryAfter, now)
	}
	if q.isPaused() {
		q.delayProbe(t.start)
		return
	}

	timedOut := result.Outcome == policy.TimedOut
	usualLatency := cmp.Or(time.Duration(w.baseline[0]), q.slowest/4)
	wasQuick := usualLatency == 0 || result.Latency < usualLatency/2
	wasSlow := timedOut || q.slowest > 0 && result.Latency > q.slowest+q.slowest/2
	switch {
	case previous == 0 && wasSlow && q.workedTurn > t.number: // A later attempt succeeded while it ran.
		e.overtaken++
	case previous == 0, e.inDoubt() && previous <= q.blipEnded: // A new outage may meet only the retries of the last.
		from := t.start
		if wasQuick { // Attempts that began with it may have reached the dependency first.
			from++
		}
		e.suspects = append(e.suspects, from)
	case previous <= q.outageEnded: // So it was not the outage that failed it.
		e.failedAgain++
	}

	mayBeItem := !result.Unsent && !t.wasThrottled && result.Outcome != policy.Refused
	if previous != 0 && wasQuick && q.running > 0 && e.bad < rarelyBad {
		t.leastWait = min(2*usualLatency, probeOften)
	}
	switch {
	case timedOut, mayBeItem && e.explains(wasQuick, previous != 0):
	case w.size == 1 && (!mayBeItem || e.inDoubt()):
		q.beginPause(now)
	case mayBeItem && !e.isSurge(w.lastLength) && q.served.explains(wasQuick, q.running, w):
	case wasQuick && previous != 0 && e.inDoubt() && q.length() == 0:
		// With no slot to spare, its next attempt gets the one that a success leaves.
		w.size = max(min(w.size-1, q.running), 1)
	default:
		w.failed(t.round, q.running)
	}
}
