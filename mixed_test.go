package seawall_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/internal/fake"
	"github.com/seawall-go/seawall/internal/steps"
	"github.com/seawall-go/seawall/policy"
	"github.com/seawall-go/seawall/ratelimit"
)

// These dependencies give different answers to different calls.

func TestPermanentAnswersInAnOutageCostNoGoodItems(t *testing.T) {
	for name, isInvalid := range map[string]func(int) bool{
		"5%": badShare(5), "30%": badShare(30), "85%": badShare(85), "in runs": func(item int) bool { return item%100 < 40 },
	} {
		for _, c := range allCrews {
			for lasts, mostLost := range map[time.Duration]int{8 * time.Second: 0, 90 * time.Second: 9} {
				got := job{items: 60 * c.workers, isDown: downFor(lasts), isInvalid: isInvalid}.run(t, c)
				t.Log(name, c.name, lasts, got)
				assert.LessOrEqual(t, got.lost, mostLost, "%s, %s, %v", name, c.name, lasts)
			}
		}
	}
}

func TestPermanentAnswersAfterAnOutageRunAtFullSpeed(t *testing.T) {
	for name, options := range map[string][]seawall.CallOption{"reads": nil, "writes": {seawall.AtMostOnce()}} {
		for _, c := range allCrews[1:4] {
			j := job{items: 100 * c.workers, isDown: downFor(5 * time.Second), options: options, newServer: func() itemFunc {
				return func(ctx context.Context, item int) error {
					_ = serveItem(ctx, item)
					return policy.Permanent(fake.ErrDown)
				}
			}}
			got := j.run(t, c)
			t.Log(name, c.name, got)
			assert.Less(t, got.took, 30*time.Second, "%s, %s: the items take 10 s, and a write's probe 10 s", name, c.name)
		}
	}
}

// failsAtRandom makes a server that fails a share of the attempts, whatever its load.
func failsAtRandom(percent int, after time.Duration, err error) func() itemFunc {
	return func() itemFunc {
		var mu sync.Mutex
		runs := map[int]uint64{}
		return func(ctx context.Context, item int) error {
			mu.Lock()
			runs[item]++
			fails := rand.New(rand.NewPCG(uint64(item), runs[item]<<32)).IntN(100) < percent
			mu.Unlock()
			if fails {
				return fake.After(after, err)(ctx)
			}
			return serveItem(ctx, item)
		}
	}
}

func TestRandomFailuresTakeLittleLongerThanWithPlainRetries(t *testing.T) {
	for name, err := range map[string]error{"unsent": policy.Unsent(fake.ErrDown), "unmarked": fake.ErrDown} {
		for percent, most := range map[int]float64{20: 1.5, 50: 5} { // Plain retries save time by losing an eighth.
			for _, after := range []time.Duration{ms, 100 * ms} {
				for _, c := range allCrews[:4] {
					j := job{items: 100 * c.workers, newServer: failsAtRandom(percent, after, err)}
					plain, got := j.run(t, plainWorkers(c.workers)), j.run(t, c)
					what := fmt.Sprintf("%d%% %s after %v, %s", percent, name, after, c.name)
					t.Logf("%s: x%.1f %v; plain retries %v", what, got.took.Seconds()/plain.took.Seconds(), got, plain)
					assert.Less(t, got.took.Seconds(), most*plain.took.Seconds(), what)
					assert.LessOrEqual(t, got.lost, plain.lost, what)
				}
			}
		}
	}
}

func TestOneTenantsThrottledWritesHoldUpNoOther(t *testing.T) {
	throttled := policy.RetryAfter(steps.Unavailable(fake.ErrDown), 30*time.Second)
	for _, percent := range []int{10, 50} {
		for _, c := range allCrews[:4] {
			j := job{
				items: 100 * c.workers, isBad: badShare(percent), failsAfter: ms,
				mark: func(error) error { return throttled }, options: []seawall.CallOption{seawall.AtMostOnce()},
			}
			got := j.run(t, c)
			t.Log(percent, c.name, got)
			assert.Zero(t, got.lost)
			assert.Less(t, got.took, 12*time.Second, "%d%%, %s: with no quota they take 10 s", percent, c.name)
		}
	}
}

func TestAFloodOfThrottledWritesHoldsUpNoOtherKey(t *testing.T) {
	inVirtualTime(t, "60 a minute", func(t *testing.T, waits context.Context) {
		p, take := seeded(t, seawall.Defaults()), newQuota(60, time.Minute)
		noisy := workOff(50, 1000, func(item int) error {
			return p.Run(ratelimit.WithKey(waits, "noisy"), func(ctx context.Context) error {
				if err := take(ctx); err != nil {
					return err
				}
				return serveItem(ctx, item)
			}, seawall.AtMostOnce())
		})
		took := make([]time.Duration, 300)
		var quiet sync.WaitGroup
		for i := range took {
			time.Sleep(time.Second)
			quiet.Go(func() {
				start := time.Now()
				assert.NoError(t, p.Run(ratelimit.WithKey(waits, "quiet"), func(ctx context.Context) error { return serveItem(ctx, i) }, seawall.AtMostOnce()))
				took[i] = time.Since(start)
			})
		}
		quiet.Wait()
		slices.Sort(took)
		t.Log(noisy(), "were over the quota; the other's p99 is", took[296])
		assert.Less(t, took[296], time.Second)
	})
}

func TestWritesThatAreAllAskedToWaitProbeAtThePaceOfPatience(t *testing.T) {
	for _, c := range workerCrews {
		got := job{
			items: 40 * c.workers, isDown: downFor(90 * time.Second), options: []seawall.CallOption{seawall.AtMostOnce()},
			mark: func(err error) error { return policy.RetryAfter(err, time.Second) },
		}.run(t, c)
		t.Log(c.name, got)
		assert.LessOrEqual(t, got.lost, 2*c.workers+9, c.name)
	}
}

func TestFailedWritesHoldUpNoReads(t *testing.T) {
	for _, writes := range []int{2, 20} {
		inVirtualTime(t, fmt.Sprint(writes, " writes"), func(t *testing.T, waits context.Context) {
			cfg := seawall.Defaults()
			cfg.Retry.Patience = time.Hour
			p, isDown := seeded(t, cfg), new(atomic.Bool)
			isDown.Store(true)
			serve := func(context.Context) error {
				if time.Sleep(ms); isDown.Load() {
					return fake.ErrDown
				}
				return nil
			}
			lost := workOff(1, writes, func(int) error { return p.Run(waits, serve, seawall.AtMostOnce()) })
			time.Sleep(time.Second)
			time.AfterFunc(time.Second, func() { isDown.Store(false) })
			start := time.Now()
			require.NoError(t, p.Ready(waits))
			require.NoError(t, p.Run(waits, serve))
			assert.Equal(t, 2, lost())
			assert.Less(t, time.Since(start), 4*time.Second, "the read's success lets the writes go too")
		})
	}
}
