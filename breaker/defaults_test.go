package breaker_test

import (
	"context"
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seawall-go/seawall/breaker"
	"github.com/seawall-go/seawall/internal/fake"
	"github.com/seawall-go/seawall/policy"
)

// The tests here pin what the manual says of the zero Config.

const ms = time.Millisecond

// every makes n calls, gap apart, and returns how many succeeded.
func (s *subject) every(gap time.Duration, n int, fn fake.Func) (succeeded int) {
	for range n {
		time.Sleep(gap)
		succeeded += s.run.Times(1, fn)
	}
	return succeeded
}

// failuresToOpen makes a call fail in each gap, and returns how many it takes to open the breaker.
func (s *subject) failuresToOpen(gap time.Duration, fn fake.Func) (n int) {
	for ; s.State() != breaker.Open && n < 20_000; n++ {
		s.every(gap, 1, fn)
	}
	return n
}

func withHistory(t *testing.T, gap time.Duration, test func(*testing.T, *subject)) {
	aloneAndInAPipeline(t, breaker.Config{}, func(t *testing.T, s *subject) {
		s.every(gap, 100, fake.Succeed)
		test(t, s)
	})
}

func TestItOpensAfterTwoSecondsAndFiveCallsWithNoSuccess(t *testing.T) {
	for gap, calls := range map[time.Duration]int{10 * ms: 201, time.Second: 5, 30 * time.Second: 5} {
		withHistory(t, gap, func(t *testing.T, s *subject) {
			assert.Equal(t, calls, s.failuresToOpen(gap, fake.Fail), "%v apart", gap)
			assert.Contains(t, s.Snapshot().Reason, "calls in a row failed")
		})
	}
}

func TestWhereFailuresAreUsualItTakesMore(t *testing.T) {
	aloneAndInAPipeline(t, breaker.Config{}, func(t *testing.T, s *subject) {
		for range 100 {
			s.every(time.Second, 1, fake.Succeed)
			s.every(time.Second, 1, fake.Fail)
		}
		assert.InDelta(t, 17, s.failuresToOpen(time.Second, fake.Fail), 2)
	})
}

func TestAFloodOfFailuresMustOutlastTheUsualCallers(t *testing.T) {
	withHistory(t, time.Second, func(t *testing.T, s *subject) {
		assert.InDelta(t, 1000, s.failuresToOpen(10*ms, fake.Fail), 2)
	})
}

func TestAttemptsThatFailTogetherDoNotOpenIt(t *testing.T) {
	withHistory(t, 10*ms, func(t *testing.T, s *subject) {
		var calls sync.WaitGroup
		for range 500 {
			calls.Go(func() { s.run.Times(1, fake.After(ms, fake.ErrDown)) })
		}
		calls.Wait()
		assert.Equal(t, breaker.Closed, s.State())
	})
}

func TestProbesGoEveryFewSecondsAndSoonerUnderHeavyTraffic(t *testing.T) {
	for gap, probes := range map[time.Duration]float64{100 * ms: 25, ms: 250} {
		withHistory(t, gap, func(t *testing.T, s *subject) {
			s.failuresToOpen(gap, fake.Fail)
			dependency := fake.Script(fake.Fail)
			s.every(gap, int(100*time.Second/gap), dependency.Call)
			assert.InEpsilon(t, probes, dependency.Runs(), 0.3)
		})
	}
}

func TestAProbeThatHangsDoesNotHoldUpTheNext(t *testing.T) {
	withHistory(t, time.Second, func(t *testing.T, s *subject) {
		s.failuresToOpen(time.Second, fake.Fail)
		time.Sleep(6 * time.Second)
		s.run.Go(t.Context(), fake.Hang)
		time.Sleep(time.Second)
		require.ErrorIs(t, s.run.Call(fake.Succeed), breaker.ErrOpen)
		time.Sleep(5 * time.Second)
		require.NoError(t, s.run.Call(fake.Succeed))
		assert.Equal(t, breaker.Closed, s.State())
	})
}

func TestASlowProbeStillClosesIt(t *testing.T) {
	withHistory(t, time.Second, func(t *testing.T, s *subject) {
		s.failuresToOpen(time.Second, fake.Fail)
		for range 30 {
			s.run.Go(t.Context(), fake.After(20*time.Second, nil))
			time.Sleep(time.Second)
		}
		assert.Equal(t, breaker.Closed, s.State())
	})
}

func TestAMinuteWithNoCallClosesIt(t *testing.T) {
	withHistory(t, time.Second, func(t *testing.T, s *subject) {
		s.failuresToOpen(time.Second, fake.Fail)
		time.Sleep(time.Minute + ms)
		assert.Equal(t, breaker.Closed, s.State())
	})
}

func TestAfterARelapseTrafficReturnsByDegreesAndMoreSlowlyEachTime(t *testing.T) {
	withHistory(t, 10*ms, func(t *testing.T, s *subject) {
		outage := func() (returnsOver time.Duration) {
			s.failuresToOpen(10*ms, fake.Fail)
			for s.every(10*ms, 1, fake.Succeed) == 0 {
				continue
			}
			return max(time.Until(s.Snapshot().NextProbe), 0)
		}
		assert.Zero(t, outage())
		first := outage()
		assert.Positive(t, first)
		assert.Equal(t, 2*first, outage())

		assert.ErrorContains(t, s.run.Call(fake.Succeed), "traffic returns by degrees")
		calls := int(first / (10 * ms))
		assert.InEpsilon(t, calls/4, s.every(10*ms, calls, fake.Succeed), 0.2)
		assert.InDelta(t, 0.5, s.Snapshot().Admitting, 0.01)
		assert.InEpsilon(t, 3*calls/4, s.every(10*ms, calls, fake.Succeed), 0.2)
		assert.Equal(t, breaker.Closed, s.State())

		s.every(10*ms, calls, fake.Succeed)
		assert.Zero(t, outage(), "a later outage is no relapse")
	})
}

func TestThresholdsThatAreSetBringAllTrafficBackAtOnce(t *testing.T) {
	aloneAndInAPipeline(t, breaker.Config{ConsecutiveFailures: 5}, func(t *testing.T, s *subject) {
		for range 3 {
			require.Equal(t, 5, s.failuresToOpen(0, fake.Fail))
			time.Sleep(6 * time.Second)
			require.Equal(t, 10, s.run.Times(10, fake.Succeed))
		}
	})
}

func TestOneOfSeveralProbesThatFailsOpensItAgainHoweverLate(t *testing.T) {
	aloneAndInAPipeline(t, breaker.Config{ConsecutiveFailures: 1, Probes: 2}, func(t *testing.T, s *subject) {
		s.run.Times(1, fake.Fail)
		time.Sleep(6 * time.Second)
		late := s.run.Go(t.Context(), fake.After(20*time.Second, fake.ErrDown))
		assert.Equal(t, 1, s.every(time.Second, 15, fake.Succeed))
		require.ErrorIs(t, <-late, fake.ErrDown)
		assert.Equal(t, breaker.Open, s.State())
	})
}

func TestMaxOpenForSpacesProbesUnderAnyTraffic(t *testing.T) {
	aloneAndInAPipeline(t, breaker.Config{ConsecutiveFailures: 1, MaxOpenFor: 2 * time.Minute}, func(t *testing.T, s *subject) {
		dependency := fake.Script(fake.Fail)
		s.every(5*ms, 48_000, dependency.Call)
		assert.Less(t, dependency.Runs(), 12)
	})
}

func TestItStaysOpenForAWaitOnlyIfEveryFailureAsksForOne(t *testing.T) {
	asking := fake.Return(policy.RetryAfter(fake.ErrDown, 30*time.Second))
	for keeps, fn := range map[bool]func() fake.Func{
		true:  func() fake.Func { return asking },
		false: func() fake.Func { return fake.Script(fake.Fail, asking).Call },
	} {
		withHistory(t, time.Second, func(t *testing.T, s *subject) {
			s.failuresToOpen(time.Second, fn())
			assert.Equal(t, keeps, time.Until(s.Snapshot().NextProbe) > 20*time.Second)
		})
	}
}

func TestAFunctionThatCallsThroughItsOwnBreakerCanCloseIt(t *testing.T) {
	withHistory(t, time.Second, func(t *testing.T, s *subject) {
		s.failuresToOpen(time.Second, fake.Fail)
		time.Sleep(6 * time.Second)
		assert.NoError(t, s.run.Call(func(ctx context.Context) error { return s.run(ctx, fake.Succeed) }))
	})
}

func TestAWindowOfCallsTakesTwoBitsForEach(t *testing.T) {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	_, err := breaker.New(breaker.Config{FailureRate: 0.5, WindowCalls: 1_000_000})
	require.NoError(t, err)
	runtime.ReadMemStats(&after)
	assert.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(300_000))
}
