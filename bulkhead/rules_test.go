package bulkhead_test

import (
	"context"
	"math"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seawall-go/seawall/bulkhead"
	"github.com/seawall-go/seawall/internal/fake"
	"github.com/seawall-go/seawall/policy"
)

// Each rule of the adaptive limit has a test here that fails without it.

const ms = time.Millisecond

func adaptive(t *testing.T, test func(*testing.T, client)) { withClient(t, bulkhead.Config{}, test) }

// drift has no queue. Its latency grows from service, by slope seconds in each second, up to most.
func drift(slope float64, most time.Duration) fake.Func {
	start := time.Now()
	return func(ctx context.Context) error {
		return fake.After(min(service+time.Duration(slope*float64(time.Since(start))), most), nil)(ctx)
	}
}

// lognormal has no queue.
func lognormal(median time.Duration, spread float64) fake.Func {
	return func(ctx context.Context) error {
		luck := rand.New(rand.NewPCG(uint64(time.Now().UnixNano()), 1))
		return fake.After(time.Duration(float64(median)*math.Exp(spread*luck.NormFloat64())), nil)(ctx)
	}
}

func (c client) together(n int, fn fake.Func) {
	var calls sync.WaitGroup
	for range n {
		calls.Go(func() { _ = c.call(fn) })
	}
	calls.Wait()
}

// timed returns how long a call that needs no time takes, and its error.
func (c client) timed() (time.Duration, error) {
	start := time.Now()
	err := c.call(fake.Succeed)
	return time.Since(start), err
}

func TestTheTargetFollowsTheBaselineAndTheTimeout(t *testing.T) {
	for _, c := range []struct{ baseline, timeout, target time.Duration }{
		{100 * ms, time.Second, 505 * ms},       // 45% of the way.
		{100 * ms, 10 * time.Second, 1100 * ms}, // Ten baselines more.
		{2 * ms, 10 * time.Second, 252 * ms},    // Enough to notice.
	} {
		adaptive(t, func(t *testing.T, client client) {
			assert.Zero(t, client.Snapshot().Target)
			client.timeout = c.timeout
			client.times(3, fake.After(c.baseline, nil))
			assert.Equal(t, c.baseline, client.Snapshot().Baseline)
			assert.Equal(t, c.target, client.Snapshot().Target)
		})
	}
}

func TestOneCallerInAHurryBarelyMovesTheTarget(t *testing.T) {
	adaptive(t, func(t *testing.T, c client) {
		c.warmUp()
		c.timeout = 2 * service
		c.times(1, fake.After(service, nil))
		assert.Greater(t, c.Snapshot().Target, 490*ms)
	})
}

func TestTheBaselineHasALongMemory(t *testing.T) {
	adaptive(t, func(t *testing.T, c client) {
		c.offer(50, time.Minute, fake.After(service, nil))
		c.offer(50, 5*time.Second, fake.After(2*service, nil))
		assert.Less(t, c.Snapshot().Baseline, 110*ms)
	})
}

func TestTheFirstBaselineDoesNotFollowAQueue(t *testing.T) {
	adaptive(t, func(t *testing.T, c client) {
		var s server
		c.timeout = 10 * time.Second
		c.offer(130, 5*time.Second, s.call)
		assert.Less(t, c.Snapshot().Baseline, 2*service)
	})
}

func TestOneVerySlowAnswerBarelyMovesTheBaseline(t *testing.T) {
	adaptive(t, func(t *testing.T, c client) {
		c.timeout = time.Minute
		var slow sync.WaitGroup
		slow.Go(func() { c.times(1, fake.After(10*time.Second, nil)) })
		c.offer(5, 5*time.Second, fake.After(service, nil))
		slow.Wait()
		assert.Less(t, c.Snapshot().Baseline, 115*ms)
	})
}

func TestOverloadIsHeldAtTheTargetUntilItEnds(t *testing.T) {
	for name, rate := range map[string]float64{"mild": 108, "heavy": 150, "threefold": 300} {
		t.Run(name, func(t *testing.T) {
			adaptive(t, func(t *testing.T, c client) {
				var s server
				c.offer(50, 10*time.Second, s.call)
				sum := c.offer(rate, 30*time.Second, s.call)
				assert.InDelta(t, 3000, sum.succeeded, 150)
				assert.Less(t, sum.failed, 100)
				assert.Less(t, sum.longest, 2*attemptTimeout)
				assert.InDelta(t, 50, c.Snapshot().Limit, 10, "about half a second of work")
				assert.Equal(t, bulkhead.Shedding, c.Snapshot().State)
				assert.Contains(t, c.Snapshot().Reason, "latency kept rising")

				sum = c.offer(50, 5*time.Second, s.call)
				assert.Zero(t, sum.refused+sum.failed)
				assert.Zero(t, c.Snapshot().Limit)
				require.Equal(t, []string{"watching", "shedding", "unlimited"}, c.events.Names())
				assert.InDelta(t, service, c.events.Of()[0].Baseline, float64(50*ms))
				assert.InDelta(t, 505*ms, c.events.Of()[0].Target, float64(30*ms))
			})
		})
	}
}

func TestTheLimitGrowsWithTheCapacity(t *testing.T) {
	adaptive(t, func(t *testing.T, c client) {
		var s server
		c.offer(50, 2*time.Second, s.call)
		c.offer(200, 10*time.Second, s.call)
		require.Equal(t, bulkhead.Shedding, c.Snapshot().State)
		c.offer(2000, 1500*ms, fake.After(service, nil))
		assert.Zero(t, c.offer(2000, 500*ms, fake.After(service, nil)).refused)
	})
}

func TestAQueueUnderTheTargetIsLeftAlone(t *testing.T) {
	adaptive(t, func(t *testing.T, c client) {
		var s server
		c.timeout = 10 * time.Second
		c.offer(50, 2*time.Second, s.call)
		assert.Greater(t, c.offer(120, 3*time.Second, s.call).longest, 4*service)
		assert.Empty(t, c.events.Names())
	})
}

func TestARiseByChanceIsNoOverload(t *testing.T) {
	for seed := range uint64(10) {
		adaptive(t, func(t *testing.T, c client) {
			c.timeout, c.luck = time.Minute, rand.New(rand.NewPCG(seed, 0))
			c.offer(5, 5*time.Second, fake.After(10*ms, nil))
			c.offer(5, 20*time.Second, lognormal(600*ms, 0.8))
			assert.Empty(t, c.events.Names(), "seed %d", seed)
		})
	}
}

func TestARiseOfLessThanOneAttemptInEachRoundIsNoOverload(t *testing.T) {
	adaptive(t, func(t *testing.T, c client) {
		c.warmUp()
		c.offer(5, time.Minute, drift(0.02, 900*ms))
		assert.Empty(t, c.events.Names())
	})
}

func TestARiseThatQuickAnswersOvertakeIsNoQueue(t *testing.T) {
	adaptive(t, func(t *testing.T, c client) {
		c.warmUp()
		var calls atomic.Int64
		slower := drift(0.2, 900*ms)
		c.offer(200, 5*time.Second, func(ctx context.Context) error {
			if calls.Add(1)%4 == 0 {
				return fake.After(service, nil)(ctx)
			}
			return slower(ctx)
		})
		assert.Empty(t, c.events.Names())
	})
}

func TestASteadyLatencyAboveTheTargetBecomesTheBaseline(t *testing.T) {
	adaptive(t, func(t *testing.T, c client) {
		c.warmUp()
		c.offer(50, 8*time.Second, fake.After(700*ms, nil))
		assert.InDelta(t, 700*ms, c.Snapshot().Baseline, float64(ms))
		assert.Empty(t, c.events.Names())
	})
}

func TestADriftIsTriedForOneRoundAndCostsLittle(t *testing.T) {
	adaptive(t, func(t *testing.T, c client) {
		c.timeout = 10 * time.Second
		c.offer(100, time.Minute, fake.After(service, nil))
		sum := c.offer(100, 12*time.Second, drift(0.1, 1300*ms))
		assert.Zero(t, sum.refused+sum.failed)
		assert.Less(t, sum.longest, 1700*ms)
		c.offer(100, 3*time.Second, fake.After(1300*ms, nil))
		assert.Equal(t, []string{"watching", "unlimited"}, c.events.Names())
		assert.Greater(t, c.Snapshot().Baseline, time.Second)
	})
}

func TestABaselineThatWasLearnedFromAQueueComesDown(t *testing.T) {
	adaptive(t, func(t *testing.T, c client) {
		c.times(10, fake.After(800*ms, nil))
		c.times(3, fake.Hang)
		c.times(4, fake.After(service, nil))
		assert.Less(t, c.Snapshot().Baseline, 400*ms)
	})
}

func TestAnOverloadThatTurnsIntoASlowdownIsAccepted(t *testing.T) {
	adaptive(t, func(t *testing.T, c client) {
		var s server
		c.offer(50, 2*time.Second, s.call)
		c.offer(200, 10*time.Second, s.call)
		slower := fake.After(600*ms, nil)
		c.offer(200, 1500*ms, slower)
		assert.Equal(t, bulkhead.Shedding, c.Snapshot().State, "other clients can hide the effect of a few cuts")
		c.offer(200, 6*time.Second, slower)
		assert.Equal(t, bulkhead.Unlimited, c.Snapshot().State)
		assert.Greater(t, c.Snapshot().Baseline, 500*ms)
	})
}

func TestOnlyASteepRiseProvesOverloadBeforeTheTrial(t *testing.T) {
	for slope, isProved := range map[float64]bool{0.2: false, 0.6: true} {
		withClient(t, bulkhead.Config{MaxWait: ms}, func(t *testing.T, c client) {
			c.warmUp()
			slower := drift(slope, time.Hour)
			var calls sync.WaitGroup
			defer calls.Wait()
			for c.Snapshot().State == bulkhead.Unlimited {
				calls.Go(func() { c.times(1, slower) })
				time.Sleep(10 * ms)
			}
			s := c.Snapshot()
			assert.Less(t, float64(s.Limit)/float64(s.InFlight), max(1-1.5*slope, 0.5)+0.02, "the steeper, the deeper the cut")
			assert.Equal(t, isProved, c.call(fake.Succeed) != nil)
		})
	}
}

func TestOneStragglerBeforeASlowdownProvesNothing(t *testing.T) {
	adaptive(t, func(t *testing.T, c client) {
		c.warmUp()
		slower := fake.After(700*ms, nil)
		var calls sync.WaitGroup
		defer calls.Wait()
		calls.Go(func() { c.times(1, fake.After(400*ms, nil)) })
		time.Sleep(50 * ms)
		calls.Go(func() { c.together(4, slower) })
		sum := c.offer(200, 10*time.Second, slower)
		assert.NotEmpty(t, c.events.Names(), "the line through the first answers rises")
		assert.Zero(t, sum.refused+sum.failed)
	})
}

func TestASteepRampWithNoQueueLosesNoCall(t *testing.T) {
	for seed := range uint64(5) {
		adaptive(t, func(t *testing.T, c client) {
			c.timeout, c.luck = 10*time.Second, rand.New(rand.NewPCG(seed, 0))
			c.offer(100, 5*time.Second, fake.After(20*ms, nil))
			start := time.Now()
			sum := c.offer(100, 15*time.Second, func(ctx context.Context) error {
				return lognormal(20*ms+min(time.Since(start)/2, time.Second), 0.2)(ctx)
			})
			assert.Zero(t, sum.refused+sum.failed, "seed %d", seed)
			assert.Less(t, sum.longest, c.timeout, "seed %d", seed)
			assert.Equal(t, bulkhead.Unlimited, c.Snapshot().State)
		})
	}
}

// script makes one call for each latency, and returns the state then.
func (c client) script(latencies ...time.Duration) bulkhead.State {
	for _, latency := range latencies {
		c.times(1, fake.After(latency*ms, nil))
	}
	return c.Snapshot().State
}

const hang = 1e6

func TestALoneClientAcceptsASlowdownAfterSixVainCuts(t *testing.T) {
	adaptive(t, func(t *testing.T, c client) {
		c.times(10, fake.After(service, nil))
		require.Equal(t, bulkhead.Watching, c.script(hang, hang, hang, 600, 600, 600, 600))
		assert.Equal(t, bulkhead.Watching, c.script(500, 600, 600, 600), "a round at the target takes two back")
		assert.Equal(t, bulkhead.Unlimited, c.script(600, 600, 600))
	})
}

func TestUnderADeepCutAChanceFallIsNoExcuse(t *testing.T) {
	adaptive(t, func(t *testing.T, c client) {
		c.times(10, fake.After(service, nil))
		require.NotEqual(t, bulkhead.Unlimited, c.script(hang, hang, hang, hang, hang, hang, hang))
		assert.Equal(t, bulkhead.Unlimited, c.script(900, 700, 900, 700, 900, 700))
	})
}

func TestASmallLimitGrowsEvenNearTheTarget(t *testing.T) {
	adaptive(t, func(t *testing.T, c client) {
		c.times(10, fake.After(service, nil))
		c.script(hang, hang, hang, hang, hang)
		c.times(10, fake.After(500*ms, nil))
		assert.Equal(t, 2, c.Snapshot().Limit)
	})
}

func TestTimeoutsAmongQuickAnswersAreNoQueue(t *testing.T) {
	adaptive(t, func(t *testing.T, c client) {
		c.times(10, fake.After(service, nil))
		require.NotEqual(t, bulkhead.Unlimited, c.script(hang, hang, hang, 100, 400, hang, 100, 400, hang, 100))
		assert.Equal(t, bulkhead.Unlimited, c.script(hang, 100))
		assert.Equal(t, bulkhead.Unlimited, c.script(hang, hang, hang, hang, hang, hang), "and that is remembered")
	})
}

func TestTimeoutsThatWereOvertakenMakeTimeoutsUsual(t *testing.T) {
	adaptive(t, func(t *testing.T, c client) {
		var hung sync.WaitGroup
		hung.Go(func() { c.together(5, fake.Hang) })
		c.offer(20, 500*ms, fake.After(service, nil))
		hung.Wait()
		assert.Equal(t, bulkhead.Unlimited, c.script(hang, hang, hang, hang))
	})
}

func TestAFixedNumberOfWorkersLosesNoCall(t *testing.T) {
	adaptive(t, func(t *testing.T, c client) {
		var s server
		c.timeout = 10 * time.Second
		c.offer(10, 10*time.Second, s.call)
		var lost atomic.Int64
		var workers sync.WaitGroup
		for range 300 {
			time.Sleep(time.Microsecond)
			workers.Go(func() {
				for range 12 {
					if fake.Runner(c.Run).Within(15*time.Second, s.call) != nil {
						lost.Add(1)
					}
				}
			})
		}
		workers.Wait()
		assert.Zero(t, lost.Load())
		assert.Contains(t, c.events.Names(), "watching")
	})
}

func TestAShortQueueThatGrowsIsNotShed(t *testing.T) {
	adaptive(t, func(t *testing.T, c client) {
		var s server
		c.timeout = 2 * time.Second
		c.offer(50, 20*time.Second, s.call)
		var refused atomic.Int64
		for i := range 1700 { // The queue grows by 10 calls a second.
			time.Sleep(time.Second / 110)
			go func() {
				if c.call(s.call) != nil && i < 1600 {
					refused.Add(1)
				}
			}()
		}
		time.Sleep(time.Minute)
		assert.Zero(t, refused.Load())
		assert.Contains(t, c.events.Names(), "watching")
	})
}

func TestAStallLeavesNoSmallLimitBehind(t *testing.T) {
	adaptive(t, func(t *testing.T, c client) {
		c.timeout, c.late = 150*ms, policy.Expired
		hurried := func(fn fake.Func) fake.Func {
			return func(context.Context) error { return fake.Runner(c.Run).Within(c.timeout, fn) }
		}
		lost := func(lasts time.Duration, fn fake.Func) (n int) {
			other, err := bulkhead.New(bulkhead.Config{MaxConcurrent: 1000})
			require.NoError(t, err)
			callers := c
			callers.Bulkhead, callers.timeout = other, time.Hour
			sum := callers.offer(200, lasts, hurried(fn))
			return sum.refused + sum.failed
		}
		require.Zero(t, lost(3*time.Second, fake.After(40*ms, nil)))
		require.Positive(t, lost(time.Second, fake.Hang))
		assert.Greater(t, c.Snapshot().Limit, 5, "calls went ahead, so no round was cut")
		assert.Zero(t, lost(time.Second, fake.After(40*ms, nil)))
	})
}

func TestTimeoutsThatOutnumberSlowAnswersProveOverload(t *testing.T) {
	adaptive(t, func(t *testing.T, c client) {
		c.offer(50, 5*time.Second, fake.After(service, nil))
		var calls atomic.Int64
		sum := c.offer(100, 6*time.Second, func(ctx context.Context) error {
			if calls.Add(1)%4 == 0 {
				return fake.After(950*ms, nil)(ctx)
			}
			return fake.Hang(ctx)
		})
		assert.Greater(t, sum.refused, 100)
	})
}

func TestTheUsualDeadlineCountsHoweverHighTheBaseline(t *testing.T) {
	adaptive(t, func(t *testing.T, c client) {
		c.late = policy.Expired
		c.times(10, fake.After(500*ms, nil))
		assert.Equal(t, bulkhead.Watching, c.script(hang, hang))
	})
}

func TestAQuickAnswerStartsTheTrendOver(t *testing.T) {
	adaptive(t, func(t *testing.T, c client) {
		c.warmUp()
		c.offer(100, time.Second, fake.After(300*ms, nil))
		c.times(1, fake.After(service, nil))
		c.offer(100, 2*time.Second, fake.After(700*ms, nil))
		assert.Empty(t, c.events.Names())
	})
}

func TestAFewSamplesMustLieVeryCloseToTheLine(t *testing.T) {
	adaptive(t, func(t *testing.T, c client) {
		c.timeout = time.Minute
		c.times(10, fake.After(service, nil))
		var calls sync.WaitGroup
		calls.Go(func() { c.together(10, fake.After(10*time.Second, fake.ErrDown)) })
		for _, latency := range []time.Duration{1000, 1350, 1550, 1950} {
			calls.Go(func() { c.script(latency) })
			time.Sleep(300 * ms)
		}
		calls.Wait()
		assert.Empty(t, c.events.Names())
	})
}

func TestTimeoutsOfTwoCallsStartALimitAndAnAnswerEndsIt(t *testing.T) {
	adaptive(t, func(t *testing.T, c client) {
		c.times(10, fake.After(3*service, nil))
		retries := c
		retries.attempt = 2
		c.times(1, fake.Hang)
		retries.times(5, fake.Hang)
		assert.Empty(t, c.events.Names(), "one call is no evidence")
	})
	adaptive(t, func(t *testing.T, c client) {
		c.times(10, fake.After(2*service, nil))
		c.times(2, fake.Hang)
		assert.Equal(t, bulkhead.Watching, c.Snapshot().State)
		assert.Equal(t, "attempts kept timing out", c.Snapshot().Reason)
		c.times(1, fake.After(5*service, nil))
		assert.Equal(t, bulkhead.Unlimited, c.Snapshot().State)
	})
}

func TestTimeoutsBeforeAnyAnswerStartNoLimit(t *testing.T) {
	adaptive(t, func(t *testing.T, c client) {
		c.times(5, fake.Hang)
		assert.Empty(t, c.events.Names())
	})
}

func TestTimeoutsThatAnswersOvertakeStartNoLimit(t *testing.T) {
	adaptive(t, func(t *testing.T, c client) {
		var hung sync.WaitGroup
		hung.Go(func() { c.together(5, fake.Hang) })
		c.offer(20, 500*ms, fake.After(service, nil))
		hung.Wait()
		assert.Empty(t, c.events.Names())
	})
}

func TestWhereTimeoutsAreUsualItTakesMore(t *testing.T) {
	adaptive(t, func(t *testing.T, c client) {
		for range 5 {
			c.times(9, fake.After(service, nil))
			c.times(1, fake.Hang)
		}
		c.times(1, fake.After(service, nil))
		c.times(4, fake.Hang)
		assert.Empty(t, c.events.Names())
		c.times(1, fake.Hang)
		assert.Equal(t, []string{"watching"}, c.events.Names())
	})
}

func TestOnlyADeadlineWellPastTheBaselineCountsAsATimeout(t *testing.T) {
	for deadline, want := range map[time.Duration]bulkhead.State{250 * ms: bulkhead.Unlimited, 400 * ms: bulkhead.Watching} {
		adaptive(t, func(t *testing.T, c client) {
			c.times(10, fake.After(service, nil))
			c.timeout, c.late = deadline, policy.Expired
			c.times(2, fake.Hang)
			assert.Equal(t, want, c.Snapshot().State)
		})
	}
}

func TestWhichTimeoutsProveOverload(t *testing.T) {
	for name, test := range map[string]struct {
		trouble  func(client)
		isProved bool
	}{
		"two":                     {func(c client) { c.times(2, fake.Hang) }, false},
		"three":                   {func(c client) { c.times(3, fake.Hang) }, true},
		"many, in flight at once": {func(c client) { c.together(20, fake.Hang) }, false},
		"a moment of them":        {func(c client) { c.timeout = 50 * ms; c.times(4, fake.Hang) }, false},
		"far more than usual": {func(c client) {
			c.times(20, fake.After(time.Second/2, nil))
			c.together(30, fake.Hang)
			c.times(1, fake.Hang)
		}, false},
		"a second of deadlines": {func(c client) { c.timeout, c.late = 400*ms, policy.Expired; c.times(3, fake.Hang) }, false},
		"longer":                {func(c client) { c.timeout, c.late = 400*ms, policy.Expired; c.times(6, fake.Hang) }, true},
	} {
		adaptive(t, func(t *testing.T, c client) {
			c.times(10, fake.After(service, nil))
			test.trouble(c)
			var hung sync.WaitGroup
			defer hung.Wait()
			hung.Go(func() { c.together(5, fake.After(900*ms, nil)) })
			time.Sleep(ms)
			_, err := c.timed()
			assert.Equal(t, test.isProved, err != nil, name)
		})
	}
}

func TestWhileOverloadIsInDoubtACallWaitsALittleAndGoesAhead(t *testing.T) {
	adaptive(t, func(t *testing.T, c client) {
		defer c.occupy(t, 2)()
		waited, err := c.timed()
		require.NoError(t, err)
		assert.Equal(t, attemptTimeout/3, waited)
		assert.NoError(t, fake.Runner(c.Run).Within(1500*ms, fake.After(1499*ms, nil)), "a caller in a hurry does not wait")
	})
}

func TestOnceOverloadIsProvedACallWaitsAndIsRefused(t *testing.T) {
	adaptive(t, func(t *testing.T, c client) {
		defer c.occupy(t, 3)()
		waited, err := c.timed()
		require.ErrorIs(t, err, bulkhead.ErrFull)
		assert.ErrorContains(t, err, "the dependency is overloaded")
		assert.Equal(t, attemptTimeout, waited)
		assert.Equal(t, bulkhead.Watching, c.Snapshot().State, "a limit this young may yet be lifted")

		start := time.Now()
		require.ErrorIs(t, fake.Runner(c.Run).Within(1015*ms, fake.Succeed), bulkhead.ErrFull)
		assert.Equal(t, 200*ms, time.Since(start), "half of the caller's spare time")
	})
}

func TestAnAttemptThatLostItsTimeInTheQueueIsNoEvidence(t *testing.T) {
	adaptive(t, func(t *testing.T, c client) {
		c.times(10, fake.After(service, nil))
		c.times(2, fake.Hang)
		before := c.Snapshot().Limit
		c.timeout, c.late = 500*ms, policy.Expired
		c.times(2, fake.Hang)
		assert.Equal(t, before, c.Snapshot().Limit)
	})
}

func TestABurstThatDrainsLosesNoCall(t *testing.T) {
	adaptive(t, func(t *testing.T, c client) {
		var s server
		c.timeout = 10 * time.Second
		c.offer(50, 2*time.Second, s.call)
		after := c
		after.luck = rand.New(rand.NewPCG(3, 4))
		var burst tally
		var calls sync.WaitGroup
		calls.Go(func() { burst = c.offer(200, 4*time.Second, s.call) })
		time.Sleep(4 * time.Second)
		assert.Zero(t, after.offer(80, 30*time.Second, s.call).refused)
		calls.Wait()
		assert.Zero(t, burst.refused)
		assert.Equal(t, []string{"watching", "unlimited"}, c.events.Names())
	})
}

func TestAQueueThatKeepsGrowingIsCutShort(t *testing.T) {
	adaptive(t, func(t *testing.T, c client) {
		var s server
		c.timeout = 10 * time.Second
		c.offer(50, 2*time.Second, s.call)
		sum := c.offer(110, time.Minute, s.call)
		assert.Positive(t, sum.refused)
		assert.Less(t, sum.longest, 4*time.Second)
	})
}

func TestWhileSheddingOnlyAFewCallsAndCriticalOnesWait(t *testing.T) {
	adaptive(t, func(t *testing.T, c client) {
		c.times(10, fake.After(service, nil))
		c.times(8, fake.Hang)
		time.Sleep(time.Second)
		permit, err := c.Acquire(t.Context())
		require.NoError(t, err)
		defer c.Release(permit, policy.Result{Outcome: policy.Refused})
		var calls sync.WaitGroup
		defer calls.Wait()
		calls.Go(func() {
			time.Sleep(attemptTimeout / 2)
			c.together(10, fake.Succeed)
		})
		require.Error(t, c.call(fake.Succeed))
		assert.Equal(t, bulkhead.Shedding, c.Snapshot().State)
		assert.Equal(t, 2, c.Snapshot().Queued)

		calls.Go(func() { c.together(10, fake.Succeed) })
		synctest.Wait()
		assert.Equal(t, 2, c.Snapshot().Queued)
		for range 5 {
			calls.Go(func() { _ = c.Run(policy.WithPriority(t.Context(), policy.Critical), fake.Succeed) })
		}
		synctest.Wait()
		assert.Equal(t, 7, c.Snapshot().Queued)
	})
}

func TestWorkersThatAllTimedOutAreNotShed(t *testing.T) {
	adaptive(t, func(t *testing.T, c client) {
		c.times(10, fake.After(service, nil))
		var workers sync.WaitGroup
		for range 8 {
			workers.Go(func() { c.times(20, fake.Hang) })
		}
		workers.Wait()
		assert.Len(t, c.events.Of(policy.EventWatching), 1)
		assert.Empty(t, c.events.Of(policy.EventShedding))
	})
}

func TestBelowOneALimitPausesBetweenAttempts(t *testing.T) {
	longestPause := func(gap time.Duration) (longest time.Duration) {
		adaptive(t, func(_ *testing.T, c client) {
			for range 5 {
				time.Sleep(gap - ms)
				c.times(1, fake.After(ms, nil))
			}
			for attempts, ended := 0, time.Now(); attempts < 20; time.Sleep(10 * ms) {
				c.times(1, func(ctx context.Context) error {
					attempts, longest = attempts+1, max(longest, time.Since(ended))
					defer func() { ended = time.Now() }()
					return fake.Hang(ctx)
				})
			}
		})
		return longest
	}
	assert.Equal(t, attemptTimeout/3, longestPause(10*ms), "a lone caller can wait that out")
	assert.InDelta(t, 4, longestPause(time.Second).Seconds(), 0.011)
	assert.InDelta(t, 16, longestPause(time.Minute).Seconds(), 0.011)
}

func TestACallThatNeverEndsDoesNotShutOthersOut(t *testing.T) {
	withClient(t, bulkhead.Config{NoQueue: true}, func(t *testing.T, c client) {
		defer c.occupy(t, 3)()
		time.Sleep(5 * time.Second)
		assert.ErrorIs(t, c.call(fake.Succeed), bulkhead.ErrFull)
		time.Sleep(10 * time.Second)
		assert.NoError(t, c.call(fake.Succeed))
		assert.Equal(t, "no attempt has ended for a long time", c.Snapshot().Reason)
	})
}
