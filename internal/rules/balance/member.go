package balance

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/seawall-go/seawall/internal/base/clock"
	"github.com/seawall-go/seawall/internal/rules/latency"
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

// A Pick is one attempt's use of a member. Call Release once, when it ends.
type Pick struct {
	Member *Member
	// IsProbe says that the member was expected to fail.
	IsProbe bool
	permit  policy.Permit
}

// admit asks m's breaker. A Pick that it refused can still be used, and the breaker does not count it.
func (m *Member) admit() (_ Pick, ok bool) {
	admission, err := m.breaker.Admit(context.Background(), steps.Alone())
	return Pick{Member: m, permit: admission.Permit}, err == nil
}

// Answered counts the success of an attempt whose work goes on.
func (p *Pick) Answered(result policy.Result, start clock.Instant) {
	p.Member.end(start)
	p.permit = p.Member.breaker.Answered(p.permit, result)
	p.Member.learn(&result, start)
}

// Release counts how the attempt ended. It reports a failure of this member alone,
// which is one while another member is well. Any other is the whole dependency's.
func (p *Pick) Release(result policy.Result, start clock.Instant) (failedAlone bool) {
	m := p.Member
	if !result.Answered {
		m.end(start)
	}
	switch outcome := result.Outcome; {
	case outcome.IsFailure(), outcome == policy.Refused, outcome == policy.Expired && result.Overdue:
		return p.fail(result, start.Add(result.Latency))
	case p.permit != 0:
		m.breaker.Release(p.permit, result)
	case outcome.IsSuccess() && !result.Answered:
		m.breaker.Recover("it answered")
	}
	if !result.Answered {
		m.learn(&result, start)
	}
	return false
}

func (p *Pick) fail(result policy.Result, now clock.Instant) (alone bool) {
	m, s, isShed := p.Member, p.Member.set, result.Outcome == policy.Refused
	streak := m.streak.Add(1)
	s.place(m)
	alone, result.Outcome = s.HasWell(), policy.Failed
	if !alone && !m.isOut.Load() {
		result.Outcome = policy.Ignored // So that all members are back as soon as the dependency is.
	}
	m.breaker.Release(p.permit, result)
	if streak > 1 && s.misses.Load() < mostMisses {
		s.probedTurn.Store(s.turn.Load())
		s.probedAt.Store(int64(now))
		s.misses.Add(1)
	}
	m.record(now, func() {
		switch m.failures++; {
		case isShed:
			if m.sheds++; !m.isFull(now) {
				s.reviewAt.Store(0)
			}
			m.fullTo.Store(int64(now.Add(fullFor)))
		case result.Outcome == policy.Failed:
			m.failureRate = min(m.failureRate+(1-m.failureRate)/failureMemory, mostFailureRate)
		}
	})
	return alone
}

// learn takes in an attempt that did not fail.
func (m *Member) learn(result *policy.Result, start clock.Instant) {
	s, outcome := m.set, result.Outcome
	isSlow := result.Latency > slowFrom(time.Duration(s.usual.Load()))
	m.record(start.Add(result.Latency), func() {
		if outcome.IsSuccess() {
			m.failureRate -= m.failureRate / failureMemory
		}
		if outcome != policy.Canceled {
			m.saidNo.Store(outcome != policy.Succeeded && outcome != policy.Expired)
		}
		// An attempt that lost to a hedge, or ran out of time, would have taken at least this long.
		if outcome == policy.Succeeded || isSlow && (outcome == policy.Canceled || outcome == policy.Expired) {
			m.latency.Add(result.Latency, latencyMemory)
			if m.slowStreak++; !isSlow {
				m.slowStreak = 0
			}
		}
	})
	if outcome.IsSuccess() && s.roster.Load().failing() > 0 {
		if s.lastGood.Store(m); m.streak.Swap(0) > 0 {
			s.misses.Store(0)
			s.place(m)
		}
	}
}

// record runs count under m's lock, for an attempt that its breaker has counted.
func (m *Member) record(now clock.Instant, count func()) {
	isOut := !m.breaker.IsClosed()
	m.mu.Lock()
	count()
	m.heardAt.Store(int64(now))
	moved := m.isOut.Load() != isOut
	if moved {
		m.isOut.Store(isOut)
		m.returnedAt, m.failureRate = now, 0
		m.share.Store(leastReturning * fullShare)
	}
	m.mu.Unlock()
	if moved {
		m.set.place(m)
	}
}
