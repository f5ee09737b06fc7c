package balance

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/seawall-go/seawall/internal/clock"
	"github.com/seawall-go/seawall/internal/latency"
	"github.com/seawall-go/seawall/internal/steps"
	"github.com/seawall-go/seawall/policy"
)

const (
	fullShare = 1 << 10
	// The averages are over about this many attempts.
	latencyMemory, failureMemory = 8, 16
	// Differences in latency below this are noise.
	negligible = time.Millisecond
	// One event can fail many attempts at once, and must be soon forgotten.
	mostFailureRate = 0.5
	// A member counts as full for this long after it has shed a call.
	fullFor = 30 * time.Second
)

// A Member is one of a Set's values, with what is known of it.
type Member struct {
	Value any
	Name  string

	set     *Set
	id      uint16 // Never zero. Two may be equal, which only costs a retry one choice.
	breaker steps.Breaker
	slot    int32 // Its place in roster.sorted, under Set.mu.
	hasLeft atomic.Bool

	// These are written under mu, and read without it to choose.
	share   atomic.Int32 // Of its turns, in parts of fullShare.
	streak  atomic.Int32 // Failures in a row.
	isOut   atomic.Bool  // Its breaker is not closed.
	saidNo  atomic.Bool  // Its last answer was no.
	isCalm  atomic.Bool  // A quick success would change nothing.
	heardAt atomic.Int64
	fullTo  atomic.Int64
	latency latency.Mean

	mu                   sync.Mutex
	failures             uint64
	failureRate          float64
	room                 float64 // The part of its turns that it can take without shedding.
	sheds, startedBefore uint64  // Since the last review, and until it.
	slowStreak           int     // Slow answers in a row.
	returnedAt           clock.Instant
	state                State         // As of the last review.
	clearedAt            clock.Instant // When a review last found nothing in flight, or made it all stale.

	// stale counts the attempts in flight that started before staleBefore.
	stale, staleBefore atomic.Int64
	started, ended     atomic.Uint64
}

func (m *Member) isWell() bool { return m.streak.Load() == 0 && !m.isOut.Load() }

func (m *Member) isFull(now clock.Instant) bool {
	to := m.fullTo.Load()
	return to != 0 && int64(now) < to
}

// InFlight returns how many attempts are waiting for m's answer.
func (m *Member) InFlight() int {
	ended := m.ended.Load()
	return int(m.started.Load() - ended)
}

// busy is InFlight without the stale attempts.
func (m *Member) busy() int { return max(m.InFlight()-int(m.stale.Load()), 0) }

func (m *Member) end(start clock.Instant) {
	if m.ended.Add(1); m.stale.Load() > 0 && int64(start) < m.staleBefore.Load() {
		m.stale.Add(-1)
	}
}

// Share returns the part of its turns that m gets.
func (m *Member) Share() float64 { return float64(m.share.Load()) / fullShare }

// Answered counts the success of an attempt whose work goes on.
func (p *Pick) Answered(result policy.Result, start clock.Instant) {
	p.Member.end(start)
	p.permit = p.Member.breaker.Answered(p.permit, result)
	p.Member.learn(&result, false, start)
}

// Release counts how the attempt ended. It reports a failure of this member alone,
// which is one while another member is well. Any other is the whole dependency's.
func (p *Pick) Release(result policy.Result, start clock.Instant) (failedAlone bool) {
	m := p.Member
	if !result.Answered {
		m.end(start)
	}
	isShed := result.Outcome == policy.Refused
	failed := isShed || result.Outcome.IsFailure() ||
		result.Outcome == policy.Expired && !result.Answered && result.Latency > time.Duration(m.set.usual.Load())
	counted := result
	if failed {
		m.streak.Add(1)
		m.set.place(m)
		if failedAlone = m.set.HasWell(); !failedAlone && !m.isOut.Load() {
			counted.Outcome = policy.Ignored // So that all members are back as soon as the dependency is.
		} else if isShed {
			counted.Outcome = policy.Failed
		}
	}
	if p.permit != 0 {
		m.breaker.Release(p.permit, counted)
	} else if result.Outcome.IsSuccess() && !result.Answered {
		m.breaker.Recover("it answered")
	}
	if failed || !result.Answered {
		if !isShed {
			result = counted
		}
		m.learn(&result, failed, start)
	}
	return failedAlone
}

// learn takes in an attempt that its breaker has counted.
func (m *Member) learn(result *policy.Result, failed bool, start clock.Instant) {
	s := m.set
	if result.Outcome.IsSuccess() && s.roster.Load().failing() > 0 && s.lastGood.Load() != m {
		s.lastGood.Store(m)
	}
	if result.Outcome == policy.Succeeded && result.Latency < negligible && m.isCalm.Load() {
		return
	}
	if isOut := !m.breaker.IsClosed(); m.record(result, failed, isOut, start.Add(result.Latency)) {
		s.place(m)
	}
}

// record reports whether m may have become well, or ceased to be.
func (m *Member) record(result *policy.Result, failed, isOut bool, now clock.Instant) (moved bool) {
	s := m.set
	isSlow := result.Latency > slowFrom(time.Duration(s.usual.Load()))
	m.mu.Lock()
	defer m.mu.Unlock()
	m.heardAt.Store(int64(now))
	switch {
	case failed:
		m.failures++
		if m.streak.Load() > 1 && s.misses.Load() < mostMisses {
			s.probedTurn.Store(s.turn.Load())
			s.probedAt.Store(int64(now))
			s.misses.Add(1)
		}
		if result.Outcome == policy.Refused {
			if m.sheds++; !m.isFull(now) {
				s.reviewAt.Store(0)
			}
			m.fullTo.Store(int64(now.Add(fullFor)))
		} else if result.Outcome != policy.Ignored {
			m.failureRate = min(m.failureRate+(1-m.failureRate)/failureMemory, mostFailureRate)
		}
	case result.Outcome.IsSuccess():
		m.failureRate -= m.failureRate / failureMemory
		if moved = m.streak.Swap(0) > 0; moved {
			s.misses.Store(0)
		}
	}
	if result.Outcome != policy.Canceled && !failed {
		m.saidNo.Store(result.Outcome != policy.Succeeded && result.Outcome != policy.Expired)
	}
	// An attempt that lost to a hedge would have taken at least this long.
	if result.Outcome == policy.Succeeded || result.Outcome == policy.Canceled && isSlow {
		m.latency.Add(result.Latency, latencyMemory)
		if m.slowStreak++; !isSlow {
			m.slowStreak = 0
		}
	}
	if m.isOut.Swap(isOut) != isOut {
		moved, m.returnedAt, m.failureRate = true, now, 0
		m.share.Store(leastReturning * fullShare)
	}
	m.isCalm.Store(!failed && m.isWell() && !m.saidNo.Load() && m.failureRate < 0.01 && m.slowStreak == 0 &&
		m.latency.Samples() > 0 && m.latency.Get() < negligible)
	return moved
}
