package breaker

import (
	"sync/atomic"
	"time"

	"github.com/seawall-go/seawall/internal/clock"
	"github.com/seawall-go/seawall/policy"
)

const (
	// A streak needs this many calls, and callsPerUsual more for each call that
	// usually fails between two successes. Chance brings that about once in 10⁵ calls.
	leastCalls, callsPerUsual, mostStreak = 3, 20, 10_000
	// It also needs this many failures that one event cannot explain.
	leastConfirmed = 5

	// It must last for this many of the usual gaps between successes.
	silentGaps, shortSilence, longestSilence = 10, 2 * time.Second, 15 * time.Second
	// A wait that the dependency asks for can be long, so opening for one is never hasty.
	leastSilenceIfAsked = 500 * time.Millisecond
)

// A streak is the failures since the last success. It holds the default rule for
// opening: the dependency must be down for everyone, not for a few calls, one
// tenant or one connection.
type streak struct {
	attempts int
	// First attempts belong to different calls, and so do second ones. The most of
	// any one number is how many calls have surely failed.
	byNumber [3]int
	calls    int
	// overtaken counts those that began to fail while later calls still succeeded, so the fault is their own.
	overtaken int
	// held counts the slow failures that were all under way at the first, even if they end after the breaker opened.
	held  int
	began clock.Instant
	asked time.Duration // The shortest RetryAfter. Zero if a failure had none.

	// Attempts that were in flight together can all fail from one event, so only
	// those that started after the first failure confirm it. Timeouts always do.
	confirmed int
	// Attempts are numbered while a streak is under way, and numbers is the one
	// field that is written without the lock. Of those after first and up to newest,
	// some have failed, some were not counted, and the rest are still running.
	numbers       atomic.Uint32
	first, newest uint32
	uncounted     int

	usual float64 // The average of calls, as of each success.
}

func (s *streak) fail(number uint32, result policy.Result, usual *usual) {
	now := clock.Now()
	if s.attempts++; s.attempts == 1 {
		s.began, s.asked, s.first, s.newest = now, result.RetryAfter, s.numbers.Load(), s.numbers.Load()
	}
	s.asked = min(s.asked, result.RetryAfter)
	if i := max(result.Attempt-1, 0); i < len(s.byNumber) {
		s.byNumber[i]++
		s.calls = max(s.calls, s.byNumber[i])
	}
	if usual.succeededSince(now.Add(-result.Latency)) {
		s.overtaken++
	}
	switch {
	case s.includes(number):
		s.newest = s.first + max(s.newest-s.first, number-s.first)
		s.confirmed++
	case s.attempts == 1, result.Outcome == policy.TimedOut, result.Outcome == policy.Expired,
		result.Latency > 0 && now.Add(-result.Latency) >= s.began: // It was admitted earlier, and waited in a queue.
		s.confirmed++
	}
}

// noteSlow takes in an attempt that took longer to fail than a success takes.
func (s *streak) noteSlow(took time.Duration) {
	if s.attempts == 0 || clock.Now().Add(-took) < s.began {
		s.held++
	}
}

// includes reports whether an attempt got its number during this streak. Numbers wrap around.
func (s *streak) includes(number uint32) bool {
	return s.attempts > 0 && number != 0 && int32(number-s.first) > 0
}

// succeed ends the streak. Late answers at the start of an outage end long ones,
// so each teaches only a little.
func (s *streak) succeed() {
	s.learn(min(s.calls, s.neededCalls()/2+1))
	s.clear()
}

// learn raises the average faster than it lowers it, so that a lucky run does not lower the guard.
func (s *streak) learn(calls int) {
	const rise, fall, negligible = 4, 32, 0.01
	if change := float64(calls) - s.usual; change > 0 {
		s.usual += change / rise
	} else if s.usual += change / fall; s.usual < negligible {
		s.usual = 0
	}
}

func (s *streak) clear() {
	s.attempts, s.calls, s.byNumber, s.confirmed, s.uncounted, s.overtaken, s.held = 0, 0, [3]int{}, 0, 0, 0, 0
}

// neededCalls is the length of a streak that chance does not explain.
func (s *streak) neededCalls() int { return min(leastCalls+int(callsPerUsual*s.usual), mostStreak) }

// silence is how long a streak must last, given the usual gap between successes.
// A flood of bad calls does not change that gap.
func (s *streak) silence(gap time.Duration) time.Duration {
	if s.asked > 0 {
		gap = max(gap, leastSilenceIfAsked/silentGaps)
	}
	// Calls that fail no faster than they usually succeed are the usual traffic, and need less.
	return min(silentGaps*gap, max(shortSilence, time.Duration(s.calls)*gap/2), longestSilence)
}

func (s *streak) isOutage(gap time.Duration) bool {
	// Quick errors overtake slow answers, so most of their neighbours must have failed too.
	neighbours := int(s.newest-s.first) - s.uncounted
	return s.calls-s.overtaken >= s.neededCalls() && s.confirmed >= max(leastConfirmed, neighbours/2) && clock.Now().Sub(s.began) >= s.silence(gap)
}

// evidence is the share of the way to an outage. It stays faint until a streak has
// lasted a quarter of the silence, which many instances at once rarely see by chance.
func (s *streak) evidence(gap time.Duration) float64 {
	most := 1.0
	if clock.Now().Sub(s.began) < s.silence(gap)/4 {
		most = 0.1
	}
	return min(float64(min(max(s.calls-s.overtaken, 0), s.confirmed))/float64(max(s.neededCalls(), leastConfirmed)), most)
}
