package ratelimit_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seawall-go/seawall/policy"
	"github.com/seawall-go/seawall/ratelimit"
)

func TestBackgroundCallsLeaveHalfOfTheBurstWhileOthersAreAround(t *testing.T) {
	for _, config := range []ratelimit.Config{{Rate: 100}, {KeyRate: 100}} {
		synctest.Test(t, func(t *testing.T) {
			l, background := newLimiter(t, config), policy.WithPriority(t.Context(), policy.Background)
			assert.Equal(t, 100, drain(background, l))
			assert.Zero(t, drain(t.Context(), l))
			time.Sleep(time.Second)
			assert.Equal(t, 50, drain(background, l))
			assert.Equal(t, 50, drain(t.Context(), l))
			time.Sleep(2 * time.Minute)
			assert.Equal(t, 100, drain(background, l))
		})
	}
}

func TestBackgroundCallThatMayWaitHoldsUpNobody(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLimiter(t, ratelimit.Config{Rate: 100, MaxWait: time.Second})
		drain(t.Context(), l)
		background := policy.WithPriority(t.Context(), policy.Background)
		first, second, normal := enqueue(background, l), enqueue(background, l), enqueue(t.Context(), l)
		assert.Equal(t, turn{waited: 10 * time.Millisecond}, <-normal)
		assert.Equal(t, turn{waited: 510 * time.Millisecond}, <-first)
		assert.Equal(t, turn{waited: 520 * time.Millisecond}, <-second)
	})
}

func TestAnAskWithNoTimeToWaitIsNotCountedAsRefused(t *testing.T) {
	for _, config := range []ratelimit.Config{{Rate: 1}, {KeyRate: 1}} {
		synctest.Test(t, func(t *testing.T) {
			l := newLimiter(t, config)
			require.NoError(t, l.Run(t.Context(), succeed))
			_, err := acquireWithin(t.Context(), l, 0)
			require.ErrorIs(t, err, ratelimit.ErrLimited)
			assert.Zero(t, l.Snapshot().Refused)
			require.ErrorIs(t, l.Run(t.Context(), succeed), ratelimit.ErrLimited)
			assert.EqualValues(t, 1, l.Snapshot().Refused)
		})
	}
}
