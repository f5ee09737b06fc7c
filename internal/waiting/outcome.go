package waiting

import (
	"time"

	"github.com/seawall-go/seawall/internal/clock"
	"github.com/seawall-go/seawall/policy"
)

// relapsePause is the least pause when the dependency is down again as soon as it is
// back. That is how a quota looks, and most quotas refill in a second.
const relapsePause = time.Second

// successes are those between two outages.
type successes struct {
	count       int
	latestStart clock.Instant
}

// A failure is a failed attempt, and its place among the successes.
type failure struct {
	start     clock.Instant
	successes *successes
	after     int
}

// wasAlone reports whether other calls went on succeeding, and not only those that
// were running already. If the same call fails again, the fault is probably its own,
// and says nothing of the dependency.
func (f failure) wasAlone() bool {
	const enough = 4
	return f.successes != nil && f.successes.count >= f.after+enough && f.successes.latestStart > f.start
}

// Done reports how an admitted attempt answered or ended.
func (t *Turn) Done(result policy.Result) {
	t.change(func(q *Queue, now clock.Instant) {
		t.end()
		q.askAt = 0 // It may have freed a slot of a bulkhead.
		switch w := &q.window; {
		case result.Outcome.IsSuccess() && w.isDown() && !t.isProbe:
			q.seenSuccesses = q.Successes.Load() // It began before the outage, and proves nothing.
		case result.Outcome.IsSuccess():
			*q.recent, q.lastFailed = successes{q.recent.count + 1, max(q.recent.latestStart, t.start)}, false
			w.succeeded(t.round, result)
		case result.Outcome.IsFailure() && t.failure.wasAlone():
			q.lastFailed = true
		case result.Outcome.IsFailure() || result.Outcome == policy.Refused:
			t.failure, q.lastFailed = failure{t.start, q.recent, q.recent.count}, true
			if w.streak == 0 {
				q.failingSince = now
			}
			if w.failed(t.round, q.running); w.isDown() {
				q.pause(now)
			}
		}
	})
}

// pause sets the time of the next probe.
func (q *Queue) pause(now clock.Instant) {
	pause := probeInterval(now.Sub(q.failingSince))
	if q.recent.count > 0 && now.Sub(q.lastDown) < 2*relapsePause {
		pause = max(pause, relapsePause)
	}
	q.probeAt, q.seenSuccesses = max(q.probeAt, now.Add(pause)), q.Successes.Load()
	q.lastDown, q.recent = now, new(successes)
}

// probeInterval grows with the outage, because each probe uses up an attempt of
// some call.
func probeInterval(outage time.Duration) time.Duration {
	if outage < 2*time.Minute {
		return min(max(outage, 100*time.Millisecond), 3*time.Second)
	}
	return min(outage/10, time.Minute)
}
