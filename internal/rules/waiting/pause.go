package waiting

import (
	"cmp"
	"fmt"
	"time"

	"github.com/seawall-go/seawall/internal/base/clock"
	"github.com/seawall-go/seawall/internal/rules/streak"
	"github.com/seawall-go/seawall/policy"
	"github.com/seawall-go/seawall/retry"
)

const (
	leastGap, mostGap = 50 * time.Millisecond, time.Second // Between probes.
	chance            = 1e-3                               // A streak that is less likely than this is unusual.
	enoughAnswers     = 16                                 // So many Permanent answers in a row end a pause. A few may come from a proxy.
	// A call whose failures use no attempt ends once it has failed for this long while others succeed.
	mostPassedFor = time.Hour
)

var errNoPatience = fmt.Errorf("%w, and no call has succeeded within Retry.Patience", retry.ErrMaxAttempts)

// A pause lasts from an unusual streak of failures until a success.
type pause struct {
	since, probeAt, lossAt clock.Instant
	successes              uint64                 // The Queue's, when an attempt last ended.
	held                   map[Kind]clock.Instant // After a probe that cost its call, its Kind waits until then.
}

func (q *Queue) isPaused() bool { return q.pause.since != 0 }

// isUnusual reports whether bad items do not explain the streak.
func (q *Queue) isUnusual() bool {
	return q.streak.Calls > 0 && (q.retriesWork || q.streak.Calls >= streak.Length(q.streak.Observed(), chance))
}

// Done ends the turn of an attempt that ran. isFree says that a failure is not its
// item's fault. Done reports whether the attempt was counted, and why the call should
// not try again, if there is a reason.
func (c *Call) Done(result policy.Result, isFree bool) (isCounted bool, stop error) {
	q, isCounted := c.queue, !isFree && !c.isProbe
	q.change(func(now clock.Instant) {
		hadTurn := c.hasTurn
		c.endTurn()
		q.askAt = 0 // It may have freed a slot of a bulkhead.
		c.list, c.runs, c.wasFree = &q.retries, c.runs+1, isFree
		if c.firstStart = cmp.Or(c.firstStart, c.start); q.streak.NewestSuccess > c.firstStart {
			c.passedAt = cmp.Or(c.passedAt, now)
		}
		if hadTurn && result.Outcome.IsSuccess() {
			c.succeeded(result)
		} else if hadTurn && result.Outcome.IsFailure() {
			c.failed(result, isFree, now)
		}
		if q.pause.successes = q.successes.Load(); isCounted {
			c.counted++
		}
		// A probe seldom ends on time, so the next call makes up for it.
		switch due := max(q.pause.lossAt, c.began.Add(-c.Patience/2)).Add(c.Patience); {
		case c.counted >= c.MaxAttempts, !c.isProbe && c.passedAt != 0 && now.Sub(c.passedAt) >= mostPassedFor:
			stop = retry.ErrMaxAttempts
		case q.isPaused() && !isFree && c.runs >= c.MaxAttempts && now >= due:
			stop, q.pause.lossAt, q.retriesWork = errNoPatience, max(due, now.Add(-c.Patience/2)), false // So that a run of bad items passes.
		}
	})
	return isCounted, stop
}

func (c *Call) succeeded(result policy.Result) {
	q, isFirst := c.queue, c.runs == 1
	q.room, q.retriesWork = q.room+1, q.retriesWork || !isFirst
	q.window.succeeded(result, q.running+1, q.length())
	if result.Outcome != policy.Succeeded {
		if c.isProbe {
			q.answers++
		}
		return
	}
	if c.isProbe && !isFirst { // So the streak was an outage, and no sign of bad items.
		q.streak.Clear()
	}
	if q.streak.Succeed(c.start) {
		q.pause, q.failures = pause{}, 0
	}
}

func (c *Call) failed(result policy.Result, isFree bool, now clock.Instant) {
	q, p, timedOut := c.queue, &c.queue.pause, result.Outcome == policy.TimedOut
	if !isFree && !c.isProbe {
		q.retriesWork, c.needsRoom = q.retriesWork && !c.needsRoom, !timedOut && c.counted > 0
	}
	blamesDependency := q.retriesWork || isFree && (c.runs == 1 || c.passedAt == 0)
	if blamesDependency && !timedOut && result.RetryAfter == 0 { // A wait that is asked for may concern one tenant.
		q.window.failed(c.hadRoom)
	}
	// An outage cuts calls that later ones have just passed, so those say nothing.
	passedBy := q.streak.NewestSuccess.Sub(c.start)
	isJustPassed := passedBy > 0 && passedBy < 4*time.Duration(q.window.recent)
	if (c.runs == 1 || blamesDependency && !q.isPaused()) && !isJustPassed {
		q.streak.Fail(c.start)
	}
	if q.failures, q.answers = q.failures+1, 0; !q.isPaused() && q.failures >= q.running && q.isUnusual() {
		*p = pause{since: now, lossAt: now, probeAt: now.Add(leastGap), held: make(map[Kind]clock.Instant)}
	}
	if c.isProbe && q.isPaused() {
		q.window.restart()
		p.probeAt = now.Add(min(max(now.Sub(p.since)/2, leastGap), mostGap, c.Patience/10))
		if !result.Retryable() { // This probe cost its call.
			if result.RetryAfter == 0 { // Nothing says that it concerns one tenant.
				c.Kind.Key = ""
			}
			p.lossAt, p.held[c.Kind] = now, now.Add(c.Patience)
		}
	}
}
