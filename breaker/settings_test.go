package breaker_test

import (
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seawall-go/seawall/breaker"
	"github.com/seawall-go/seawall/internal/fake"
)

func TestUpdateKeepsTheCountsAndAnOpenBreakerOpen(t *testing.T) {
	cfg := breaker.Config{FailureRate: 0.5, WindowCalls: 20, OpenFor: openFor}
	aloneAndInAPipeline(t, cfg, func(t *testing.T, s *subject) {
		s.run.Times(15, fake.Succeed)
		s.run.Times(4, fake.Fail)
		smaller := cfg
		smaller.WindowCalls = 10
		require.NoError(t, s.update(smaller))
		got := s.Snapshot()
		assert.Equal(t, []int{10, 4, 4}, []int{got.Calls, got.Failures, got.Streak})

		s.run.Times(1, fake.Fail)
		require.NoError(t, s.update(breaker.Config{}))
		time.Sleep(openFor - 1)
		assert.ErrorIs(t, s.run.Call(fake.Succeed), breaker.ErrOpen)
	})
}

func TestLoweringProbesDoesNotLeaveTheBreakerHalfOpen(t *testing.T) {
	cfg := fiveInARow
	cfg.Probes = 3
	aloneAndInAPipeline(t, cfg, func(t *testing.T, s *subject) {
		s.openAndWait()
		s.run.Times(2, fake.Succeed)
		require.NoError(t, s.update(fiveInARow))
		assert.NoError(t, s.run.Call(fake.Succeed))
		assert.Equal(t, breaker.Closed, s.State())
	})
}

func TestOpenTimeSaturatesInALongOutage(t *testing.T) {
	cfg := breaker.Config{ConsecutiveFailures: 1, OpenFor: time.Second, MaxOpenFor: time.Minute}
	aloneAndInAPipeline(t, cfg, func(t *testing.T, s *subject) {
		want := time.Second
		for range 200 {
			s.run.Times(1, fake.Fail)
			require.Equal(t, want, time.Until(s.Snapshot().NextProbe))
			time.Sleep(want)
			want = min(2*want, time.Minute)
		}
	})
}

func TestBadSettingIsNamedAndChangesNothing(t *testing.T) {
	b, err := breaker.New(fiveInARow)
	require.NoError(t, err)
	for field, configs := range map[string][]breaker.Config{
		"ConsecutiveFailures": {{ConsecutiveFailures: -1}},
		"FailureRate":         {{FailureRate: 50}, {FailureRate: math.NaN()}, {FailureRate: -0.1}},
		"SlowCall":            {{SlowCall: -1}},
		"SlowRate":            {{SlowRate: 0.5}},
		"WindowCalls":         {{WindowCalls: 10}, {FailureRate: 0.5, WindowCalls: math.MaxInt}},
		"Window":              {{FailureRate: 0.5, Window: time.Second, WindowCalls: 10}},
		"MinCalls":            {{FailureRate: 0.5, MinCalls: 11, WindowCalls: 10}},
		"OpenFor":             {{OpenFor: -1}},
		"MaxOpenFor":          {{OpenFor: time.Minute, MaxOpenFor: time.Second}},
		"Probes":              {{Probes: -1}},
		"HalfOpenFor":         {{HalfOpenFor: -1}},
		"ObserveOnly":         {{ObserveOnly: true, Disabled: true}},
	} {
		for _, cfg := range configs {
			_, err := breaker.New(cfg)
			assert.Equal(t, []string{"Breaker." + field}, fake.BadFields(err))
			assert.Equal(t, err, b.Update(cfg))
		}
	}
	assert.Equal(t, fiveInARow, b.Snapshot().Config)
}
