package timeout_test

import (
	"context"
	"math"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/internal/fake"
	"github.com/seawall-go/seawall/timeout"
)

const ms = time.Millisecond

func forms(t *testing.T, cfg timeout.Config) map[string]fake.Runner {
	alone, err := timeout.New(cfg)
	require.NoError(t, err)
	p, err := seawall.New("billing", seawall.Config{Timeout: &cfg})
	require.NoError(t, err)
	return map[string]fake.Runner{
		"alone":    alone.Run,
		"pipeline": func(ctx context.Context, fn fake.Func) error { return p.Run(ctx, fn) },
	}
}

func aloneAndInAPipeline(t *testing.T, cfg timeout.Config, test func(*testing.T, fake.Runner)) {
	for name, run := range forms(t, cfg) {
		t.Run(name, func(t *testing.T) { synctest.Test(t, func(t *testing.T) { test(t, run) }) })
	}
}

// allowed returns how long a call would have, and leaves no latency to learn from.
func allowed(run fake.Runner) (left time.Duration) {
	run.Times(1, func(ctx context.Context) error {
		deadline, _ := ctx.Deadline()
		left = time.Until(deadline)
		return fake.ErrDown
	})
	return left
}

func TestFunctionSeesTheEarliestDeadline(t *testing.T) {
	for name, c := range map[string]struct {
		cfg          timeout.Config
		caller, want time.Duration
	}{
		"caller":           {timeout.Config{Total: 300 * ms, Attempt: 200 * ms}, 100 * ms, 100 * ms},
		"attempt":          {timeout.Config{Total: 300 * ms, Attempt: 200 * ms}, time.Hour, 200 * ms},
		"total":            {timeout.Config{Total: 300 * ms}, time.Hour, 300 * ms},
		"default":          {timeout.Config{}, time.Hour, 30 * time.Second},
		"long attempt":     {timeout.Config{Attempt: time.Minute}, time.Hour, time.Minute},
		"huge total":       {timeout.Config{Total: math.MaxInt64}, time.Hour, time.Hour},
		"huge caller":      {timeout.Config{Total: time.Second}, math.MaxInt64, time.Second},
		"share":            {timeout.Config{Share: 0.25}, time.Second, 250 * ms},
		"reserve":          {timeout.Config{Reserve: 100 * ms}, time.Second, 900 * ms},
		"stricter of both": {timeout.Config{Share: 0.5, Reserve: 700 * ms}, time.Second, 300 * ms},
		"total over share": {timeout.Config{Total: 100 * ms, Share: 0.5}, time.Second, 100 * ms},
	} {
		t.Run(name, func(t *testing.T) {
			aloneAndInAPipeline(t, c.cfg, func(t *testing.T, run fake.Runner) {
				start := time.Now()
				err := run.Within(c.caller, func(ctx context.Context) error {
					deadline, _ := ctx.Deadline()
					assert.Equal(t, c.want, time.Until(deadline))
					return fake.Hang(ctx)
				})
				assert.Equal(t, c.want, time.Since(start))
				assert.ErrorIs(t, err, context.DeadlineExceeded)
				if c.want < c.caller {
					assert.ErrorIs(t, err, timeout.ErrExceeded)
				} else {
					assert.NotErrorIs(t, err, timeout.ErrExceeded)
				}
			})
		})
	}
}

// Virtual time has no monotonic reading, so this one runs on the real clock.
func TestDeadlineIsRightOnTheRealClock(t *testing.T) {
	for name, run := range forms(t, timeout.Config{Total: time.Hour}) {
		for _, callers := range []time.Time{time.Now().Add(48 * time.Hour), time.Now().Add(48 * time.Hour).Round(0), time.Now().AddDate(5000, 0, 0)} {
			ctx, cancel := context.WithDeadline(t.Context(), callers)
			before := time.Now()
			require.NoError(t, run(ctx, func(ctx context.Context) error {
				deadline, _ := ctx.Deadline()
				assert.WithinRange(t, deadline, before.Add(time.Hour), time.Now().Add(time.Hour), name)
				return nil
			}))
			cancel()
		}
	}
}

func TestDerivedContextsEndWithOurCause(t *testing.T) {
	type key struct{}
	aloneAndInAPipeline(t, timeout.Config{Total: time.Second}, func(t *testing.T, run fake.Runner) {
		err := run(context.WithValue(t.Context(), key{}, "kept"), func(ctx context.Context) error {
			child, cancel := context.WithTimeout(context.WithValue(ctx, 0, 0), time.Hour) //nolint:staticcheck,revive // Any layer will do.
			defer cancel()
			<-child.Done()
			for _, ctx := range []context.Context{ctx, child} {
				assert.Equal(t, "kept", ctx.Value(key{}))
				assert.Equal(t, context.DeadlineExceeded, ctx.Err())
				assert.Equal(t, timeout.ErrExceeded, context.Cause(ctx))
			}
			return fake.ErrDown
		})
		assert.ErrorIs(t, err, fake.ErrDown)
		assert.ErrorIs(t, err, timeout.ErrExceeded)
	})
}

func TestCallersCauseReachesTheFunction(t *testing.T) {
	aloneAndInAPipeline(t, timeout.Config{Total: time.Second}, func(t *testing.T, run fake.Runner) {
		err := run.CancelAfter(ms, fake.ErrDown, func(ctx context.Context) error {
			assert.Equal(t, context.Canceled, fake.Hang(ctx))
			return context.Cause(ctx)
		})
		assert.ErrorIs(t, err, fake.ErrDown)
		assert.NotErrorIs(t, err, context.DeadlineExceeded)
	})
}

func TestContextEndsWhenTheFunctionReturns(t *testing.T) {
	aloneAndInAPipeline(t, timeout.Config{}, func(t *testing.T, run fake.Runner) {
		var kept context.Context
		require.NoError(t, run.Call(func(ctx context.Context) error { kept = ctx; return nil }))
		assert.Equal(t, context.Canceled, kept.Err())
	})
}

func TestFunctionThatIgnoresItsContextIsNotInterrupted(t *testing.T) {
	aloneAndInAPipeline(t, timeout.Config{Total: time.Second}, func(t *testing.T, run fake.Runner) {
		start := time.Now()
		assert.NoError(t, run.Call(fake.Deaf(time.Minute, nil)), "nil is a success, however late")
		assert.Equal(t, time.Minute, time.Since(start))
	})
}

func TestCallWithLessThanTheReserveDoesNotStart(t *testing.T) {
	aloneAndInAPipeline(t, timeout.Config{Reserve: time.Second}, func(t *testing.T, run fake.Runner) {
		assert.ErrorIs(t, run.Within(time.Second, fake.Panic), timeout.ErrExceeded)
		assert.Equal(t, 30*time.Second, allowed(run), "a caller with no deadline reserves nothing")
	})
}

var measured = timeout.Config{Attempt: 10 * time.Second, Adaptive: true}

func TestMeasuredTimeoutIsHalfAgainTheP99(t *testing.T) {
	aloneAndInAPipeline(t, measured, func(t *testing.T, run fake.Runner) {
		run.Times(50, fake.After(200*ms, nil))
		assert.Equal(t, 10*time.Second, allowed(run), "too few samples")
		run.Times(200, fake.After(200*ms, nil))
		assert.InDelta(t, 320*ms, allowed(run), float64(20*ms))
	})
}

func TestMeasuredTimeoutStaysWithinItsBounds(t *testing.T) {
	for latency, want := range map[time.Duration]time.Duration{0: 100 * ms, 9 * time.Second: 10 * time.Second} {
		aloneAndInAPipeline(t, measured, func(t *testing.T, run fake.Runner) {
			run.Times(1000, fake.After(latency, nil))
			assert.Equal(t, want, allowed(run))
		})
	}
}

func TestMeasuredTimeoutDoesNotChaseAnOutage(t *testing.T) {
	aloneAndInAPipeline(t, measured, func(t *testing.T, run fake.Runner) {
		run.Times(500, fake.After(200*ms, nil))
		before := allowed(run)
		run.Times(500, fake.Hang)
		run.Times(500, fake.Fail)
		run.Times(1, fake.After(200*ms, nil))
		assert.Equal(t, before, allowed(run))
	})
}

func TestMeasuredTimeoutFollowsADependencyThatIsSlowerButWell(t *testing.T) {
	aloneAndInAPipeline(t, measured, func(t *testing.T, run fake.Runner) {
		run.Times(500, fake.After(200*ms, nil))
		run.Times(30, fake.After(900*ms, nil))
		assert.Equal(t, 500, run.Times(500, fake.After(900*ms, nil)))
		assert.InDelta(t, 1450*ms, allowed(run), float64(100*ms))
	})
}

func TestBadSettingIsNamed(t *testing.T) {
	for field, configs := range map[string][]timeout.Config{
		"Total":      {{Total: -1}},
		"Attempt":    {{Attempt: -1}, {Total: time.Second, Attempt: time.Minute}},
		"Share":      {{Share: 50}, {Share: math.NaN()}},
		"Reserve":    {{Reserve: -1}},
		"Adaptive":   {{Adaptive: true}},
		"MinAttempt": {{MinAttempt: ms}, {Adaptive: true, Attempt: ms, MinAttempt: time.Second}},
	} {
		for _, cfg := range configs {
			_, err := timeout.New(cfg)
			assert.Equal(t, []string{"Timeout." + field}, fake.BadFields(err))
		}
	}
}
