package fallback_test

import (
	"bytes"
	"context"
	"log"
	"math"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
	"weak"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seawall-go/seawall/fallback"
	"github.com/seawall-go/seawall/policy"
)

type stringGroup = fallback.Group[string, string]

// start runs fn on a goroutine until it blocks, and returns the way to wait for it.
func start(fn func()) (wait func()) {
	var wg sync.WaitGroup
	wg.Go(fn)
	synctest.Wait()
	return wg.Wait
}

func TestCallersOfOneKeyShareOneFetch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var group stringGroup
		var fetches atomic.Int32
		var wg sync.WaitGroup
		for range 2 {
			for i := range 100 {
				key := []string{"a", "b"}[i%2]
				wg.Go(func() {
					value, err := group.Do(t.Context(), key, func(ctx context.Context) (string, error) {
						fetches.Add(1)
						return after(time.Second, key, nil)(ctx)
					})
					assert.NoError(t, err)
					assert.Equal(t, key, value)
				})
			}
			wg.Wait()
		}
		assert.EqualValues(t, 4, fetches.Load(), "one for each key in each round")
	})
}

func TestOthersGetTheResultWhenTheFirstCallerCancels(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var group stringGroup
		ctx, cancel := context.WithCancel(policy.WithPriority(t.Context(), policy.Critical))
		waitFirst := start(func() {
			_, err := group.Do(ctx, "k", func(ctx context.Context) (string, error) {
				assert.Equal(t, policy.Critical, policy.PriorityOf(ctx))
				time.Sleep(time.Minute)
				return "shared", ctx.Err()
			})
			assert.ErrorIs(t, err, context.Canceled)
		})
		time.AfterFunc(time.Second, cancel)
		value, err := group.Do(t.Context(), "k", mustNotRun(t))
		require.NoError(t, err)
		assert.Equal(t, "shared", value)
		waitFirst()
	})
}

func TestFetchEndsWithTheLastCallersReason(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var group stringGroup
		outcome := make(chan policy.Outcome)
		_, err := group.Do(within(t, time.Second), "k", func(ctx context.Context) (string, error) {
			_, err := hangs(ctx)
			outcome <- policy.Judge(ctx, err).Outcome
			return "", err
		})
		require.ErrorIs(t, err, context.DeadlineExceeded)

		value, err := group.Do(t.Context(), "k", returns("new"))
		require.NoError(t, err, "a newcomer joined the abandoned fetch")
		assert.Equal(t, "new", value)
		assert.Equal(t, policy.Expired, <-outcome)
	})
}

func TestNewcomerDoesNotJoinAFetchThatEveryCallerCancelled(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var group stringGroup
		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(time.Second, cancel)
		_, err := group.Do(ctx, "k", after(time.Minute, "", context.Canceled))
		require.ErrorIs(t, err, context.Canceled)

		value, err := group.Do(t.Context(), "k", after(time.Hour, "new", nil))
		require.NoError(t, err)
		assert.Equal(t, "new", value)
	})
}

func TestFinishedFetchEndsItsContextAndKeepsNothing(t *testing.T) {
	var group fallback.Group[float64, *[64]byte]
	for _, key := range []float64{1, math.NaN()} {
		var done <-chan struct{}
		value, err := group.Do(t.Context(), key, func(ctx context.Context) (*[64]byte, error) {
			done = ctx.Done()
			return new([64]byte), nil
		})
		require.NoError(t, err)
		select {
		case <-done:
		default:
			t.Error("the fetch's context is still live")
		}
		kept := weak.Make(value)
		assert.Eventually(t, func() bool {
			runtime.GC()
			return kept.Value() == nil
		}, 10*time.Second, time.Millisecond, "key %v", key)
	}
	runtime.KeepAlive(&group)
}

func TestNewcomersDoNotKeepAHungFetchAlive(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var group stringGroup
		defer start(func() { _, _ = group.Do(within(t, time.Second), "k", hangs) })()
		defer start(func() { _, _ = group.Do(within(t, time.Hour), "k", mustNotRun(t)) })()
		time.Sleep(2 * time.Second)
		value, err := group.Do(within(t, time.Second), "k", returns("new"))
		require.NoError(t, err)
		assert.Equal(t, "new", value)
	})
}

func explode(context.Context) (string, error) {
	time.Sleep(time.Minute)
	panic(errDown)
}

func TestPanicOfASharedFetchReachesEveryCaller(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var group stringGroup
		for range 3 {
			defer start(func() {
				defer func() {
					err, _ := recover().(error)
					assert.ErrorIs(t, err, errDown)
					assert.ErrorContains(t, err, "fallback_test.explode")
				}()
				_, _ = group.DoOr(t.Context(), "k", explode, fallback.Value("spare"))
			})()
		}
	})
}

func TestOnlyAPanicThatNoCallerHearsIsLogged(t *testing.T) {
	var logged bytes.Buffer
	defer log.SetOutput(log.Writer())
	log.SetOutput(&logged)
	synctest.Test(t, func(t *testing.T) {
		var group stringGroup
		assert.Panics(t, func() { _, _ = group.Do(t.Context(), "k", explode) })
		synctest.Wait()
		assert.Empty(t, logged.String())

		_, err := group.Do(within(t, time.Second), "k", explode)
		require.ErrorIs(t, err, context.DeadlineExceeded)
		time.Sleep(time.Hour)
	})
	assert.Contains(t, logged.String(), "fallback_test.explode")
}

func TestGoexitInASharedFetchHangsNobody(t *testing.T) {
	var group stringGroup
	_, err := group.Do(t.Context(), "k", func(context.Context) (string, error) {
		runtime.Goexit()
		return "", nil
	})
	require.ErrorContains(t, err, "runtime.Goexit")
}

func TestReaderAfterForgetGetsANewFetch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var group stringGroup
		waitOld := start(func() { _, _ = group.Do(t.Context(), "k", after(time.Second, "old", nil)) })
		group.Forget("k")
		defer start(func() { _, _ = group.Do(t.Context(), "k", after(time.Minute, "new", nil)) })()
		waitOld()
		value, err := group.Do(t.Context(), "k", mustNotRun(t))
		require.NoError(t, err)
		assert.Equal(t, "new", value)
	})
}

func TestLateJoinerDoesNotReviveAForgottenKey(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var group stringGroup
		cache := newCache(t, fallback.CacheConfig{})
		defer start(func() { _, _ = group.DoOr(t.Context(), "k", after(time.Second, "secret", nil), cache.For("k")) })()
		cache.Forget("k")
		_, err := group.DoOr(t.Context(), "k", mustNotRun(t), cache.For("k"))
		require.NoError(t, err)
		assert.Empty(t, served(t, cache, "k"))
	})
}

func TestImpatientCallerGetsTheCachedValue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var group stringGroup
		cache := newCache(t, fallback.CacheConfig{})
		_, err := group.DoOr(t.Context(), "k", returns("kept"), cache.For("k"))
		require.NoError(t, err)
		res, err := group.DoOr(within(t, time.Second), "k", hangs, cache.For("k"))
		require.NoError(t, err)
		assert.Equal(t, fallback.Result[string]{Value: "kept", Degraded: true, Cause: context.DeadlineExceeded, Age: time.Second}, res)
	})
}

func TestEveryCallerLearnsThatTheFetchWasShed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var group stringGroup
		defer start(func() { _, _ = group.Do(t.Context(), "k", after(time.Second, "", policy.Shed(errDown))) })()
		for _, fb := range []fallback.Fallback[string]{fallback.Value("spare"), asFunc(fails(errAlsoDown))} {
			defer start(func() {
				watch := policy.WatchShed(t.Context())
				res, _ := group.DoOr(watch, "k", mustNotRun(t), fb)
				assert.Equal(t, !res.Degraded, watch.Seen())
			})()
		}
		watch := policy.WatchShed(t.Context())
		_, err := group.Do(watch, "k", mustNotRun(t))
		require.ErrorIs(t, err, errDown)
		assert.True(t, watch.Seen())
	})
}

func TestGroupStartsNothingForABadCall(t *testing.T) { synctest.Test(t, startsNothing) }

// A bubble waits for a fetch that was started by mistake.
func startsNothing(t *testing.T) {
	var group stringGroup
	_, err := group.Do(t.Context(), "k", nil)
	require.ErrorContains(t, err, "function is nil")
	_, err = group.DoOr(t.Context(), "k", mustNotRun(t), fallback.Fallback[string]{})
	require.ErrorContains(t, err, "fallback is empty")
	_, err = group.Do(within(t, 0), "k", mustNotRun(t))
	require.ErrorIs(t, err, context.DeadlineExceeded)
	res, err := group.DoOr(within(t, 0), "k", mustNotRun(t), fallback.Value("spare"))
	require.NoError(t, err)
	assert.True(t, res.Degraded)
}
