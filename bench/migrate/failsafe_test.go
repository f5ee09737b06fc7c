package migrate_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/failsafe-go/failsafe-go"
	fsbulkhead "github.com/failsafe-go/failsafe-go/bulkhead"
	"github.com/failsafe-go/failsafe-go/circuitbreaker"
	fsfallback "github.com/failsafe-go/failsafe-go/fallback"
	"github.com/failsafe-go/failsafe-go/retrypolicy"
	fstimeout "github.com/failsafe-go/failsafe-go/timeout"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/breaker"
	"github.com/seawall-go/seawall/bulkhead"
	"github.com/seawall-go/seawall/fallback"
	"github.com/seawall-go/seawall/retry"
	"github.com/seawall-go/seawall/timeout"
)

func withFailsafe(*testing.T) guard {
	search := failsafe.With[string](
		fsfallback.NewWithResult("bestsellers"),
		fstimeout.New[string](2*time.Second),
		retrypolicy.NewBuilder[string]().WithMaxAttempts(3).WithBackoff(100*time.Millisecond, time.Second).Build(),
		circuitbreaker.NewBuilder[string]().WithFailureThreshold(5).WithDelay(10*time.Second).Build(),
		fsbulkhead.New[string](64),
		fstimeout.New[string](500*time.Millisecond),
	)
	return func(ctx context.Context, get fetch) (string, error) {
		return search.WithContext(ctx).GetWithExecution(func(exec failsafe.Execution[string]) (string, error) {
			return get(exec.Context())
		})
	}
}

func afterFailsafe(t *testing.T) guard {
	search, err := seawall.New("search", seawall.Config{
		Timeout:  &timeout.Config{Total: 2 * time.Second, Attempt: 500 * time.Millisecond},
		Retry:    &retry.Config{MaxAttempts: 3, BaseDelay: 100 * time.Millisecond, MaxDelay: time.Second},
		Breaker:  &breaker.Config{ConsecutiveFailures: 5, OpenFor: 10 * time.Second},
		Bulkhead: &bulkhead.Config{MaxConcurrent: 64},
	})
	require.NoError(t, err)
	return func(ctx context.Context, get fetch) (string, error) {
		res, err := seawall.DoOr(ctx, search, get, fallback.Value("bestsellers"))
		return res.Value, err
	}
}

func TestFailsafeAndItsTranslationRideOutAHangAlike(t *testing.T) {
	bothSides(t, withFailsafe, afterFailsafe, func(t *testing.T, g guard) {
		hung := dependency{latency: time.Hour}
		for _, attempts := range []int{3, 5, 5} {
			value, err := g(t.Context(), hung.get)
			require.NoError(t, err)
			assert.Equal(t, []any{"bestsellers", attempts}, []any{value, hung.attempts})
		}
		time.Sleep(11 * time.Second)
		value, err := g(t.Context(), new(dependency).get)
		require.NoError(t, err)
		assert.Equal(t, "fresh", value)
	})
}

func TestOnlyFailsafeRetriesAnOpenBreaker(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		refusalTakes := func(g guard) time.Duration {
			attemptsFor(2, g, dependency{err: errDown})
			start := time.Now()
			require.Zero(t, attemptsFor(1, g, dependency{}))
			return time.Since(start)
		}
		assert.Equal(t, 300*time.Millisecond, refusalTakes(withFailsafe(t)))
		assert.Zero(t, refusalTakes(afterFailsafe(t)))
	})
}

func TestFullBulkheadOpensOnlyFailsafesBreaker(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		admittedAfterABurst := func(g guard) int {
			for range 64 {
				go attemptsFor(1, g, dependency{latency: 400 * time.Millisecond})
			}
			synctest.Wait()
			for range 5 {
				go attemptsFor(1, g, dependency{})
			}
			time.Sleep(3 * time.Second)
			return attemptsFor(1, g, dependency{})
		}
		assert.Equal(t, 0, admittedAfterABurst(withFailsafe(t)))
		assert.Equal(t, 1, admittedAfterABurst(afterFailsafe(t)))
	})
}

func TestLateSuccessIsATimeoutOnlyInFailsafe(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		late := func(g guard) (value string, attempts int) {
			value, err := g(t.Context(), func(context.Context) (string, error) {
				attempts++
				time.Sleep(510 * time.Millisecond)
				return "fresh", nil
			})
			require.NoError(t, err)
			return value, attempts
		}
		value, attempts := late(withFailsafe(t))
		assert.Equal(t, []any{"bestsellers", 3}, []any{value, attempts})
		value, attempts = late(afterFailsafe(t))
		assert.Equal(t, []any{"fresh", 1}, []any{value, attempts})
	})
}

func TestOnlySeawallShowsItsTimeoutAsADeadline(t *testing.T) {
	hasDeadline := func(g guard) (has bool) {
		_, err := g(t.Context(), func(ctx context.Context) (string, error) {
			_, has = ctx.Deadline()
			return "fresh", nil
		})
		require.NoError(t, err)
		return has
	}
	assert.False(t, hasDeadline(withFailsafe(t)))
	assert.True(t, hasDeadline(afterFailsafe(t)))
}
