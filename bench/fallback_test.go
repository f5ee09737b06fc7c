package bench

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"testing"
	"time"

	"github.com/failsafe-go/failsafe-go"
	"github.com/failsafe-go/failsafe-go/cachepolicy"
	fsfallback "github.com/failsafe-go/failsafe-go/fallback"
	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/singleflight"

	"github.com/seawall-go/seawall/fallback"
)

var errPrimaryDown = errors.New("down")

var primaryOutcomes = []struct {
	name string
	err  error
}{{"success", nil}, {"failure", errPrimaryDown}}

// benchAnswers times call, which must answer 1, on one goroutine and on many.
func benchAnswers(b *testing.B, name, impl string, keys []string, call func(key string) (int, error)) {
	once := func(b *testing.B) {
		if value, err := call(keys[rand.N(len(keys))]); value != 1 || err != nil {
			b.Errorf("got %d, %v", value, err)
		}
	}
	b.Run(name+"/serial/impl="+impl, func(b *testing.B) {
		b.ReportAllocs()
		for b.Loop() {
			once(b)
		}
	})
	b.Run(name+"/parallel/impl="+impl, func(b *testing.B) {
		b.ReportAllocs()
		b.SetParallelism(8)
		b.RunParallel(func(pb *testing.PB) {
			for pb.Next() {
				once(b)
			}
		})
	})
}

func fallbackKeys(n int) []string {
	keys := make([]string, n)
	for i := range keys {
		keys[i] = "user-" + strconv.Itoa(i)
	}
	return keys
}

func BenchmarkFallbackValue(b *testing.B) {
	ctx, keys := b.Context(), fallbackKeys(1)
	peer := failsafe.With(fsfallback.NewWithResult(1)).WithContext(ctx)
	for _, outcome := range primaryOutcomes {
		benchAnswers(b, outcome.name, "seawall", keys, func(string) (int, error) {
			res, err := fallback.Do(ctx, func(context.Context) (int, error) { return 1, outcome.err }, fallback.Value(1))
			return res.Value, err
		})
		benchAnswers(b, outcome.name, "failsafe-go", keys, func(string) (int, error) {
			return peer.Get(func() (int, error) { return 1, outcome.err })
		})
	}
}

// lastGood is a last-known-good store as one would write it on golang-lru. It
// bounds entries and age, but does not order overlapping calls.
type lastGood struct {
	*lru.Cache[string, lastGoodEntry]
}

type lastGoodEntry struct {
	value int
	at    time.Time
}

func (c lastGood) Set(key string, value int) { c.Add(key, lastGoodEntry{value, time.Now()}) }

// Get always misses, or failsafe-go's read-through policy would skip the call.
func (c lastGood) Get(string) (int, bool) { return 0, false }

func (c lastGood) stale(key string, cause error) (int, error) {
	if entry, ok := c.Cache.Get(key); ok && time.Since(entry.at) <= time.Hour {
		return entry.value, nil
	}
	return 0, cause
}

// lastGoodCalls make, for each implementation, a call that keeps size values.
var lastGoodCalls = []struct {
	impl string
	make func(b *testing.B, size int) func(key string, outcome error) (int, error)
}{
	{"seawall", func(b *testing.B, size int) func(string, error) (int, error) {
		cache, err := fallback.NewCache[string, int](fallback.CacheConfig{MaxEntries: size})
		require.NoError(b, err)
		ctx := b.Context()
		return func(key string, outcome error) (int, error) {
			res, err := fallback.Do(ctx, func(context.Context) (int, error) { return 1, outcome }, cache.For(key))
			return res.Value, err
		}
	}},
	{"failsafe-go", func(b *testing.B, size int) func(string, error) (int, error) {
		ctx, store := b.Context(), newLastGood(b, size)
		executor := failsafe.With(fsfallback.NewWithFunc(func(exec failsafe.Execution[int]) (int, error) {
			return store.stale(exec.Context().Value(cachepolicy.CacheKey).(string), exec.LastError())
		}), cachepolicy.New[int](store))
		return func(key string, outcome error) (int, error) {
			return executor.WithContext(cachepolicy.ContextWithCacheKey(ctx, key)).Get(func() (int, error) { return 1, outcome })
		}
	}},
	{"by-hand", func(b *testing.B, size int) func(string, error) (int, error) {
		store := newLastGood(b, size)
		return func(key string, outcome error) (int, error) {
			if outcome != nil {
				return store.stale(key, outcome)
			}
			store.Set(key, 1)
			return 1, nil
		}
	}},
}

func newLastGood(b *testing.B, size int) lastGood {
	cache, err := lru.New[string, lastGoodEntry](size)
	require.NoError(b, err)
	return lastGood{cache}
}

func BenchmarkFallbackCache(b *testing.B) {
	for _, size := range []int{10, 1_000_000} {
		b.Run(fmt.Sprint("keys=", size), func(b *testing.B) {
			keys := fallbackKeys(size)
			for _, c := range lastGoodCalls {
				call := c.make(b, size)
				for _, key := range keys {
					_, _ = call(key, nil)
				}
				for _, outcome := range primaryOutcomes {
					benchAnswers(b, outcome.name, c.impl, keys, func(key string) (int, error) { return call(key, outcome.err) })
				}
			}
		})
	}
}

// Nearly every call adds a key and drops another.
func BenchmarkFallbackCacheChurn(b *testing.B) {
	keys := fallbackKeys(1_000_000)
	for _, c := range lastGoodCalls {
		call := c.make(b, 10_000)
		benchAnswers(b, "success", c.impl, keys, func(key string) (int, error) { return call(key, nil) })
	}
}

// The peer is DoChan: it is the form of singleflight that a caller can leave.
func BenchmarkSharedFetch(b *testing.B) {
	ctx := b.Context()
	for _, size := range []int{10, 1_000_000} {
		name, keys := fmt.Sprint("keys=", size), fallbackKeys(size)
		var group fallback.Group[string, int]
		benchAnswers(b, name, "seawall", keys, func(key string) (int, error) {
			return group.Do(ctx, key, func(ctx context.Context) (int, error) { return 1, ctx.Err() })
		})
		var peer singleflight.Group
		benchAnswers(b, name, "singleflight", keys, func(key string) (int, error) {
			select {
			case res := <-peer.DoChan(key, func() (any, error) { return 1, context.WithoutCancel(ctx).Err() }):
				return res.Val.(int), res.Err
			case <-ctx.Done():
				return 0, ctx.Err()
			}
		})
	}
}

// freshStore is the store that failsafe-go's cache policy asks its users for.
type freshStore struct{ lastGood }

func (c freshStore) Get(key string) (int, bool) {
	entry, ok := c.Cache.Get(key)
	return entry.value, ok && time.Since(entry.at) < time.Hour
}

// Every call finds a fresh value, and is saved.
func BenchmarkFreshCache(b *testing.B) {
	const size = 10_000
	ctx, keys := b.Context(), fallbackKeys(size)
	cache, err := fallback.NewCache[string, int](fallback.CacheConfig{MaxEntries: size, FreshFor: time.Hour})
	require.NoError(b, err)
	peer := failsafe.With(cachepolicy.New[int](freshStore{newLastGood(b, size)}))
	for _, c := range []struct {
		impl string
		call func(key string, outcome error) (int, error)
	}{
		{"seawall", func(key string, outcome error) (int, error) {
			res, err := fallback.Do(ctx, func(context.Context) (int, error) { return 1, outcome }, cache.For(key))
			return res.Value, errors.Join(err, res.Cause)
		}},
		{"failsafe-go", func(key string, outcome error) (int, error) {
			return peer.WithContext(cachepolicy.ContextWithCacheKey(ctx, key)).Get(func() (int, error) { return 1, outcome })
		}},
	} {
		for _, key := range keys {
			_, _ = c.call(key, nil)
		}
		benchAnswers(b, "hit", c.impl, keys, func(key string) (int, error) { return c.call(key, errPrimaryDown) })
	}
}
