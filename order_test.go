package seawall_test

import (
	"context"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/breaker"
	"github.com/seawall-go/seawall/bulkhead"
	"github.com/seawall-go/seawall/fallback"
	"github.com/seawall-go/seawall/internal/fake"
	"github.com/seawall-go/seawall/policy"
	"github.com/seawall-go/seawall/retry"
	"github.com/seawall-go/seawall/timeout"
)

func oneAtATime() seawall.Config {
	cfg := fixed()
	cfg.Bulkhead = &bulkhead.Config{MaxConcurrent: 1, MaxWait: 5 * time.Second}
	return cfg
}

// deadlinesSeen returns how long each attempt of a hanging call was given.
func deadlinesSeen(run fake.Runner) (left []time.Duration) {
	run.Times(1, func(ctx context.Context) error {
		deadline, _ := ctx.Deadline()
		left = append(left, time.Until(deadline))
		return fake.Hang(ctx)
	})
	return left
}

func TestNobodyGetsAPolicyWithoutAskingExceptRetrysGuards(t *testing.T) {
	bare, dependency := newSubject(t, seawall.Config{}), fake.Script(fake.Fail)
	bare.run.Times(100, dependency.Call)
	assert.Equal(t, 100, dependency.Runs())
	assert.Nil(t, bare.Snapshot().Timeout)
	assert.Nil(t, bare.Breaker())

	guarded := newSubject(t, seawall.Config{Retry: &retry.Config{}}).Snapshot()
	assert.Equal(t, 30*time.Second, guarded.Timeout.Config.Total)
	assert.NotNil(t, guarded.Breaker)
	assert.Nil(t, guarded.Bulkhead)
}

func TestTotalTimeoutBoundsAttemptsAndWaitsTogether(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cfg := fixed()
		cfg.Timeout.Total, cfg.Retry.MaxAttempts = 2500*ms, 100
		start := time.Now()
		assert.Equal(t, []time.Duration{time.Second, time.Second, 300 * ms}, deadlinesSeen(newSubject(t, cfg).run))
		assert.Equal(t, 2500*ms, time.Since(start))
	})
}

func TestZeroTotalLeavesRoomForEveryAttempt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSubject(t, seawall.Config{Timeout: &timeout.Config{Attempt: time.Minute}, Retry: &retry.Config{BaseDelay: time.Minute}})
		assert.Equal(t, []time.Duration{time.Minute, time.Minute, time.Minute}, deadlinesSeen(s.run))
	})
}

func TestBreakerThatOpensBetweenAttemptsStopsTheCallWithoutSleeping(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSubject(t, fixed())
		s.run.Times(1, fake.Fail)
		start, dependency := time.Now(), fake.Script(fake.Fail)
		err := s.run.Call(dependency.Call)
		assert.ErrorIs(t, err, fake.ErrDown)
		assert.ErrorIs(t, err, breaker.ErrOpen)
		assert.Equal(t, 2, dependency.Runs())
		assert.Equal(t, 100*ms, time.Since(start))
	})
}

func TestBreakerThatOpensDuringTheWaitKeepsTheRealError(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSubject(t, fixed())
		time.AfterFunc(50*ms, s.Breaker().ForceOpen)
		err := s.run.Call(fake.Script(fake.Fail, fake.Panic).Call)
		assert.ErrorIs(t, err, fake.ErrDown)
		assert.ErrorIs(t, err, breaker.ErrOpen)
	})
}

func TestBackoffHoldsNoSlot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSubject(t, oneAtATime())
		done := s.run.Go(t.Context(), fake.Fail)
		time.Sleep(50 * ms)
		assert.Zero(t, s.inFlight())
		assert.ErrorIs(t, <-done, fake.ErrDown)
	})
}

func TestQueueingDoesNotUseUpTheAttemptsTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSubject(t, oneAtATime())
		s.run.Go(t.Context(), fake.Deaf(3*time.Second, nil))
		synctest.Wait()
		assert.Equal(t, time.Second, deadlinesSeen(s.run)[0])
	})
}

func TestOpenBreakerNeverQueuesAndStopsThoseWhoDid(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSubject(t, oneAtATime())
		s.run.Go(t.Context(), fake.Deaf(time.Second, nil))
		synctest.Wait()
		queued := s.run.Go(t.Context(), fake.Panic)
		synctest.Wait()
		s.Breaker().ForceOpen()

		start := time.Now()
		assert.ErrorIs(t, s.run.Call(fake.Panic), breaker.ErrOpen)
		assert.Zero(t, time.Since(start))
		assert.ErrorIs(t, <-queued, breaker.ErrOpen)
		assert.Zero(t, s.inFlight())
	})
}

func TestProbeThatTheBulkheadRefusesFreesItsSlot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSubject(t, oneAtATime())
		done := s.run.Go(t.Context(), fake.Deaf(time.Minute, nil))
		synctest.Wait()
		s.Breaker().OpenFor(0, "test")
		for range 2 {
			require.ErrorIs(t, s.run.Call(fake.Panic), bulkhead.ErrFull)
		}
		require.NoError(t, <-done)
		assert.Empty(t, s.events.Of(policy.EventRetry, policy.EventClosed))
		assert.NoError(t, s.run.Call(fake.Succeed))
	})
}

func TestProbeHasAsLongAsItsAttemptsTimeout(t *testing.T) {
	long := timeout.Config{Attempt: 5 * time.Minute}
	for _, c := range []struct {
		pipeline *timeout.Config
		option   seawall.CallOption
	}{{pipeline: &long}, {&timeout.Config{}, seawall.WithTimeout(long)}, {nil, seawall.WithTimeout(long)}} {
		synctest.Test(t, func(t *testing.T) {
			s := newSubject(t, seawall.Config{Timeout: c.pipeline, Breaker: &breaker.Config{}})
			s.Breaker().OpenFor(0, "test")
			require.NoError(t, s.with(c.option).Call(fake.After(299*time.Second, nil)))
			assert.Equal(t, breaker.Closed, s.Breaker().State())
		})
	}
}

func TestFallbackRunsOnTheCallersContextInTheReserve(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSubject(t, seawall.Config{Timeout: &timeout.Config{Reserve: 200 * ms}})
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		res, err := seawall.DoOr(ctx, s.Pipeline, fake.Script(fake.Hang).Get, fallback.Func(func(ctx context.Context, _ error) (int, error) {
			return fake.Script(fake.After(199*ms, nil)).Get(ctx)
		}))
		require.NoError(t, err)
		assert.ErrorIs(t, res.Cause, timeout.ErrExceeded)
	})
}

func TestHurriedCallersShareDoesNotOpenTheBreaker(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cfg := fixed()
		cfg.Timeout.Share = 0.5
		s := newSubject(t, cfg)
		s.run.Times(50, fake.After(50*ms, nil))
		for range 20 {
			require.ErrorIs(t, s.run.Within(60*ms, fake.After(50*ms, nil)), timeout.ErrExceeded)
		}
		assert.Zero(t, s.Snapshot().Breaker.Streak)
	})
}

func TestHurriedCallersOpenNoBreakerOutsideAShareOrAReserve(t *testing.T) {
	for _, limits := range []timeout.Config{{Share: 0.5}, {Reserve: 30 * ms}, {Reserve: time.Second}} {
		for name, enter := range entryPoints {
			synctest.Test(t, func(t *testing.T) {
				outer, inner := newSubject(t, fixed()), enter(newSubject(t, seawall.Config{Timeout: &limits}).Pipeline)
				outer.run.Times(50, fake.After(50*ms, nil))
				for range 20 {
					err := outer.run.Within(60*ms, func(ctx context.Context) error { return inner(ctx, fake.After(50*ms, nil)) })
					require.ErrorIs(t, err, timeout.ErrExceeded, name)
				}
				assert.EqualValues(t, 20, outer.Snapshot().Calls[policy.Expired], name)
				assert.Zero(t, outer.Snapshot().Breaker.Streak, name)
			})
		}
	}
}

func TestHangInsideAShareIsStillAFailureOutside(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		outer, inner := newSubject(t, fixed()), newSubject(t, seawall.Config{Timeout: &timeout.Config{Share: 0.5}})
		outer.run.Times(50, fake.After(50*ms, nil))
		hang := func(ctx context.Context) error { return inner.run(ctx, fake.Hang) }
		require.ErrorIs(t, outer.run.Call(hang), retry.ErrMaxAttempts, "a share of our own attempt timeout is retried")
		require.ErrorIs(t, outer.run.Within(800*ms, hang), timeout.ErrExceeded)
		assert.Equal(t, 4, outer.Snapshot().Breaker.Streak)
	})
}

func TestReadsAndWritesHaveTheirOwnTimeoutsAndShareABreaker(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSubject(t, fixed())
		write := s.with(seawall.WithTimeout(timeout.Config{Attempt: 3 * time.Second}), seawall.AtMostOnce())
		quick := s.with(seawall.WithTimeout(timeout.Config{Total: 50 * ms}))
		assert.Equal(t, []time.Duration{3 * time.Second}, deadlinesSeen(write))
		assert.Equal(t, []time.Duration{50 * ms}, deadlinesSeen(quick))
		assert.Equal(t, []time.Duration{time.Second, time.Second, time.Second}, deadlinesSeen(s.run))
		assert.ErrorIs(t, write.Call(fake.Panic), breaker.ErrOpen)
	})
}

func TestCallsWithTheirOwnTimeoutDoNotMoveTheMeasuredOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSubject(t, seawall.Config{Timeout: &timeout.Config{Attempt: 10 * time.Second, Adaptive: true}})
		s.run.Times(500, fake.After(200*ms, nil))
		learned := s.Snapshot().Timeout.Attempt
		s.with(seawall.WithTimeout(timeout.Config{Attempt: time.Minute})).Times(50, fake.After(5*time.Second, nil))
		assert.Equal(t, learned, s.Snapshot().Timeout.Attempt)
	})
}

func TestMeasuredTimeoutRecoversBehindABreakerThatItOpened(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSubject(t, seawall.Config{Timeout: &timeout.Config{Attempt: 10 * time.Second, Adaptive: true}, Retry: &retry.Config{}})
		s.run.Times(500, fake.After(100*ms, nil))
		slower := fake.After(600*ms, nil)
		atRate(50, time.Minute, func() { s.run.Times(1, slower) })
		assert.Equal(t, 100, s.run.Times(100, slower))
	})
}

// atRate starts a call so many times a second, and returns how many once all have ended.
func atRate(perSecond int, length time.Duration, call func()) (calls int) {
	var wg sync.WaitGroup
	defer wg.Wait()
	for start := time.Now(); time.Since(start) < length; time.Sleep(time.Second / time.Duration(perSecond)) {
		calls++
		wg.Go(call)
	}
	return calls
}

func TestOutageGetsATenthOfAnAttemptPerCallAtAnyDepth(t *testing.T) {
	for _, depth := range []int{1, 3} {
		for _, step := range []fake.Func{fake.Fail, fake.After(100*ms, fake.ErrDown)} {
			synctest.Test(t, func(t *testing.T) {
				dependency := fake.Script(step)
				call := dependency.Call
				for range depth {
					s, inner := newSubject(t, seawall.Config{Retry: &retry.Config{}}), call
					call = func(ctx context.Context) error { return s.Run(ctx, inner) }
				}
				calls := atRate(200, 30*time.Second, func() { _ = call(t.Context()) })
				assert.LessOrEqual(t, dependency.Runs(), calls/10, "depth %d", depth)
			})
		}
	}
}

func TestNestedBudgetsDoNotMultiplyAttemptsEvenWithoutBreakers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dependency := fake.Script(fake.Fail)
		call := dependency.Call
		for range 3 {
			s, inner := newSubject(t, seawall.Config{Retry: &retry.Config{Budget: retry.Budget{Burst: 10}}, Breaker: &breaker.Config{Disabled: true}}), call
			call = func(ctx context.Context) error { return s.Run(ctx, inner) }
		}
		calls := atRate(100, 5*time.Second, func() { _ = call(t.Context()) })
		const inProgress = 100 * 3 / 10 // For at most two waits.
		assert.LessOrEqual(t, dependency.Runs(), calls+3*(10+inProgress))
	})
}
