package ratelimit_test

import (
	"context"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seawall-go/seawall/internal/steps"
	"github.com/seawall-go/seawall/ratelimit"
)

func as(key string) context.Context { return ratelimit.WithKey(context.Background(), key) }

func TestEachKeyHasItsOwnLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLimiter(t, ratelimit.Config{KeyRate: 3})
		assert.Equal(t, 3, drain(as("a"), l))
		assert.Equal(t, 3, drain(as("b"), l))
		assert.Equal(t, 3, drain(t.Context(), l))
		assert.Zero(t, drain(as(""), l), "calls without a key share the empty key")
		assert.Equal(t, 3, l.Snapshot().Keys)
	})
}

func TestRefusalByOneLimitSpendsNothingOfTheOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLimiter(t, ratelimit.Config{Rate: 5, KeyRate: 0.001, KeyBurst: 3})
		for range 100 {
			drain(as("noisy"), l)
		}
		assert.Equal(t, 2, drain(as("quiet"), l))
		time.Sleep(time.Second)
		assert.Equal(t, 1, drain(as("quiet"), l))
		assert.EqualValues(t, 102, l.Snapshot().Refused)
		assert.EqualValues(t, 101, l.Snapshot().RefusedByKey)
	})
}

func TestNoisyKeysQueueDoesNotDelayOthers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLimiter(t, ratelimit.Config{Rate: 10, KeyRate: 1, MaxWait: time.Minute})
		var last <-chan turn
		for range 50 {
			last = enqueue(as("noisy"), l)
		}
		assert.Equal(t, turn{}, <-enqueue(as("quiet"), l))
		assert.Equal(t, turn{waited: 49 * time.Second}, <-last)
	})
}

func TestFloodOfNewKeysCannotResetABusyKey(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLimiter(t, ratelimit.Config{KeyRate: 10, KeyBurst: 50, MaxKeys: 20})
		require.Equal(t, 50, drain(as("busy"), l))
		newcomers := 0
		for i := range 20_000 {
			time.Sleep(100 * time.Microsecond)
			if _, err := l.Acquire(as(strconv.Itoa(i))); err == nil {
				newcomers++
			}
		}
		assert.Equal(t, 20, drain(as("busy"), l), "two seconds' worth")
		assert.Greater(t, newcomers, 300, "idle keys make room")
		assert.Equal(t, 20, l.Snapshot().Keys)
	})
}

func TestNewKeyIsRefusedOnlyWhileEveryKeyIsInUse(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLimiter(t, ratelimit.Config{KeyRate: 1, MaxKeys: 2})
		drain(as("a"), l)
		drain(as("b"), l)
		_, err := l.Acquire(as("c"))
		require.ErrorIs(t, err, ratelimit.ErrLimited)
		require.ErrorContains(t, err, "RateLimit.MaxKeys")
		assert.EqualValues(t, 3, l.Snapshot().RefusedByKey)
		time.Sleep(retryAfter(err))
		assert.Equal(t, 1, drain(as("c"), l))

		require.NoError(t, l.Update(ratelimit.Config{KeyRate: 1, MaxKeys: 1}))
		assert.Equal(t, 1, l.Snapshot().Keys)
		assert.Zero(t, drain(as("c"), l))
	})
}

func TestHigherKeyRateMakesRoomSooner(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLimiter(t, ratelimit.Config{KeyRate: 0.001, MaxKeys: 1})
		drain(as("a"), l)
		require.NoError(t, l.Update(ratelimit.Config{KeyRate: 1, MaxKeys: 1}))
		time.Sleep(time.Second)
		assert.Equal(t, 1, drain(as("b"), l))
	})
}

func TestLowerKeyBurstReachesKnownKeysAndALeaseDoesNot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLimiter(t, ratelimit.Config{KeyRate: 5})
		drain(as("a"), l)
		require.NoError(t, l.Update(ratelimit.Config{KeyRate: 5, KeyBurst: 2}))
		steps.Of(l).SetLease(0.001, 1)
		time.Sleep(time.Minute)
		assert.Equal(t, 2, drain(as("a"), l))
	})
}

func TestMaxWaitCoversTheWaitsForBothLimits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLimiter(t, ratelimit.Config{Rate: 0.25, KeyRate: 0.5, MaxWait: 3 * time.Second})
		drain(as("a"), l)
		got := <-enqueue(as("a"), l)
		require.ErrorIs(t, got.err, ratelimit.ErrLimited)
		assert.LessOrEqual(t, got.waited, 3*time.Second)
	})
}

func TestMillionKeysLeaveMemoryAtItsBound(t *testing.T) {
	heapBytes := func() int {
		runtime.GC()
		var stats runtime.MemStats
		runtime.ReadMemStats(&stats)
		return int(stats.HeapAlloc)
	}
	synctest.Test(t, func(t *testing.T) {
		before := heapBytes()
		l := newLimiter(t, ratelimit.Config{KeyRate: 10})
		padding := strings.Repeat("x", 200)
		for i := range 1_000_000 {
			if i%50_000 == 0 {
				time.Sleep(time.Second)
			}
			if _, err := l.Acquire(as(padding + strconv.Itoa(i))); err != nil {
				t.Fatal(i, err)
			}
		}
		grown := heapBytes() - before
		t.Logf("%d bytes for each key", grown/100_000)
		assert.Less(t, grown, 200*100_000)
		assert.Equal(t, 100_000, l.Snapshot().Keys)
	})
}
