package migrate_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sony/gobreaker/v2"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/breaker"
	"github.com/seawall-go/seawall/policy"
)

func withGobreaker(*testing.T) guard {
	billing := gobreaker.NewCircuitBreaker[string](gobreaker.Settings{
		Name:         "billing",
		ReadyToTrip:  func(counts gobreaker.Counts) bool { return counts.ConsecutiveFailures >= 5 },
		Timeout:      10 * time.Second,
		MaxRequests:  1,
		IsSuccessful: func(err error) bool { return err == nil || errors.Is(err, errNotFound) },
	})
	return func(ctx context.Context, get fetch) (string, error) {
		return billing.Execute(func() (string, error) { return get(ctx) })
	}
}

func notFoundIsAnAnswer(err error) error {
	if errors.Is(err, errNotFound) {
		return policy.Permanent(err)
	}
	return err
}

func afterGobreaker(t *testing.T) guard {
	billing, err := seawall.New("billing", seawall.Config{
		Breaker:  &breaker.Config{ConsecutiveFailures: 5, OpenFor: 10 * time.Second, Probes: 1},
		Classify: notFoundIsAnAnswer,
	})
	require.NoError(t, err)
	return func(ctx context.Context, get fetch) (string, error) {
		return seawall.Do(ctx, billing, get)
	}
}

func TestGobreakerAndItsTranslationOpenAndCloseAlike(t *testing.T) {
	bothSides(t, withGobreaker, afterGobreaker, func(t *testing.T, g guard) {
		assert.Equal(t, 20, attemptsFor(20, g, dependency{err: errNotFound}))
		assert.Equal(t, 5, attemptsFor(20, g, dependency{err: errDown}))
		time.Sleep(9 * time.Second)
		assert.Zero(t, attemptsFor(20, g, dependency{}))
		time.Sleep(2 * time.Second)
		assert.Equal(t, 1, attemptsFor(20, g, dependency{err: errDown}))
		time.Sleep(11 * time.Second)
		assert.Equal(t, 20, attemptsFor(20, g, dependency{}))
	})
}

func TestCallersWhoCancelOpenOnlyGobreaker(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		admittedAfterwards := func(g guard) int {
			for range 5 {
				require.ErrorIs(t, cancelAfter(time.Millisecond, g, dependency{latency: time.Second}), context.Canceled)
			}
			return attemptsFor(1, g, dependency{})
		}
		assert.Equal(t, 0, admittedAfterwards(withGobreaker(t)))
		assert.Equal(t, 1, admittedAfterwards(afterGobreaker(t)))
	})
}

func TestHungProbeKeepsOnlyGobreakerHalfOpen(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		laterCalls := func(g guard) (duringProbe, anHourLater error) {
			attemptsFor(5, g, dependency{err: errDown})
			time.Sleep(11 * time.Second)
			go func() { _, _ = g(t.Context(), (&dependency{latency: 1000 * time.Hour}).get) }()
			synctest.Wait()
			_, duringProbe = g(t.Context(), new(dependency).get)
			time.Sleep(time.Hour)
			_, anHourLater = g(t.Context(), new(dependency).get)
			return duringProbe, anHourLater
		}
		during, later := laterCalls(withGobreaker(t))
		assert.Equal(t, []error{gobreaker.ErrTooManyRequests, gobreaker.ErrTooManyRequests}, []error{during, later})

		during, later = laterCalls(afterGobreaker(t))
		assert.ErrorIs(t, during, breaker.ErrOpen)
		assert.NotSame(t, breaker.ErrOpen, during, "== does not match it")
		assert.NoError(t, later)
	})
}

func TestDefaultBreakersDiffer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		theirs := gobreaker.NewCircuitBreaker[string](gobreaker.Settings{})
		peer := func(ctx context.Context, get fetch) (string, error) {
			return theirs.Execute(func() (string, error) { return get(ctx) })
		}
		ours := through(t, seawall.Config{Breaker: &breaker.Config{}})

		assert.Equal(t, 6, attemptsFor(20, peer, dependency{err: errDown}))
		theirsOpened := time.Now()
		assert.Equal(t, 20, attemptsFor(20, ours, dependency{err: errDown}), "quick failures are no outage")
		assert.Equal(t, 2, attemptsFor(20, ours, dependency{err: errDown, latency: time.Second}), "2 s of them are")
		time.Sleep(10 * time.Second)
		assert.Equal(t, 1, attemptsFor(1, ours, dependency{}))
		time.Sleep(59*time.Second - time.Since(theirsOpened))
		assert.Equal(t, 0, attemptsFor(1, peer, dependency{}))
		time.Sleep(2 * time.Second)
		assert.Equal(t, 1, attemptsFor(1, peer, dependency{}))
	})
}

func through(t *testing.T, cfg seawall.Config) guard {
	p, err := seawall.New("billing", cfg)
	require.NoError(t, err)
	return func(ctx context.Context, get fetch) (string, error) { return seawall.Do(ctx, p, get) }
}
