package bench

import (
	"context"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/failsafe-go/failsafe-go/ratelimiter"
	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/stretchr/testify/require"
	"golang.org/x/time/rate"

	"github.com/seawall-go/seawall/ratelimit"
)

// rateLimitCases are a limit that no caller can reach and one that is spent.
var rateLimitCases = []struct {
	name   string
	rate   float64
	burst  int
	admits bool
}{
	{"admit", 1e9, 1e9, true},
	{"refuse", 1e-4, 1, false},
}

type rateLimitImpl struct {
	name string
	make func(perSecond float64, burst int) func(context.Context) bool
}

// The peers have no limit for each key, so they also serve as the buckets of
// rateLimitByKey.
var rateLimitPeers = []rateLimitImpl{
	{"x-time-rate", func(perSecond float64, burst int) func(context.Context) bool {
		l := rate.NewLimiter(rate.Limit(perSecond), burst)
		return func(context.Context) bool { return l.Allow() }
	}},
	{"failsafe-go", func(perSecond float64, burst int) func(context.Context) bool {
		l := ratelimiter.NewBursty[any](uint(burst), time.Duration(float64(burst)/perSecond*float64(time.Second)))
		return func(context.Context) bool { return l.TryAcquirePermit() }
	}},
}

func rateLimitSeawall(b *testing.B, config ratelimit.Config) func(context.Context) bool {
	l, err := ratelimit.New(config)
	require.NoError(b, err)
	return func(ctx context.Context) bool {
		_, err := l.Acquire(ctx)
		return err == nil
	}
}

func BenchmarkRateLimit(b *testing.B) {
	for _, c := range rateLimitCases {
		run := func(impl string, allow func(context.Context) bool) {
			ctx := b.Context()
			allow(ctx)
			b.Run(c.name+"/serial/impl="+impl, func(b *testing.B) {
				for b.Loop() {
					if allow(ctx) != c.admits {
						b.Fatal("wrong decision")
					}
				}
			})
			b.Run(c.name+"/parallel/impl="+impl, func(b *testing.B) {
				b.RunParallel(func(pb *testing.PB) {
					for pb.Next() {
						allow(ctx)
					}
				})
			})
		}
		run("seawall", rateLimitSeawall(b, ratelimit.Config{Rate: c.rate, Burst: c.burst}))
		for _, peer := range rateLimitPeers {
			run(peer.name, peer.make(c.rate, c.burst))
		}
	}
}

type rateLimitKey struct{}

// rateLimitByKey is the usual recipe for bounded memory: an LRU of limiters.
// Unlike seawall's table, it resets the limit of a key that it evicts.
func rateLimitByKey(b *testing.B, size int, bucket func() func(context.Context) bool) func(context.Context) bool {
	buckets, err := lru.New[string, func(context.Context) bool](size)
	require.NoError(b, err)
	var creating sync.Mutex
	return func(ctx context.Context) bool {
		key := ctx.Value(rateLimitKey{}).(string)
		allow, ok := buckets.Get(key)
		if !ok {
			creating.Lock()
			if allow, ok = buckets.Peek(key); !ok {
				allow = bucket()
				buckets.Add(key, allow)
			}
			creating.Unlock()
		}
		return allow(ctx)
	}
}

func BenchmarkRateLimitByKey(b *testing.B) {
	for _, keys := range []int{10, 1_000_000} {
		for _, c := range rateLimitCases {
			// Admitted keys churn through a table of the default size. Refused
			// keys must all be remembered, or the peers would admit them.
			size := 100_000
			if !c.admits {
				size = max(size, keys)
			}
			run := func(b *testing.B, withKey func(context.Context, string) context.Context, allow func(context.Context) bool) {
				callers := make([]context.Context, keys)
				for i := range callers {
					callers[i] = withKey(b.Context(), "tenant-"+strconv.Itoa(i))
					allow(callers[i])
				}
				for i := 0; b.Loop(); i++ {
					if allow(callers[i*7919%keys]) != c.admits {
						b.Fatal("wrong decision")
					}
				}
			}
			name := c.name + "/keys=" + strconv.Itoa(keys) + "/impl="
			b.Run(name+"seawall", func(b *testing.B) {
				run(b, ratelimit.WithKey, rateLimitSeawall(b, ratelimit.Config{KeyRate: c.rate, KeyBurst: c.burst, MaxKeys: size}))
			})
			for _, peer := range rateLimitPeers {
				b.Run(name+peer.name, func(b *testing.B) {
					withKey := func(ctx context.Context, key string) context.Context {
						return context.WithValue(ctx, rateLimitKey{}, key)
					}
					run(b, withKey, rateLimitByKey(b, size, func() func(context.Context) bool { return peer.make(c.rate, c.burst) }))
				})
			}
		}
	}
}

// BenchmarkSettle pays an estimate and corrects it. The peer has no such step, but takes a negative cost.
func BenchmarkSettle(b *testing.B) {
	const estimate, used = 50, 2
	contest(b, "alone", workload{callback: calling(succeed)},
		contender{"seawall", func(*testing.B) runner {
			l := built(ratelimit.New(ratelimit.Config{Rate: 1e9, Burst: 1e9}))
			return func(ctx context.Context, fn func(context.Context) error) error {
				ctx = ratelimit.WithCost(ctx, estimate)
				if err := l.Run(ctx, fn); err != nil {
					return err
				}
				return l.Settle(ctx, used)
			}
		}},
		contender{"x-time-rate", func(*testing.B) runner {
			l := rate.NewLimiter(1e9, 1e9)
			return func(ctx context.Context, fn func(context.Context) error) error {
				if !l.AllowN(time.Now(), estimate) {
					return errUnavailable
				}
				err := fn(ctx)
				l.ReserveN(time.Now(), used-estimate)
				return err
			}
		}})
}
