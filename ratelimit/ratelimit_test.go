package ratelimit_test

import (
	"context"
	"errors"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/seawall-go/seawall/internal/steps"
	"github.com/seawall-go/seawall/policy"
	"github.com/seawall-go/seawall/ratelimit"
)

func newLimiter(t require.TestingT, config ratelimit.Config) *ratelimit.Limiter {
	l, err := ratelimit.New(config)
	require.NoError(t, err)
	return l
}

// acquireWithin asks as a Pipeline does whose call has limit left.
func acquireWithin(ctx context.Context, l *ratelimit.Limiter, limit time.Duration) (waited time.Duration, err error) {
	start := time.Now()
	_, err = steps.Of(l).Admit(ctx, steps.Request{Wait: limit})
	return time.Since(start), err
}

// drain returns how many attempts are admitted without a wait.
func drain(ctx context.Context, l *ratelimit.Limiter) (admitted int) {
	for {
		if _, err := acquireWithin(ctx, l, time.Nanosecond); err != nil {
			return admitted
		}
		admitted++
	}
}

type turn struct {
	waited time.Duration
	err    error
}

// enqueue starts an attempt, and returns once it has finished or is waiting.
func enqueue(ctx context.Context, l *ratelimit.Limiter) <-chan turn {
	done := make(chan turn, 1)
	go func() {
		waited, err := acquireWithin(ctx, l, time.Hour)
		done <- turn{waited.Round(time.Microsecond), err}
	}()
	synctest.Wait()
	return done
}

func retryAfter(err error) time.Duration { return policy.Judge(context.Background(), err).RetryAfter }

func TestBadSettingsAreRefusedByName(t *testing.T) {
	for _, c := range []struct {
		field  string
		config ratelimit.Config
	}{
		{"Rate", ratelimit.Config{}},
		{"Rate", ratelimit.Config{Rate: math.NaN()}},
		{"Rate", ratelimit.Config{Rate: math.Inf(1)}},
		{"Rate", ratelimit.Config{Rate: -1}},
		{"Burst", ratelimit.Config{Rate: 1, Burst: -1}},
		{"Burst", ratelimit.Config{KeyRate: 1, Burst: 5}},
		{"MaxWait", ratelimit.Config{Rate: 1, MaxWait: -1}},
		{"KeyRate", ratelimit.Config{KeyRate: math.NaN()}},
		{"KeyRate", ratelimit.Config{Rate: 1, MaxKeys: 10}},
		{"KeyBurst", ratelimit.Config{KeyRate: 1, KeyBurst: -1}},
		{"MaxKeys", ratelimit.Config{KeyRate: 1, MaxKeys: -1}},
	} {
		_, err := ratelimit.New(c.config)
		var bad *policy.ConfigError
		require.ErrorAs(t, err, &bad, "%+v", c.config)
		assert.Equal(t, "RateLimit."+c.field, bad.Field)
	}
}

func TestDefaultsAreOneSecondsWorth(t *testing.T) {
	got := newLimiter(t, ratelimit.Config{Rate: 100, KeyRate: 0.2}).Snapshot().Config
	assert.Equal(t, ratelimit.Config{Rate: 100, Burst: 100, KeyRate: 0.2, KeyBurst: 1, MaxKeys: 100_000}, got)
}

func TestRefusalIsShedAndSaysWhenToReturn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLimiter(t, ratelimit.Config{Rate: 4, Burst: 3})
		assert.Equal(t, 3, drain(t.Context(), l))
		err := l.Run(t.Context(), func(context.Context) error { panic("ran") })
		require.ErrorIs(t, err, ratelimit.ErrLimited)
		assert.True(t, policy.IsShed(err))
		assert.Equal(t, 250*time.Millisecond, retryAfter(err))

		time.Sleep(retryAfter(err))
		own := errors.New("own")
		assert.Equal(t, own, l.Run(t.Context(), func(context.Context) error { return own }))
		assert.EqualValues(t, 4, l.Snapshot().Admitted)
		assert.EqualValues(t, 2, l.Snapshot().Refused)
	})
}

func TestBadCallSpendsNothing(t *testing.T) {
	l := newLimiter(t, ratelimit.Config{Rate: 0.001})
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	var none context.Context
	_, err := l.Acquire(ended)
	require.ErrorIs(t, err, context.Canceled)
	_, err = l.Acquire(none)
	require.ErrorContains(t, err, "context is nil")
	require.ErrorContains(t, l.Run(t.Context(), nil), "function is nil")
	assert.Equal(t, 1, drain(t.Context(), l))
}

func TestWaitThatCannotFitIsRefusedAtOnce(t *testing.T) {
	const short, long = 999 * time.Millisecond, time.Minute
	for name, c := range map[string]struct{ maxWait, limit, deadline time.Duration }{
		"MaxWait":              {short, long, long},
		"limit":                {long, short, long},
		"deadline":             {long, long, short},
		"at the very deadline": {long, long, time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				l := newLimiter(t, ratelimit.Config{Rate: 1, MaxWait: c.maxWait})
				drain(t.Context(), l)
				ctx, cancel := context.WithTimeout(t.Context(), c.deadline)
				defer cancel()
				start := time.Now()
				waited, err := acquireWithin(ctx, l, c.limit)
				require.ErrorIs(t, err, ratelimit.ErrLimited)
				assert.Zero(t, waited)
				assert.Zero(t, time.Since(start))
			})
		})
	}
}

func TestWaitersAreServedInOrderUntilMaxWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLimiter(t, ratelimit.Config{Rate: 1, MaxWait: 3 * time.Second})
		var turns []<-chan turn
		for range 5 {
			turns = append(turns, enqueue(t.Context(), l))
		}
		assert.Equal(t, 3, l.Snapshot().Waiting)
		require.ErrorIs(t, (<-turns[4]).err, ratelimit.ErrLimited)
		for i, done := range turns[:4] {
			assert.Equal(t, turn{waited: time.Duration(i) * time.Second}, <-done)
		}
	})
}

func TestNobodyWaitsForTheTokensOfWaitersWhoGaveUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLimiter(t, ratelimit.Config{Rate: 1, MaxWait: time.Minute})
		drain(t.Context(), l)
		gaveUp := errors.New("gave up")
		var quit []func()
		for range 19 {
			ctx, cancel := context.WithCancelCause(t.Context())
			done := enqueue(ctx, l)
			quit = append(quit, func() {
				cancel(gaveUp)
				err := (<-done).err
				require.ErrorIs(t, err, context.Canceled)
				require.ErrorIs(t, err, gaveUp)
			})
		}
		twentieth := enqueue(t.Context(), l)
		for _, oldestFirst := range quit {
			oldestFirst()
		}
		next := enqueue(t.Context(), l)
		assert.Equal(t, turn{waited: time.Second}, <-twentieth)
		assert.Equal(t, turn{waited: 2 * time.Second}, <-next)
	})
}

func TestRemovingALimitAdmitsEveryWaiter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLimiter(t, ratelimit.Config{Rate: 1, MaxWait: time.Minute})
		var turns []<-chan turn
		for range 10 {
			turns = append(turns, enqueue(t.Context(), l))
		}
		require.NoError(t, l.Update(ratelimit.Config{KeyRate: 1}))
		for _, done := range turns {
			assert.Equal(t, turn{}, <-done)
		}
	})
}

func TestWaiterWhoGaveUpLeavesItsTurnToOneWhoWasRefused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLimiter(t, ratelimit.Config{Rate: 1, MaxWait: time.Second})
		drain(t.Context(), l)
		ctx, cancel := context.WithCancel(t.Context())
		quitter := enqueue(ctx, l)
		require.ErrorIs(t, (<-enqueue(t.Context(), l)).err, ratelimit.ErrLimited)
		cancel()
		<-quitter
		assert.Equal(t, turn{waited: time.Second}, <-enqueue(t.Context(), l))
	})
}

func TestUpdateThatChangesNothingRefusesNoWaiter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		config := ratelimit.Config{Rate: 1, MaxWait: time.Second}
		l := newLimiter(t, config)
		drain(t.Context(), l)
		waiter := enqueue(t.Context(), l)
		require.NoError(t, l.Update(config))
		assert.Equal(t, turn{waited: time.Second}, <-waiter)
	})
}

func TestTokenThatIsCenturiesAwayIsRefused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLimiter(t, ratelimit.Config{Rate: 1e-12, MaxWait: time.Hour})
		drain(t.Context(), l)
		_, err := l.Acquire(t.Context())
		assert.Greater(t, retryAfter(err), 100*365*24*time.Hour)
	})
}

func TestWaiterWhoCancelsAsAnUpdateRefusesItReturnsOneToken(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLimiter(t, ratelimit.Config{Rate: 1, MaxWait: time.Second})
		drain(t.Context(), l)
		ctx, cancel := context.WithCancel(t.Context())
		waiter := enqueue(ctx, l)
		cancel()
		require.NoError(t, l.Update(ratelimit.Config{Rate: 0.1}))
		require.Error(t, (<-waiter).err)
		assert.Zero(t, drain(t.Context(), l))
	})
}

func TestUpdateKeepsTokens(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for _, config := range []ratelimit.Config{{Rate: 5}, {KeyRate: 5}} {
			l := newLimiter(t, config)
			drain(t.Context(), l)
			config.Rate, config.KeyRate = 2*config.Rate, 2*config.KeyRate
			require.NoError(t, l.Update(config))
			require.Error(t, l.Update(ratelimit.Config{Rate: -1}))
			assert.Zero(t, drain(t.Context(), l))
			time.Sleep(time.Minute)
			assert.Equal(t, 10, drain(t.Context(), l))
		}
	})
}

func TestUpdateReachesWaiters(t *testing.T) {
	const maxWait = 3 * time.Second
	for name, c := range map[string]struct {
		from, to ratelimit.Config
		first    time.Duration
		second   error
	}{
		"faster":      {ratelimit.Config{Rate: 1}, ratelimit.Config{Rate: 10}, 100 * time.Millisecond, nil},
		"slower":      {ratelimit.Config{Rate: 1}, ratelimit.Config{Rate: 0.5}, 2 * time.Second, ratelimit.ErrLimited},
		"slower key":  {ratelimit.Config{KeyRate: 1}, ratelimit.Config{KeyRate: 0.5}, 2 * time.Second, ratelimit.ErrLimited},
		"removed":     {ratelimit.Config{Rate: 1}, ratelimit.Config{KeyRate: 1}, 0, nil},
		"removed key": {ratelimit.Config{KeyRate: 1}, ratelimit.Config{Rate: 5}, 0, nil},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				c.from.MaxWait, c.to.MaxWait = maxWait, maxWait
				l := newLimiter(t, c.from)
				drain(t.Context(), l)
				first, second := enqueue(t.Context(), l), enqueue(t.Context(), l)
				require.NoError(t, l.Update(c.to))
				assert.Equal(t, turn{waited: c.first}, <-first)
				require.ErrorIs(t, (<-second).err, c.second)
				assert.EqualValues(t, 4, l.Snapshot().Admitted+l.Snapshot().Refused, "every attempt is counted")
			})
		})
	}
}

func TestLeaseLowersTheLimitUntilItEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		config := ratelimit.Config{Rate: 100}
		l := newLimiter(t, config)
		steps.Of(l).SetLease(0.01, 2)
		require.NoError(t, l.Update(config))
		assert.Equal(t, 2, drain(t.Context(), l))
		time.Sleep(time.Second)
		_, err := l.Acquire(t.Context())
		assert.InDelta(t, 1, retryAfter(err).Seconds(), 0.1)

		for _, lease := range []ratelimit.Lease{{Rate: 1000, Burst: 1000}, {}, {Rate: math.NaN(), Burst: -1}} {
			steps.Of(l).SetLease(lease.Rate, lease.Burst)
			time.Sleep(5 * time.Second)
			assert.Equal(t, 100, drain(t.Context(), l))
			time.Sleep(100 * time.Millisecond)
			assert.Equal(t, 10, drain(t.Context(), l))
		}
	})
}

func TestRateHoldsUnderContention(t *testing.T) {
	const perSecond, burst = 5000, 10
	for _, config := range []ratelimit.Config{
		{Rate: perSecond, Burst: burst},
		{Rate: perSecond, Burst: burst, MaxWait: 2 * time.Millisecond},
		{KeyRate: perSecond, KeyBurst: burst},
	} {
		// Real time, because the fault to catch is a clock read that goes stale.
		start := time.Now()
		l := newLimiter(t, config)
		var admitted atomic.Int64
		var callers sync.WaitGroup
		for range 64 {
			callers.Go(func() {
				for time.Since(start) < 200*time.Millisecond {
					if _, err := l.Acquire(t.Context()); err == nil {
						admitted.Add(1)
					}
				}
			})
		}
		callers.Wait()
		assert.LessOrEqual(t, float64(admitted.Load()), burst+perSecond*time.Since(start).Seconds())
		assert.Positive(t, admitted.Load())
	}
}

func TestWaitersGetTheWholeRate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLimiter(t, ratelimit.Config{Rate: 3000, Burst: 1, MaxWait: time.Second})
		start := time.Now()
		var callers sync.WaitGroup
		for range 100 {
			callers.Go(func() {
				for range 30 {
					_, err := l.Acquire(t.Context())
					assert.NoError(t, err)
				}
			})
		}
		callers.Wait()
		assert.InDelta(t, 1, time.Since(start).Seconds(), 0.001)
	})
}

func TestNoStretchOfTimeExceedsTheLimit(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		config := ratelimit.Config{
			Rate:    rapid.Float64Range(0.5, 50).Draw(t, "rate"),
			Burst:   rapid.IntRange(1, 5).Draw(t, "burst"),
			KeyRate: rapid.SampledFrom([]float64{0, 1, 20}).Draw(t, "keyRate"),
			MaxWait: time.Duration(rapid.IntRange(0, 2000).Draw(t, "maxWait")) * time.Millisecond,
		}
		type call struct{ Gap, Patience, Key uint8 }
		calls := rapid.SliceOfN(rapid.Make[call](), 1, 80).Draw(t, "calls")
		rapid.SyncTest(t, func(t *rapid.T) {
			l := newLimiter(t, config)
			var mu sync.Mutex
			var admitted []time.Time
			var longest time.Duration
			var callers sync.WaitGroup
			for _, c := range calls {
				time.Sleep(time.Duration(c.Gap) * time.Millisecond)
				callers.Go(func() {
					ctx, cancel := context.WithCancel(ratelimit.WithKey(context.Background(), string(rune(c.Key%3))))
					defer time.AfterFunc(max(time.Duration(c.Patience)*10*time.Millisecond, 1), cancel).Stop()
					waited, err := acquireWithin(ctx, l, time.Hour)
					mu.Lock()
					defer mu.Unlock()
					longest = max(longest, waited)
					if err == nil {
						admitted = append(admitted, time.Now())
					}
				})
			}
			callers.Wait()
			require.LessOrEqual(t, longest, config.MaxWait+time.Microsecond)
			require.Zero(t, l.Snapshot().Waiting)
			slices.SortFunc(admitted, time.Time.Compare)
			for i, from := range admitted {
				for n, to := range admitted[i:] {
					require.LessOrEqual(t, float64(n+1), float64(config.Burst)+config.Rate*to.Sub(from).Seconds()+1e-6)
				}
			}
		})
	})
}
