package seawall_test

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/breaker"
	"github.com/seawall-go/seawall/internal/fake"
	"github.com/seawall-go/seawall/internal/steps"
	"github.com/seawall-go/seawall/policy"
	"github.com/seawall-go/seawall/ratelimit"
	"github.com/seawall-go/seawall/retry"
)

func TestAWaitThatIsAskedForUsesNoAttempt(t *testing.T) {
	inVirtualTime(t, "a second, for ten seconds", func(t *testing.T, waits context.Context) {
		start := time.Now()
		require.NoError(t, seeded(t, seawall.Defaults()).Run(waits, func(context.Context) error {
			if time.Since(start) < 10*time.Second {
				return policy.RetryAfter(fake.ErrDown, time.Second)
			}
			return nil
		}))
		assert.Less(t, time.Since(start), 12*time.Second)
	})
	inVirtualTime(t, "until others have succeeded for an hour", func(t *testing.T, waits context.Context) {
		s, start := newSubject(t, seawall.Defaults()), time.Now()
		throttled := s.run.Go(waits, fake.Return(policy.RetryAfter(fake.ErrDown, time.Minute)))
		for len(throttled) == 0 && time.Since(start) < 2*time.Hour {
			time.Sleep(10 * time.Second)
			require.NoError(t, s.run(waits, fake.Succeed))
		}
		require.Len(t, throttled, 1)
		require.ErrorIs(t, <-throttled, retry.ErrMaxAttempts)
		assert.InDelta(t, 62, time.Since(start).Minutes(), 2)
	})
}

func TestItemsThatAreThrottledHoldUpNoOthers(t *testing.T) {
	for name, c := range map[string]struct {
		isThrottled func(int) bool
		err         error
	}{
		"every other one is asked to wait": {func(item int) bool { return item%2 == 1 }, policy.RetryAfter(fake.ErrDown, 30*time.Second)},
		"a fifth get a bare 429":           {badShare(20), steps.Unavailable(fake.ErrDown)},
	} {
		inVirtualTime(t, name, func(t *testing.T, waits context.Context) {
			start, lastGood := time.Now(), new(atomic.Int64)
			require.NoError(t, seawall.Each(waits, seeded(t, seawall.Defaults()), numbers(1000), func(ctx context.Context, item int) error {
				if !c.isThrottled(item) {
					defer func() { lastGood.Store(int64(time.Since(start))) }()
				} else if time.Since(start) < 5*time.Minute {
					return fake.After(ms, c.err)(ctx)
				}
				return serveItem(ctx, item)
			}, seawall.Batch[int]{}))
			t.Log("the good ones took", time.Duration(lastGood.Load()))
			assert.Less(t, time.Duration(lastGood.Load()), 15*time.Second)
		})
	}
}

func TestOneTenantsQuotaHoldsUpNoOther(t *testing.T) {
	for _, isOurs := range []bool{false, true} {
		inVirtualTime(t, map[bool]string{false: "the dependency's", true: "a key's"}[isOurs], func(t *testing.T, waits context.Context) {
			cfg, take := seawall.Defaults(), newQuota(60, time.Minute)
			if isOurs {
				cfg.RateLimit, take = &ratelimit.Config{KeyRate: 1, KeyBurst: 60}, fake.Succeed
			}
			p := seeded(t, cfg)
			noisy := workOff(1000, 1000, func(item int) error {
				return p.Run(ratelimit.WithKey(waits, "noisy"), func(ctx context.Context) error {
					if err := take(ctx); err != nil {
						return err
					}
					return serveItem(ctx, item)
				})
			})
			took := make([]time.Duration, 1000)
			var quiet sync.WaitGroup
			for i := range took {
				time.Sleep(time.Second)
				quiet.Go(func() {
					start := time.Now()
					assert.NoError(t, p.Run(ratelimit.WithKey(waits, "quiet"), func(ctx context.Context) error { return serveItem(ctx, i) }))
					took[i] = time.Since(start)
				})
			}
			quiet.Wait()
			assert.Zero(t, noisy())
			slices.Sort(took)
			t.Log("p99", took[989], "longest", took[999])
			assert.Less(t, took[989], time.Second)
		})
	}
}

func TestAFewCallsThatHangHoldUpNoOthers(t *testing.T) {
	for name, cfg := range map[string]seawall.Config{"Defaults": seawall.Defaults(), "no timeout": {}} {
		inVirtualTime(t, name, func(t *testing.T, waits context.Context) {
			s, start := newSubject(t, cfg), time.Now()
			ctx, cancel := context.WithCancel(waits)
			hung := workOff(8, 8, func(int) error { return s.run(ctx, fake.Hang) })
			time.Sleep(ms)
			assert.Zero(t, workOff(20, 200, func(int) error { return s.run(waits, fake.After(100*ms, nil)) })())
			assert.Less(t, time.Since(start), 3*time.Second, "alone they take 1 s")
			cancel()
			hung()
		})
	}
}

func TestARouteThatIsDownHoldsUpNoOther(t *testing.T) {
	inVirtualTime(t, "the breaker is open for it", func(t *testing.T, waits context.Context) {
		s, start := newSubject(t, seawall.Defaults()), time.Now()
		reports := workOff(50, 50, func(int) error {
			return s.Run(waits, func(ctx context.Context) error {
				if time.Since(start) < 2*time.Minute {
					return fake.After(ms, steps.Unavailable(fake.ErrDown))(ctx)
				}
				return nil
			}, seawall.Route("reports"))
		})
		time.Sleep(10 * time.Second)
		require.NotEqual(t, breaker.Closed, s.Breaker().State())
		assert.Zero(t, workOff(10, 200, func(int) error { return s.Run(waits, fake.After(100*ms, nil), seawall.Route("users")) })())
		assert.Less(t, time.Since(start), 15*time.Second, "alone they take 2 s")
		assert.Zero(t, reports())
	})
}
