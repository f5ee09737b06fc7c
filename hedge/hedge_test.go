package hedge_test

import (
	"context"
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/hedge"
	"github.com/seawall-go/seawall/internal/fake"
	"github.com/seawall-go/seawall/policy"
)

const ms = time.Millisecond

var after10ms = hedge.Config{Delay: 10 * ms}

// A reply is the value of one attempt.
type reply struct {
	attempt int
	closed  *atomic.Int64
}

func (r reply) Close() error {
	r.closed.Add(1)
	return nil
}

// A subject is a Hedger, alone or in a Pipeline.
type subject struct {
	do     func(context.Context, func(context.Context) (reply, error)) (reply, error)
	events fake.Events
	closed atomic.Int64
}

// winner returns the number of the attempt whose value the caller got.
func (s *subject) winner(ctx context.Context, dependency *fake.Dependency) (int, error) {
	r, err := s.do(ctx, func(ctx context.Context) (reply, error) {
		n, err := dependency.Get(ctx)
		return reply{n, &s.closed}, err
	})
	return r.attempt, err
}

func aloneAndInAPipeline(t *testing.T, cfg hedge.Config, test func(*testing.T, *subject)) {
	alone, piped := new(subject), new(subject)
	p, err := seawall.New("prices", seawall.Config{Hedge: &cfg, Observer: piped.events.Observe})
	require.NoError(t, err)
	cfg.Observer = alone.events.Observe
	h, err := hedge.New(cfg)
	require.NoError(t, err)
	type fetch = func(context.Context) (reply, error)
	alone.do = func(ctx context.Context, fn fetch) (reply, error) { return hedge.Do(ctx, h, fn) }
	piped.do = func(ctx context.Context, fn fetch) (reply, error) { return seawall.DoHedged(ctx, p, fn) }
	for name, s := range map[string]*subject{"alone": alone, "pipeline": piped} {
		t.Run(name, func(t *testing.T) { synctest.Test(t, func(t *testing.T) { test(t, s) }) })
	}
}

func TestWhichAttemptWinsAndWhen(t *testing.T) {
	slow := fake.After(time.Second, nil)
	for name, c := range map[string]struct {
		steps        []fake.Func
		winner, runs int
		took         time.Duration
	}{
		"a prompt answer is not hedged":  {[]fake.Func{fake.After(9*ms, nil)}, 1, 1, 9 * ms},
		"a prompt failure is not hedged": {[]fake.Func{fake.Fail}, 0, 1, 0},
		"the hedge answers":              {[]fake.Func{fake.Hang, fake.After(ms, nil)}, 2, 2, 11 * ms},
		"the second hedge answers":       {[]fake.Func{fake.Hang, fake.Hang, fake.Succeed}, 3, 3, 20 * ms},
		"hedges fail fast":               {[]fake.Func{slow, fake.Fail}, 1, 3, time.Second},
		"no is an answer":                {[]fake.Func{slow, fake.Return(policy.Permanent(fake.ErrDown))}, 0, 2, 10 * ms},
		"all fail":                       {[]fake.Func{fake.After(time.Second, fake.ErrDown)}, 0, 3, 1020 * ms},
		"none follows a refusal":         {[]fake.Func{slow, fake.Return(policy.Shed(fake.ErrDown))}, 1, 2, time.Second},
		"none follows NoRetry":           {[]fake.Func{slow, fake.Return(policy.NoRetry(fake.ErrDown))}, 1, 2, time.Second},
		"none follows RetryAfter":        {[]fake.Func{slow, fake.Return(policy.RetryAfter(fake.ErrDown, time.Minute))}, 1, 2, time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			aloneAndInAPipeline(t, hedge.Config{Delay: 10 * ms, MaxHedges: 2}, func(t *testing.T, s *subject) {
				start, dependency := time.Now(), fake.Script(c.steps...)
				winner, err := s.winner(context.Background(), dependency)
				if c.winner == 0 {
					assert.ErrorIs(t, err, fake.ErrDown)
				} else {
					assert.NoError(t, err)
				}
				assert.Equal(t, c.winner, winner)
				assert.Equal(t, c.runs, dependency.Runs())
				assert.Equal(t, c.took, time.Since(start))
				assert.Len(t, s.events.Of(policy.EventHedge), c.runs-1)
			})
		})
	}
}

func TestStrictestFailureIsTheOneReturned(t *testing.T) {
	aloneAndInAPipeline(t, after10ms, func(t *testing.T, s *subject) {
		for _, strict := range []error{policy.NoRetry(fake.ErrDown), policy.Shed(fake.ErrDown), policy.RetryAfter(fake.ErrDown, time.Minute)} {
			_, err := s.winner(t.Context(), fake.Script(fake.After(time.Second, fake.ErrDown), fake.Return(strict)))
			assert.Equal(t, policy.Judge(t.Context(), strict), policy.Judge(t.Context(), err))
		}
	})
}

func TestUnsentHedgeDoesNotSpeakForTheOtherAttempt(t *testing.T) {
	aloneAndInAPipeline(t, after10ms, func(t *testing.T, s *subject) {
		_, err := s.winner(t.Context(), fake.Script(fake.After(15*ms, fake.ErrDown), fake.After(time.Second, policy.Unsent(fake.ErrDown))))
		require.Error(t, err)
		assert.False(t, policy.Judge(t.Context(), err).Unsent)
	})
}

func TestEmptyBudgetSkipsTheHedgeAndTheAttemptGoesOn(t *testing.T) {
	aloneAndInAPipeline(t, after10ms, func(t *testing.T, s *subject) {
		for range 50 {
			_, err := s.winner(t.Context(), fake.Script(fake.After(time.Second, fake.ErrDown)))
			require.ErrorIs(t, err, fake.ErrDown)
		}
		winner, err := s.winner(t.Context(), fake.Script(fake.After(time.Second, nil), fake.Succeed))
		require.NoError(t, err)
		assert.Equal(t, 1, winner)
		assert.Len(t, s.events.Of(policy.EventHedge), 20)
	})
}

func TestLateLosersValueIsClosedAndTheWinnersIsNot(t *testing.T) {
	aloneAndInAPipeline(t, after10ms, func(t *testing.T, s *subject) {
		_, err := s.winner(t.Context(), fake.Script(fake.Deaf(time.Second, nil), fake.Succeed))
		require.NoError(t, err)
		assert.Zero(t, s.closed.Load())
		time.Sleep(time.Minute)
		assert.EqualValues(t, 1, s.closed.Load())

		_, err = s.winner(t.Context(), fake.Script(fake.After(10*ms+time.Second, nil), fake.Deaf(time.Second, fake.ErrDown)))
		require.NoError(t, err)
		synctest.Wait()
		assert.EqualValues(t, 1, s.closed.Load(), "a value beside an error is not touched")
	})
}

func TestCancellingEndsEveryAttempt(t *testing.T) {
	aloneAndInAPipeline(t, after10ms, func(t *testing.T, s *subject) {
		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(time.Second, cancel)
		_, err := s.winner(ctx, fake.Script(fake.Hang))
		assert.ErrorIs(t, err, context.Canceled)
	})
}

func TestPanicReachesTheCallerWithItsStack(t *testing.T) {
	aloneAndInAPipeline(t, after10ms, func(t *testing.T, s *subject) {
		defer func() {
			caught, ok := recover().(*policy.PanicError)
			require.True(t, ok)
			assert.ErrorIs(t, caught, fake.ErrDown)
			assert.Contains(t, string(caught.Stack), "fake.Panic")
		}()
		_, _ = s.winner(context.Background(), fake.Script(fake.Hang, fake.Panic))
	})
}

func TestLatePanicGoesToTheObserver(t *testing.T) {
	aloneAndInAPipeline(t, after10ms, func(t *testing.T, s *subject) {
		late := func(ctx context.Context) error { <-ctx.Done(); return fake.Panic(ctx) }
		_, err := s.winner(t.Context(), fake.Script(late, fake.Succeed))
		require.NoError(t, err)
		synctest.Wait()
		panics := s.events.Of(policy.EventPanic)
		require.Len(t, panics, 1)
		assert.ErrorContains(t, panics[0].Err, "fake.Panic")
	})
}

func TestGoexitEndsTheCallersGoroutine(t *testing.T) {
	aloneAndInAPipeline(t, after10ms, func(t *testing.T, s *subject) {
		ended := make(chan struct{})
		go func() {
			defer close(ended)
			_, _ = s.winner(context.Background(), fake.Script(fake.Hang, func(context.Context) error { runtime.Goexit(); return nil }))
			t.Error("the call returned")
		}()
		<-ended
	})
}

func TestDefaultHedgingCutsTheTailForLittleLoad(t *testing.T) {
	aloneAndInAPipeline(t, hedge.Config{}, func(t *testing.T, s *subject) {
		const calls, usual = 3000, 10 * ms
		r := rand.New(rand.NewPCG(1, 0))
		draw := func() fake.Func {
			latency := usual*3/4 + time.Duration(r.Int64N(int64(usual/2)))
			if r.IntN(50) == 0 {
				latency *= 50
			}
			return fake.After(latency, nil)
		}
		var took []time.Duration
		for range calls {
			start := time.Now()
			_, err := s.winner(t.Context(), fake.Script(draw(), draw()))
			require.NoError(t, err)
			took = append(took, time.Since(start))
		}
		slices.Sort(took)
		assert.Less(t, took[calls*99/100], 50*usual/10)
		assert.LessOrEqual(t, len(s.events.Of(policy.EventHedge)), calls*6/100)
	})
}

func TestDefaultHedgingHoldsBackWhenEveryCallIsSlow(t *testing.T) {
	aloneAndInAPipeline(t, hedge.Config{}, func(t *testing.T, s *subject) {
		for call := range 5200 {
			_, err := s.winner(t.Context(), fake.Script(fake.After(ms/2+time.Duration(call/5000*10)*ms, nil)))
			require.NoError(t, err)
		}
		hedges := len(s.events.Of(policy.EventHedge))
		assert.Positive(t, hedges)
		assert.LessOrEqual(t, hedges, 10+200*75/1000)
	})
}

func TestDefaultHedgingLeavesASteadyDependencyAlone(t *testing.T) {
	for _, latency := range []time.Duration{ms, 4 * ms, 10 * ms, 50 * ms} {
		aloneAndInAPipeline(t, hedge.Config{}, func(t *testing.T, s *subject) {
			for range 200 {
				_, err := s.winner(t.Context(), fake.Script(fake.After(latency, nil)))
				require.NoError(t, err)
			}
			assert.Zero(t, len(s.events.Of(policy.EventHedge)), latency)
		})
	}
}

func TestBadSettingOrNilHedgerIsNamed(t *testing.T) {
	h, err := hedge.New(hedge.Config{Delay: -1, MaxHedges: 11})
	assert.Equal(t, []string{"Hedge.Delay", "Hedge.MaxHedges"}, fake.BadFields(err))
	assert.NotPanics(t, func() { _, err = hedge.Do(t.Context(), h, fake.Script(fake.Succeed).Get) })
	assert.ErrorContains(t, err, "the Hedger is nil")
}

func TestLongestRetryAfterIsKept(t *testing.T) {
	aloneAndInAPipeline(t, after10ms, func(t *testing.T, s *subject) {
		asks := func(d time.Duration) fake.Func { return fake.After(20*ms, policy.RetryAfter(fake.ErrDown, d)) }
		for _, longest := range []time.Duration{time.Minute, math.MaxInt64} {
			_, err := s.winner(t.Context(), fake.Script(asks(longest), asks(time.Second)))
			assert.Equal(t, longest, policy.Judge(t.Context(), err).RetryAfter)
		}
	})
}
