package breaker

import (
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/seawall-go/seawall/internal/base/clock"
	"github.com/seawall-go/seawall/internal/rules/latency"
	"github.com/seawall-go/seawall/internal/rules/streak"
	"github.com/seawall-go/seawall/policy"
)

const (
	// silence is how long nothing must have succeeded.
	silence = 2 * time.Second
	// Chance explains a streak that is likelier than this, where at least leastOdds of the calls fail.
	chance, leastOdds = 1e-5, 0.1
	// A busy caller needs this many failed calls, which may be one loop's bad records.
	busyCalls = 20
	// A flood of failures must last this many usual gaps between successes, up to longestSilence.
	floodGaps, longestSilence = 10, 15 * time.Second
	// After this long with no call, what the breaker knew is out of date.
	forgetAfter = time.Minute
)

// failures are those since the last success. They hold the default rule for opening.
type failures struct {
	streak.Streak
	attempts int           // Retries too, for ConsecutiveFailures.
	running  int           // Attempts that started during the streak, and have not ended.
	latest   clock.Instant // When the latest failure ended.
	routes   routes
	// askedUntil is the earliest end of the waits that were asked for, if every failure asked for one.
	askedUntil clock.Instant
}

func (f *failures) fail(t ticket, result *policy.Result, now clock.Instant, pace *pace) {
	start := now.Add(-result.Latency)
	if start.Sub(f.latest) > forgetAfter {
		f.clear()
	}
	f.attempts++
	f.NewestSuccess = max(f.NewestSuccess, clock.Instant(pace.newestStart.Load())) // A calm breaker passes over successes.
	switch until := now.Add(result.RetryAfter); {
	case result.RetryAfter == 0:
		f.askedUntil = 0
	case f.attempts == 1, f.askedUntil != 0 && (f.askedUntil <= now || until < f.askedUntil):
		f.askedUntil = until
	}
	if f.latest = now; result.Attempt <= 1 && f.Fail(start) {
		f.routes.fail(t.route, now, result.RetryAfter)
	}
}

func (f *failures) succeed(start clock.Instant) {
	if f.attempts = 0; f.Succeed(start) {
		f.clear()
	}
}

func (f *failures) clear() {
	f.Clear()
	f.routes = nil
}

func (f *failures) isUnderWay() bool { return f.attempts > 0 || f.Calls > 0 }

// evidence is the share of the way to an outage, and 1 if there is one.
func (f *failures) evidence(now clock.Instant, pace *pace) float64 {
	if f.Calls == 0 {
		return 0
	}
	quiet, gap := now.Sub(max(f.Began, clock.Instant(pace.latest.Load()))), pace.gap.Get()
	needs, mustLast := max(streak.Length(max(f.Usual(), leastOdds), chance), f.running), silence
	// Failures that come much slower than the usual traffic may be one loop's, and a
	// flood of them one tenant's.
	if gap > 0 {
		usualCalls := int(quiet / gap)
		if needs = max(needs, min(usualCalls/2, busyCalls)); f.Calls > 2*usualCalls {
			mustLast = min(max(floodGaps*gap, silence), longestSilence)
		}
	}
	return min(float64(f.Calls)/float64(needs), float64(quiet)/float64(mustLast), 1)
}

// pace is when calls succeed. It takes no lock.
type pace struct {
	gap                 latency.Mean
	latest, newestStart atomic.Int64
}

// With successes closer together than latency.SampleGap, one in paceMemory reads the
// clock, and stands for those of the next unseenFor too.
const paceMemory, unseenFor = 32, 100 * time.Millisecond

func (p *pace) succeed(took time.Duration) {
	calls := time.Duration(1)
	if seen := p.gap.Samples(); seen >= paceMemory/2 && p.gap.Get() < latency.SampleGap {
		if took -= unseenFor; seen >= paceMemory {
			calls = paceMemory
		}
	}
	if calls > 1 && rand.Uint32()%paceMemory != 0 {
		return
	}
	now := clock.Now()
	p.newestStart.Store(max(p.newestStart.Load(), int64(now.Add(-took))))
	if last := clock.Instant(p.latest.Swap(int64(now))); last != 0 {
		// An idle hour says nothing of the traffic that follows it.
		p.gap.Add(max(min(now.Sub(last)/calls, longestSilence), 1), paceMemory)
	}
}
