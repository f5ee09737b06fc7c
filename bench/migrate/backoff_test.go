package migrate_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cenkalti/backoff/v4"
	backoffv5 "github.com/cenkalti/backoff/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/breaker"
	"github.com/seawall-go/seawall/retry"
)

func withBackoff(*testing.T) guard {
	return func(ctx context.Context, get fetch) (string, error) {
		waits := backoff.WithContext(backoff.WithMaxRetries(backoff.NewExponentialBackOff(), 3), ctx)
		return backoff.RetryWithData(func() (string, error) { return get(ctx) }, waits)
	}
}

func afterBackoff(t *testing.T) guard {
	billing, err := seawall.New("billing", seawall.Config{
		Retry: &retry.Config{
			MaxAttempts: 4,
			Backoff:     func() backoff.BackOff { return backoff.NewExponentialBackOff() },
		},
	})
	require.NoError(t, err)
	return func(ctx context.Context, get fetch) (string, error) {
		return seawall.Do(ctx, billing, get)
	}
}

func TestBackoffAndItsTranslationRetryOneCallAlike(t *testing.T) {
	bothSides(t, withBackoff, afterBackoff, func(t *testing.T, g guard) {
		assert.Equal(t, 1, attemptsFor(1, g, dependency{err: backoff.Permanent(errNotFound)}))
		start := time.Now()
		assert.Equal(t, 4, attemptsFor(1, g, dependency{err: errDown}))
		const waits = (500 + 750 + 1125) * time.Millisecond
		assert.InEpsilon(t, waits, time.Since(start), 0.5)
	})
}

func TestOutageIsMultipliedOnlyByBackoff(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		assert.Equal(t, 400, attemptsFor(100, withBackoff(t), dependency{err: errDown}))

		ours := afterBackoff(t)
		assert.InDelta(t, 40, attemptsFor(100, ours, dependency{err: errDown}), 20)
		_, err := ours(t.Context(), new(dependency).get)
		assert.ErrorIs(t, err, breaker.ErrOpen)
	})
}

func TestRetryBringsATimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		slow := dependency{latency: 31 * time.Second}
		_, err := withBackoff(t)(t.Context(), slow.get)
		assert.NoError(t, err)
		_, err = afterBackoff(t)(t.Context(), slow.get)
		assert.ErrorIs(t, err, context.DeadlineExceeded)
	})
}

func TestOnlyBackoffSleepsIntoTheDeadlineAndLosesTheError(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		hurried := func(g guard) (time.Duration, error) {
			start := time.Now()
			ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
			defer cancel()
			_, err := g(ctx, (&dependency{err: errDown}).get)
			return time.Since(start), err
		}
		took, err := hurried(withBackoff(t))
		assert.Equal(t, 200*time.Millisecond, took)
		assert.Equal(t, context.DeadlineExceeded, err)

		took, err = hurried(afterBackoff(t))
		assert.Zero(t, took)
		assert.ErrorIs(t, err, errDown)
		assert.ErrorIs(t, err, retry.ErrNoTime)
		assert.NotErrorIs(t, err, context.DeadlineExceeded)
	})
}

func TestOnlyBackoffRunsUnderAContextThatHasEnded(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	var theirs, ours dependency
	_, _ = withBackoff(t)(ctx, theirs.get)
	_, _ = afterBackoff(t)(ctx, ours.get)
	assert.Equal(t, []int{1, 0}, []int{theirs.attempts, ours.attempts})
}

func TestPermanentErrorIsUnwrappedOnlyByBackoffAndIsASuccessToTheBreaker(t *testing.T) {
	denying := dependency{err: backoff.Permanent(errNotFound)}
	_, err := withBackoff(t)(t.Context(), denying.get)
	assert.Same(t, errNotFound, err)

	ours := afterBackoff(t)
	_, err = ours(t.Context(), denying.get)
	assert.NotSame(t, errNotFound, err)
	assert.ErrorIs(t, err, errNotFound)
	assert.Equal(t, 100, attemptsFor(100, ours, dependency{err: denying.err}))
}

func TestPermanentOfBackoffV5IsNotRetried(t *testing.T) {
	p, err := seawall.New("billing", seawall.Defaults())
	require.NoError(t, err)
	runs, notFound := 0, errors.New("not found")
	err = p.Run(t.Context(), func(context.Context) error {
		runs++
		return fmt.Errorf("get: %w", backoffv5.Permanent(notFound))
	})
	require.ErrorIs(t, err, notFound)
	assert.Equal(t, 1, runs)
}
