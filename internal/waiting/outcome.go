package waiting

import (
	"time"

	"github.com/seawall-go/seawall/internal/clock"
	"github.com/seawall-go/seawall/policy"
)

const (
	// relapsePause is the least pause when the dependency is down again as soon as it is
	// back. That is how a quota looks, and most quotas refill in a second.
	relapsePause = time.Second
	// A shorter pause than this is more often caused by bad items or a quota than by an outage.
	shortestOutage = 2 * relapsePause
)

// A pause is the state of a Queue while the dependency seems down. Only one call at
// a time runs, and not before probeAt.
type pause struct {
	since, probeAt clock.Instant
	probes         int
	mostWaiting    int
	successes      uint64 // Those of Queue.Successes that came before it, or from waiting calls.
}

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

func (q *Queue) succeeded(t *Turn, result policy.Result, now clock.Instant) {
	q.workedAt, q.lastFailed = max(q.workedAt, t.start), false
	q.pause.successes++
	if q.isPaused() && t.isProbe {
		q.resume(now)
	}
	// One that began before every suspect proves nothing, and ends no pause.
	if q.evidence.succeeded(t.number, q.window.lastLength) && q.isPaused() {
		q.resume(now)
	}
	if t.failedAt != 0 {
		q.evidence.retrySucceeded(t.failedAt <= q.outageEnded)
	}
	q.window.succeeded(t.round, result)
}

func (q *Queue) failed(t *Turn, result policy.Result, now clock.Instant) {
	e, w, previous := &q.evidence, &q.window, t.failedAt
	t.failedAt, q.lastFailed = now, true
	if q.isPaused() {
		q.delayProbe(t.start)
		return
	}
	usualLatency, timedOut := time.Duration(w.baseline[0]), result.Outcome == policy.TimedOut
	switch {
	case previous == 0 && timedOut && q.workedAt > t.start.Add(2*usualLatency): // Others succeeded while it hung.
		e.hung++
	case previous == 0:
		e.suspects = append(e.suspects, t.number)
	case previous <= q.outageEnded: // So it was not the outage that failed it.
		e.failedAgain++
	}
	mayBeItem := !result.Unsent && result.RetryAfter == 0 && result.Outcome != policy.Refused
	switch {
	case timedOut, mayBeItem && e.explains(previous == 0 && result.Latency < usualLatency):
	case w.size == 1 && (!mayBeItem || e.bad < 0 && previous == 0):
		q.beginPause(now)
	default:
		w.failed(t.round, q.running)
	}
}

func (q *Queue) isPaused() bool { return q.pause.since != 0 }

// isDown begins a pause when the suspects are too many. It ends one when a call that
// does not wait has found the dependency well.
func (q *Queue) isDown(now clock.Instant) bool {
	if q.isPaused() {
		// A waiting call's success is counted a moment before its turn ends.
		if int64(q.Successes.Load()-q.pause.successes) > int64(q.running) {
			q.resume(now)
			q.evidence.suspects = nil
		}
		return q.isPaused()
	}
	// First attempts lose nothing, so they go on while those that run may clear the suspects.
	if excess := q.evidence.excess(q.window.lastLength); excess >= q.running || excess >= 0 && q.lists[0].Len() == 0 {
		q.beginPause(now)
	}
	return q.isPaused()
}

func (q *Queue) beginPause(now clock.Instant) {
	q.pause = pause{since: now}
	if q.evidence.bad < 0 && now.Sub(q.lastDown) < 2*relapsePause {
		q.pause.probeAt = now.Add(relapsePause)
	}
	q.delayProbe(now)
}

func (q *Queue) delayProbe(from clock.Instant) {
	p := &q.pause
	p.mostWaiting = max(p.mostWaiting, q.length()+1)
	p.probeAt = max(p.probeAt, from.Add(probeInterval(from.Sub(p.since), p.mostWaiting)))
	p.successes, q.lastDown = q.Successes.Load(), from
}

func (q *Queue) resume(now clock.Instant) {
	if now.Sub(q.pause.since) > shortestOutage { // Its suspects are no sign of bad items.
		q.outageEnded, q.evidence.suspects, q.evidence.failedAgain = now, nil, 0
	}
	if w := &q.window; q.pause.probes > 0 {
		w.restart(max(w.lastLength, w.round.length))
	}
	q.pause = pause{}
}

// probeInterval grows with the outage, because each probe uses up an attempt of some
// call. In an hour, none of ten or more calls gives the 15 attempts of five deliveries.
func probeInterval(outage time.Duration, calls int) time.Duration {
	const often = 3 * time.Second
	if outage < 100*time.Second {
		return min(max(outage, 100*time.Millisecond), often)
	}
	return max(min(outage, 10*time.Minute)/time.Duration(min(max(calls, 10), 50)), often)
}
