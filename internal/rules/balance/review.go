package balance

import (
	"math"
	"slices"
	"time"

	"github.com/seawall-go/seawall/internal/base/clock"
	"github.com/seawall-go/seawall/policy"
)

const (
	// A review reads every member, so a large set has them less often.
	reviewEvery, reviewPerMember = 250 * time.Millisecond, 100 * time.Microsecond

	// A member is slow after this many slow answers in a row, which a long tail does not explain.
	slowAnswers = 5
	// It is shown as failing after this many failures in a row, or when its rate of
	// failures is twice the median and this much more.
	failuresShown, failureMargin = 3, 0.2
	failureHalfLife              = 10 * time.Second
	// A member that was out starts with this share, and has all of it after returnTime.
	leastReturning, returnTime = 0.125, 5 * time.Second
	leastRoom                  = 0.125
	// An attempt that never returns must not keep calls from a member for longer than this.
	staleAfter = 20 * time.Second
)

// A State is a replica.State. They are in order, the worst last.
type State uint8

// The states.
const (
	Healthy State = iota
	Returning
	Slow
	Failing
	Out
)

func (s State) String() string {
	return [...]string{"healthy", "returning", "slow", "failing", "out"}[min(s, Out)]
}

func slowFrom(usual time.Duration) time.Duration { return 2*usual + negligible }

// Review sets each member's share, if that is due, and returns an event for each
// change of state. Members are compared with the median, so at most half can lose
// their share, and one quick member does not draw everybody's calls.
func (s *Set) Review(now clock.Instant) []policy.Event {
	if int64(now) < s.reviewAt.Load() {
		return nil
	}
	return s.review(now)
}

func (s *Set) review(now clock.Instant) (changes []policy.Event) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if int64(now) < s.reviewAt.Load() {
		return nil
	}
	members := s.Members()
	s.reviewAt.Store(int64(now.Add(reviewEvery + time.Duration(len(members))*reviewPerMember)))
	elapsed := now.Sub(s.reviewedAt)
	s.reviewedAt = now

	usual := time.Duration(s.median(func(m *Member) (float64, bool) {
		return float64(m.latency.Get()), m.latency.Samples() > 0 && m.streak.Load() < failuresShown
	}))
	s.usual.Store(int64(usual))
	full, mostRoom := 0, leastRoom
	for _, m := range members {
		mostRoom = max(mostRoom, m.age(elapsed))
		if m.isFull(now) && !m.isOut.Load() {
			full++
		}
	}
	usualRate := s.median(func(m *Member) (float64, bool) {
		m.mu.Lock()
		defer m.mu.Unlock()
		return m.failureRate, true
	})
	slow := slowFrom(usual)
	if 2*full >= len(members) { // The slow ones are needed too.
		slow = clock.Forever
	}
	for _, m := range members {
		if state, changed := m.review(now, slow, usualRate, mostRoom); changed {
			changes = append(changes, policy.Event{Kind: policy.EventMember, Member: m.Name, Reason: state.String()})
		}
	}
	return changes
}

// median is over the members that are not out and have a value. It needs s.mu.
func (s *Set) median(of func(*Member) (float64, bool)) float64 {
	s.scratch = s.scratch[:0]
	for _, m := range s.Members() {
		if value, ok := of(m); ok && !m.isOut.Load() {
			s.scratch = append(s.scratch, value)
		}
	}
	if len(s.scratch) == 0 {
		return 0
	}
	slices.Sort(s.scratch)
	return s.scratch[(len(s.scratch)-1)/2]
}

// age lets time pass for m, and returns its room. That falls by the part of its
// attempts that it has shed, and grows back in fullFor.
func (m *Member) age(elapsed time.Duration) (room float64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.failureRate *= math.Exp2(-float64(elapsed) / float64(failureHalfLife))
	started := m.started.Load()
	shed := float64(m.sheds) / float64(started-m.startedBefore+failureMemory) // A few attempts prove little.
	m.room = min(max(m.room*(1-shed), leastRoom)+float64(elapsed)/float64(fullFor), 1)
	m.sheds, m.startedBefore = 0, started
	return m.room
}

func (m *Member) review(now clock.Instant, slow time.Duration, usualRate, mostRoom float64) (_ State, changed bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if n := m.InFlight(); n == 0 || m.clearedAt == 0 {
		m.clearedAt = now
		m.stale.Store(0)
	} else if now.Sub(m.clearedAt) >= staleAfter {
		m.clearedAt = now
		m.staleBefore.Store(int64(now))
		m.stale.Store(int64(n))
	}
	m.room /= mostRoom // Calls can only move between the members.
	state, share := Healthy, m.room
	if back := now.Sub(m.returnedAt); m.returnedAt != 0 && back < returnTime {
		state, share = Returning, share*max(float64(back)/float64(returnTime), leastReturning)
	}
	if own := m.latency.Get(); m.slowStreak >= slowAnswers && own > slow {
		state, share = Slow, share*math.Pow(float64(slow)/float64(own), 4)
	}
	if m.failureRate > 2*usualRate+failureMargin {
		state, share = Failing, share*math.Pow(1-m.failureRate, 6)
	}
	if m.isOut.Load() {
		state, share = Out, 0
	} else if m.streak.Load() >= failuresShown {
		state = Failing
	}
	m.share.Store(int32(share * fullShare))
	changed, m.state = state != m.state, state
	return state, changed
}

// Report returns what a snapshot shows of m.
func (m *Member) Report() (state State, latency time.Duration, attempts, failures uint64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if state = m.state; m.isOut.Load() { // No call may have come since, to bring a review.
		state = Out
	} else if state == Out {
		state = Returning
	}
	return state, m.latency.Get(), m.started.Load(), m.failures
}
