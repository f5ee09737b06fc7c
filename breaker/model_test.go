package breaker_test

import (
	"math/rand/v2"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/seawall-go/seawall/breaker"
	"github.com/seawall-go/seawall/policy"
)

// A model is the breaker as the manual describes it, with no thought for speed.
type model struct {
	breaker.Config
	state           breaker.State
	generation      int
	calls           []policy.Result // Since it last closed.
	openTime        time.Duration
	until           time.Time // Of the open time, or of the newest probe.
	running, passed int
}

func (m *model) enter(state breaker.State) {
	m.state, m.calls, m.running, m.passed = state, nil, 0, 0
	m.generation++
}

func (m *model) open(at time.Time) {
	if m.state == breaker.Closed {
		m.openTime = m.OpenFor
	} else {
		m.openTime = min(2*m.openTime, max(m.MaxOpenFor, m.OpenFor))
	}
	m.until = at.Add(m.openTime)
	m.enter(breaker.Open)
}

func (m *model) passTime() {
	if m.state == breaker.HalfOpen && m.running > 0 && time.Now().After(m.until) {
		m.open(m.until.Add(1))
	}
	if m.state == breaker.Open && !time.Now().Before(m.until) {
		m.enter(breaker.HalfOpen)
	}
}

func (m *model) acquire() bool {
	if m.state == breaker.HalfOpen && m.running+m.passed < m.Probes {
		m.running++
		m.until = time.Now().Add(m.HalfOpenFor)
		return true
	}
	return m.state == breaker.Closed
}

func (m *model) release(generation int, r policy.Result) {
	counts := r.Outcome != policy.Canceled && r.Outcome != policy.Refused
	switch {
	case generation != m.generation:
	case m.state == breaker.Closed:
		if counts {
			if m.calls = append(m.calls, r); m.trips() {
				m.open(time.Now())
			}
		}
	case !counts:
		m.running--
	case failed(r) || m.slow(r):
		m.open(time.Now())
	default:
		m.running--
		if m.passed++; m.passed == m.Probes {
			m.enter(breaker.Closed)
		}
	}
}

func failed(r policy.Result) bool {
	return r.Outcome != policy.Succeeded && r.Outcome != policy.Denied
}

func (m *model) slow(r policy.Result) bool { return m.SlowCall > 0 && r.Latency > m.SlowCall }

func (m *model) trips() bool {
	among := func(last int, is func(policy.Result) bool) (n int) {
		for _, r := range m.calls[max(len(m.calls)-last, 0):] {
			if is(r) {
				n++
			}
		}
		return n
	}
	held := min(len(m.calls), m.WindowCalls)
	reaches := func(rate float64, is func(policy.Result) bool) bool {
		return rate > 0 && held >= m.MinCalls && float64(among(held, is)) >= rate*float64(held)
	}
	return m.ConsecutiveFailures > 0 && among(m.ConsecutiveFailures, failed) == m.ConsecutiveFailures ||
		reaches(m.FailureRate, failed) || reaches(m.SlowRate, m.slow)
}

func randomConfig(r *rand.Rand) breaker.Config {
	seconds := func(most int) time.Duration { return time.Duration(1+r.IntN(most)) * time.Second }
	cfg := breaker.Config{ConsecutiveFailures: r.IntN(6), OpenFor: seconds(4), Probes: 1 + r.IntN(3), HalfOpenFor: seconds(6)}
	cfg.MaxOpenFor = cfg.OpenFor * time.Duration(r.IntN(6))
	if cfg.ConsecutiveFailures == 0 || r.IntN(2) == 0 {
		cfg.FailureRate, cfg.WindowCalls = float64(1+r.IntN(4))/4, 2+r.IntN(10)
		cfg.MinCalls = 1 + r.IntN(cfg.WindowCalls)
		if r.IntN(2) == 0 {
			cfg.SlowCall, cfg.SlowRate = 90*time.Millisecond, float64(1+r.IntN(4))/4
		}
	}
	return cfg
}

func TestBreakerAgreesWithAReferenceModel(t *testing.T) {
	seen := make(map[breaker.State]bool)
	for seed := range uint64(300) {
		synctest.Test(t, func(t *testing.T) { compareWithModel(t, seed, seen) })
	}
	require.Len(t, seen, 4)
}

func compareWithModel(t *testing.T, seed uint64, seen map[breaker.State]bool) {
	type call struct {
		permit     policy.Permit
		generation int
	}
	r := rand.New(rand.NewPCG(seed, 0))
	m := &model{Config: randomConfig(r)}
	b, err := breaker.New(m.Config)
	require.NoError(t, err)
	outcomes := []policy.Outcome{policy.Denied, policy.Failed, policy.TimedOut, policy.Panicked, policy.Refused, policy.Canceled}
	outcomes = append(outcomes, make([]policy.Outcome, r.IntN(20))...)

	var inFlight []call
	for step := range 500 {
		switch n := r.IntN(200); {
		case n < 80:
			permit, err := b.Acquire(t.Context())
			require.Equal(t, m.acquire(), err == nil, "seed %d, step %d", seed, step)
			if err == nil {
				inFlight = append(inFlight, call{permit, m.generation})
			}
		case n < 165 && len(inFlight) > 0:
			i := r.IntN(len(inFlight))
			result := policy.Result{Outcome: outcomes[r.IntN(len(outcomes))], Latency: time.Duration(1+r.IntN(100)) * time.Millisecond}
			b.Release(inFlight[i].permit, result)
			m.release(inFlight[i].generation, result)
			inFlight = slices.Delete(inFlight, i, i+1)
		case n < 194:
			time.Sleep(time.Duration(r.IntN(4)) * time.Second)
			m.passTime()
		case n < 196:
			require.NoError(t, b.Update(m.Config))
		case n < 199:
			b.Reset()
			m.enter(breaker.Closed)
		default:
			b.ForceOpen()
			m.enter(breaker.ForcedOpen)
		}
		// Only sometimes, because looking makes the breaker notice the time.
		if r.IntN(3) == 0 {
			require.Equal(t, m.state, b.State(), "seed %d, step %d", seed, step)
			seen[m.state] = true
		}
	}
}
