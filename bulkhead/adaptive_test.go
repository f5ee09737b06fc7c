package bulkhead_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seawall-go/seawall/bulkhead"
	"github.com/seawall-go/seawall/internal/fake"
	"github.com/seawall-go/seawall/internal/steps"
	"github.com/seawall-go/seawall/policy"
)

const (
	service        = 100 * time.Millisecond
	attemptTimeout = time.Second
)

// A server has ten workers, so it can do 100 calls a second. It finishes work
// whose caller has left.
type server struct {
	mu      sync.Mutex
	freeAt  [10]time.Time
	maxWait time.Duration // If set, it fails a call that would wait longer.
}

func (s *server) call(ctx context.Context) error {
	s.mu.Lock()
	slices.SortFunc(s.freeAt[:], time.Time.Compare)
	wait := max(time.Until(s.freeAt[0]), 0)
	if s.maxWait > 0 && wait > s.maxWait {
		s.mu.Unlock()
		return fake.ErrDown
	}
	s.freeAt[0] = time.Now().Add(wait + service)
	s.mu.Unlock()
	return fake.After(wait+service, nil)(ctx)
}

// A client calls through an adaptive bulkhead, with a timeout inside it.
type client struct {
	*bulkhead.Bulkhead
	luck *rand.Rand
}

func withClient(t *testing.T, cfg bulkhead.Config, test func(*testing.T, client)) {
	synctest.Test(t, func(t *testing.T) {
		b, err := bulkhead.New(cfg)
		require.NoError(t, err)
		test(t, client{b, rand.New(rand.NewPCG(1, 2))})
		assert.Zero(t, b.Snapshot().InFlight+b.Snapshot().Queued, "every permit is back")
	})
}

func (c client) call(fn fake.Func) error {
	permit, err := c.Acquire(context.Background())
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), attemptTimeout)
	defer cancel()
	start := time.Now()
	err = fn(ctx)
	result := policy.Result{Latency: max(time.Since(start), 1), Timeout: attemptTimeout}
	if errors.Is(err, context.DeadlineExceeded) {
		result.Outcome = policy.TimedOut
	} else if err != nil {
		result.Outcome = policy.Failed
	}
	c.Release(permit, result)
	return err
}

type tally struct {
	succeeded, refused, failed int
	longest                    time.Duration
}

// offer makes calls at random times, and waits for them all.
func (c client) offer(rate float64, lasts time.Duration, fn fake.Func) (sum tally) {
	var mu sync.Mutex
	var calls sync.WaitGroup
	for end := time.Now().Add(lasts); time.Now().Before(end); {
		time.Sleep(time.Duration(c.luck.ExpFloat64() / rate * float64(time.Second)))
		calls.Go(func() {
			start := time.Now()
			err := c.call(fn)
			mu.Lock()
			defer mu.Unlock()
			sum.longest = max(sum.longest, time.Since(start))
			switch {
			case err == nil:
				sum.succeeded++
			case errors.Is(err, bulkhead.ErrFull):
				sum.refused++
			default:
				sum.failed++
			}
		})
	}
	calls.Wait()
	return sum
}

func (c client) warmUp() { c.offer(50, 2*time.Second, fake.After(service, nil)) }

// occupy starts an episode, and then takes its only slot until the returned function is called.
func (c client) occupy(t *testing.T) (release func()) {
	c.warmUp()
	require.Error(t, c.call(fake.Hang))
	time.Sleep(2 * time.Second)
	permit, err := c.Acquire(t.Context())
	require.NoError(t, err)
	require.Equal(t, 1, c.Snapshot().Limit)
	return func() { c.Release(permit, policy.Result{Outcome: policy.Refused}) }
}

func TestHealthyDependencyHasNoLimit(t *testing.T) {
	withClient(t, bulkhead.Config{}, func(t *testing.T, c client) {
		c.warmUp()
		sum := c.offer(20_000, 200*time.Millisecond, fake.After(service, nil))
		assert.Equal(t, service, sum.longest, "no call waited")
		assert.Zero(t, sum.refused+sum.failed)
		assert.Zero(t, c.Snapshot().Limit)
		assert.False(t, steps.OfBulkhead(c.Bulkhead).Strained())
	})
}

func TestHungCallThatOthersOvertakeSetsNoLimit(t *testing.T) {
	withClient(t, bulkhead.Config{}, func(t *testing.T, c client) {
		var calls atomic.Int64
		sum := c.offer(100, 20*time.Second, func(ctx context.Context) error {
			assert.Zero(t, c.Snapshot().Limit)
			if n := calls.Add(1); n%20 == 0 && n < 1500 {
				return fake.Hang(ctx)
			}
			return fake.After(service, nil)(ctx)
		})
		assert.Equal(t, 74, sum.failed)
	})
}

func TestOverloadIsHeldAtCapacityUntilItEnds(t *testing.T) {
	// The queue of the mildest grows slowly enough to pass for the usual latency.
	for _, rate := range []float64{105, 150, 300} {
		t.Run(fmt.Sprint(rate, " a second"), func(t *testing.T) {
			withClient(t, bulkhead.Config{}, func(t *testing.T, c client) {
				var s server
				c.offer(50, 2*time.Second, s.call)
				sum := c.offer(rate, time.Minute, s.call)
				assert.InDelta(t, 6000, sum.succeeded, 300)
				assert.Less(t, sum.failed, 150)
				assert.Positive(t, sum.refused)
				assert.InDelta(t, 55, c.Snapshot().Limit, 25, "latency is about half of the timeout")

				sum = c.offer(50, 5*time.Second, s.call)
				assert.Zero(t, sum.refused+sum.failed)
				assert.Zero(t, c.Snapshot().Limit)
			})
		})
	}
}

func TestServerThatBoundsItsQueueIsSparedTheExcess(t *testing.T) {
	withClient(t, bulkhead.Config{}, func(t *testing.T, c client) {
		s := server{maxWait: 2 * service}
		c.offer(50, 2*time.Second, s.call)
		sum := c.offer(200, 30*time.Second, s.call)
		assert.InDelta(t, 3000, sum.succeeded, 200)
		assert.Less(t, sum.failed, sum.refused/5)
	})
}

func TestSlowerDependencyIsAcceptedAndLosesNoCall(t *testing.T) {
	// 550 ms is the slow line itself.
	for _, latency := range []time.Duration{300, 500, 550, 600, 850} {
		for _, rate := range []float64{1, 10, 100} {
			t.Run(fmt.Sprintf("%d ms, %v a second", latency, rate), func(t *testing.T) {
				withClient(t, bulkhead.Config{}, func(t *testing.T, c client) {
					c.warmUp()
					var calls atomic.Int64
					slower := func(ctx context.Context) error {
						jitter := time.Duration(calls.Add(1)*37%61 - 30)
						return fake.After((latency+jitter)*time.Millisecond, nil)(ctx)
					}
					sum := c.offer(rate, 40*time.Second, slower)
					assert.Zero(t, sum.refused+sum.failed)
					assert.Less(t, c.offer(rate, 10*time.Second, slower).longest, 2*attemptTimeout, "the queue has gone")
				})
			})
		}
	}
}

func TestEarlyAlarmIsRearmedByAQuickAnswer(t *testing.T) {
	withClient(t, bulkhead.Config{}, func(t *testing.T, c client) {
		for range 3 {
			c.offer(50, 3*time.Second, fake.After(service, nil))
			require.Zero(t, c.Snapshot().Limit)
			require.NoError(t, c.call(fake.After(3*service, nil)))
			assert.Equal(t, 1, c.Snapshot().Limit)
		}
	})
}

func TestPauseBetweenAttemptsIsBounded(t *testing.T) {
	withClient(t, bulkhead.Config{}, func(t *testing.T, c client) {
		c.warmUp()
		var pauses []time.Duration
		for ended := time.Now(); len(pauses) < 10; time.Sleep(10 * time.Millisecond) {
			_ = c.call(func(ctx context.Context) error {
				pauses = append(pauses, time.Since(ended))
				defer func() { ended = time.Now() }()
				return fake.Hang(ctx)
			})
		}
		assert.Equal(t, 2*time.Second, pauses[1], "while overload is in doubt")
		assert.Equal(t, 8*time.Second, slices.Max(pauses))
		assert.True(t, steps.OfBulkhead(c.Bulkhead).Strained())

		c.offer(20, 15*time.Second, fake.After(service, nil))
		assert.Zero(t, c.Snapshot().Limit)
	})
}

func TestRefusalDuringAPauseSaysSo(t *testing.T) {
	withClient(t, bulkhead.Config{NoQueue: true}, func(t *testing.T, c client) {
		require.ErrorIs(t, c.call(fake.Hang), context.DeadlineExceeded)
		err := c.call(fake.Succeed)
		require.ErrorIs(t, err, bulkhead.ErrFull)
		assert.ErrorContains(t, err, "pausing between attempts")
	})
}

func TestCallThatNeverEndsDoesNotShutOthersOut(t *testing.T) {
	withClient(t, bulkhead.Config{NoQueue: true}, func(t *testing.T, c client) {
		defer c.occupy(t)()
		assert.ErrorIs(t, c.call(fake.Succeed), bulkhead.ErrFull)
		time.Sleep(15 * time.Second)
		assert.NoError(t, c.call(fake.Succeed))
		assert.Zero(t, c.Snapshot().Limit)
	})
}

func TestAfterOneAlarmACallThatHasWaitedGoesAhead(t *testing.T) {
	withClient(t, bulkhead.Config{}, func(t *testing.T, c client) {
		defer c.occupy(t)()
		start := time.Now()
		assert.NoError(t, c.call(fake.Succeed))
		assert.Equal(t, 2*attemptTimeout, time.Since(start))
	})
}

func TestCallerInAHurryKeepsHalfOfItsTime(t *testing.T) {
	withClient(t, bulkhead.Config{}, func(t *testing.T, c client) {
		defer c.occupy(t)()
		assert.NoError(t, fake.Runner(c.Run).Within(400*time.Millisecond, fake.After(190*time.Millisecond, nil)))
	})
}

func TestExplicitQueueSettingsBindAnAdaptiveLimit(t *testing.T) {
	withClient(t, bulkhead.Config{MaxQueue: 1, MaxWait: service}, func(t *testing.T, c client) {
		defer c.occupy(t)()
		start, waiter := time.Now(), fake.Runner(c.Run).Go(t.Context(), fake.Succeed)
		synctest.Wait()
		assert.ErrorIs(t, c.call(fake.Succeed), bulkhead.ErrFull)
		assert.Zero(t, time.Since(start))
		assert.ErrorIs(t, <-waiter, bulkhead.ErrFull)
		assert.Equal(t, service, time.Since(start))
	})
}

func TestAnsweredStreamLeavesTheAdaptiveLimit(t *testing.T) {
	withClient(t, bulkhead.Config{NoQueue: true}, func(t *testing.T, c client) {
		c.occupy(t)()
		permit, err := c.Acquire(t.Context())
		require.NoError(t, err)
		permit = steps.OfBulkhead(c.Bulkhead).Answered(permit, policy.Result{Latency: service, Timeout: attemptTimeout})
		time.Sleep(time.Second)
		assert.NoError(t, c.call(fake.Succeed))
		assert.Equal(t, 1, c.Snapshot().InFlight)
		c.Release(permit, policy.Result{})
	})
}

func TestRunLearnsFromTheCallersDeadline(t *testing.T) {
	withClient(t, bulkhead.Config{}, func(t *testing.T, c client) {
		run := fake.Runner(c.Run)
		require.NoError(t, run.Within(time.Minute, fake.After(service, nil)))
		require.NoError(t, run.Within(time.Minute, fake.After(5*time.Second, nil)))
		assert.Zero(t, c.Snapshot().Limit)
		require.NoError(t, run.Within(time.Minute, fake.After(20*time.Second, nil)))
		assert.Equal(t, 1, c.Snapshot().Limit)
	})
}

// Whatever a dependency does, and however the settings change, every call ends
// and the bulkhead comes back to no limit.
func TestAdaptiveLimitRecoversFromAnyHistory(t *testing.T) {
	configs := []bulkhead.Config{{}, {}, {NoQueue: true}, {MaxWait: service}, {MaxQueue: 3}, {MaxConcurrent: 4, MaxQueue: 8}}
	for seed := range uint64(20) {
		withClient(t, bulkhead.Config{}, func(t *testing.T, c client) {
			luck := rand.New(rand.NewPCG(seed, 0))
			behaviours := []fake.Func{
				fake.Hang, fake.Fail, fake.Succeed, new(server).call, (&server{maxWait: service}).call,
				fake.After(7*service, nil), fake.After(7*service, fake.ErrDown), fake.Deaf(time.Minute, nil),
			}
			var phases sync.WaitGroup
			for range 8 {
				require.NoError(t, c.Update(configs[luck.IntN(len(configs))]))
				caller := client{c.Bulkhead, rand.New(rand.NewPCG(seed, luck.Uint64()))}
				rate, fn := float64(1+luck.IntN(100)), behaviours[luck.IntN(len(behaviours))]
				phases.Go(func() { caller.offer(rate, 2*time.Second, fn) })
				time.Sleep(time.Duration(luck.IntN(3000)) * time.Millisecond)
			}
			phases.Wait()

			require.NoError(t, c.Update(bulkhead.Config{}))
			c.offer(20, 20*time.Second, fake.After(service, nil))
			assert.Equal(t, service, c.offer(20, time.Second, fake.After(service, nil)).longest, "seed %d", seed)
			assert.Zero(t, c.Snapshot().Limit, "seed %d", seed)
		})
	}
}
