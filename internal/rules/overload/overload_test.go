package overload_test

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seawall-go/seawall/internal/rules/overload"
)

const rate, usual, timeout = 100, 0.1, 1.0

// watch plays 30 s of health and then 10 s of latency, and returns the limit that starts, if any.
func watch(latency func(since float64, i int) float64) *overload.Limit {
	var w overload.Watch
	luck := rand.New(rand.NewPCG(1, 1))
	for i := range 40 * rate {
		start, took := float64(i)/rate, usual
		if start >= 30 {
			took = latency(start-30, i)
		}
		took *= 0.95 + luck.Float64()/10
		s := overload.Sample{Start: start, End: start + min(took, timeout), Timeout: timeout, Weight: 1, TimedOut: took >= timeout, IsFirst: true}
		s.InFlight = max(min(took, timeout)*rate, 1)
		if limit := w.Observe(&overload.Client, s); limit != nil {
			return limit
		}
	}
	return nil
}

func TestALimitStartsOnlyWhenMostAttemptsTimeOutOrAreAboutTo(t *testing.T) {
	oneIn := func(n int, then, otherwise float64) func(float64, int) float64 {
		return func(_ float64, i int) float64 {
			if i%n == 0 {
				return then
			}
			return otherwise
		}
	}
	for name, c := range map[string]struct {
		latency func(since float64, i int) float64
		want    string
	}{
		"a step to just under the timeout": {func(float64, int) float64 { return 0.9 }, ""},
		"a slow drift":                     {func(since float64, _ int) float64 { return usual + 0.08*since }, ""},
		"a rise that stops half way":       {func(since float64, _ int) float64 { return min(usual+since/2, 0.4) }, ""},
		"a third time out":                 {oneIn(3, 2, usual), ""},
		"a growing queue":                  {func(since float64, _ int) float64 { return usual + since/2 }, overload.Rising},
		"all time out":                     {func(float64, int) float64 { return 2 }, overload.TimingOut},
		"all but the cache hits time out":  {oneIn(3, 0.001, 2), overload.TimingOut},
	} {
		var got string
		if limit := watch(c.latency); limit != nil {
			got = limit.Reason
		}
		assert.Equal(t, c.want, got, name)
	}
}

// steer gives a limit a minute of answers, and returns the last latency and whether it is still needed.
func steer(t *testing.T, isWanted bool, latency func(window float64) float64) (_ *overload.Limit, took float64, isNeeded bool) {
	l := watch(func(float64, int) float64 { return 2 })
	require.NotNil(t, l)
	for now := 40.0; now < 100; now += took / min(l.Window, 1000) {
		if took = latency(l.Window); isWanted {
			l.Want(now)
		}
		if !l.Observe(overload.Sample{Start: now, End: now + took, InFlight: l.Window}) {
			return l, took, false
		}
	}
	return l, took, true
}

func TestALimitSteersAQueueToItsTarget(t *testing.T) {
	for _, capacity := range []float64{60, 300, 2000} {
		l, took, isNeeded := steer(t, true, func(window float64) float64 { return max(usual, window/capacity) })
		assert.True(t, isNeeded, capacity)
		assert.InEpsilon(t, l.Target, took, 0.2, capacity)
	}
}

func TestALimitEndsWhenItGoesUnusedOrIsInVain(t *testing.T) {
	l, _, isNeeded := steer(t, false, func(float64) float64 { return usual })
	assert.False(t, isNeeded || l.IsInVain())
	l, _, isNeeded = steer(t, true, func(float64) float64 { return 0.8 })
	assert.True(t, !isNeeded && l.IsInVain())
}
