package seawall_test

import (
	"context"
	"fmt"
	"maps"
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
	"github.com/seawall-go/seawall/policy"
	"github.com/seawall-go/seawall/ratelimit"
	"github.com/seawall-go/seawall/seawallsql"
)

var withAndWithoutABreaker = map[string]func() seawall.Config{
	"Defaults": seawall.Defaults,
	"no breaker": func() seawall.Config {
		cfg := seawall.Defaults()
		cfg.Breaker = seawallsql.Defaults().Breaker
		return cfg
	},
}

func TestWaitingWorkersRideOutAnOutage(t *testing.T) {
	const workers, takes = 50, 100 * ms
	for name, cfg := range withAndWithoutABreaker {
		for _, outage := range []time.Duration{250 * ms, 90 * time.Second} {
			inVirtualTime(t, fmt.Sprint(name, " ", outage), func(t *testing.T, waits context.Context) {
				s, server := newSubject(t, cfg()), newWorkerPool(1000, exponential(takes))
				batch := workOff(workers, 6000, func(int) error { return s.run(waits, server.call) })
				time.Sleep(3 * time.Second)
				attempts := server.outage(outage)
				time.Sleep(5 * time.Second)
				assert.EqualValues(t, workers, server.inside.Load(), "at full speed")
				lost := batch()
				assert.LessOrEqual(t, lost, int(outage/(10*time.Second)))
				assert.Less(t, float64(attempts), 2*workers+outage.Seconds())
				t.Log(attempts, "attempts in the outage;", lost, "lost")
			})
		}
	}
}

func TestWaitersReturnByDegrees(t *testing.T) {
	inVirtualTime(t, "after a kill switch", func(t *testing.T, waits context.Context) {
		s, server := newSubject(t, seawall.Defaults()), newWorkerPool(1000, always(100*ms))
		batch := workOff(100, 4000, func(int) error { return s.run(waits, server.call) })
		time.Sleep(2 * time.Second)
		s.Disable("migration")
		time.Sleep(time.Minute)
		assert.Equal(t, 100, s.Snapshot().Waiting)
		s.Enable()
		for server.inside.Load() == 0 {
			time.Sleep(10 * ms)
		}
		assert.LessOrEqual(t, server.inside.Load(), int64(8))
		time.Sleep(850 * ms)
		assert.Zero(t, s.Snapshot().Waiting)
		assert.Zero(t, batch())
	})
}

func TestAConsumerThatPausesInReadyLosesNothing(t *testing.T) {
	for name, cfg := range withAndWithoutABreaker {
		inVirtualTime(t, name, func(t *testing.T, waits context.Context) {
			patient := cfg()
			patient.Retry.Patience = time.Hour
			s, server := newSubject(t, patient), newWorkerPool(1000, always(20*ms))
			var mu sync.Mutex
			deliveries, lost := make([]int, 1000), 0 // Of each message in the broker. The last is next.
			batch := workOff(10, 10, func(int) error {
				for s.Ready(waits) == nil {
					mu.Lock()
					left := len(deliveries) - 1
					if left < 0 {
						mu.Unlock()
						break
					}
					delivered := deliveries[left] + 1
					deliveries = deliveries[:left]
					mu.Unlock()

					err := s.run(waits, server.call)
					mu.Lock()
					if err != nil && delivered == 5 {
						lost++
					} else if err != nil {
						deliveries = append(deliveries, delivered)
					}
					mu.Unlock()
				}
				return nil
			})
			time.Sleep(time.Second)
			server.outage(5 * time.Minute)
			batch()
			assert.Zero(t, lost)
			assert.Empty(t, deliveries)
		})
	}
}

func TestWaitersResumeWhenAnotherCallerFindsTheDependencyWell(t *testing.T) {
	inVirtualTime(t, "no breaker", func(t *testing.T, waits context.Context) {
		cfg := withAndWithoutABreaker["no breaker"]()
		cfg.Retry.Patience = time.Hour
		s, server := newSubject(t, cfg), newWorkerPool(10, always(ms))
		server.down.Store(true)
		batch := workOff(100, 100, func(int) error { return s.run(waits, server.call) })
		server.outage(20 * time.Minute)
		start := time.Now()
		require.NoError(t, s.run.Call(server.call))
		assert.Zero(t, batch())
		assert.Less(t, time.Since(start), 3*time.Second, "some are in their backoff")
	})
}

func TestTenThousandWaitingCallsDoNotFloodAServer(t *testing.T) {
	for name, c := range map[string]struct {
		takes   func(*rand.Rand) time.Duration
		rejects error
	}{
		"that queues":  {takes: always(200 * ms)},
		"that is slow": {takes: exponential(500 * ms)},
		"that rejects": {takes: func(r *rand.Rand) time.Duration { return 180*ms + upTo(r, 40*ms) }, rejects: fake.ErrDown},
		"that sheds":   {takes: exponential(200 * ms), rejects: policy.Shed(fake.ErrDown)},
	} {
		inVirtualTime(t, name, func(t *testing.T, waits context.Context) {
			s, server, start := newSubject(t, seawall.Defaults()), newWorkerPool(50, c.takes), time.Now()
			server.rejects = c.rejects
			var lost atomic.Int64
			var calls sync.WaitGroup
			for range 10_000 {
				calls.Go(func() {
					if s.run(waits, server.call) != nil {
						lost.Add(1)
					}
				})
			}
			calls.Wait()
			assert.Zero(t, lost.Load())
			assert.LessOrEqual(t, server.peak, int64(200))
			assert.Greater(t, server.use(start), 0.85)
		})
	}
}

func TestWaitingHardlySlowsWorkersOnADependencyThatWorks(t *testing.T) {
	for name, c := range map[string]struct {
		takes    func(r *rand.Rand, since time.Duration) time.Duration
		failRate float64
	}{
		"half are cache hits": {takes: func(r *rand.Rand, _ time.Duration) time.Duration { return ms + time.Duration(r.IntN(2))*100*ms }},
		"it becomes 50 times slower": {takes: func(_ *rand.Rand, since time.Duration) time.Duration {
			return 12*ms + min(since/(300*ms), 1)*650*ms
		}},
		"a tenth fail": {takes: func(*rand.Rand, time.Duration) time.Duration { return 100 * ms }, failRate: 0.1},
	} {
		inVirtualTime(t, name, func(t *testing.T, waits context.Context) {
			took := func(ctx context.Context) float64 {
				s, began := newSubject(t, seawall.Defaults()), time.Now()
				server := newWorkerPool(1000, func(r *rand.Rand) time.Duration { return c.takes(r, time.Since(began)) })
				server.failRate = c.failRate
				workOff(50, 8000, func(int) error { return s.run(ctx, server.call) })()
				return time.Since(began).Seconds()
			}
			ratio := took(waits) / took(t.Context())
			t.Logf("%.2f times as long", ratio)
			assert.Less(t, ratio, 1.2)
		})
	}
}

// A turn that was not given back would show as a call that waits for ever, or as a
// window that no longer opens.
func TestAnyMixOfWaitersLeavesThePipelineUsable(t *testing.T) {
	steps := []fake.Func{
		fake.Succeed, fake.After(30*ms, nil), fake.Fail, fake.Hang, fake.Return(policy.Shed(fake.ErrDown)),
		fake.Return(policy.Ignore(fake.ErrDown)), fake.Return(policy.Conflict(fake.ErrDown)),
	}
	entries := slices.Sorted(maps.Keys(entryPoints))
	for seed := range uint64(20) {
		inVirtualTime(t, fmt.Sprint("seed ", seed), func(t *testing.T, waits context.Context) {
			random, cfg := rand.New(rand.NewPCG(seed, 0)), fixed()
			cfg.Breaker.OpenFor, cfg.RateLimit = time.Second, &ratelimit.Config{Rate: 200, KeyRate: 100}
			s := newSubject(t, cfg)
			var calls sync.WaitGroup
			for range 200 {
				time.Sleep(upTo(random, 40*ms) + 1)
				ctx, cancel := context.WithTimeout(ratelimit.WithCost(waits, random.IntN(30)), upTo(random, 5*time.Second)+1)
				run, fn := entryPoints[entries[random.IntN(len(entries))]](s.Pipeline), steps[random.IntN(len(steps))]
				calls.Go(func() {
					defer cancel()
					_ = run(ctx, fn)
				})
				if random.IntN(30) == 0 {
					s.Disable("migration")
					time.AfterFunc(200*ms, s.Enable)
				}
			}
			calls.Wait()
			assert.Zero(t, s.Snapshot().Waiting)
			assert.Zero(t, s.inFlight())

			require.NoError(t, s.Update(seawall.Config{}))
			server := newWorkerPool(100, always(ms)) // No slower than the mix, or latency could hold the window.
			assert.Zero(t, workOff(20, 400, func(int) error { return s.run(waits, server.call) })())
			assert.EqualValues(t, 20, server.peak)
		})
	}
}
