// Package streak counts the calls that have failed since the last success, and
// says when they are more than chance explains.
package streak

import (
	"math"

	"github.com/seawall-go/seawall/internal/base/clock"
)

const (
	// The usual share of failures is over about this many calls. It starts as if half
	// of assumed calls had failed, so that a few lucky ones do not make a short streak unusual.
	memory, assumed = 100, 6
	// A streak that ends adds no more than this many failures to that share, since it may have been an outage.
	mostLearned = 20
)

// A Streak needs its owner's lock. The zero Streak has seen nothing.
type Streak struct {
	// Calls is how many have failed in a row, and Began when the first of them started.
	Calls int
	Began clock.Instant
	// NewestSuccess is the latest start of one.
	NewestSuccess clock.Instant

	seen, belowHalf float64
	weight          float64 // The part of Usual that comes from real calls.
}

// Usual returns the share of calls that fail while others succeed.
func (s *Streak) Usual() float64 { return 0.5 - s.belowHalf }

// Observed is Usual without the assumed calls, so it starts at zero.
func (s *Streak) Observed() float64 {
	if s.weight == 0 {
		return 0
	}
	return max(0.5-s.belowHalf/s.weight, 0)
}

// learn takes in so many calls, of which that share failed.
func (s *Streak) learn(calls, share float64) {
	s.seen = min(s.seen+calls, memory-assumed)
	s.belowHalf += (s.Usual() - share) * calls / (s.seen + assumed)
	s.weight += (1 - s.weight) * calls / (s.seen + assumed)
}

// Succeed takes in a success, and reports whether that leaves no streak. A late
// answer from before the streak does not end it.
func (s *Streak) Succeed(start clock.Instant) bool {
	if s.NewestSuccess = max(s.NewestSuccess, start); start >= s.Began {
		s.learn(float64(min(s.Calls, mostLearned)), 1)
		s.Clear()
	}
	s.learn(1, 0)
	return s.Calls == 0
}

// Fail takes in a call's first failure, and reports whether it joined the streak.
// If a call that started later has succeeded, the fault was this call's own.
func (s *Streak) Fail(start clock.Instant) bool {
	if start < s.NewestSuccess {
		s.learn(1, 1)
		return false
	}
	if s.Calls++; s.Calls == 1 {
		s.Began = start
	}
	return true
}

// Clear ends the streak, and learns nothing from it.
func (s *Streak) Clear() { s.Calls, s.Began = 0, 0 }

// Length returns how long a run must be for chance to give it with probability p,
// if each step has the given odds.
func Length(odds, p float64) int {
	const mostOdds, rounding = 0.95, 0.01
	return int(math.Ceil(math.Log(p)/math.Log(min(odds, mostOdds)) - rounding))
}
