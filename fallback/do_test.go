package fallback_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seawall-go/seawall/fallback"
	"github.com/seawall-go/seawall/policy"
)

var (
	errDown      = errors.New("down")
	errAlsoDown  = errors.New("also down")
	errForbidden = policy.Permanent(errors.New("forbidden"))
)

type call = func(context.Context) (string, error)

func returns(value string) call { return after(0, value, nil) }
func fails(err error) call      { return after(0, "", err) }

func after(d time.Duration, value string, err error) call {
	return func(context.Context) (string, error) {
		time.Sleep(d)
		return value, err
	}
}

func hangs(ctx context.Context) (string, error) {
	<-ctx.Done()
	return "", ctx.Err()
}

func asFunc(fn call) fallback.Fallback[string] {
	return fallback.Func(func(ctx context.Context, _ error) (string, error) { return fn(ctx) })
}

func mustNotRun(t *testing.T) call {
	return func(context.Context) (string, error) {
		t.Error("it ran")
		return "", nil
	}
}

func within(t *testing.T, d time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), d)
	t.Cleanup(cancel)
	return ctx
}

func TestSuccessIsNotDegraded(t *testing.T) {
	res, err := fallback.Do(t.Context(), returns("fresh"), asFunc(mustNotRun(t)))
	require.NoError(t, err)
	assert.Equal(t, fallback.Result[string]{Value: "fresh"}, res)
}

func TestLateSuccessIsStillFresh(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		res, err := fallback.Do(within(t, time.Second), after(time.Minute, "late", nil), fallback.Value("spare"))
		require.NoError(t, err)
		assert.Equal(t, fallback.Result[string]{Value: "late"}, res)
	})
}

func TestFailuresAreAnsweredWithTheirCause(t *testing.T) {
	for name, cause := range map[string]error{
		"plain":       errDown,
		"no retry":    policy.NoRetry(errDown),
		"retry after": policy.RetryAfter(errDown, time.Hour),
		"shed":        policy.Shed(errDown),
		// As from a Pipeline that stopped early to leave a reserve.
		"a deadline that is not the caller's":     fmt.Errorf("pipeline: %w", context.DeadlineExceeded),
		"a cancellation that is not the caller's": context.Canceled,
	} {
		t.Run(name, func(t *testing.T) {
			res, err := fallback.Do(t.Context(), fails(cause), fallback.Func(func(ctx context.Context, got error) (string, error) {
				assert.Equal(t, cause, got)
				return "spare", ctx.Err()
			}))
			require.NoError(t, err)
			assert.Equal(t, fallback.Result[string]{Value: "spare", Degraded: true, Cause: cause}, res)
		})
	}
}

func TestPermanentAnswerGetsNoFallback(t *testing.T) {
	res, err := fallback.Do(t.Context(), fails(errForbidden), fallback.Value("spare"))
	assert.Equal(t, errForbidden, err)
	assert.Zero(t, res)
}

func TestCancelledCallerGetsNoFallback(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	_, err := fallback.Do(ctx, func(ctx context.Context) (string, error) {
		cancel()
		return hangs(ctx)
	}, fallback.Value("spare"))
	require.ErrorIs(t, err, context.Canceled)

	_, err = fallback.Do(ctx, mustNotRun(t), fallback.Value("spare"))
	require.ErrorIs(t, err, context.Canceled)
}

func TestPanicGetsNoFallback(t *testing.T) {
	assert.PanicsWithValue(t, "boom", func() {
		_, _ = fallback.Do(t.Context(), func(context.Context) (string, error) { panic("boom") }, asFunc(mustNotRun(t)))
	})
}

func TestOnlyAValueIsServedAfterTheCallersDeadline(t *testing.T) {
	for name, fn := range map[string]call{"hang": hangs, "late refusal": after(time.Minute, "", policy.Shed(errDown))} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				ctx, work := within(t, time.Second), asFunc(mustNotRun(t))
				res, err := fallback.Do(ctx, fn, fallback.Chain(work, fallback.Value("spare")))
				require.NoError(t, err)
				assert.Equal(t, "spare", res.Value)

				cache := newCache(t, fallback.CacheConfig{})
				put(t, cache, "k", "kept")
				res, err = fallback.Do(ctx, mustNotRun(t), fallback.Chain(work, cache.For("k")))
				require.NoError(t, err)
				assert.Equal(t, "kept", res.Value)

				_, err = fallback.Do(ctx, mustNotRun(t), work)
				require.ErrorIs(t, err, context.DeadlineExceeded)
			})
		})
	}
}

// A lateContext is past its deadline, but its timer has yet to fire.
type lateContext struct{ context.Context }

func (lateContext) Deadline() (time.Time, bool) { return time.Unix(1, 0), true }

func TestNoWorkStartsBetweenTheDeadlineAndItsTimer(t *testing.T) {
	_, err := fallback.Do(lateContext{t.Context()}, fails(errDown), asFunc(mustNotRun(t)))
	assert.Equal(t, errDown, err)
}

func TestErrorMatchesTheCallAndTheFailedFallback(t *testing.T) {
	_, err := fallback.Do(t.Context(), fails(errDown), asFunc(fails(errAlsoDown)))
	require.ErrorIs(t, err, errDown)
	require.ErrorIs(t, err, errAlsoDown)
	assert.EqualError(t, err, "down; fallback: also down")
}

func TestUnsentCallIsNotUnsentOnceAFallbackHasWorked(t *testing.T) {
	_, err := fallback.Do(t.Context(), fails(policy.Unsent(errDown)), asFunc(fails(errAlsoDown)))
	assert.False(t, policy.Judge(t.Context(), err).Unsent)
}

func TestChainServesTheFirstThatAnswers(t *testing.T) {
	empty := newCache(t, fallback.CacheConfig{})
	res, err := fallback.Do(t.Context(), fails(errDown), fallback.Chain(
		empty.For("k"),
		fallback.Chain(asFunc(fails(errAlsoDown)), asFunc(returns("third"))),
		asFunc(mustNotRun(t)),
	))
	require.NoError(t, err)
	assert.Equal(t, "third", res.Value)
	require.ErrorIs(t, res.Cause, errDown)
	require.ErrorIs(t, res.Cause, errAlsoDown)
}

func TestChainStopsAtAPermanentAnswerAndForgetsTheKey(t *testing.T) {
	cache := newCache(t, fallback.CacheConfig{})
	put(t, cache, "k", "secret")
	_, err := fallback.Do(t.Context(), fails(policy.Shed(errDown)), fallback.Chain(asFunc(fails(errForbidden)), cache.For("k")))
	assert.Equal(t, policy.Denied, policy.Judge(t.Context(), err).Outcome)
	assert.Empty(t, served(t, cache, "k"))
}

func TestChainStopsWhenTheCallerCancels(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	_, err := fallback.Do(ctx, fails(errDown), fallback.Chain(asFunc(func(ctx context.Context) (string, error) {
		cancel()
		return hangs(ctx)
	}), fallback.Value("spare")))
	require.ErrorIs(t, err, context.Canceled)
	require.ErrorIs(t, err, errDown)
}

// A oneSlot is a Gate with room for one.
type oneSlot struct {
	taken   bool
	results []policy.Result
}

var errFull = errors.New("full")

func (g *oneSlot) Acquire(context.Context) (policy.Permit, error) {
	if g.taken {
		return 0, errFull
	}
	g.taken = true
	return 0, nil
}

func (g *oneSlot) Release(_ policy.Permit, result policy.Result) {
	g.taken, g.results = false, append(g.results, result)
}

func TestLimitedFallbackIsRefusedPastItsLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		gate := &oneSlot{}
		slow := fallback.Limited(gate, func(ctx context.Context, _ error) (string, error) {
			res, err := fallback.Do(ctx, fails(errDown), fallback.Chain(
				fallback.Limited(gate, func(context.Context, error) (string, error) { return "over the limit", nil }),
				fallback.Value("spare")))
			require.NoError(t, err)
			assert.Equal(t, "spare", res.Value)
			require.ErrorIs(t, res.Cause, errFull)
			return after(time.Second, "", errAlsoDown)(ctx)
		})
		_, err := fallback.Do(t.Context(), fails(errDown), slow)
		require.ErrorIs(t, err, errAlsoDown)
		assert.Equal(t, []policy.Result{{Outcome: policy.Failed, Latency: time.Second}}, gate.results)
	})
}

func TestRefusalOfALimitedFallbackIsShed(t *testing.T) {
	_, err := fallback.Do(t.Context(), fails(errDown), fallback.Limited(&oneSlot{taken: true}, func(context.Context, error) (string, error) {
		panic("ran")
	}))
	assert.True(t, policy.IsShed(err))
}

func TestLimitedFallbackThatPanicsReturnsItsPermit(t *testing.T) {
	gate := &oneSlot{}
	assert.PanicsWithValue(t, "boom", func() {
		_, _ = fallback.Do(t.Context(), fails(errDown), fallback.Limited(gate, func(context.Context, error) (string, error) { panic("boom") }))
	})
	require.Len(t, gate.results, 1)
	assert.Equal(t, policy.Panicked, gate.results[0].Outcome)
}

func TestBadArgumentsAreNamedBeforeAnythingRuns(t *testing.T) {
	var noContext context.Context
	_, err := fallback.Do(noContext, mustNotRun(t), fallback.Value(""))
	require.ErrorContains(t, err, "context is nil")
	_, err = fallback.Do(t.Context(), nil, fallback.Value(""))
	require.ErrorContains(t, err, "function is nil")

	var noCache *fallback.Cache[string, string]
	for _, fb := range []fallback.Fallback[string]{
		{},
		fallback.Func[string](nil),
		fallback.Limited[string](&oneSlot{}, nil),
		fallback.Limited(nil, func(context.Context, error) (string, error) { return "", nil }),
		fallback.Chain[string](),
		fallback.Chain(fallback.Value(""), fallback.Func[string](nil)),
		noCache.For("k"),
		new(fallback.Cache[string, string]).For("k"),
	} {
		_, err = fallback.Do(t.Context(), mustNotRun(t), fb)
		require.ErrorContains(t, err, "fallback is empty")
	}
}

func TestCallsAllocateOnlyTheirFunctionsContext(t *testing.T) {
	if testing.CoverMode() != "" {
		t.Skip("coverage counters stop the constructors from being inlined")
	}
	ctx, cache, gate := t.Context(), newCache(t, fallback.CacheConfig{}), &oneSlot{}
	text := fmt.Sprint(42) // Not a constant, so that the closures capture it.
	var err error
	spare := func(ctx context.Context, _ error) (string, error) { return text, ctx.Err() }
	do := func(fb fallback.Fallback[string]) {
		_, _ = fallback.Do(ctx, func(context.Context) (string, error) { return text, err }, fb)
	}
	for _, err = range []error{nil, errDown} {
		for name, run := range map[string]func(){
			"value": func() { do(fallback.Value(text)) },
			"func":  func() { do(fallback.Func(func(context.Context, error) (string, error) { return text, nil })) },
			"cache": func() { do(cache.For(text)) },
			"chain": func() { do(fallback.Chain(cache.For(text), fallback.Limited(gate, spare), fallback.Value(text))) },
		} {
			assert.LessOrEqual(t, testing.AllocsPerRun(100, run), 1.0, "%s, with error %v", name, err)
		}
	}
}
