package main

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seawall-go/seawall/chaos"
)

func TestPricesSurviveChaos(t *testing.T) {
	for name, faults := range map[string]chaos.Config{
		"flaky": {Seed: 1, ErrorRate: 0.3},
		"slow":  {Seed: 2, LatencyRate: 0.5, Latency: 400 * time.Millisecond},
		"down":  {ErrorRate: 1},
		"hung":  {HangRate: 1},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { survives(t, faults) })
		})
	}
}

func survives(t *testing.T, faults chaos.Config) {
	s, err := newService() // Inside the bubble, so that it lives in virtual time.
	require.NoError(t, err)
	_, err = s.price(t.Context(), "tent") // Warms the cache.
	require.NoError(t, err)

	require.NoError(t, inject(s.pricing, &faults))
	degraded := 0
	for end := time.Now().Add(30 * time.Minute); time.Now().Before(end); time.Sleep(time.Second) {
		start := time.Now()
		res, err := s.price(t.Context(), "tent")
		require.NoError(t, err, "every user gets a price")
		require.LessOrEqual(t, time.Since(start), time.Second, "and waits no longer than this")
		if res.Degraded {
			degraded++
		}
	}
	assert.Positive(t, degraded, "the faults were too mild to test the fallback")

	require.NoError(t, inject(s.pricing, nil))
	time.Sleep(time.Minute)
	res, err := s.price(t.Context(), "tent")
	require.NoError(t, err)
	assert.False(t, res.Degraded, "it recovers")
}

func TestOutput(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out strings.Builder
		require.NoError(t, run(t.Context(), &out))
		assert.Equal(t, `error rate 0: $42, degraded false
error rate 1: $42, degraded true
`, out.String())
	})
}
