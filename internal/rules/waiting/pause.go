package waiting

import (
	"cmp"
	"fmt"
	"math"
	"time"

	"github.com/seawall-go/seawall/internal/base/clock"
	"github.com/seawall-go/seawall/internal/rules/streak"
	"github.com/seawall-go/seawall/policy"
	"github.com/seawall-go/seawall/retry"
)

const (
	leastGap, mostGap = 50 * time.Millisecond, time.Second // Between probes.
	chance            = 1e-3                               // A streak that is less likely than this is unusual.
	streakFades       = 0.99                               // By this, for each call, in the streak's usual share.
	// A call whose failures use no attempt ends once it has failed for this long while others succeed.
	mostPassedFor = time.Hour
)

var errNoPatience = fmt.Errorf("%w, and no call has succeeded within Retry.Patience", retry.ErrMaxAttempts)

// A pause lasts from an unusual streak of failures until a success.
type pause struct {
	since, probeAt, lossAt clock.Instant
	successes              uint64 // The Queue's, when an attempt last ended.
}

// noBadItems is a Streak that expects no failure, so that a new consumer loses nothing to an outage.
var noBadItems = func() (s streak.Streak) {
	for range 2000 {
		s.Succeed(0)
	}
	return s
}()

func (q *Queue) isPaused() bool { return q.pause.since != 0 }

// isUnusual reports whether bad items do not explain the streak.
func (q *Queue) isUnusual() bool {
	// The usual share starts at zero, so it is too low until many calls have run.
	share := max(q.streak.Usual(), 0) / (1 - math.Pow(streakFades, float64(max(q.calls-q.streak.Calls, 1))))
	return q.streak.Calls > 0 && (q.retriesWork || q.streak.Calls >= streak.Length(share, chance))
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
		if c.list, c.runs, c.wasFree = &q.retries, c.runs+1, isFree; c.runs == 1 {
			q.calls, c.firstStart = q.calls+1, c.start
		}
		if q.streak.NewestSuccess > c.firstStart {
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
	q.succeeded++
	q.slotIsFree, q.retriesWork = true, q.retriesWork || !isFirst
	q.window.succeeded(result, q.running+1, q.length())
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
	if q.slotIsFree = false; c.succeededBefore < q.succeeded {
		q.window.served--
	}
	blamesDependency := q.retriesWork || isFree && (c.runs == 1 || c.passedAt == 0)
	// A wait that is asked for may concern one tenant, and keeps its call away anyway.
	if blamesDependency && !timedOut && (result.RetryAfter == 0 || result.NoRetry) {
		q.window.shrink()
	}
	// An outage cuts calls that later ones have just passed, so those say nothing.
	passedBy := q.streak.NewestSuccess.Sub(c.start)
	isJustPassed := passedBy > 0 && passedBy < 4*time.Duration(q.window.recent)
	if (c.runs == 1 || blamesDependency && !q.isPaused()) && !isJustPassed {
		q.streak.Fail(c.start)
	}
	if q.failures++; !q.isPaused() && q.failures >= q.running && q.isUnusual() {
		*p = pause{since: now, lossAt: now, probeAt: now.Add(leastGap)}
	}
	if c.isProbe && q.isPaused() {
		q.window.restart()
		p.probeAt = now.Add(min(max(now.Sub(p.since)/2, leastGap), mostGap, c.Patience/10))
		if !result.Retryable() { // This probe cost its call.
			p.lossAt, p.probeAt = now, now.Add(c.Patience)
		}
	}
}
