package retry_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/internal/fake"
	"github.com/seawall-go/seawall/policy"
	"github.com/seawall-go/seawall/retry"
)

func TestOneLineRetriesShareNoBudget(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for range 100 {
			attempt, err := retry.Do(t.Context(), retry.Config{}, fake.Script(fake.Fail, fake.Fail, fake.Succeed).Get)
			require.NoError(t, err)
			require.Equal(t, 3, attempt)
		}
	})
}

func TestOneLineRetriesHonourMarksAndTheContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		down := fake.Script(fake.Fail)
		value, err := retry.Do(t.Context(), retry.Config{MaxAttempts: 5}, down.Get)
		require.ErrorIs(t, err, retry.ErrMaxAttempts)
		require.ErrorIs(t, err, fake.ErrDown)
		assert.Equal(t, [2]int{0, 5}, [2]int{value, down.Runs()})

		for _, mark := range []func(error) error{policy.Permanent, policy.NoRetry, policy.Shed, policy.Ignore} {
			final := fake.Script(fake.Return(mark(fake.ErrDown)))
			require.ErrorIs(t, retry.Run(t.Context(), retry.Config{}, final.Call), fake.ErrDown)
			assert.Equal(t, 1, final.Runs())
		}

		start, busy := time.Now(), fake.Return(policy.RetryAfter(fake.ErrDown, 30*time.Second))
		require.NoError(t, retry.Run(t.Context(), retry.Config{}, fake.Script(busy, fake.Succeed).Call))
		assert.GreaterOrEqual(t, time.Since(start), 30*time.Second)

		run := fake.Runner(func(ctx context.Context, fn fake.Func) error { return retry.Run(ctx, retry.Config{}, fn) })
		require.ErrorIs(t, run.Within(time.Second, busy), retry.ErrNoTime)
		require.ErrorIs(t, run.CancelAfter(time.Second, errCallerLeft, busy), errCallerLeft)
	})
}

func TestOneLineRetriesNameABadArgument(t *testing.T) {
	ctx := t.Context()
	_, err := retry.Do[int](ctx, retry.Config{}, nil)
	require.ErrorContains(t, err, "function is nil")
	require.ErrorContains(t, retry.Forever(ctx, retry.Config{}, nil), "function is nil")
	assert.Equal(t, []string{"Retry.Patience"}, fake.BadFields(retry.Run(ctx, retry.Config{Patience: -1}, fake.Succeed)))
	assert.Equal(t, []string{"Retry.MaxAttempts"}, fake.BadFields(retry.Forever(ctx, retry.Config{MaxAttempts: 3}, fake.Succeed)))
}

func TestAFunctionThatMayHaveWrittenIsNotRepeated(t *testing.T) {
	retrier, err := retry.New(retry.Config{})
	require.NoError(t, err)
	for name, run := range map[string]fake.Runner{
		"Retrier": retrier.Run,
		"Run":     func(ctx context.Context, fn fake.Func) error { return retry.Run(ctx, retry.Config{}, fn) },
		"Forever": func(ctx context.Context, fn fake.Func) error { return retry.Forever(ctx, retry.Config{}, fn) },
	} {
		synctest.Test(t, func(t *testing.T) {
			p, err := seawall.New("billing", seawall.Config{})
			require.NoError(t, err)
			charge := fake.Script(fake.Return(policy.Unsent(fake.ErrDown)), fake.Succeed)
			err = run.Within(time.Minute, func(ctx context.Context) error {
				if err := p.Run(ctx, charge.Call, seawall.AtMostOnce()); err != nil {
					return err
				}
				return policy.Unsent(fake.ErrDown) // A later step.
			})
			require.ErrorIs(t, err, seawall.ErrMaybeSent, name)
			assert.Equal(t, 2, charge.Runs(), "%s repeats only the write that was not sent", name)
			result := policy.Judge(t.Context(), err)
			assert.False(t, result.Retryable() || result.Unsent, name)
		})
	}
}

func TestForeverStartsItsBackoffOverAfterASessionThatLasted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var sessions []fake.Func
		for range 10 {
			for range 20 {
				sessions = append(sessions, fake.Fail)
			}
			sessions = append(sessions, fake.After(10*time.Minute, fake.ErrDown))
		}
		events, watch := new(fake.Events), fake.Script(append(sessions, fake.Return(policy.Permanent(errCallerLeft)))...)
		require.ErrorIs(t, retry.Forever(t.Context(), retry.Config{MaxDelay: 30 * time.Second, Observer: events.Observe}, watch.Call), errCallerLeft)

		var longest time.Duration
		require.Len(t, events.Of(), len(sessions))
		for _, event := range events.Of() {
			if longest = max(longest, event.Delay); event.Attempt%21 == 0 {
				assert.LessOrEqual(t, event.Delay, 100*time.Millisecond)
			}
		}
		assert.InDelta(t, 25*time.Second, longest, float64(5*time.Second))
	})
}

func TestForeverLastsUntilItsDeadline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
		defer cancel()
		err := retry.Forever(ctx, retry.Config{}, fake.Return(policy.RetryAfter(fake.ErrDown, 7*time.Minute)))
		require.ErrorIs(t, err, context.DeadlineExceeded)
		require.ErrorIs(t, err, fake.ErrDown)
		assert.Error(t, ctx.Err())
	})
}

func TestForeverEndsOnlyWithItsContext(t *testing.T) {
	for name, session := range map[string]fake.Func{
		"a clean end": fake.Succeed,
		"a refusal":   fake.Return(policy.Shed(fake.ErrDown)),
		"a long wait": fake.Return(policy.RetryAfter(fake.ErrDown, 5*time.Minute)),
	} {
		synctest.Test(t, func(t *testing.T) {
			watch := fake.Script(session)
			run := fake.Runner(func(ctx context.Context, fn fake.Func) error { return retry.Forever(ctx, retry.Config{}, fn) })
			require.ErrorIs(t, run.CancelAfter(20*time.Minute, errCallerLeft, watch.Call), errCallerLeft, name)
			assert.Greater(t, watch.Runs(), 3, name)
			assert.Less(t, watch.Runs(), 1500, name)
		})
	}
}
