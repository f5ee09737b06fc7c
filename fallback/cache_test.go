package fallback_test

import (
	"context"
	"encoding/json"
	"math"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/seawall-go/seawall/fallback"
)

type (
	stringCache = fallback.Cache[string, string]
	entries     = []fallback.Entry[string, string]
)

func newCache(t *testing.T, cfg fallback.CacheConfig) *stringCache {
	cache, err := fallback.NewCache[string, string](cfg)
	require.NoError(t, err)
	return cache
}

func put(t *testing.T, cache *stringCache, key, value string) {
	_, err := fallback.Do(t.Context(), returns(value), cache.For(key))
	require.NoError(t, err)
}

// served returns what an outage would serve for key, or "".
func served(t *testing.T, cache *stringCache, key string) string {
	res, _ := fallback.Do(t.Context(), fails(errDown), cache.For(key))
	return res.Value
}

// begin starts a call, and returns the function that makes it end.
func begin(t *testing.T, cache *stringCache, key string) (end func(string, error)) {
	started, answers, done := make(chan struct{}), make(chan call), make(chan struct{})
	go func() {
		defer close(done)
		_, _ = fallback.Do(t.Context(), func(ctx context.Context) (string, error) {
			close(started)
			return (<-answers)(ctx)
		}, cache.For(key))
	}()
	<-started
	return func(value string, err error) {
		answers <- after(0, value, err)
		<-done
	}
}

func TestCacheServesTheLastValueWithItsAgeUntilMaxAge(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cache := newCache(t, fallback.CacheConfig{MaxAge: time.Minute})
		put(t, cache, "k", "first")
		time.Sleep(time.Second)
		put(t, cache, "k", "second")
		time.Sleep(time.Minute)

		res, err := fallback.Do(t.Context(), fails(errDown), cache.For("k"))
		require.NoError(t, err)
		assert.Equal(t, fallback.Result[string]{Value: "second", Degraded: true, Cause: errDown, Age: time.Minute}, res)

		time.Sleep(time.Nanosecond)
		_, err = fallback.Do(t.Context(), fails(errDown), cache.For("k"))
		assert.Equal(t, errDown, err)
	})
}

func TestCacheInAChainLearnsOnlyFreshValues(t *testing.T) {
	cache := newCache(t, fallback.CacheConfig{})
	chain := fallback.Chain(fallback.Value("spare"), fallback.Chain(cache.For("k")))
	_, _ = fallback.Do(t.Context(), fails(errDown), chain)
	assert.Zero(t, cache.Len())
	_, _ = fallback.Do(t.Context(), returns("fresh"), chain)
	assert.Equal(t, "fresh", served(t, cache, "k"))
}

func TestForbiddenUserGetsNoStaleValueNowOrLater(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cache := newCache(t, fallback.CacheConfig{})
		put(t, cache, "k", "secret")
		endOlder := begin(t, cache, "k")

		_, err := fallback.Do(t.Context(), fails(errForbidden), cache.For("k"))
		require.ErrorIs(t, err, errForbidden)
		assert.Empty(t, served(t, cache, "k"))

		endOlder("secret", nil)
		assert.Empty(t, served(t, cache, "k"), "an older call brought it back")

		put(t, cache, "k", "allowed again")
		assert.Equal(t, "allowed again", served(t, cache, "k"))
	})
}

func TestFloodOfDenialsRevivesNothingAndEvictsNothing(t *testing.T) {
	cache := newCache(t, fallback.CacheConfig{MaxEntries: 2})
	put(t, cache, "good", "kept")
	endOlder := begin(t, cache, "k")
	cache.Forget("k")
	for i := range 30_000 {
		_, _ = fallback.Do(t.Context(), fails(errForbidden), cache.For(strconv.Itoa(i)))
	}
	endOlder("secret", nil)
	assert.Empty(t, served(t, cache, "k"))
	assert.Equal(t, "kept", served(t, cache, "good"))
}

func TestOlderCallDoesNotOverwriteANewerValue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cache := newCache(t, fallback.CacheConfig{})
		endOlder := begin(t, cache, "k")
		put(t, cache, "k", "newer")
		endOlder("older", nil)
		assert.Equal(t, "newer", served(t, cache, "k"))
	})
}

// Whatever the order in which calls start and end, a served value is the one
// from the latest call to start, and none from before a denial that started
// later. With room for every key, that value is also sure to be there.
func TestCacheAgreesWithAModel(t *testing.T) {
	keys := []string{"a", "b", "c"}
	rapid.Check(t, func(rt *rapid.T) {
		size := rapid.IntRange(1, len(keys)).Draw(rt, "size")
		cache := newCache(t, fallback.CacheConfig{MaxEntries: size})
		type running struct {
			key     string
			started int
			end     func(string, error)
		}
		var calls []running
		defer func() {
			for _, c := range calls {
				c.end("", errDown)
			}
		}()
		want, barrier := map[string]string{}, map[string]int{}
		for step := 1; step <= 60; step++ {
			if len(calls) == 0 || rapid.Bool().Draw(rt, "start") {
				key := rapid.SampledFrom(keys).Draw(rt, "key")
				calls = append(calls, running{key, step, begin(t, cache, key)})
				continue
			}
			i := rapid.IntRange(0, len(calls)-1).Draw(rt, "call")
			err := rapid.SampledFrom([]error{nil, nil, errDown, errForbidden}).Draw(rt, "error")
			c := calls[i]
			calls = append(calls[:i], calls[i+1:]...)
			c.end(strconv.Itoa(c.started), err)
			if err == errForbidden && (want[c.key] == "" || barrier[c.key] < c.started) { //nolint:errorlint // It is the value drawn above.
				want[c.key], barrier[c.key] = "", step
			} else if err == nil && c.started > barrier[c.key] {
				want[c.key], barrier[c.key] = strconv.Itoa(c.started), c.started
			}
			for _, key := range keys {
				if got := served(t, cache, key); got != "" || size == len(keys) {
					require.Equal(rt, want[key], got, "key %s", key)
				}
			}
			require.LessOrEqual(rt, cache.Len(), size)
		}
	})
}

func TestCacheDropsAKeyThatWasNotUsedLately(t *testing.T) {
	cache := newCache(t, fallback.CacheConfig{MaxEntries: 2})
	put(t, cache, "a", "1")
	put(t, cache, "b", "2")
	served(t, cache, "a")
	put(t, cache, "c", "3")
	assert.Equal(t, []string{"1", "", "3"}, []string{served(t, cache, "a"), served(t, cache, "b"), served(t, cache, "c")})
}

func TestKeysThatWereOnceBusyMakeWayAndOneThatStillIsStays(t *testing.T) {
	cache := newCache(t, fallback.CacheConfig{MaxEntries: 4})
	for _, key := range []string{"a", "a", "b", "b", "c", "c", "busy"} {
		put(t, cache, key, "v")
	}
	for i := range 20 {
		put(t, cache, "busy", "v")
		put(t, cache, strconv.Itoa(i), "v")
		require.True(t, slices.ContainsFunc(cache.Snapshot(), func(e fallback.Entry[string, string]) bool { return e.Key == "busy" }))
	}
	assert.Empty(t, served(t, cache, "a")+served(t, cache, "b")+served(t, cache, "c"))
}

func TestOlderCallDoesNotFollowANewerValueThatWasDropped(t *testing.T) {
	cache := newCache(t, fallback.CacheConfig{MaxEntries: 2})
	endOldest, endOlder := begin(t, cache, "other"), begin(t, cache, "k")
	put(t, cache, "k", "newer")
	endOldest("v", nil)
	put(t, cache, "drops k", "v")
	put(t, cache, "drops the other", "v")
	endOlder("older", nil)
	assert.Empty(t, served(t, cache, "k"))
}

func TestKeyThatManyCallsAddAtOnceTakesOneEntry(t *testing.T) {
	cache := newCache(t, fallback.CacheConfig{})
	var wg sync.WaitGroup
	for range 8 {
		wg.Go(func() {
			for i := range 5000 {
				put(t, cache, strconv.Itoa(i), "v")
			}
		})
	}
	wg.Wait()
	assert.Equal(t, 5000, cache.Len())
}

func TestCacheHoldsExactlyMaxEntriesAndKeepsBusyKeysThroughAFlood(t *testing.T) {
	cache := newCache(t, fallback.CacheConfig{MaxEntries: 1000})
	for i := range 1000 {
		put(t, cache, strconv.Itoa(i), "v")
	}
	assert.Len(t, cache.Snapshot(), 1000)
	for i := range 10_000 {
		put(t, cache, "once "+strconv.Itoa(i), "v")
		if i%500 == 0 {
			require.Equal(t, "v", served(t, cache, "7"))
		}
	}
	assert.Len(t, cache.Snapshot(), 1000)
}

func TestAMillionKeysLeaveMemoryAtItsBound(t *testing.T) {
	heap := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	before := heap()
	cache, err := fallback.NewCache[int, string](fallback.CacheConfig{})
	require.NoError(t, err)
	ctx, answers := context.Background(), []call{returns("v"), fails(errForbidden)}
	for key := range 1_000_000 {
		_, _ = fallback.Do(ctx, answers[key%2], cache.For(key))
	}
	assert.Less(t, heap()-before, int64(8<<20))
	assert.Equal(t, 10_000, cache.Len())
}

func TestNaNKeyIsNotKept(t *testing.T) {
	cache, err := fallback.NewCache[float64, string](fallback.CacheConfig{})
	require.NoError(t, err)
	_, err = fallback.Do(t.Context(), returns("v"), cache.For(math.NaN()))
	require.NoError(t, err)
	assert.Zero(t, cache.Len())

	for range 20_000 {
		cache.Forget(math.NaN())
	}
	require.NoError(t, cache.Restore([]fallback.Entry[float64, string]{{Key: 1, FetchedAt: time.Now()}}))
	assert.Equal(t, 1, cache.Len(), "NaNs filled the list of forgotten keys")
}

func TestConcurrentCallsNeverGetAnotherKeysValue(t *testing.T) {
	cache := newCache(t, fallback.CacheConfig{MaxEntries: 4})
	var wg sync.WaitGroup
	for worker := range 8 {
		wg.Go(func() {
			for i := range 500 {
				key := strconv.Itoa((worker + i) % 7)
				fn := []call{returns(key), fails(errDown), returns(key), fails(errDown), fails(errForbidden)}[i%5]
				if res, err := fallback.Do(t.Context(), fn, cache.For(key)); err == nil {
					assert.Equal(t, key, res.Value)
				}
				assert.NoError(t, cache.Restore(cache.Snapshot()))
			}
		})
	}
	wg.Wait()
}

func TestBadCacheSettingsAreNamed(t *testing.T) {
	_, err := fallback.NewCache[string, string](fallback.CacheConfig{MaxEntries: -1, MaxAge: -1})
	require.ErrorContains(t, err, "Cache.MaxEntries is -1")
	require.ErrorContains(t, err, "Cache.MaxAge is -1ns")
}

func TestSnapshotKeepsAgesAcrossARestart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		old := newCache(t, fallback.CacheConfig{})
		put(t, old, "too old to save", "v")
		time.Sleep(20 * time.Minute)
		put(t, old, "too old to restore", "v")
		time.Sleep(40 * time.Minute)
		put(t, old, "k", "kept")
		time.Sleep(10 * time.Minute)
		saved, err := json.Marshal(old.Snapshot())
		require.NoError(t, err)
		time.Sleep(15 * time.Minute)

		var loaded entries
		require.NoError(t, json.Unmarshal(saved, &loaded))
		assert.Len(t, loaded, 2)
		cache := newCache(t, fallback.CacheConfig{})
		require.NoError(t, cache.Restore(loaded))
		assert.Equal(t, 1, cache.Len())
		res, err := fallback.Do(t.Context(), fails(errDown), cache.For("k"))
		require.NoError(t, err)
		assert.Equal(t, "kept", res.Value)
		assert.Equal(t, 25*time.Minute, res.Age)
	})
}

func TestRestoreYieldsToWhatTheCacheHasLearned(t *testing.T) {
	cache, now := newCache(t, fallback.CacheConfig{MaxEntries: 3}), time.Now()
	put(t, cache, "live", "fresh")
	cache.Forget("denied")
	endCall := begin(t, cache, "a")
	require.NoError(t, cache.Restore(entries{
		{Key: "no room", Value: "saved", FetchedAt: now.Add(-3 * time.Minute)},
		{Key: "a", Value: "saved", FetchedAt: now.Add(-time.Minute)},
		{Key: "b", Value: "saved", FetchedAt: now.Add(-2 * time.Minute)},
		{Key: "live", Value: "saved", FetchedAt: now},
		{Key: "denied", Value: "saved", FetchedAt: now},
	}))
	endCall("fresh", nil)
	for key, want := range map[string]string{"live": "fresh", "a": "fresh", "b": "saved", "denied": "", "no room": ""} {
		assert.Equal(t, want, served(t, cache, key), key)
	}
}

func TestRestoreTakesAKeysNewestEntryAndLeavesTheSliceAlone(t *testing.T) {
	cache, now := newCache(t, fallback.CacheConfig{}), time.Now()
	saved := entries{{Key: "k", Value: "older", FetchedAt: now.Add(-time.Minute)}, {Key: "k", Value: "newer", FetchedAt: now}}
	require.NoError(t, cache.Restore(saved))
	assert.Equal(t, "newer", served(t, cache, "k"))
	assert.Equal(t, "older", saved[0].Value)
}

func TestEntryFromTheFutureAgesFromItsRestore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cache := newCache(t, fallback.CacheConfig{})
		require.NoError(t, cache.Restore(entries{{Key: "k", Value: "v", FetchedAt: time.Now().AddDate(1000, 0, 0)}}))
		time.Sleep(time.Minute)
		res, _ := fallback.Do(t.Context(), fails(errDown), cache.For("k"))
		assert.Equal(t, time.Minute, res.Age)
	})
}

func TestEntryWithoutATimeIsRefused(t *testing.T) {
	cache := newCache(t, fallback.CacheConfig{})
	err := cache.Restore(entries{{Key: "a", FetchedAt: time.Now()}, {Key: "b"}})
	require.ErrorContains(t, err, "entry 1 of the snapshot has no FetchedAt")
	assert.Zero(t, cache.Len())
}

func TestOldNotFoundDoesNotEraseANewerValue(t *testing.T) {
	cache := newCache(t, fallback.CacheConfig{})
	endOld := begin(t, cache, "a")
	put(t, cache, "a", "new")
	endOld("", errForbidden)
	assert.Equal(t, "new", served(t, cache, "a"))
}
