package seawallredis_test

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/seawall-go/seawall/policy"
	"github.com/seawall-go/seawall/ratelimit"
)

func TestAFleetSharesAQuotaOfCosts(t *testing.T) {
	const size, rate, span = 5, 10_000, 30 * time.Second
	for _, cost := range []int{200, rate / 2} { // The second is more than an instance's part of Burst.
		t.Run(fmt.Sprint(cost), func(t *testing.T) {
			inVirtualTime(t, 0, func(t *testing.T, s site) {
				all := s.start(size, withRate(rate, rate))
				ctx, cancel := context.WithCancel(t.Context())
				var spent atomic.Int64
				var callers sync.WaitGroup
				for i, in := range all {
					cost := cost / (1 + i%2)
					callers.Go(func() {
						for sleep(ctx, 20*time.Millisecond) {
							_ = in.Run(ratelimit.WithCost(ctx, cost), func(context.Context) error {
								spent.Add(int64(cost))
								return nil
							})
						}
					})
				}
				time.Sleep(10 * time.Second)
				spent.Store(0)
				time.Sleep(span)
				cancel()
				callers.Wait()
				share := float64(spent.Load()) / rate / span.Seconds()
				t.Logf("%.1f%% of the quota", 100*share)
				assert.InDelta(t, 1, share, 0.07)
			})
		})
	}
}

func TestAFleetSharesAQuotaOfSettledCosts(t *testing.T) {
	const size, rate, span = 5, 10_000, 40 * time.Second
	for _, c := range []struct{ estimate, used int }{{1000, 100}, {4096, 200}, {100, 1000}} {
		t.Run(fmt.Sprint(c), func(t *testing.T) {
			inVirtualTime(t, 0, func(t *testing.T, s site) {
				ctx, cancel := context.WithCancel(t.Context())
				var spent atomic.Int64
				var callers sync.WaitGroup
				for _, in := range s.start(size, withRate(rate, 6*rate)) {
					for range 10 {
						callers.Go(func() {
							for sleep(ctx, 20*time.Millisecond) {
								ctx := ratelimit.WithCost(ctx, c.estimate)
								if in.Run(ctx, func(context.Context) error { time.Sleep(300 * time.Millisecond); return nil }) == nil {
									spent.Add(int64(c.used))
									assert.NoError(t, in.RateLimiter().Settle(ctx, c.used))
								}
							}
						})
					}
				}
				time.Sleep(30 * time.Second)
				spent.Store(0)
				time.Sleep(span)
				cancel()
				callers.Wait()
				share := float64(spent.Load()) / rate / span.Seconds()
				t.Logf("%.1f%% of the quota", 100*share)
				assert.InDelta(t, 1, share, 0.07)
			})
		})
	}
}

func TestWaitingCallsUseAFleetsWholeQuota(t *testing.T) {
	const rate, span = 200, 20 * time.Second
	for _, cost := range []int{1, 50} {
		t.Run(fmt.Sprint(cost), func(t *testing.T) {
			inVirtualTime(t, 0, func(t *testing.T, s site) {
				all := s.start(5, withRate(rate, rate))
				ctx, cancel := context.WithCancel(ratelimit.WithCost(policy.WithWaiting(t.Context()), cost))
				var spent atomic.Int64
				var callers sync.WaitGroup
				for _, in := range all[:2] {
					callers.Go(func() {
						for in.Run(ctx, func(context.Context) error { return nil }) == nil {
							spent.Add(int64(cost))
						}
					})
				}
				time.Sleep(5 * time.Second)
				spent.Store(0)
				time.Sleep(span)
				cancel()
				callers.Wait()
				assert.InDelta(t, 1, float64(spent.Load())/rate/span.Seconds(), 0.07)
			})
		})
	}
}
