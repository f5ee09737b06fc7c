package breaker_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seawall-go/seawall/breaker"
	"github.com/seawall-go/seawall/internal/fake"
	"github.com/seawall-go/seawall/internal/steps"
)

func TestEvidenceIsTheShareOfTheStreakThatOpens(t *testing.T) {
	down := errors.New("down")
	for name, c := range map[string]struct {
		config breaker.Config
		want   []float64
	}{
		"streak":    {breaker.Config{ConsecutiveFailures: 2}, []float64{0.5, 1}},
		"rate only": {breaker.Config{FailureRate: 0.5, MinCalls: 3}, []float64{0, 0, 1}},
	} {
		b, err := breaker.New(c.config)
		require.NoError(t, err)
		assert.Zero(t, steps.Of(b).Evidence(), name)
		for _, want := range c.want {
			require.ErrorIs(t, b.Run(t.Context(), func(context.Context) error { return down }), down)
			assert.InDelta(t, want, steps.Of(b).Evidence(), 1e-9, name)
		}
	}
}

func TestRecoverClosesAllButAForcedBreaker(t *testing.T) {
	b, err := breaker.New(breaker.Config{})
	require.NoError(t, err)
	b.OpenFor(time.Hour, "elsewhere")
	steps.Of(b).Recover("elsewhere")
	assert.Equal(t, breaker.Closed, b.State())
	b.ForceOpen()
	steps.Of(b).Recover("elsewhere")
	assert.Equal(t, breaker.ForcedOpen, b.State())
}

func TestEvidenceOfTheDefaultRuleRisesWithTheSilence(t *testing.T) {
	withHistory(t, 10*ms, func(t *testing.T, s *subject) {
		s.every(10*ms, 101, fake.Fail)
		assert.InDelta(t, 0.5, steps.Of(s.Breaker).Evidence(), 0.01)
	})
}
