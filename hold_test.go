package seawall_test

import (
	"context"
	"io"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/breaker"
	"github.com/seawall-go/seawall/bulkhead"
	"github.com/seawall-go/seawall/internal/fake"
	"github.com/seawall-go/seawall/internal/steps"
	"github.com/seawall-go/seawall/policy"
	"github.com/seawall-go/seawall/retry"
	"github.com/seawall-go/seawall/timeout"
)

func eachHold(t *testing.T, cfg func() seawall.Config, test func(*testing.T, *subject, holdFunc)) {
	for name, hold := range map[string]holdFunc{"Hold": seawall.Hold[int], "HoldHedged": seawall.HoldHedged[int]} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := newSubject(t, cfg())
				test(t, s, hold)
				synctest.Wait()
				assert.Zero(t, s.inFlight(), "every permit is back")
			})
		})
	}
}

func TestHeldWorkOutlivesTheTimeoutsAndKeepsItsPermit(t *testing.T) {
	eachHold(t, fixed, func(t *testing.T, s *subject, hold holdFunc) {
		var work context.Context
		value, attempt, err := hold(t.Context(), s.Pipeline, held(fake.Script(fake.Fail, func(ctx context.Context) error {
			work = ctx
			return nil
		})))
		require.NoError(t, err)
		assert.Equal(t, []int{2, 2}, []int{value, attempt.Number()})
		deadline, _ := attempt.Deadline()
		assert.Equal(t, time.Second, time.Until(deadline))

		time.Sleep(time.Hour)
		assert.NoError(t, work.Err())
		assert.Equal(t, 1, s.inFlight())
		attempt.Release(nil)
		assert.Error(t, work.Err())
	})
}

func TestOwnDeadlineLeavesTheTimeoutToTheFunction(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSubject(t, fixed())
		_, _, err := seawall.Hold(t.Context(), s.Pipeline, func(ctx context.Context, a *seawall.Attempt) (int, error) {
			deadline, _ := a.Deadline()
			time.Sleep(time.Until(deadline) + ms)
			assert.NoError(t, ctx.Err())
			return 0, fake.ErrDown
		}, seawall.OwnDeadline(), seawall.AtMostOnce())
		assert.ErrorIs(t, err, timeout.ErrExceeded)
		assert.EqualValues(t, 1, s.Snapshot().Attempts[policy.TimedOut])
		assert.Zero(t, s.inFlight())
	})
}

func TestOnlyTheFirstReleaseCounts(t *testing.T) {
	eachHold(t, fixed, func(t *testing.T, s *subject, hold holdFunc) {
		_, attempt, err := hold(t.Context(), s.Pipeline, held(fake.Script(fake.Succeed)))
		require.NoError(t, err)
		var wg sync.WaitGroup
		for range 10 {
			wg.Go(func() { attempt.Release(io.ErrUnexpectedEOF) })
		}
		wg.Wait()
		attempt.Release(nil)
		assert.Equal(t, 1, s.Snapshot().Breaker.Streak, "a cut stream is one failure")
	})
}

func TestWorkMayReleaseItselfBeforeHoldReturns(t *testing.T) {
	eachHold(t, fixed, func(t *testing.T, s *subject, hold holdFunc) {
		for range 100 {
			_, _, err := hold(t.Context(), s.Pipeline, func(_ context.Context, a *seawall.Attempt) (int, error) {
				go a.Release(nil)
				return 1, nil
			})
			require.NoError(t, err)
			synctest.Wait()
		}
	})
}

func TestCallerWhoLeavesHeldWorkIsNoFailure(t *testing.T) {
	eachHold(t, fixed, func(t *testing.T, s *subject, hold holdFunc) {
		s.run.Times(50, fake.After(5*ms, nil))
		ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
		defer cancel()
		_, attempt, err := hold(ctx, s.Pipeline, held(fake.Script(fake.After(5*ms, nil))))
		require.NoError(t, err)
		attempt.Release(fake.Hang(ctx))
		assert.Zero(t, s.Snapshot().Breaker.Streak)
	})
}

func TestTimeoutEndsAnUnansweredHoldWithOurCause(t *testing.T) {
	eachHold(t, unhedged, func(t *testing.T, s *subject, hold holdFunc) {
		start := time.Now()
		_, attempt, err := hold(t.Context(), s.Pipeline, held(fake.Script(func(ctx context.Context) error {
			<-ctx.Done()
			assert.Equal(t, timeout.ErrExceeded, context.Cause(ctx))
			return context.Cause(ctx)
		})))
		assert.ErrorIs(t, err, context.DeadlineExceeded)
		assert.Nil(t, attempt)
		assert.Equal(t, 3200*ms, time.Since(start))
	})
}

func TestAnsweredEndsTheTimeoutsAndSettlesAProbe(t *testing.T) {
	eachHold(t, unhedged, func(t *testing.T, s *subject, hold holdFunc) {
		s.Breaker().OpenFor(0, "test")
		_, attempt, err := hold(t.Context(), s.Pipeline, func(ctx context.Context, a *seawall.Attempt) (int, error) {
			a.Answered()
			assert.Equal(t, breaker.Closed, s.Breaker().State())
			return 1, fake.After(time.Hour, nil)(ctx)
		})
		require.NoError(t, err)
		attempt.Release(nil)
	})
}

func TestCancelEndsHeldWorkButReleasesNothing(t *testing.T) {
	eachHold(t, fixed, func(t *testing.T, s *subject, hold holdFunc) {
		var work context.Context
		_, attempt, err := hold(t.Context(), s.Pipeline, held(fake.Script(func(ctx context.Context) error { work = ctx; return nil })))
		require.NoError(t, err)
		attempt.Cancel(io.ErrNoProgress)
		assert.Equal(t, io.ErrNoProgress, context.Cause(work))
		assert.Equal(t, 1, s.inFlight())
		attempt.Release(context.Cause(work))
		assert.Equal(t, 1, s.Snapshot().Breaker.Streak)
	})
}

func TestKeptValueIsDiscardedOnlyForARetry(t *testing.T) {
	eachHold(t, fixed, func(t *testing.T, s *subject, hold holdFunc) {
		var discarded []int
		var work context.Context
		call := func() (int, *seawall.Attempt, error) {
			return hold(t.Context(), s.Pipeline, func(ctx context.Context, a *seawall.Attempt) (int, error) {
				work = ctx
				a.Keep()
				return a.Number(), fake.ErrDown
			}, seawall.Discard(func(n int) { discarded = append(discarded, n) }))
		}
		for i, reason := range []error{retry.ErrMaxAttempts, breaker.ErrOpen} {
			discarded = nil
			value, attempt, err := call()
			assert.ErrorIs(t, err, reason)
			assert.Equal(t, 3-i, value)
			assert.Equal(t, []int{1, 2}[:2-i], discarded)
			time.Sleep(10 * time.Second)
			assert.NoError(t, work.Err(), "the last value can still be read")
			attempt.Release(nil)
			assert.Error(t, work.Err())
		}
	})
}

func TestDiscardOfAnotherTypeIsRefusedBeforeTheCall(t *testing.T) {
	eachHold(t, fixed, func(t *testing.T, s *subject, hold holdFunc) {
		_, _, err := hold(t.Context(), s.Pipeline, held(fake.Script(fake.Panic)), seawall.Discard(func(string) {}))
		assert.ErrorContains(t, err, "Discard needs a func(int)")
	})
}

func TestCancelledLosersDoNotOpenTheBreaker(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSubject(t, fixed())
		for range 200 {
			_, err := seawall.DoHedged(t.Context(), s.Pipeline, fake.Script(fake.After(50*ms, nil)).Get)
			require.NoError(t, err)
			synctest.Wait()
		}
		got := s.Snapshot()
		assert.EqualValues(t, 200, got.Hedges)
		assert.EqualValues(t, 200, got.Attempts[policy.Canceled])
		assert.Zero(t, got.Breaker.Streak)
	})
}

func TestLoserIsCancelledAtOnceWhoseverItsDeadline(t *testing.T) {
	for _, entry := range []string{"DoHedged", "HoldHedged"} {
		for _, option := range []seawall.CallOption{{}, seawall.OwnDeadline()} {
			for _, callersTime := range []time.Duration{500 * ms, time.Hour} {
				synctest.Test(t, func(t *testing.T) {
					s, dependency := newSubject(t, fixed()), fake.Script(fake.Hang, fake.Succeed)
					ctx, cancel := context.WithTimeout(t.Context(), callersTime)
					defer cancel()
					require.NoError(t, entryPoints[entry](s.Pipeline, option)(ctx, dependency.Call))
					synctest.Wait()
					assert.EqualValues(t, 1, s.Snapshot().Attempts[policy.Canceled], entry)
					assert.Zero(t, s.inFlight())
				})
			}
		}
	}
}

func TestLoserThatReturnsAfterTheCallersDeadlineIsNoFailure(t *testing.T) {
	for _, entry := range []string{"DoHedged", "HoldHedged"} {
		synctest.Test(t, func(t *testing.T) {
			s, dependency := newSubject(t, fixed()), fake.Script(fake.Deaf(900*ms, context.Canceled), fake.Succeed)
			ctx, cancel := context.WithTimeout(t.Context(), 500*ms)
			defer cancel()
			require.NoError(t, entryPoints[entry](s.Pipeline)(ctx, dependency.Call))
			time.Sleep(time.Second)
			assert.EqualValues(t, 1, s.Snapshot().Attempts[policy.Canceled], entry)
			assert.Zero(t, s.Snapshot().Breaker.Streak, entry)
		})
	}
}

func TestHedgeDelayStartsWhenTheFirstAttemptIsAdmitted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cfg, start := fixed(), time.Now()
		cfg.Gates = []policy.Gate{newLedger(fake.Script(fake.After(100*ms, nil), fake.Succeed).Call)}
		winner, err := seawall.DoHedged(t.Context(), newSubject(t, cfg).Pipeline, fake.Script(fake.Hang, fake.Succeed).Get)
		require.NoError(t, err)
		assert.Equal(t, 2, winner)
		assert.Equal(t, 110*ms, time.Since(start))
	})
}

func TestLoserThatReleasesItselfIsNoFailure(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSubject(t, fixed())
		_, attempt, err := seawall.HoldHedged(t.Context(), s.Pipeline, func(ctx context.Context, a *seawall.Attempt) (n int, err error) {
			if a.Number() == 1 {
				err = fake.Hang(ctx)
				a.Release(err)
			}
			return n, err
		})
		require.NoError(t, err)
		attempt.Release(nil)
		synctest.Wait()
		assert.EqualValues(t, 1, s.Snapshot().Attempts[policy.Canceled])
	})
}

func TestLoserThatWaitsInAGateNeverRuns(t *testing.T) {
	for name, wait := range map[string]fake.Func{"it honours its context": fake.Hang, "it does not": fake.Deaf(100*ms, nil)} {
		synctest.Test(t, func(t *testing.T) {
			var asking atomic.Int32
			cfg, acquire, dependency := fixed(), fake.Script(fake.Succeed, wait), fake.Script(fake.After(50*ms, nil))
			gate := newLedger(func(ctx context.Context) error {
				asking.Add(1)
				defer asking.Add(-1)
				return acquire.Call(ctx)
			})
			cfg.Gates = []policy.Gate{gate}
			_, err := seawall.DoHedged(t.Context(), newSubject(t, cfg).Pipeline, dependency.Get)
			require.NoError(t, err)
			time.Sleep(200 * ms)
			assert.Equal(t, []int{2, 0, 1}, []int{acquire.Runs(), int(asking.Load()), dependency.Runs()}, name)
			assert.True(t, gate.isBalanced(), name)
		})
	}
}

func TestLoserHoldsItsPermitUntilItEndsAndIsThenDiscarded(t *testing.T) {
	for _, holds := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			s, dependency := newSubject(t, fixed()), fake.Script(fake.Deaf(time.Minute, nil), fake.Succeed)
			discarded := make(chan int, 2)
			discard := seawall.Discard(func(n int) { discarded <- n })
			var attempt *seawall.Attempt
			var winner int
			if holds {
				winner, attempt, _ = seawall.HoldHedged(t.Context(), s.Pipeline, held(dependency), discard)
			} else {
				winner, _ = seawall.DoHedged(t.Context(), s.Pipeline, dependency.Get, discard)
			}
			attempt.Release(nil)
			assert.Equal(t, []int{2, 1}, []int{winner, s.inFlight()})
			assert.Equal(t, 1, <-discarded)
			synctest.Wait()
			assert.Zero(t, s.inFlight())
		})
	}
}

func TestHedgesAndRetriesShareMaxAttemptsAndTheBudget(t *testing.T) {
	for _, c := range []struct{ maxAttempts, burst, runs int }{{3, 100, 3}, {4, 100, 4}, {100, 2, 4}} {
		synctest.Test(t, func(t *testing.T) {
			cfg := fixed()
			cfg.Retry.MaxAttempts, cfg.Retry.Budget.Burst = c.maxAttempts, c.burst
			dependency := fake.Script(fake.After(50*ms, fake.ErrDown))
			_, err := seawall.DoHedged(t.Context(), newSubject(t, cfg).Pipeline, dependency.Get)
			var failure *seawall.Error
			require.ErrorAs(t, err, &failure)
			assert.Equal(t, []int{c.runs, c.runs}, []int{dependency.Runs(), failure.Attempts})
		})
	}
}

func TestNothingIsHedgedUnaskedOrUnderStrain(t *testing.T) {
	for name, change := range map[string]func(*seawall.Config){
		"no Hedge":      func(cfg *seawall.Config) { cfg.Hedge = nil },
		"full bulkhead": func(cfg *seawall.Config) { cfg.Bulkhead = &bulkhead.Config{MaxConcurrent: 1, MaxQueue: 10} },
		"half-open":     func(cfg *seawall.Config) { cfg.Breaker.Probes = 5 },
		"Do":            func(*seawall.Config) {},
	} {
		synctest.Test(t, func(t *testing.T) {
			cfg, do := fixed(), seawall.DoHedged[int]
			change(&cfg)
			s, dependency := newSubject(t, cfg), fake.Script(fake.After(500*ms, nil))
			switch name {
			case "half-open":
				s.Breaker().OpenFor(0, "test")
			case "Do":
				do = seawall.Do[int]
			}
			_, err := do(t.Context(), s.Pipeline, dependency.Get)
			require.NoError(t, err)
			assert.Equal(t, 1, dependency.Runs(), name)
			assert.Zero(t, s.Snapshot().Hedges, name)
		})
	}
}

func TestAfterRunsOnceItsTimeHasComeUnlessReleased(t *testing.T) {
	for _, limits := range []*timeout.Config{nil, {Total: time.Second}} {
		synctest.Test(t, func(t *testing.T) {
			p, err := seawall.New("test", seawall.Config{Timeout: limits})
			require.NoError(t, err)
			ctx, attempt, err := seawall.Hold(t.Context(), p, func(ctx context.Context, _ *seawall.Attempt) (context.Context, error) { return ctx, nil })
			require.NoError(t, err)

			start, ran := time.Now(), make(chan time.Duration, 3)
			note := func() { ran <- time.Since(start) }
			steps.Of(attempt).After(time.Minute, wakeFunc(note))
			steps.Of(attempt).After(time.Hour, wakeFunc(note))
			assert.Equal(t, time.Hour, <-ran)
			require.NoError(t, ctx.Err())

			steps.Of(attempt).After(time.Minute, wakeFunc(note))
			attempt.Release(nil)
			steps.Of(attempt).After(time.Second, wakeFunc(note))
			time.Sleep(time.Hour)
			assert.Empty(t, ran)
		})
	}
}

type wakeFunc func()

func (f wakeFunc) Wake() { f() }
