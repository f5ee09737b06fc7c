package seawall_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/breaker"
	"github.com/seawall-go/seawall/bulkhead"
	"github.com/seawall-go/seawall/internal/fake"
	"github.com/seawall-go/seawall/policy"
	"github.com/seawall-go/seawall/ratelimit"
	"github.com/seawall-go/seawall/retry"
	"github.com/seawall-go/seawall/timeout"
)

func oneASecond(maxWait time.Duration) seawall.Config {
	cfg := fixed()
	cfg.RateLimit = &ratelimit.Config{Rate: 1, MaxWait: maxWait}
	return cfg
}

var halfASecond = seawall.WithTimeout(timeout.Config{Total: 500 * ms})

func TestTokenThatWouldComeAfterTheDeadlineIsRefusedAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, start := newSubject(t, oneASecond(5*time.Second)), time.Now()
		require.NoError(t, s.run.Call(fake.Succeed))
		assert.ErrorIs(t, s.with(halfASecond).Call(fake.Panic), ratelimit.ErrLimited)
		assert.ErrorIs(t, s.run.Within(500*ms, fake.Panic), ratelimit.ErrLimited)
		assert.Zero(t, time.Since(start))
		assert.EqualValues(t, 2, s.Snapshot().Refusals[policy.ByRateLimit])
	})
}

func TestWaitForATokenHoldsNoSlotAndLeavesTheAttemptItsTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSubject(t, oneASecond(5*time.Second))
		require.NoError(t, s.run.Call(fake.Succeed))
		done := s.run.Go(t.Context(), fake.After(999*ms, nil))
		time.Sleep(500 * ms)
		assert.Equal(t, []int{1, 0}, []int{s.Snapshot().RateLimit.Waiting, s.inFlight()})
		assert.NoError(t, <-done)
		assert.Zero(t, s.Snapshot().Retries)
	})
}

func TestRetryNeedsATokenAndAnOpenBreakerSpendsNone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSubject(t, oneASecond(0))
		s.Breaker().ForceOpen()
		require.ErrorIs(t, s.run.Call(fake.Panic), breaker.ErrOpen)
		s.Breaker().Reset()

		err := s.run.Call(fake.Script(fake.Fail, fake.Panic).Call)
		assert.ErrorIs(t, err, fake.ErrDown)
		assert.ErrorIs(t, err, ratelimit.ErrLimited)
		assert.Equal(t, 1, s.Snapshot().Breaker.Streak)
	})
}

func TestHedgeDoesNotWaitForAToken(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cfg := oneASecond(5 * time.Second)
		cfg.Timeout.Attempt = 0
		winner, err := seawall.DoHedged(t.Context(), newSubject(t, cfg).Pipeline, fake.Script(fake.After(3*time.Second, nil), fake.Succeed).Get)
		require.NoError(t, err)
		assert.Equal(t, 1, winner)
	})
}

func TestTotalTimeoutEndsAWaitForASlot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, start := newSubject(t, oneAtATime()), time.Now()
		holder := s.run.Go(t.Context(), fake.Deaf(3*time.Second, nil))
		synctest.Wait()
		assert.ErrorIs(t, s.with(halfASecond).Call(fake.Panic), bulkhead.ErrFull)
		assert.Equal(t, 500*ms, time.Since(start))
		assert.NoError(t, <-holder)
	})
}

func TestRetryUnderStrainCostsMoreUnlessTheBudgetWasSet(t *testing.T) {
	for name, c := range map[string]struct {
		budget retry.Budget
		first  fake.Func
		full   bool
		cost   float64
	}{
		"a plain failure": {first: fake.Fail, cost: 1},
		"a timeout":       {first: fake.Hang, cost: 5},
		"a full bulkhead": {first: fake.After(100*ms, fake.ErrDown), full: true, cost: 5},
		"a budget as set": {budget: retry.Budget{Burst: 20}, first: fake.Hang, cost: 1},
	} {
		synctest.Test(t, func(t *testing.T) {
			cfg := oneAtATime()
			cfg.Retry.Budget = c.budget
			s := newSubject(t, cfg)
			shed := fake.Return(policy.Shed(fake.ErrDown)) // It earns nothing.
			done := s.run.Go(t.Context(), fake.Script(c.first, shed).Call)
			if synctest.Wait(); c.full {
				s.run.Times(1, fake.Deaf(time.Second, policy.Shed(fake.ErrDown)))
			}
			require.Error(t, <-done)
			assert.Equal(t, 20-c.cost, s.Snapshot().Retry.Tokens, name)
		})
	}
}
