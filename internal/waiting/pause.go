package waiting

import (
	"time"

	"github.com/seawall-go/seawall/internal/clock"
)

const (
	// relapsePause is the least pause when the dependency is down again as soon as it is
	// back. That is how a quota looks, and most quotas refill in a second.
	relapsePause = time.Second
	// A shorter pause than this is more often caused by bad items or a quota than by an outage.
	shortestOutage = 2 * relapsePause
	// probeOften is the longest gap between probes early in an outage.
	probeOften = 3 * time.Second
)

// A pause is the state of a Queue while the dependency seems down. Only one call at
// a time runs, and not before probeAt.
type pause struct {
	since, probeAt clock.Instant
	askedUntil     clock.Instant // The dependency asked for this much, so no success ends it sooner.
	probes         int
	mostWaiting    int
	successes      uint64 // Those of Queue.Successes that came before it, or from waiting calls.
}

// throttled pauses for the wait that four attempts close together are asked for. Fewer may
// have met a limit of their own, such as a tenant's. A long wait may too, so probes go on.
func (q *Queue) throttled(t *Turn, wait time.Duration, now clock.Instant) {
	const near = 4 // In turns. Bad items may come between, and attempts end in any order.
	others := 0
	for _, turn := range q.throttledTurns {
		if turn != 0 && max(turn, t.number)-min(turn, t.number) <= near {
			others++
		}
	}
	q.throttledTurns[t.number%uint64(len(q.throttledTurns))] = t.number
	if others < near-1 {
		return
	}
	if !q.isPaused() {
		q.beginPause(now)
	}
	p := &q.pause
	p.askedUntil = max(p.askedUntil, now.Add(min(wait, probeOften)))
	p.probeAt = max(p.probeAt, p.askedUntil)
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
	if q.evidence.inDoubt() && now.Sub(q.lastDown) < 2*relapsePause {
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
	if now < q.pause.askedUntil {
		return
	}
	if now.Sub(q.pause.since) > shortestOutage { // Its suspects are no sign of bad items.
		q.outageEnded, q.evidence.suspects, q.evidence.failedAgain = now, nil, 0
	}
	if w := &q.window; q.pause.probes > 0 || q.pause.askedUntil != 0 {
		w.restart(max(w.lastLength, w.round.length))
	}
	if now.Sub(q.pause.since) >= relapsePause/2 {
		q.blipEnded = now
	}
	q.pause, q.served, q.resumedAt = pause{}, served{}, now
}

// probeInterval grows with the outage, because each probe uses up an attempt of some
// call. In an hour, none of ten or more calls gives the 15 attempts of five deliveries.
func probeInterval(outage time.Duration, calls int) time.Duration {
	if outage < 100*time.Second {
		return min(max(outage, 100*time.Millisecond), probeOften)
	}
	return max(min(outage, 10*time.Minute)/time.Duration(min(max(calls, 10), 50)), probeOften)
}
