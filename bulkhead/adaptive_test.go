package bulkhead_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync"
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

// A client calls through an adaptive bulkhead, with a timeout inside it.
type client struct {
	*bulkhead.Bulkhead
	luck    *rand.Rand
	events  *fake.Events
	timeout time.Duration
}

func withClient(t *testing.T, cfg bulkhead.Config, test func(*testing.T, client)) {
	synctest.Test(t, func(t *testing.T) {
		events := new(fake.Events)
		cfg.Observer = events.Observe
		b, err := bulkhead.New(cfg)
		require.NoError(t, err)
		test(t, client{b, rand.New(rand.NewPCG(1, 2)), events, attemptTimeout})
		assert.Zero(t, b.Snapshot().InFlight+b.Snapshot().Queued, "every permit is back")
	})
}

func (c client) call(fn fake.Func) error {
	permit, err := c.Acquire(context.Background())
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), c.timeout)
	defer cancel()
	start := time.Now()
	err = fn(ctx)
	result := policy.Result{Latency: max(time.Since(start), 1), Timeout: c.timeout}
	if errors.Is(err, context.DeadlineExceeded) {
		result.Outcome = policy.TimedOut
	} else if err != nil {
		result.Outcome = policy.Failed
	}
	c.Release(permit, result)
	return err
}

func (c client) times(n int, fn fake.Func) {
	for range n {
		_ = c.call(fn)
	}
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

// occupy has so many calls time out in a row that the limit is 1, and takes that slot
// until the returned function is called.
func (c client) occupy(t *testing.T) (release func()) {
	c.times(10, fake.After(3*service, nil))
	c.times(8, fake.Hang)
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
		assert.False(t, steps.Of(c.Bulkhead).Strained())
	})
}

func TestOverloadIsHeldNearTheTargetUntilItEnds(t *testing.T) {
	withClient(t, bulkhead.Config{}, func(t *testing.T, c client) {
		pool := fake.NewPool(10, service)
		c.offer(50, 20*time.Second, pool.Call)
		c.offer(200, 10*time.Second, pool.Call)
		sum := c.offer(200, 20*time.Second, pool.Call)
		assert.InEpsilon(t, 100*20, sum.succeeded, 0.05)
		assert.Zero(t, sum.failed)
		assert.Equal(t, bulkhead.Shedding, c.Snapshot().State)

		assert.Zero(t, c.offer(50, 10*time.Second, pool.Call).refused)
		assert.Equal(t, []string{"watching", "shedding", "watching", "unlimited"}, c.events.Names())
	})
}

func TestARefusalSaysWhyAndHowManyMayRun(t *testing.T) {
	withClient(t, bulkhead.Config{NoQueue: true}, func(t *testing.T, c client) {
		defer c.occupy(t)()
		assert.EqualError(t, c.call(fake.Succeed), "bulkhead is full: overloaded (most attempts timed out), so the limit is 1 at once")
	})
}

func TestAnAttemptThatHangsGivesItsSlotUp(t *testing.T) {
	withClient(t, bulkhead.Config{}, func(t *testing.T, c client) {
		defer c.occupy(t)()
		time.Sleep(service)
		assert.NoError(t, c.call(fake.Succeed))
	})
}

func TestALimitEndsAfterAMinuteWithNoCall(t *testing.T) {
	withClient(t, bulkhead.Config{}, func(t *testing.T, c client) {
		c.occupy(t)()
		time.Sleep(time.Minute + service)
		assert.Equal(t, bulkhead.Unlimited, c.Snapshot().State)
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
		permit = steps.Of(c.Bulkhead).Answered(permit, policy.Result{Latency: service, Timeout: attemptTimeout})
		time.Sleep(time.Second)
		assert.NoError(t, c.call(fake.Succeed))
		assert.Equal(t, 1, c.Snapshot().InFlight)
		c.Release(permit, policy.Result{})
	})
}

func TestRunLearnsFromTheCallersDeadline(t *testing.T) {
	withClient(t, bulkhead.Config{}, func(t *testing.T, c client) {
		require.NoError(t, fake.Runner(c.Run).Within(time.Second, fake.After(service, nil)))
		assert.Equal(t, service, c.Snapshot().Baseline)
		assert.Equal(t, 460*time.Millisecond, c.Snapshot().Target)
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
				fake.Hang, fake.Fail, fake.Succeed, fake.NewPool(10, service).Call, fake.NewPool(2, service).Call,
				fake.After(7*service, nil), fake.After(7*service, fake.ErrDown), fake.Deaf(time.Minute, nil),
			}
			var phases sync.WaitGroup
			for range 8 {
				require.NoError(t, c.Update(configs[luck.IntN(len(configs))]))
				caller := c
				caller.luck = rand.New(rand.NewPCG(seed, luck.Uint64()))
				rate, fn := float64(1+luck.IntN(100)), behaviours[luck.IntN(len(behaviours))]
				phases.Go(func() { caller.offer(rate, 2*time.Second, fn) })
				time.Sleep(time.Duration(luck.IntN(3000)) * time.Millisecond)
			}
			phases.Wait()

			require.NoError(t, c.Update(bulkhead.Config{}))
			c.offer(20, time.Minute, fake.After(service, nil))
			assert.Equal(t, service, c.offer(20, time.Second, fake.After(service, nil)).longest, "seed %d", seed)
			assert.Zero(t, c.Snapshot().Limit, "seed %d", seed)
		})
	}
}
