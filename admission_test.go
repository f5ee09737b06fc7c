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

func TestAStricterBudgetNeverRetriesMore(t *testing.T) {
	retries := func(budget retry.Budget) (n uint64) {
		synctest.Test(t, func(t *testing.T) {
			cfg := fixed()
			cfg.Retry.Budget, cfg.Breaker = budget, &breaker.Config{Disabled: true}
			s := newSubject(t, cfg)
			s.run.Times(30, fake.Fail) // Within a minute. The call in progress may owe one more.
			n = s.Snapshot().Retries
		})
		return n
	}
	assert.EqualValues(t, 20+1, retries(retry.Budget{}))
	assert.EqualValues(t, 20+1, retries(retry.Budget{Ratio: 0.1}))
	assert.EqualValues(t, 3+1, retries(retry.Budget{Burst: 3}))
}
