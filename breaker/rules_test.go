package breaker_test

import (
	"context"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/breaker"
	"github.com/seawall-go/seawall/fallback"
	"github.com/seawall-go/seawall/internal/fake"
	"github.com/seawall-go/seawall/internal/steps"
	"github.com/seawall-go/seawall/policy"
	"github.com/seawall-go/seawall/ratelimit"
	"github.com/seawall-go/seawall/retry"
)

// Each rule of the default breaker has a test here that fails without it.

const ms = time.Millisecond

// failuresToOpen makes a call fail in each gap, and returns how many it takes to open the breaker.
func (s *subject) failuresToOpen(gap time.Duration, fn fake.Func) (n int) {
	for ; s.State() == breaker.Closed && n < 2000; n++ {
		time.Sleep(gap)
		s.run.Times(1, fn)
	}
	return n
}

func (s *subject) together(n int, fn fake.Func) {
	var calls sync.WaitGroup
	for range n {
		calls.Go(func() { s.run.Times(1, fn) })
	}
	calls.Wait()
}

// withRetries is a Pipeline with a default breaker, and a budget that never runs out.
func withRetries(t *testing.T, cfg breaker.Config, test func(*testing.T, *subject, *seawall.Pipeline)) {
	synctest.Test(t, func(t *testing.T) {
		p, err := seawall.New("billing", seawall.Config{Breaker: &cfg, Retry: &retry.Config{Budget: retry.Budget{Burst: 1e6}}})
		require.NoError(t, err)
		test(t, &subject{Breaker: p.Breaker(), run: func(ctx context.Context, fn fake.Func) error { return p.Run(ctx, fn) }}, p)
	})
}

// down opens the breaker with errors that are not retried.
func (s *subject) down() { s.failuresToOpen(0, fake.Return(policy.NoRetry(fake.ErrDown))) }

// downFor fails until d from now.
func downFor(d time.Duration) fake.Func {
	until := time.Now().Add(d)
	return func(context.Context) error {
		if time.Now().Before(until) {
			return fake.ErrDown
		}
		return nil
	}
}

func timed(call func() error) (time.Duration, error) {
	start := time.Now()
	err := call()
	return time.Since(start), err
}

func TestFiveFailuresOpenItAndTheSnapshotSaysWhy(t *testing.T) {
	aloneAndInAPipeline(t, breaker.Config{}, func(t *testing.T, s *subject) {
		assert.Equal(t, 5, s.failuresToOpen(0, fake.Fail))
		assert.Equal(t, "5 calls in a row failed", s.Snapshot().Reason)
		s.Reset()
		assert.Empty(t, s.Snapshot().Reason)
	})
}

func TestTheRetriesOfTwoCallsDoNotOpenIt(t *testing.T) {
	withRetries(t, breaker.Config{}, func(t *testing.T, s *subject, _ *seawall.Pipeline) {
		s.run.Times(2, fake.Fail)
		assert.Zero(t, s.Snapshot().Trips)
		assert.Equal(t, 6, s.Snapshot().Streak)
		s.run.Times(1, fake.Return(policy.NoRetry(fake.ErrDown)))
		assert.Equal(t, breaker.Open, s.State())
	})
}

func TestTheStreakFollowsHowManyCallsUsuallyFail(t *testing.T) {
	aloneAndInAPipeline(t, breaker.Config{}, func(t *testing.T, s *subject) {
		for range 50 {
			s.run.Times(3, fake.Fail)
			s.run.Times(1, fake.Succeed)
		}
		assert.Empty(t, s.changes())
		assert.InDelta(t, 63, s.failuresToOpen(0, fake.Fail), 1)

		time.Sleep(3 * time.Second)
		s.run.Times(200, fake.Succeed)
		assert.Equal(t, 5, s.failuresToOpen(time.Second, fake.Fail))
	})
}

func TestOneLongStreakTeachesLittle(t *testing.T) {
	aloneAndInAPipeline(t, breaker.Config{}, func(t *testing.T, s *subject) {
		s.run.Times(2, fake.After(time.Second, nil))
		s.run.Times(500, fake.Fail)
		s.run.Times(1, fake.Succeed)
		assert.Less(t, s.failuresToOpen(time.Second, fake.Fail), 20)
	})
}

func TestAStreakMustOutlastTheUsualGapsBetweenSuccesses(t *testing.T) {
	for gap, want := range map[time.Duration]int{20 * ms: 21, 100 * ms: 101, 500 * ms: 501, time.Minute: 1501} {
		aloneAndInAPipeline(t, breaker.Config{}, func(t *testing.T, s *subject) {
			s.run.Times(5, fake.After(gap, nil))
			assert.Equal(t, want, s.failuresToOpen(10*ms, fake.Fail))
		})
	}
}

func TestFailuresAtTheUsualRateNeedOnlyTwoSeconds(t *testing.T) {
	aloneAndInAPipeline(t, breaker.Config{}, func(t *testing.T, s *subject) {
		s.run.Times(5, fake.After(time.Second, nil))
		assert.Equal(t, 5, s.failuresToOpen(time.Second, fake.Fail))
	})
}

func TestAnIdleHourDoesNotStretchTheUsualGap(t *testing.T) {
	aloneAndInAPipeline(t, breaker.Config{}, func(t *testing.T, s *subject) {
		s.run.Times(40, fake.After(10*ms, nil))
		s.run.Times(1, fake.After(time.Hour, nil))
		assert.Less(t, s.failuresToOpen(10*ms, fake.Fail), 110)
	})
}

func TestRetriesOfDifferentCallsCount(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, err := breaker.New(breaker.Config{})
		require.NoError(t, err)
		for range 5 {
			permit, err := b.Acquire(t.Context())
			require.NoError(t, err)
			b.Release(permit, policy.Result{Outcome: policy.Failed, Attempt: 2})
		}
		assert.Equal(t, breaker.Open, b.State())
	})
}

func TestTheUsualGapIsLearnedAgainAfterABusySpell(t *testing.T) {
	aloneAndInAPipeline(t, breaker.Config{}, func(t *testing.T, s *subject) {
		s.run.Times(100, fake.Succeed)
		s.run.Times(1000, fake.After(100*ms, nil))
		assert.InDelta(t, 101, s.failuresToOpen(10*ms, fake.Fail), 2)
	})
}

func TestAttemptsThatFailTogetherAreOneEvent(t *testing.T) {
	aloneAndInAPipeline(t, breaker.Config{}, func(t *testing.T, s *subject) {
		s.together(100, fake.After(10*ms, fake.ErrDown))
		assert.Empty(t, s.changes())
		assert.Equal(t, 4, s.failuresToOpen(0, fake.Fail))
	})
}

func TestAttemptsThatTimeOutTogetherOpenIt(t *testing.T) {
	aloneAndInAPipeline(t, breaker.Config{}, func(t *testing.T, s *subject) {
		s.together(5, fake.After(time.Second, context.DeadlineExceeded))
		assert.Equal(t, breaker.Open, s.State())

		s.Reset()
		var callers sync.WaitGroup
		for range 5 {
			callers.Go(func() { _ = s.run.Within(time.Second, fake.Hang) })
		}
		callers.Wait()
		assert.Equal(t, breaker.Open, s.State(), "the callers' own deadlines count too")
	})
}

func TestCallsThatHungWhileLaterOnesSucceededAreNoEvidence(t *testing.T) {
	for _, successes := range []int{0, 10} {
		aloneAndInAPipeline(t, breaker.Config{}, func(t *testing.T, s *subject) {
			quick := fake.After(10*time.Millisecond, nil)
			s.run.Times(10, quick)
			var hanging sync.WaitGroup
			for i := range 8 {
				hanging.Go(func() { _ = s.run.Within(time.Duration(1+i)*time.Second, fake.Hang) })
			}
			s.run.Times(successes, quick)
			hanging.Wait()
			assert.Equal(t, successes == 0, s.Snapshot().Trips > 0)
		})
	}
}

func TestQuickErrorsThatOvertakeSlowAnswersAreNoStreak(t *testing.T) {
	aloneAndInAPipeline(t, breaker.Config{}, func(t *testing.T, s *subject) {
		var calls sync.WaitGroup
		traffic := func(failEvery int) {
			for i := range 1000 {
				time.Sleep(time.Millisecond)
				calls.Go(func() {
					_ = s.run(t.Context(), func(ctx context.Context) error {
						if i%failEvery == 0 {
							return fake.Fail(ctx)
						}
						time.Sleep(2 * time.Second)
						return nil
					})
				})
			}
			calls.Wait()
		}
		traffic(20)
		assert.Empty(t, s.changes(), "50 errors came back in a row, but were 5% of the calls")
		traffic(1)
		assert.NotEmpty(t, s.changes())
	})
}

func TestItOpensAsSoonBehindARateLimit(t *testing.T) {
	for name, limit := range map[string]ratelimit.Config{
		"that queues":  {Rate: 100, Burst: 1, MaxWait: time.Minute},
		"that refuses": {Rate: 100, Burst: 1},
	} {
		synctest.Test(t, func(t *testing.T) {
			p, err := seawall.New("billing", seawall.Config{Breaker: &breaker.Config{}, RateLimit: &limit})
			require.NoError(t, err)
			dead := fake.Script(fake.After(5*ms, fake.ErrDown))
			var calls sync.WaitGroup
			for range 500 {
				calls.Go(func() { _ = p.Run(t.Context(), dead.Call) })
				if limit.MaxWait == 0 {
					time.Sleep(ms)
				}
			}
			time.Sleep(60 * ms)
			assert.EqualValues(t, 1, p.Breaker().Snapshot().Trips, name)
			calls.Wait()
		})
	}
}

func TestDefaultOpenTimeIsJittered(t *testing.T) {
	aloneAndInAPipeline(t, breaker.Config{}, func(t *testing.T, s *subject) {
		seen := map[time.Duration]bool{}
		for range 20 {
			s.Reset()
			s.down()
			d := time.Until(s.Snapshot().NextProbe)
			assert.InDelta(t, 2, d.Seconds(), 1)
			seen[d] = true
		}
		assert.Greater(t, len(seen), 10)
	})
}

func TestHeavyTrafficBringsProbesForwardAndABlipHasMore(t *testing.T) {
	aloneAndInAPipeline(t, breaker.Config{}, func(t *testing.T, s *subject) {
		s.down()
		probesIn := func(d time.Duration) int {
			dead := fake.Script(fake.Fail)
			for range d / ms {
				time.Sleep(ms)
				s.run.Times(1, dead.Call)
			}
			return dead.Runs()
		}
		assert.Equal(t, 200, probesIn(2*time.Second), "one in 10 ms")
		assert.Equal(t, 10, probesIn(4*time.Second), "one in 400 ms")
	})
}

func TestAQuietPipelineProbesLessOftenInABlip(t *testing.T) {
	withRetries(t, breaker.Config{}, func(t *testing.T, s *subject, _ *seawall.Pipeline) {
		s.run.Times(10, fake.After(200*ms, nil))
		s.failuresToOpen(200*ms, fake.Return(policy.NoRetry(fake.ErrDown)))
		took, err := timed(func() error { return s.run.Call(fake.Succeed) })
		require.NoError(t, err)
		assert.InDelta(t, 0.825, took.Seconds(), 0.026)
	})
}

func TestTwoSuccessesDoNotSlowABlipsProbes(t *testing.T) {
	withRetries(t, breaker.Config{}, func(t *testing.T, s *subject, _ *seawall.Pipeline) {
		s.run.Times(2, fake.After(200*ms, nil))
		s.failuresToOpen(200*ms, fake.Return(policy.NoRetry(fake.ErrDown)))
		took, err := timed(func() error { return s.run.Call(fake.Succeed) })
		require.NoError(t, err)
		assert.Less(t, took, 100*ms)
	})
}

func TestALoneLoopsBlipLastsForSixteenCalls(t *testing.T) {
	for bad, want := range map[int]int{16: 1, 17: 0} {
		withRetries(t, breaker.Config{}, func(t *testing.T, s *subject, _ *seawall.Pipeline) {
			s.down()
			s.run.Times(bad, fake.After(time.Second, fake.ErrDown))
			assert.Equal(t, want, s.run.Times(1, fake.Succeed))
		})
	}
}

func TestABlipOutlastsASlowProbeOnlyIfNoNewCallerWaits(t *testing.T) {
	const held = 8
	for waiters, wantLost := range map[int]int{held: 0, held + 1: held + 1} {
		withRetries(t, breaker.Config{}, func(t *testing.T, s *subject, _ *seawall.Pipeline) {
			timesOut := fake.After(3*time.Second, policy.NoRetry(context.DeadlineExceeded))
			s.together(held, timesOut)
			require.Equal(t, breaker.Open, s.State())
			probe := s.run.Go(t.Context(), timesOut)
			time.Sleep(time.Second)
			var lost atomic.Int64
			var calls sync.WaitGroup
			for range waiters {
				calls.Go(func() { lost.Add(int64(1 - s.run.Times(1, fake.Succeed))) })
			}
			require.Error(t, <-probe)
			calls.Wait()
			assert.EqualValues(t, wantLost, lost.Load())
		})
	}
}

func TestAStreakThatWasOnlyABlipMakesTheNextOneLonger(t *testing.T) {
	withRetries(t, breaker.Config{}, func(t *testing.T, s *subject, _ *seawall.Pipeline) {
		s.down()
		require.NoError(t, s.run.Call(fake.Succeed))
		assert.Equal(t, 28, s.failuresToOpen(0, fake.Return(policy.NoRetry(fake.ErrDown))))
	})
}

func TestOnlySoManyCallsWaitOutABlip(t *testing.T) {
	withRetries(t, breaker.Config{}, func(t *testing.T, s *subject, p *seawall.Pipeline) {
		s.down()
		start := time.Now()
		var atOnce atomic.Int64
		var calls sync.WaitGroup
		for range 10_010 {
			calls.Go(func() {
				if _ = s.run.Call(fake.Succeed); time.Since(start) == 0 {
					atOnce.Add(1)
				}
			})
		}
		calls.Wait()
		assert.EqualValues(t, 10, atOnce.Load())
		assert.EqualValues(t, 10_000, p.Snapshot().Calls[policy.Succeeded])
	})
}

func TestACallWaitsOutABlip(t *testing.T) {
	withRetries(t, breaker.Config{}, func(t *testing.T, s *subject, _ *seawall.Pipeline) {
		s.down()
		blip := fake.Script(downFor(250 * ms))
		var lost atomic.Int64
		var calls sync.WaitGroup
		for range 200 {
			calls.Go(func() { lost.Add(int64(1 - s.run.Times(1, blip.Call))) })
		}
		calls.Wait()
		assert.Zero(t, lost.Load())
		assert.Less(t, blip.Runs(), 230, "only probes met the blip")
	})
}

func TestABlipLastsUntilASlowProbeAnswers(t *testing.T) {
	withRetries(t, breaker.Config{}, func(t *testing.T, s *subject, p *seawall.Pipeline) {
		s.down()
		s.together(20, fake.After(5*time.Second, nil))
		assert.EqualValues(t, 20, p.Snapshot().Calls[policy.Succeeded])
	})
}

func TestOnceAnOutageIsNoBlipCallsAreRefusedAtOnce(t *testing.T) {
	withRetries(t, breaker.Config{}, func(t *testing.T, s *subject, _ *seawall.Pipeline) {
		s.down()
		took, _ := timed(func() error { s.together(200, fake.Fail); return nil })
		assert.InDelta(t, 2.1, took.Seconds(), 0.1)
		took, err := timed(func() error { return s.run.Call(fake.Fail) })
		assert.ErrorIs(t, err, breaker.ErrOpen)
		assert.Zero(t, took)
	})
}

func TestACallWithAFallbackGetsItAtOnce(t *testing.T) {
	withRetries(t, breaker.Config{}, func(t *testing.T, s *subject, p *seawall.Pipeline) {
		s.down()
		get, start := fake.Script(fake.Succeed).Get, time.Now()
		result, err := seawall.DoOr(t.Context(), p, get, fallback.Value(-1))
		require.NoError(t, err)
		assert.ErrorIs(t, result.Cause, breaker.ErrOpen)
		result, err = fallback.Do(t.Context(), func(ctx context.Context) (int, error) { return seawall.Do(ctx, p, get) }, fallback.Value(-1))
		require.NoError(t, err)
		assert.ErrorIs(t, result.Cause, breaker.ErrOpen)
		assert.Zero(t, time.Since(start))
	})
}

func TestACallThatCannotWaitOutABlipGoesAhead(t *testing.T) {
	withRetries(t, breaker.Config{}, func(t *testing.T, s *subject, _ *seawall.Pipeline) {
		s.down()
		assert.NoError(t, s.run.Within(20*ms, fake.After(19*ms, nil)))
	})
}

func TestACallerWhoLeavesStopsWaiting(t *testing.T) {
	withRetries(t, breaker.Config{}, func(t *testing.T, s *subject, _ *seawall.Pipeline) {
		s.down()
		took, err := timed(func() error { return s.run.CancelAfter(ms, context.Canceled, fake.Succeed) })
		assert.ErrorIs(t, err, context.Canceled)
		assert.Equal(t, ms, took)
	})
}

func TestAFleetsOpeningMayBeABlipButYoursIsNot(t *testing.T) {
	withRetries(t, breaker.Config{}, func(t *testing.T, s *subject, _ *seawall.Pipeline) {
		steps.Of(s.Breaker).Follow(time.Second, "the fleet's breaker is open")
		assert.NoError(t, s.run.Call(fake.Succeed))
		s.down()
		s.OpenFor(time.Second, "maintenance")
		assert.ErrorIs(t, s.run.Call(fake.Succeed), breaker.ErrOpen)
	})
}

func TestAFloodOfFailuresIsLittleEvidenceForAFleet(t *testing.T) {
	aloneAndInAPipeline(t, breaker.Config{}, func(t *testing.T, s *subject) {
		s.run.Times(5, fake.After(100*ms, nil))
		s.run.Times(101, fake.After(ms, fake.ErrDown))
		assert.InDelta(t, 0.1, steps.Of(s.Breaker).Evidence(), 0.001)
	})
}

func TestThresholdsThatAreSetRefuseAtOnce(t *testing.T) {
	for _, cfg := range []breaker.Config{{ConsecutiveFailures: 5}, {FailureRate: 0.5}, {OpenFor: time.Second}} {
		withRetries(t, cfg, func(t *testing.T, s *subject, _ *seawall.Pipeline) {
			s.down()
			took, err := timed(func() error { return s.run.Call(fake.Succeed) })
			assert.ErrorIs(t, err, breaker.ErrOpen, "%+v", cfg)
			assert.Zero(t, took, "%+v", cfg)
		})
	}
}

func throttled(d time.Duration) fake.Func {
	return fake.Return(policy.NoRetry(policy.RetryAfter(fake.ErrDown, d)))
}

func TestItKeepsToTheWaitThatTheDependencyAsksFor(t *testing.T) {
	for asked, want := range map[time.Duration]time.Duration{45 * time.Second: 45 * time.Second, 24 * time.Hour: time.Minute} {
		aloneAndInAPipeline(t, breaker.Config{}, func(t *testing.T, s *subject) {
			assert.Equal(t, 51, s.failuresToOpen(10*ms, throttled(asked)), "half a second lets another tenant succeed")
			assert.Equal(t, want, time.Until(s.Snapshot().NextProbe))
			time.Sleep(want - ms)
			assert.Zero(t, s.run.Times(1000, fake.Succeed))
		})
	}
}

func TestOneFailureThatAsksForAWaitDoesNotSetTheOpenTime(t *testing.T) {
	aloneAndInAPipeline(t, breaker.Config{}, func(t *testing.T, s *subject) {
		s.run.Times(1, throttled(time.Minute))
		s.failuresToOpen(time.Second, fake.Fail)
		assert.LessOrEqual(t, time.Until(s.Snapshot().NextProbe), 3*time.Second)
	})
}

func TestOnlyACallThatCanAffordTheWaitTakesIt(t *testing.T) {
	withRetries(t, breaker.Config{}, func(t *testing.T, s *subject, _ *seawall.Pipeline) {
		s.failuresToOpen(100*ms, throttled(20*time.Second))
		took, err := timed(func() error { return s.run.Within(10*time.Second, fake.Succeed) })
		assert.ErrorIs(t, err, breaker.ErrOpen)
		assert.Zero(t, took)
		took, err = timed(func() error { return s.run.Call(fake.Succeed) })
		require.NoError(t, err)
		assert.InDelta(t, 20, took.Seconds(), 0.051)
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
