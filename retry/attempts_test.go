package retry_test

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cenkalti/backoff/v4"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/breaker"
	"github.com/seawall-go/seawall/internal/fake"
	"github.com/seawall-go/seawall/internal/steps"
	"github.com/seawall-go/seawall/policy"
	"github.com/seawall-go/seawall/retry"
)

var errCallerLeft = errors.New("the user closed the tab")

func aloneAndInAPipeline(t *testing.T, cfg retry.Config, test func(*testing.T, fake.Runner, *fake.Events)) {
	t.Run("alone", func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			events, cfg := new(fake.Events), cfg
			cfg.Observer = events.Observe
			r, err := retry.New(cfg)
			require.NoError(t, err)
			test(t, r.Run, events)
		})
	})
	t.Run("pipeline", func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			events := new(fake.Events)
			p, err := seawall.New("billing", seawall.Config{Retry: &cfg, Breaker: &breaker.Config{Disabled: true}, Observer: events.Observe})
			require.NoError(t, err)
			test(t, func(ctx context.Context, fn fake.Func) error { return p.Run(ctx, fn) }, events)
		})
	})
}

func every(d time.Duration) func() backoff.BackOff {
	return func() backoff.BackOff { return backoff.NewConstantBackOff(d) }
}

func TestThreeFailedAttemptsMakeTwoRetryEvents(t *testing.T) {
	aloneAndInAPipeline(t, retry.Config{}, func(t *testing.T, run fake.Runner, events *fake.Events) {
		start, dependency := time.Now(), fake.Script(fake.Fail)
		err := run.Call(dependency.Call)
		assert.ErrorIs(t, err, fake.ErrDown)
		assert.ErrorIs(t, err, retry.ErrMaxAttempts)
		assert.Equal(t, 3, dependency.Runs())

		retries := events.Of(policy.EventRetry)
		require.Len(t, retries, 2)
		assert.Equal(t, []int{1, 2}, []int{retries[0].Attempt, retries[1].Attempt})
		assert.Equal(t, retries[0].Delay+retries[1].Delay, time.Since(start), "no wait follows the last attempt")
	})
}

func TestMarkedErrorsAreNotRetried(t *testing.T) {
	aloneAndInAPipeline(t, retry.Config{}, func(t *testing.T, run fake.Runner, _ *fake.Events) {
		for _, mark := range []func(error) error{policy.Permanent, backoff.Permanent, policy.NoRetry, policy.Shed} {
			marked := mark(fake.ErrDown)
			dependency := fake.Script(fake.Fail, fake.Return(marked))
			assert.ErrorIs(t, run.Call(dependency.Call), marked)
			assert.Equal(t, 2, dependency.Runs())
		}
	})
}

func TestCancellingKeepsTheRealErrorAndTheCause(t *testing.T) {
	aloneAndInAPipeline(t, retry.Config{Backoff: every(2 * time.Second)}, func(t *testing.T, run fake.Runner, _ *fake.Events) {
		for during, after := range map[string]time.Duration{"the wait": time.Second, "the next attempt": 3 * time.Second} {
			start := time.Now()
			err := run.CancelAfter(after, errCallerLeft, fake.Script(fake.Fail, fake.Hang).Call)
			for _, want := range []error{fake.ErrDown, errCallerLeft, context.Canceled} {
				assert.ErrorIs(t, err, want, during)
			}
			assert.Equal(t, after, time.Since(start))
		}
	})
}

func TestCancellingIsSaidOnce(t *testing.T) {
	aloneAndInAPipeline(t, retry.Config{}, func(t *testing.T, run fake.Runner, _ *fake.Events) {
		err := run.CancelAfter(time.Second, nil, fake.Hang)
		require.ErrorIs(t, err, context.Canceled)
		assert.Equal(t, 1, strings.Count(err.Error(), "canceled"), err)
	})
}

func TestNoWaitOutlastsTheDeadline(t *testing.T) {
	aloneAndInAPipeline(t, retry.Config{Backoff: every(10 * time.Second)}, func(t *testing.T, run fake.Runner, events *fake.Events) {
		start := time.Now()
		err := run.Within(time.Second, fake.Fail)
		assert.ErrorIs(t, err, fake.ErrDown)
		assert.ErrorIs(t, err, retry.ErrNoTime)
		assert.Zero(t, time.Since(start))
		assert.Empty(t, events.Of(policy.EventRetry))
	})
}

func TestARetryThatTheBudgetDeniesStillTakesItsWait(t *testing.T) {
	cfg := retry.Config{Backoff: every(time.Second), Budget: retry.Budget{Burst: 1}}
	aloneAndInAPipeline(t, cfg, func(t *testing.T, run fake.Runner, _ *fake.Events) {
		require.ErrorIs(t, run.Call(fake.Fail), retry.ErrMaxAttempts)
		start, dependency := time.Now(), fake.Script(fake.Fail)
		err := run.Call(dependency.Call)
		assert.ErrorIs(t, err, retry.ErrBudget)
		assert.ErrorIs(t, err, fake.ErrDown)
		assert.Equal(t, 1, dependency.Runs())
		assert.Equal(t, 2*time.Second, time.Since(start))

		time.AfterFunc(1500*time.Millisecond, func() { _ = run.Call(fake.Succeed) })
		assert.NoError(t, run.Call(fake.Script(fake.Fail, fake.Succeed).Call), "the next retry asks again")
	})
}

func TestBudgetHoldsOverEveryStretchOfTime(t *testing.T) {
	for seed := range uint64(20) {
		r := rand.New(rand.NewPCG(seed, 0))
		budget := retry.Budget{Burst: 1 + r.IntN(10), Ratio: 0.05 + r.Float64()}
		aloneAndInAPipeline(t, retry.Config{MaxAttempts: 5, Budget: budget}, func(t *testing.T, run fake.Runner, _ *fake.Events) {
			// The most by which any stretch that ends now has spent more than it earned.
			var excess, worst float64
			start := time.Now()
			for call := range 500 {
				failureRate, attempts := []float64{0, 0.3, 1, 0.7}[call/25%4], 0
				run.Times(1, func(context.Context) error {
					if attempts++; attempts > 1 {
						excess++
						worst = max(worst, excess)
					}
					if r.Float64() < failureRate {
						return fake.ErrDown
					}
					excess = max(excess-budget.Ratio, 0)
					return nil
				})
			}
			assert.LessOrEqual(t, worst, float64(budget.Burst+1)+2*time.Since(start).Minutes())
			assert.Greater(t, worst, float64(budget.Burst-1), "the budget can be spent")
		})
	}
}

func TestConcurrentCallsCannotOverdrawTheBudget(t *testing.T) {
	aloneAndInAPipeline(t, retry.Config{Budget: retry.Budget{Burst: 7}}, func(t *testing.T, run fake.Runner, _ *fake.Events) {
		dependency := fake.Script(fake.After(time.Second, fake.ErrDown))
		var wg sync.WaitGroup
		for range 200 {
			wg.Go(func() { run.Times(1, dependency.Call) })
		}
		wg.Wait()
		assert.InDelta(t, 200+200, dependency.Runs(), 7, "one retry for each call in progress, and the burst")
	})
}

func TestJitterNeverShortensRetryAfter(t *testing.T) {
	aloneAndInAPipeline(t, retry.Config{}, func(t *testing.T, run fake.Runner, _ *fake.Events) {
		waits := make(map[time.Duration]bool)
		for range 200 {
			start := time.Now()
			require.NoError(t, run.Call(fake.Script(fake.Return(policy.RetryAfter(fake.ErrDown, 10*time.Second)), fake.Succeed).Call))
			require.GreaterOrEqual(t, time.Since(start), 10*time.Second)
			require.LessOrEqual(t, time.Since(start), 12500*time.Millisecond)
			waits[time.Since(start)] = true
		}
		assert.Greater(t, len(waits), 100, "callers who were told one time do not return together")
	})
}

func TestRetryAfterThatDoesNotFitEndsTheCallNow(t *testing.T) {
	aloneAndInAPipeline(t, retry.Config{}, func(t *testing.T, run fake.Runner, _ *fake.Events) {
		start := time.Now()
		assert.ErrorIs(t, run.Within(time.Second, fake.Return(policy.RetryAfter(fake.ErrDown, time.Second))), retry.ErrNoTime)
		for _, asked := range []time.Duration{24 * time.Hour, math.MaxInt64} {
			assert.ErrorIs(t, run.Call(fake.Return(policy.RetryAfter(fake.ErrDown, asked))), retry.ErrNoTime)
		}
		assert.Zero(t, time.Since(start))
	})
}

func TestEachCallGetsItsOwnBackOffWhichMaySayStop(t *testing.T) {
	cfg := retry.Config{MaxAttempts: 10, MaxDelay: time.Second, Backoff: func() backoff.BackOff {
		return backoff.WithMaxRetries(backoff.NewConstantBackOff(time.Hour), 2)
	}}
	aloneAndInAPipeline(t, cfg, func(t *testing.T, run fake.Runner, _ *fake.Events) {
		for range 2 {
			start := time.Now()
			assert.ErrorIs(t, run.Call(fake.Fail), retry.ErrMaxAttempts)
			assert.InDelta(t, 1500*time.Millisecond, time.Since(start), float64(500*time.Millisecond), "MaxDelay bounds these waits too")
		}
	})
}

func TestRetryAloneWaitsOutALongStartUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, err := retry.New(retry.Config{MaxAttempts: 500})
		require.NoError(t, err)
		dependency := fake.Script(append(slices.Repeat([]fake.Func{fake.Fail}, 499), fake.Succeed)...)
		assert.NoError(t, r.Run(t.Context(), dependency.Call))
	})
}

func TestUnsentLastAttemptDoesNotSpeakForEarlierOnes(t *testing.T) {
	aloneAndInAPipeline(t, retry.Config{}, func(t *testing.T, run fake.Runner, _ *fake.Events) {
		for _, last := range []error{policy.Unsent(fake.ErrDown), policy.NoRetry(policy.Unsent(fake.ErrDown))} {
			err := run.Call(fake.Script(fake.Fail, fake.Return(last)).Call)
			assert.False(t, policy.Judge(t.Context(), err).Unsent)
		}
	})
}

func TestWaitsDoubleToMaxDelayAndStillVaryThere(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 0))
	configs := []retry.Config{{BaseDelay: 100, MaxDelay: math.MaxInt64}, {BaseDelay: math.MaxInt64, MaxDelay: math.MaxInt64}}
	for range 50 {
		base := time.Duration(100 + r.Int64N(1<<(1+r.IntN(50))))
		configs = append(configs, retry.Config{BaseDelay: base, MaxDelay: base + time.Duration(r.Int64N(1<<(1+r.IntN(60))))})
	}
	for _, cfg := range configs {
		cfg.MaxAttempts = 1000
		retrier, err := retry.New(cfg)
		require.NoError(t, err)
		var schedule steps.Schedule
		var waits []time.Duration
		for bound := cfg.BaseDelay; len(waits) < cfg.MaxAttempts-1; bound += min(bound, cfg.MaxDelay-bound) {
			schedule, err = steps.Of(retrier).Next(t.Context(), schedule, steps.Failure{Attempts: len(waits) + 1, Left: math.MaxInt64})
			wait := schedule.Wait
			require.NoError(t, err)
			if wait < 0 || wait > bound {
				require.Failf(t, "a wait is out of bounds", "%+v: wait %d is %v, past %v", cfg, len(waits)+1, wait, bound)
			}
			waits = append(waits, wait)
		}
		assert.Less(t, slices.Min(waits[100:]), cfg.MaxDelay/10, "%+v", cfg)
		assert.Greater(t, slices.Max(waits[100:]), min(cfg.MaxDelay, 1<<62)/10*9, "%+v", cfg)
	}
}

func TestWaitsOfABackoffVaryAtMaxDelay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var events fake.Events
		r, err := retry.New(retry.Config{
			MaxAttempts: 20, MaxDelay: time.Second, Observer: events.Observe,
			Backoff: func() backoff.BackOff { return backoff.NewConstantBackOff(time.Minute) },
		})
		require.NoError(t, err)
		require.ErrorIs(t, r.Run(t.Context(), fake.Fail), retry.ErrMaxAttempts)
		waits := make(map[time.Duration]bool)
		for _, event := range events.Of(policy.EventRetry) {
			assert.InDelta(t, 0.75, event.Delay.Seconds(), 0.25)
			waits[event.Delay] = true
		}
		assert.Greater(t, len(waits), 15)
	})
}

func TestUpdateDoesNotRefillTheBudget(t *testing.T) {
	r, err := retry.New(retry.Config{Budget: retry.Budget{Burst: 1}})
	require.NoError(t, err)
	require.True(t, steps.Of(r).Spend())
	require.NoError(t, r.Update(retry.Config{MaxAttempts: 5, Budget: retry.Budget{Burst: 1}}))
	assert.False(t, steps.Of(r).Spend())
}

func TestBadSettingIsNamed(t *testing.T) {
	for field, configs := range map[string][]retry.Config{
		"MaxAttempts":   {{MaxAttempts: -1}},
		"BaseDelay":     {{BaseDelay: -1}, {BaseDelay: time.Minute, MaxDelay: time.Second}, {BaseDelay: 1, Backoff: every(1)}},
		"MaxDelay":      {{MaxDelay: -1}},
		"MaxRetryAfter": {{MaxRetryAfter: -1}},
		"Budget.Burst":  {{Budget: retry.Budget{Burst: -1}}},
		"Budget.Ratio":  {{Budget: retry.Budget{Ratio: math.NaN()}}, {Budget: retry.Budget{Ratio: math.Inf(1)}}, {Budget: retry.Budget{Ratio: -1}}},
	} {
		for _, cfg := range configs {
			_, err := retry.New(cfg)
			assert.Equal(t, []string{"Retry." + field}, fake.BadFields(err))
		}
	}
}
