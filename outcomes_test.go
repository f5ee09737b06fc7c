package seawall_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/breaker"
	"github.com/seawall-go/seawall/fallback"
	"github.com/seawall-go/seawall/internal/fake"
	"github.com/seawall-go/seawall/policy"
	"github.com/seawall-go/seawall/retry"
	"github.com/seawall-go/seawall/timeout"
)

// Each row starts from a streak of one, so that the streak afterwards tells a
// success (0) from a call that was ignored (1) and from failures.
var outcomeTable = map[string]struct {
	fn                  fake.Func
	cancelAfter, within time.Duration
	outcome             policy.Outcome
	runs, streak        int
	fallsBack           bool
	matches             error
}{
	"nil":         {fn: fake.Succeed, outcome: policy.Succeeded, runs: 1},
	"a late nil":  {fn: fake.Deaf(time.Hour, nil), within: time.Minute, outcome: policy.Succeeded, runs: 1},
	"permanent":   {fn: fake.Return(policy.Permanent(fake.ErrDown)), outcome: policy.Denied, runs: 1, matches: fake.ErrDown},
	"conflict":    {fn: fake.Return(policy.Conflict(fake.ErrDown)), outcome: policy.Conflicted, runs: 3, fallsBack: true, matches: fake.ErrDown},
	"ignore":      {fn: fake.Return(policy.Ignore(fake.ErrDown)), outcome: policy.Ignored, runs: 1, streak: 1, matches: fake.ErrDown},
	"any error":   {fn: fake.Fail, outcome: policy.Failed, runs: 3, streak: 4, fallsBack: true, matches: fake.ErrDown},
	"our timeout": {fn: fake.Hang, outcome: policy.TimedOut, runs: 3, streak: 4, fallsBack: true, matches: timeout.ErrExceeded},
	"no retry":    {fn: fake.Return(policy.NoRetry(fake.ErrDown)), outcome: policy.Failed, runs: 1, streak: 2, fallsBack: true, matches: fake.ErrDown},
	"retry after": {fn: fake.Return(policy.RetryAfter(fake.ErrDown, 6*time.Second)), outcome: policy.Failed, runs: 2, streak: 3, fallsBack: true, matches: fake.ErrDown},
	"shed":        {fn: fake.Return(policy.Shed(fake.ErrDown)), outcome: policy.Refused, runs: 1, streak: 1, fallsBack: true, matches: fake.ErrDown},
	"cancelled":   {fn: fake.Hang, cancelAfter: 500 * ms, outcome: policy.Canceled, runs: 1, streak: 1, matches: context.Canceled},
	"in a hurry":  {fn: fake.Hang, within: ms, outcome: policy.Expired, runs: 1, streak: 1, fallsBack: true, matches: context.DeadlineExceeded},
	"hung":        {fn: fake.Hang, within: 500 * ms, outcome: policy.Expired, runs: 1, streak: 2, fallsBack: true, matches: context.DeadlineExceeded},
}

func unhedged() seawall.Config {
	cfg := fixed()
	cfg.Hedge.Delay = 0 // Nothing is hedged before many calls were measured.
	return cfg
}

func callAs(run fake.Runner, cancelAfter, within time.Duration, fn fake.Func) error {
	switch {
	case cancelAfter > 0:
		return run.CancelAfter(cancelAfter, nil, fn)
	case within > 0:
		return run.Within(within, fn)
	}
	return run.Call(fn)
}

func TestOutcomeTableHoldsThroughEveryEntryPoint(t *testing.T) {
	for entry, through := range entryPoints {
		for name, row := range outcomeTable {
			t.Run(entry+"/"+name, func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					s, dependency := newSubject(t, unhedged()), fake.Script(row.fn)
					s.run.Times(1, fake.Return(policy.NoRetry(fake.ErrDown)))
					before := s.Snapshot().Calls[row.outcome]

					err := callAs(through(s.Pipeline), row.cancelAfter, row.within, dependency.Call)
					require.ErrorIs(t, err, row.matches)
					assert.Equal(t, row.runs, dependency.Runs())
					assert.Equal(t, row.streak, s.Snapshot().Breaker.Streak)
					assert.Equal(t, before+1, s.Snapshot().Calls[row.outcome])
					assert.Equal(t, row.outcome == policy.Refused, policy.IsShed(err))
					assert.Equal(t, row.outcome == policy.Canceled, errors.Is(err, context.Canceled))
					assert.Zero(t, s.inFlight())
					if err != nil {
						var failure *seawall.Error
						require.ErrorAs(t, err, &failure)
						assert.Equal(t, []any{"billing", row.runs, true}, []any{failure.Pipeline, failure.Attempts, failure.MaybeSent})
					}
				})
			})
		}
	}
}

func TestOutcomeTableSaysWhenAFallbackAnswers(t *testing.T) {
	for name, row := range outcomeTable {
		synctest.Test(t, func(t *testing.T) {
			s := newSubject(t, fixed())
			var res fallback.Result[int]
			_ = callAs(func(ctx context.Context, fn fake.Func) (err error) {
				res, err = seawall.DoOr(ctx, s.Pipeline, fake.Script(fn).Get, fallback.Value(-1))
				return err
			}, row.cancelAfter, row.within, row.fn)
			assert.Equal(t, row.fallsBack, res.Degraded, name)
			assert.Equal(t, row.fallsBack, errors.Is(res.Cause, row.matches) && res.Value == -1, name)
			assert.Equal(t, row.fallsBack, s.Snapshot().Degraded == 1, name)
		})
	}
}

func TestPanicIsAFailureThatReleasesPermitsAndReachesTheCaller(t *testing.T) {
	for entry, through := range entryPoints {
		s, dependency := newSubject(t, unhedged()), fake.Script(fake.Panic)
		func() {
			defer func() { assert.ErrorIs(t, recover().(error), fake.ErrDown, entry) }()
			_ = through(s.Pipeline).Call(dependency.Call)
		}()
		assert.Equal(t, []int{1, 1, 0}, []int{dependency.Runs(), s.Snapshot().Breaker.Streak, s.inFlight()}, entry)
	}
}

func TestClassifyMarksErrorsForEveryPolicy(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		notFound := errors.New("no rows")
		cfg := fixed()
		cfg.Classify = func(err error) error {
			if errors.Is(err, notFound) {
				return policy.Permanent(err)
			}
			return nil
		}
		s := newSubject(t, cfg)
		dependency := fake.Script(fake.Fail, fake.Return(notFound))
		_, err := seawall.DoOr(t.Context(), s.Pipeline, dependency.Get, fallback.Value(-1))
		assert.ErrorIs(t, err, notFound)
		assert.Equal(t, 2, dependency.Runs(), "nil from Classify leaves a failure a failure")
		assert.Zero(t, s.Snapshot().Breaker.Streak)
	})
}

func TestPanicInClassifyLosesNoPermit(t *testing.T) {
	for entry, through := range entryPoints {
		cfg := unhedged()
		cfg.Classify = func(err error) error { panic(err) }
		s := newSubject(t, cfg)
		assert.Panics(t, func() { _ = through(s.Pipeline).Call(fake.Fail) }, entry)
		assert.Zero(t, s.inFlight(), entry)
	}
}

func TestValueIsZeroBesideAnError(t *testing.T) {
	s := newSubject(t, seawall.Config{})
	for _, do := range []doFunc{seawall.Do[int], seawall.DoHedged[int]} {
		value, err := do(t.Context(), s.Pipeline, fake.Script(fake.Fail).Get)
		assert.EqualError(t, err, `seawall "billing": attempt 1: connection reset`)
		assert.Zero(t, value)
	}
}

func TestAtMostOnceIsRepeatedOnlyWhileUnsent(t *testing.T) {
	unsent := fake.Return(policy.Unsent(fake.ErrDown))
	for entry, through := range entryPoints {
		for _, c := range []struct {
			steps     []fake.Func
			runs      int
			maybeSent bool
		}{
			{[]fake.Func{fake.Fail}, 1, true},
			{[]fake.Func{fake.Hang}, 1, true},
			{[]fake.Func{fake.Return(policy.RetryAfter(fake.ErrDown, ms))}, 1, true},
			{[]fake.Func{unsent, fake.Hang}, 2, true},
			{[]fake.Func{unsent}, 3, false},
		} {
			synctest.Test(t, func(t *testing.T) {
				dependency := fake.Script(c.steps...)
				err := through(newSubject(t, fixed()).Pipeline, seawall.AtMostOnce()).Call(dependency.Call)
				var failure *seawall.Error
				require.ErrorAs(t, err, &failure)
				assert.Equal(t, c.runs, dependency.Runs(), entry)
				assert.Equal(t, c.maybeSent, failure.MaybeSent, entry)
				assert.Equal(t, c.maybeSent, policy.Judge(t.Context(), err).NoRetry, entry)
			})
		}
	}
}

func TestAtMostOnceInsideAnotherPipelineRunsOnce(t *testing.T) {
	// The outer Pipeline's attempt timeout ends the second before the inner's does.
	for _, step := range []fake.Func{fake.Fail, fake.Hang} {
		synctest.Test(t, func(t *testing.T) {
			outer, inner, dependency := newSubject(t, fixed()), newSubject(t, seawall.Defaults()), fake.Script(step)
			require.Error(t, outer.run.Call(func(ctx context.Context) error { return inner.Run(ctx, dependency.Call, seawall.AtMostOnce()) }))
			assert.Equal(t, 1, dependency.Runs())
		})
	}
}

func TestRefusalTravelsUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		outer, inner := newSubject(t, fixed()), newSubject(t, fixed())
		inner.Breaker().ForceOpen()
		nested := fake.Script(func(ctx context.Context) error { return inner.Run(ctx, fake.Panic) })
		watch := policy.WatchShed(t.Context())
		for range 10 {
			require.ErrorIs(t, outer.Run(watch, nested.Call), breaker.ErrOpen)
		}
		assert.Equal(t, 10, nested.Runs())
		assert.Zero(t, outer.Snapshot().Breaker.Streak)
		assert.True(t, watch.Seen())

		watch = policy.WatchShed(t.Context())
		_, err := seawall.DoOr(watch, inner.Pipeline, nested.Get, fallback.Value(0))
		require.NoError(t, err)
		assert.False(t, watch.Seen(), "a fallback answered it")
	})
}

// An errgroup cancels with its first error as the cause, and net/http returns that cause.
func returnsTheCause(ctx context.Context) error {
	<-ctx.Done()
	return fmt.Errorf("get: %w", context.Cause(ctx))
}

func TestMarksOnTheCauseOfACancellationBelongToAnotherCall(t *testing.T) {
	for name, enter := range entryPoints {
		for _, mark := range []func(error) error{policy.Permanent, policy.Unsent, policy.Shed} {
			synctest.Test(t, func(t *testing.T) {
				s := newSubject(t, fixed())
				s.Breaker().OpenFor(0, "to probe")
				err := enter(s.Pipeline, seawall.AtMostOnce()).CancelAfter(ms, mark(fake.ErrDown), returnsTheCause)
				failed, _ := errors.AsType[*seawall.Error](err)
				assert.True(t, failed.MaybeSent, name)
				assert.EqualValues(t, 1, s.Snapshot().Calls[policy.Canceled], name)
				assert.Equal(t, breaker.HalfOpen, s.Breaker().State(), name)
			})
		}
	}
}

func TestAnotherCallsDenialForgetsNoCachedValue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSubject(t, fixed())
		cache, err := fallback.NewCache[string, int](fallback.CacheConfig{})
		require.NoError(t, err)
		cached := fake.Runner(func(ctx context.Context, fn fake.Func) error {
			_, err := seawall.DoOr(ctx, s.Pipeline, fake.Script(fn).Get, cache.For("k"))
			return err
		})
		require.NoError(t, cached.Call(fake.Succeed))
		notFound := policy.Permanent(errors.New("no such user"))
		for _, fn := range []fake.Func{fake.Hang, returnsTheCause} {
			require.ErrorIs(t, cached.CancelAfter(ms, notFound, fn), notFound)
			assert.Equal(t, 1, cache.Len())
		}

		forbidden := policy.Permanent(errors.New("forbidden"))
		require.ErrorIs(t, cached.CancelAfter(ms, notFound, fake.Deaf(2*ms, forbidden)), forbidden)
		assert.Zero(t, cache.Len(), "its own denial still counts")
	})
}

func TestCallWithAFallbackAndAnEndedContextFailsLikeAnyOther(t *testing.T) {
	s, get := newSubject(t, fixed()), fake.Script(fake.Panic).Get
	cancelled, cancel := context.WithCancelCause(t.Context())
	cancel(&seawall.Error{Pipeline: "another", MaybeSent: true, Err: fake.ErrDown})
	_, err := seawall.DoOr(cancelled, s.Pipeline, get, fallback.Value(1))
	failed, _ := errors.AsType[*seawall.Error](err)
	assert.Equal(t, "billing", failed.Pipeline)
	assert.False(t, failed.MaybeSent)

	expired, stop := context.WithTimeout(t.Context(), -1)
	defer stop()
	res, err := seawall.DoOr(expired, s.Pipeline, get, fallback.Value(1))
	require.NoError(t, err)
	assert.ErrorAs(t, res.Cause, &failed)
	assert.Equal(t, []string{"failure", "failure", "fallback"}, s.events.Names())
}

func TestHeavyContentionNeitherOpensTheBreakerNorStarvesOnTheBudget(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cfg := fixed()
		cfg.Retry.MaxAttempts, cfg.Retry.Budget = 10, retry.Budget{Burst: 1, Ratio: 0.001}
		s := newSubject(t, cfg)
		alone, err := retry.New(*cfg.Retry)
		require.NoError(t, err)
		nineConflicts := append(slices.Repeat([]fake.Func{fake.Return(policy.Conflict(fake.ErrDown))}, 9), fake.Succeed)
		for range 50 {
			require.NoError(t, s.run.Call(fake.Script(nineConflicts...).Call))
			require.NoError(t, alone.Run(t.Context(), fake.Script(nineConflicts...).Call))
		}
		assert.Zero(t, s.Snapshot().Breaker.Trips)
		assert.EqualValues(t, 450, s.Snapshot().Attempts[policy.Conflicted])
	})
}

func TestHedgeThatConflictsDoesNotBeatTheAttemptThatWins(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, dependency := newSubject(t, fixed()), fake.Script(fake.After(50*ms, nil), fake.Return(policy.Conflict(fake.ErrDown)))
		winner, err := seawall.DoHedged(t.Context(), s.Pipeline, dependency.Get)
		require.NoError(t, err)
		assert.Equal(t, 1, winner)
	})
}

func TestIgnoredProbeChangesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSubject(t, fixed())
		s.run.Times(2, fake.Fail)
		time.Sleep(time.Minute)
		tokens := s.Snapshot().Retry.Tokens
		require.ErrorIs(t, s.run.Call(fake.Return(policy.Ignore(fake.ErrDown))), fake.ErrDown)
		assert.Equal(t, breaker.HalfOpen, s.Breaker().State())
		assert.InDelta(t, tokens, s.Snapshot().Retry.Tokens, 0)
		require.NoError(t, s.run.Call(fake.Succeed), "the next call is the probe")
		assert.Equal(t, breaker.Closed, s.Breaker().State())
	})
}

func TestFallbackKeepsBackTheShedMarkOfAnotherPipeline(t *testing.T) {
	outer, err := seawall.New("outer", seawall.Defaults())
	require.NoError(t, err)
	off, err := seawall.New("off", seawall.Defaults())
	require.NoError(t, err)
	off.Disable("for the test")
	refused := func(ctx context.Context) (int, error) {
		return 0, fmt.Errorf("wrapped: %w", off.Run(ctx, func(context.Context) error { return nil }))
	}
	noAnswer := fallback.Func(func(_ context.Context, cause error) (int, error) { return 0, cause })
	unanswered := func(ctx context.Context) (int, error) {
		result, err := seawall.DoOr(ctx, outer, refused, noAnswer)
		return result.Value, err
	}

	for _, fn := range []func(context.Context) (int, error){refused, unanswered} {
		watch := policy.WatchShed(t.Context())
		answer := func() {
			_, err := seawall.DoOr(watch, outer, fn, fallback.Value(1))
			require.NoError(t, err)
		}
		for range 100 {
			answer()
		}
		assert.False(t, watch.Seen())

		for range 100 {
			_, _ = fn(watch)
			answer()
			assert.True(t, watch.Seen(), "no fallback answered the other call")
		}
	}
}
