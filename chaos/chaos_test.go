package chaos_test

import (
	"context"
	"errors"
	"math"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seawall-go/seawall/chaos"
	"github.com/seawall-go/seawall/policy"
)

func newInjector(t *testing.T, cfg chaos.Config) *chaos.Injector {
	in, err := chaos.New(cfg)
	require.NoError(t, err)
	return in
}

func draws(t *testing.T, in *chaos.Injector, n int) (failed []bool) {
	for range n {
		failed = append(failed, in.Inject(t.Context()) != nil)
	}
	return failed
}

func TestZeroConfigInjectsNothing(t *testing.T) {
	in, own := newInjector(t, chaos.Config{}), errors.New("the function's own")
	for range 1000 {
		require.Equal(t, own, in.Run(t.Context(), func(context.Context) error { return own }))
	}
}

func TestFaultsComeAtTheirRates(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		in := newInjector(t, chaos.Config{ErrorRate: 0.2, HangRate: 0.1, LatencyRate: 0.5})
		const calls = 20_000
		type fault struct {
			took time.Duration
			ran  bool
		}
		seen := map[fault]float64{}
		for range calls {
			start, ran := time.Now(), false
			err := in.Run(t.Context(), func(context.Context) error { ran = true; return nil })
			require.Equal(t, !ran, errors.Is(err, chaos.ErrInjected))
			seen[fault{time.Since(start), ran}] += 1.0 / calls
		}
		assert.InDeltaMapValues(t, map[fault]float64{
			{0, true}: 0.35, {time.Second, true}: 0.35,
			{0, false}: 0.1, {time.Second, false}: 0.1,
			{5 * time.Minute, false}: 0.05, {5*time.Minute + time.Second, false}: 0.05,
		}, seen, 0.01)
	})
}

func TestSeedFixesTheSequence(t *testing.T) {
	cfg := chaos.Config{Seed: 7, ErrorRate: 0.5}
	want := draws(t, newInjector(t, cfg), 200)

	in := newInjector(t, cfg)
	got := draws(t, in, 100)
	require.NoError(t, in.Update(cfg))
	assert.Equal(t, want, append(got, draws(t, in, 100)...), "a reload with the same seed goes on")

	require.NoError(t, in.Update(chaos.Config{Seed: 8, ErrorRate: 0.5}))
	assert.NotEqual(t, want, draws(t, in, 200))
	require.NoError(t, in.Update(cfg))
	assert.Equal(t, want, draws(t, in, 200), "a new seed starts over")
}

func TestConcurrentCallersDrawTheSameFaultsInAll(t *testing.T) {
	cfg := chaos.Config{ErrorRate: 0.3}
	count := func(workers int) int64 {
		var failures atomic.Int64
		var wg sync.WaitGroup
		in := newInjector(t, cfg)
		for range workers {
			wg.Go(func() {
				for range 8000 / workers {
					if in.Inject(t.Context()) != nil {
						failures.Add(1)
					}
					assert.NoError(t, in.Update(cfg))
				}
			})
		}
		wg.Wait()
		return failures.Load()
	}
	assert.Equal(t, count(1), count(8))
}

func TestWaitsEndWithTheContext(t *testing.T) {
	for _, cfg := range []chaos.Config{{HangRate: 1}, {LatencyRate: 1, Latency: time.Hour}} {
		synctest.Test(t, func(t *testing.T) {
			cause, start := errors.New("too slow"), time.Now()
			ctx, cancel := context.WithTimeoutCause(t.Context(), time.Second, cause)
			defer cancel()
			err := newInjector(t, cfg).Inject(ctx)
			require.ErrorIs(t, err, context.DeadlineExceeded)
			require.ErrorIs(t, err, cause)
			assert.Equal(t, time.Second, time.Since(start))
		})
	}
}

func TestInjectedErrorLooksLikeAnyFailure(t *testing.T) {
	err := newInjector(t, chaos.Config{ErrorRate: 1}).Inject(t.Context())
	assert.Equal(t, policy.Result{Outcome: policy.Failed}, policy.Judge(t.Context(), err))
}

func TestBadUpdateChangesNothingAndAGoodOneApplies(t *testing.T) {
	in := newInjector(t, chaos.Config{ErrorRate: 1})
	require.Error(t, in.Update(chaos.Config{Latency: -1}))
	require.ErrorIs(t, in.Inject(t.Context()), chaos.ErrInjected)
	require.NoError(t, in.Update(chaos.Config{}))
	require.NoError(t, in.Inject(t.Context()))
}

func TestBadSettingsAreNamed(t *testing.T) {
	for want, cfg := range map[string]chaos.Config{
		"Chaos.ErrorRate is 5":    {ErrorRate: 5},
		"Chaos.HangRate is NaN":   {HangRate: math.NaN()},
		"Chaos.LatencyRate is -1": {LatencyRate: -1},
		"Chaos.Latency is -1s":    {Latency: -time.Second},
		"Chaos.MaxHang is -1s":    {MaxHang: -time.Second},
		"to a sum of at most 1":   {ErrorRate: 0.6, HangRate: 0.6},
	} {
		_, err := chaos.New(cfg)
		require.ErrorContains(t, err, want)
	}
	for percent := range 101 {
		require.NoError(t, chaos.Config{ErrorRate: float64(percent) / 100, HangRate: float64(100-percent) / 100}.Validate())
	}
}

func TestBadArgumentsAreNamed(t *testing.T) {
	var noContext context.Context
	in := newInjector(t, chaos.Config{})
	require.ErrorContains(t, in.Inject(noContext), "context is nil")
	require.ErrorContains(t, in.Run(t.Context(), nil), "function is nil")
}
