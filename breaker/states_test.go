package breaker_test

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
	"github.com/seawall-go/seawall/internal/fake"
	"github.com/seawall-go/seawall/policy"
)

const openFor = 10 * time.Second

var fiveInARow = breaker.Config{ConsecutiveFailures: 5, OpenFor: openFor, Probes: 1}

// A subject is a breaker, alone or in a Pipeline.
type subject struct {
	*breaker.Breaker
	run    fake.Runner
	update func(breaker.Config) error
	events fake.Events
	hook   policy.Observer
}

func (s *subject) observe(ctx context.Context, e policy.Event) {
	s.events.Observe(ctx, e)
	if s.hook != nil {
		s.hook(ctx, e)
	}
}

func (s *subject) changes() []string {
	return s.events.Names(policy.EventOpened, policy.EventHalfOpened, policy.EventClosed)
}

func (s *subject) openAndWait() {
	s.run.Times(5, fake.Fail)
	time.Sleep(openFor)
}

func aloneAndInAPipeline(t *testing.T, cfg breaker.Config, test func(*testing.T, *subject)) {
	t.Run("alone", func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			b, err := breaker.New(breaker.Config{})
			require.NoError(t, err)
			s := &subject{Breaker: b, run: b.Run}
			s.update = func(cfg breaker.Config) error {
				cfg.Name, cfg.Observer = "billing", s.observe
				return b.Update(cfg)
			}
			require.NoError(t, s.update(cfg))
			test(t, s)
		})
	})
	t.Run("pipeline", func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			s := new(subject)
			p, err := seawall.New("billing", seawall.Config{Breaker: &cfg, Observer: s.observe})
			require.NoError(t, err)
			s.Breaker = p.Breaker()
			s.run = func(ctx context.Context, fn fake.Func) error { return p.Run(ctx, fn) }
			s.update = func(cfg breaker.Config) error { return p.Update(seawall.Config{Breaker: &cfg, Observer: s.observe}) }
			test(t, s)
		})
	})
}

func TestExplicitSettingsMeanExactlyWhatTheySay(t *testing.T) {
	aloneAndInAPipeline(t, fiveInARow, func(t *testing.T, s *subject) {
		s.run.Times(4, fake.Fail)
		s.run.Times(1, fake.Succeed)
		s.run.Times(4, fake.Fail)
		require.Equal(t, breaker.Closed, s.State())
		require.ErrorIs(t, s.run.Call(fake.Fail), fake.ErrDown)

		time.Sleep(openFor - 1)
		assert.Zero(t, s.run.Times(1000, fake.Succeed), "traffic brings no probe forward")
		time.Sleep(time.Nanosecond)
		require.NoError(t, s.run.Call(fake.Succeed))
		assert.Equal(t, []string{"opened", "half_opened", "closed"}, s.changes())
	})
}

func TestRefusalSaysWhichBreakerSinceWhenAndTheNextProbe(t *testing.T) {
	aloneAndInAPipeline(t, fiveInARow, func(t *testing.T, s *subject) {
		opened := time.Now()
		s.openAndWait()
		s.run.Times(1, fake.Fail)

		err := s.run.Call(fake.Succeed)
		var refusal *breaker.OpenError
		require.ErrorAs(t, err, &refusal)
		assert.ErrorIs(t, err, breaker.ErrOpen)
		assert.True(t, policy.IsShed(err))
		assert.ErrorContains(t, err, `breaker "billing" is open since`)
		assert.WithinDuration(t, opened, refusal.Since, 0)
		assert.WithinDuration(t, opened.Add(2*openFor), refusal.NextProbe, 0)
		assert.EqualValues(t, 1, s.Snapshot().Trips)
	})
}

func TestOneOfAHundredCallersProbes(t *testing.T) {
	aloneAndInAPipeline(t, fiveInARow, func(t *testing.T, s *subject) {
		s.openAndWait()
		dependency := fake.Script(fake.After(time.Second, nil))
		var wg sync.WaitGroup
		for range 100 {
			wg.Go(func() {
				if err := s.run.Call(dependency.Call); err != nil {
					assert.ErrorIs(t, err, breaker.ErrOpen)
				}
			})
		}
		wg.Wait()
		assert.Equal(t, 1, dependency.Runs())
		assert.Equal(t, breaker.Closed, s.State())
	})
}

func TestCancelledOrShedProbeFreesItsSlotAndClosesNothing(t *testing.T) {
	aloneAndInAPipeline(t, fiveInARow, func(t *testing.T, s *subject) {
		s.openAndWait()
		require.ErrorIs(t, s.run.CancelAfter(time.Second, nil, fake.Hang), context.Canceled)
		require.ErrorIs(t, s.run.Call(fake.Return(policy.Shed(fake.ErrDown))), fake.ErrDown)
		assert.Equal(t, breaker.HalfOpen, s.State())
		require.NoError(t, s.run.Call(fake.Succeed))
	})
}

func TestPanickingProbeOpensTheBreakerAgain(t *testing.T) {
	aloneAndInAPipeline(t, fiveInARow, func(t *testing.T, s *subject) {
		s.openAndWait()
		assert.PanicsWithValue(t, fake.ErrDown, func() { _ = s.run.Call(fake.Panic) })
		assert.Equal(t, breaker.Open, s.State())
		time.Sleep(openFor)
		require.NoError(t, s.run.Call(fake.Succeed))
	})
}

func TestProbeThatNeverReturnsExpires(t *testing.T) {
	aloneAndInAPipeline(t, fiveInARow, func(t *testing.T, s *subject) {
		s.openAndWait()
		s.run.Go(t.Context(), fake.Hang)
		time.Sleep(30 * time.Second)
		assert.Equal(t, breaker.HalfOpen, s.State())
		time.Sleep(time.Second)
		assert.Equal(t, breaker.Open, s.State())
		time.Sleep(openFor)
		require.NoError(t, s.run.Call(fake.Succeed))
	})
}

func TestBreakerClosesForADependencyWhoseCallsTakeMinutes(t *testing.T) {
	aloneAndInAPipeline(t, fiveInARow, func(t *testing.T, s *subject) {
		s.openAndWait()
		for range 5 {
			s.run.Times(1, fake.After(3*time.Minute, nil))
			time.Sleep(openFor)
		}
		require.Equal(t, breaker.Closed, s.State())

		s.openAndWait()
		s.run.Go(t.Context(), fake.Hang)
		time.Sleep(31 * time.Second)
		assert.Equal(t, breaker.Open, s.State(), "the next outage starts from the default again")
	})
}

func TestCallAdmittedWhileClosedChangesNothingWhenHalfOpen(t *testing.T) {
	for _, late := range []error{nil, fake.ErrDown} {
		aloneAndInAPipeline(t, fiveInARow, func(t *testing.T, s *subject) {
			done := s.run.Go(t.Context(), fake.After(openFor+time.Second, late))
			synctest.Wait()
			s.openAndWait()
			s.run.Go(t.Context(), fake.Hang)
			require.ErrorIs(t, <-done, late)
			assert.Equal(t, []string{"opened", "half_opened"}, s.changes())
			assert.ErrorIs(t, s.run.Call(fake.Succeed), breaker.ErrOpen, "the probe still has the slot")
		})
	}
}

func TestCallsThatFailAfterTheTripMakeNoSecondEvent(t *testing.T) {
	aloneAndInAPipeline(t, fiveInARow, func(t *testing.T, s *subject) {
		for range 10 {
			s.run.Go(t.Context(), fake.After(time.Second, fake.ErrDown))
		}
		synctest.Wait()
		s.run.Times(5, fake.Fail)
		opened := s.Snapshot()
		time.Sleep(2 * time.Second)
		assert.Equal(t, []string{"opened"}, s.changes())
		assert.Equal(t, opened.NextProbe, s.Snapshot().NextProbe, "nor do they put off the probe")
	})
}

func TestRacingChangesReachAnObserverThatReadsTheStateInOrder(t *testing.T) {
	aloneAndInAPipeline(t, fiveInARow, func(t *testing.T, s *subject) {
		s.hook = func(context.Context, policy.Event) { s.Snapshot() }
		var wg sync.WaitGroup
		for range 4 {
			wg.Go(func() {
				for range 100 {
					s.run.Times(5, fake.Fail)
					s.Reset()
				}
			})
		}
		wg.Wait()
		changes := s.changes()
		require.Len(t, changes, 2*int(s.Snapshot().Trips))
		for i, change := range changes {
			require.Equal(t, []string{"opened", "closed"}[i%2], change)
		}
	})
}

func TestChangeDoesNotOvertakeOneThatASlowObserverIsHearing(t *testing.T) {
	aloneAndInAPipeline(t, fiveInARow, func(t *testing.T, s *subject) {
		s.hook = func(_ context.Context, e policy.Event) {
			if e.Kind == policy.EventOpened {
				time.Sleep(time.Second)
			}
		}
		go s.ForceOpen()
		synctest.Wait()
		s.Reset()
		assert.Equal(t, []string{"opened"}, s.changes())
		time.Sleep(2 * time.Second)
		assert.Equal(t, []string{"opened", "closed"}, s.changes())
	})
}

func TestObserverMayChangeTheBreaker(t *testing.T) {
	aloneAndInAPipeline(t, fiveInARow, func(t *testing.T, s *subject) {
		s.hook = func(_ context.Context, e policy.Event) {
			if e.Kind == policy.EventOpened {
				s.Reset()
			}
		}
		s.run.Times(5, fake.Fail)
		assert.Equal(t, []string{"opened", "closed"}, s.changes())
	})
}

func TestCancelledCallsAreNeitherSuccessNorFailure(t *testing.T) {
	aloneAndInAPipeline(t, fiveInARow, func(t *testing.T, s *subject) {
		s.run.Times(4, fake.Fail)
		for range 20 {
			require.ErrorIs(t, s.run.CancelAfter(time.Second, nil, fake.Hang), context.Canceled)
		}
		assert.Equal(t, 4, s.Snapshot().Streak)
	})
}

func TestProbesAnsweredNotFoundCloseTheBreaker(t *testing.T) {
	cfg := fiveInARow
	cfg.Probes = 3
	aloneAndInAPipeline(t, cfg, func(t *testing.T, s *subject) {
		s.openAndWait()
		s.run.Times(2, fake.Return(policy.Permanent(fake.ErrDown)))
		assert.Equal(t, breaker.HalfOpen, s.State())
		s.run.Times(1, fake.Succeed)
		assert.Equal(t, breaker.Closed, s.State())
	})
}

func TestHangOpensTheBreakerThroughTheCallersDeadlines(t *testing.T) {
	for _, healthyCalls := range []int{0, 100} {
		aloneAndInAPipeline(t, fiveInARow, func(t *testing.T, s *subject) {
			s.run.Times(healthyCalls, fake.After(50*time.Millisecond, nil))
			for range 5 {
				require.ErrorIs(t, s.run.Within(200*time.Millisecond, fake.Hang), context.DeadlineExceeded)
			}
			assert.Equal(t, breaker.Open, s.State())
		})
	}
}

func TestCallersInAHurryDoNotOpenTheBreaker(t *testing.T) {
	aloneAndInAPipeline(t, fiveInARow, func(t *testing.T, s *subject) {
		healthy := fake.After(50*time.Millisecond, nil)
		for _, left := range []time.Duration{time.Millisecond, 45 * time.Millisecond} {
			for range 20 {
				require.ErrorIs(t, s.run.Within(left, healthy), context.DeadlineExceeded)
			}
			require.Equal(t, 100, s.run.Times(100, healthy))
		}
		assert.Empty(t, s.changes())
	})
}

func TestForcedOpenLastsUntilReset(t *testing.T) {
	aloneAndInAPipeline(t, fiveInARow, func(t *testing.T, s *subject) {
		s.ForceOpen()
		for _, cfg := range []breaker.Config{fiveInARow, {ObserveOnly: true}, {Disabled: true}} {
			require.NoError(t, s.update(cfg))
			s.OpenFor(time.Second, "elsewhere")
			time.Sleep(24 * time.Hour)
			assert.ErrorIs(t, s.run.Call(fake.Succeed), breaker.ErrOpen)
			assert.Equal(t, breaker.ForcedOpen, s.State())
		}
		s.Reset()
		assert.NoError(t, s.run.Call(fake.Succeed))
	})
}

func TestObserveOnlyChangesStateAndRefusesNothing(t *testing.T) {
	cfg := fiveInARow
	cfg.ObserveOnly = true
	aloneAndInAPipeline(t, cfg, func(t *testing.T, s *subject) {
		s.run.Times(5, fake.Fail)
		assert.Equal(t, 10, s.run.Times(10, fake.Succeed))
		assert.Equal(t, breaker.Open, s.State())
		time.Sleep(openFor)
		s.run.Times(1, fake.Succeed)
		assert.Equal(t, []string{"opened", "half_opened", "closed"}, s.changes())
	})
}

func TestDisablingAnOpenBreakerLetsEveryCallThrough(t *testing.T) {
	aloneAndInAPipeline(t, fiveInARow, func(t *testing.T, s *subject) {
		s.run.Times(5, fake.Fail)
		require.NoError(t, s.update(breaker.Config{Disabled: true}))
		dependency := fake.Script(fake.Fail)
		s.run.Times(100, dependency.Call)
		assert.Equal(t, 100, dependency.Runs())
		assert.Equal(t, []string{"opened", "closed"}, s.changes())
	})
}

func TestWindowOfTimeForgetsOldFailures(t *testing.T) {
	aloneAndInAPipeline(t, breaker.Config{FailureRate: 0.5, Window: time.Minute, MinCalls: 10}, func(t *testing.T, s *subject) {
		s.run.Times(9, fake.Fail)
		time.Sleep(53 * time.Second)
		assert.Equal(t, 9, s.Snapshot().Failures)
		time.Sleep(7 * time.Second)
		s.run.Times(6, fake.Succeed)
		s.run.Times(5, fake.Fail)
		assert.Equal(t, breaker.Closed, s.State())
		s.run.Times(1, fake.Fail)
		assert.Equal(t, "6 of 12 calls failed", s.events.Of(policy.EventOpened)[0].Reason)
	})
}

func TestSlowSuccessesOpenTheBreaker(t *testing.T) {
	aloneAndInAPipeline(t, breaker.Config{SlowCall: time.Second, WindowCalls: 10}, func(t *testing.T, s *subject) {
		s.run.Times(100, fake.After(time.Second, nil))
		assert.Equal(t, 5, s.run.Times(6, fake.After(2*time.Second, nil)))
		assert.Equal(t, "5 of 10 calls were slow", s.events.Of(policy.EventOpened)[0].Reason)
	})
}

func TestFiftyCallsShareABreakerConcurrently(t *testing.T) {
	aloneAndInAPipeline(t, fiveInARow, func(t *testing.T, s *subject) {
		start := time.Now()
		var wg sync.WaitGroup
		for range 50 {
			wg.Go(func() { assert.NoError(t, s.run.Call(fake.After(time.Second, nil))) })
		}
		wg.Wait()
		assert.Equal(t, time.Second, time.Since(start))
	})
}
