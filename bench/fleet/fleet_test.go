package fleet

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/seawall-go/seawall"
)

const ample = 1_000_000_000

var policies = []struct {
	name   string
	config seawall.Config
	peer   impl
}{
	{"breaker", withBreaker, distributedGobreaker},
	{"ratelimit", withRate(ample, ample), redisRate(ample, ample)},
}

func BenchmarkCall(b *testing.B) {
	for _, c := range policies {
		for _, impl := range []impl{alone(c.config), joined(c.config, 0), c.peer} {
			b.Run(c.name+"/impl="+impl.name, func(b *testing.B) {
				call, ctx := impl.start(b, startRedis(b)), b.Context()
				for b.Loop() {
					if err := call(ctx, succeed); err != nil {
						b.Fatal(err)
					}
				}
			})
		}
	}
}

func BenchmarkRedisLoadByCallRate(b *testing.B) {
	const period = 5 * time.Second
	for _, c := range policies {
		for _, rate := range []float64{20, 2000} {
			for _, impl := range []impl{joined(c.config, 0), c.peer} {
				scenario(b, fmt.Sprintf("%s/rate=%v/impl=%s", c.name, rate, impl.name), func(b *testing.B, client *redis.Client) {
					call := impl.start(b, client)
					load(b, 0, rate, func() { _ = call(b.Context(), succeed) })
					time.Sleep(time.Second)
					before, _ := redisWork(b, client)
					time.Sleep(period)
					after, _ := redisWork(b, client)
					b.ReportMetric((after-before)/period.Seconds(), "commands/s")
				})
			}
		}
	}
}

func BenchmarkFiftyConcurrentCalls(b *testing.B) {
	for _, impl := range []impl{joined(withBreaker, 0), distributedGobreaker} {
		scenario(b, "impl="+impl.name, func(b *testing.B, client *redis.Client) {
			call := impl.start(b, client)
			var served atomic.Int64
			var callers sync.WaitGroup
			start := time.Now()
			for range 50 {
				callers.Go(func() {
					if call(b.Context(), func(context.Context) error { time.Sleep(100 * time.Millisecond); return nil }) == nil {
						served.Add(1)
					}
				})
			}
			callers.Wait()
			b.ReportMetric(float64(served.Load()), "served")
			b.ReportMetric(time.Since(start).Seconds(), "seconds")
			time.Sleep(time.Second) // Or b.Loop would run the scenario again.
		})
	}
}

// Twenty instances ask for three times the quota; the nth asks 1/n as often as the first.
func BenchmarkQuota(b *testing.B) {
	const quota, burst, instances, weights = 1000, 20, 20, 3.5977
	for _, impl := range []impl{joined(withRate(quota, burst), 0), redisRate(quota, burst)} {
		scenario(b, "impl="+impl.name, func(b *testing.B, client *redis.Client) {
			var served atomic.Int64
			calls := make([]guard, instances)
			for i := range calls {
				calls[i] = impl.start(b, client)
			}
			time.Sleep(time.Second)
			start := time.Now()
			for i, call := range calls {
				load(b, i, 3*quota/weights/float64(i+1), func() {
					if call(b.Context(), succeed) == nil {
						served.Add(1)
					}
				})
			}
			time.Sleep(10 * time.Second)
			b.ReportMetric(100*float64(served.Load())/quota/time.Since(start).Seconds(), "%quota")
		})
	}
}

var errDown = errors.New("down")

// Fifty instances, each with the given calls a second, meet a 30 s outage.
// Recovery ends at the last call that any of them refuses.
func BenchmarkOutage(b *testing.B) {
	for _, rate := range []float64{2, 20, 200} {
		for _, impl := range []impl{alone(withBreaker), joined(withBreaker, 0)} {
			scenario(b, fmt.Sprintf("rate=%v/impl=%s", rate, impl.name), func(b *testing.B, client *redis.Client) {
				var down atomic.Bool
				var attempts, lastFailure atomic.Int64
				dependency := func(context.Context) error {
					if down.Load() {
						attempts.Add(1)
						return errDown
					}
					return nil
				}
				start := time.Now()
				for i := range 50 {
					call := impl.start(b, client)
					load(b, i, rate, func() {
						if call(b.Context(), dependency) != nil {
							lastFailure.Store(int64(time.Since(start)))
						}
					})
				}
				time.Sleep(2 * time.Second)
				down.Store(true)
				time.Sleep(30 * time.Second)
				down.Store(false)
				recovered := time.Since(start)
				time.Sleep(7 * time.Second)
				b.ReportMetric(float64(attempts.Load()), "attempts")
				b.ReportMetric((time.Duration(lastFailure.Load()) - recovered).Seconds(), "recovery-s")
			})
		}
	}
}

// Redis's CPU time for one round of one instance with one Pipeline. The large
// fleet runs on a long Interval so that one machine can play it.
func BenchmarkRedisCPU(b *testing.B) {
	both := withRate(ample, ample)
	both.Breaker = withBreaker.Breaker
	for _, size := range []struct {
		instances int
		interval  time.Duration
	}{{1000, 250 * time.Millisecond}, {10_000, 2500 * time.Millisecond}} {
		for _, c := range []struct {
			name   string
			config seawall.Config
			err    error
		}{{"breaker", withBreaker, nil}, {"breaker-open", withBreaker, errDown}, {"breaker+ratelimit", both, nil}} {
			scenario(b, fmt.Sprintf("%s/instances=%d/impl=seawall", c.name, size.instances), func(b *testing.B, client *redis.Client) {
				for i := range size.instances {
					call := joined(c.config, size.interval).start(b, client)
					load(b, i, 2/size.interval.Seconds(), func() { _ = call(b.Context(), func(context.Context) error { return c.err }) })
				}
				time.Sleep(5 * size.interval)
				const period = 10 * time.Second
				_, before := redisWork(b, client)
				time.Sleep(period)
				_, after := redisWork(b, client)
				rounds := float64(size.instances) * float64(period/size.interval)
				b.ReportMetric((after-before)*1e6/rounds, "cpu-µs/round")
			})
		}
	}
}
