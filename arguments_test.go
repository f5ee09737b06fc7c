package seawall_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/breaker"
	"github.com/seawall-go/seawall/bulkhead"
	"github.com/seawall-go/seawall/fallback"
	"github.com/seawall-go/seawall/hedge"
	"github.com/seawall-go/seawall/internal/fake"
	"github.com/seawall-go/seawall/policy"
	"github.com/seawall-go/seawall/ratelimit"
	"github.com/seawall-go/seawall/retry"
	"github.com/seawall-go/seawall/timeout"
)

func TestEachContradictionNamesItsField(t *testing.T) {
	second := &timeout.Config{Total: time.Second}
	for field, cfg := range map[string]seawall.Config{
		"Retry.BaseDelay":     {Timeout: second, Retry: &retry.Config{BaseDelay: time.Minute}},
		"RateLimit.MaxWait":   {Timeout: second, RateLimit: &ratelimit.Config{Rate: 1, MaxWait: time.Minute}},
		"Bulkhead.MaxWait":    {Timeout: second, Bulkhead: &bulkhead.Config{MaxWait: time.Minute}},
		"Hedge.Delay":         {Timeout: second, Hedge: &hedge.Config{Delay: time.Minute}},
		"Breaker.SlowCall":    {Timeout: second, Breaker: &breaker.Config{SlowCall: time.Minute}},
		"Breaker.HalfOpenFor": {Timeout: second, Breaker: &breaker.Config{HalfOpenFor: ms}},
		"Retry.MaxAttempts":   {Retry: &retry.Config{MaxAttempts: 1}, Hedge: &hedge.Config{}},
		"Retry.Observer":      {Retry: &retry.Config{Observer: seawall.LogTo(nil)}},
		"Breaker.Name":        {Breaker: &breaker.Config{Name: "other"}},
		"Gates":               {Gates: []policy.Gate{nil}},
	} {
		p, err := seawall.New("billing", cfg)
		assert.Nil(t, p)
		assert.Equal(t, []string{field}, fake.BadFields(err))
		assert.ErrorContains(t, err, `"billing"`)
	}
}

func TestEveryBadSettingIsReportedAtOnce(t *testing.T) {
	_, err := seawall.New("billing", seawall.Config{Timeout: &timeout.Config{Total: -1}, Breaker: &breaker.Config{FailureRate: 50, Probes: -1}})
	assert.Equal(t, []string{"Timeout.Total", "Breaker.FailureRate", "Breaker.Probes"}, fake.BadFields(err))
	assert.ErrorContains(t, err, "such as 0.5 for 50%")
}

func TestBadNameIsRefused(t *testing.T) {
	for _, name := range []string{"", "\xff", strings.Repeat("x", 513)} {
		_, err := seawall.New(name, seawall.Config{})
		assert.ErrorContains(t, err, "must be 1 to 512 bytes of UTF-8")
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func policiesAlone() map[string]fake.Runner {
	return map[string]fake.Runner{
		"timeout":  must(timeout.New(timeout.Config{})).Run,
		"retry":    must(retry.New(retry.Config{})).Run,
		"breaker":  must(breaker.New(breaker.Config{})).Run,
		"bulkhead": must(bulkhead.New(bulkhead.Config{MaxConcurrent: 1})).Run,
	}
}

func TestFunctionDoesNotRunWithANilOrEndedContext(t *testing.T) {
	ended, cancel := context.WithCancelCause(t.Context())
	cancel(fake.ErrDown)
	runners, s := policiesAlone(), newSubject(t, fixed())
	for entry, through := range entryPoints {
		runners[entry] = through(s.Pipeline)
	}
	for name, run := range runners {
		assert.ErrorContains(t, run(nil, fake.Panic), "the context is nil", name)
		err := run(ended, fake.Panic)
		assert.ErrorIs(t, err, context.Canceled, name)
		assert.ErrorIs(t, err, fake.ErrDown, name)
		assert.ErrorIs(t, run.Within(0, fake.Panic), context.DeadlineExceeded, name)
	}
	assert.Zero(t, s.Snapshot().Breaker.Streak)
}

func TestNilFunctionIsNamed(t *testing.T) {
	ctx, p := t.Context(), newSubject(t, fixed()).Pipeline
	errs := make([]error, 5)
	_, errs[0] = seawall.Do[int](ctx, p, nil)
	_, errs[1] = seawall.DoOr(ctx, p, nil, fallback.Value(0))
	_, errs[2] = seawall.DoHedged[int](ctx, p, nil)
	_, _, errs[3] = seawall.Hold[int](ctx, p, nil)
	_, _, errs[4] = seawall.HoldHedged[int](ctx, p, nil)
	errs = append(errs, p.Run(ctx, nil))
	for _, run := range policiesAlone() {
		errs = append(errs, run(ctx, nil))
	}
	for _, err := range errs {
		assert.ErrorContains(t, err, "the function is nil")
	}
}

func TestMissingPipelineIsNamedAndNoFallbackHidesIt(t *testing.T) {
	for _, p := range []*seawall.Pipeline{nil, new(seawall.Pipeline)} {
		for entry, through := range entryPoints {
			assert.ErrorContains(t, through(p).Call(fake.Panic), "the Pipeline is nil", entry)
		}
		require.NotPanics(t, func() {
			_, err := seawall.DoOr(t.Context(), p, fake.Script(fake.Panic).Get, fallback.Value(0))
			assert.ErrorContains(t, err, "the Pipeline is nil")
		})
	}
}

func TestNoFallbackHidesABadArgument(t *testing.T) {
	p, get := newSubject(t, fixed()).Pipeline, fake.Script(fake.Panic).Get
	_, err := seawall.DoOr(t.Context(), p, get, fallback.Value(0), seawall.WithTimeout(timeout.Config{Total: -1}))
	assert.ErrorContains(t, err, "WithTimeout: Timeout.Total")

	_, err = fallback.Do(t.Context(), func(ctx context.Context) (int, error) { return seawall.Do(ctx, nil, get) }, fallback.Value(0))
	assert.ErrorContains(t, err, "the Pipeline is nil")
}

func TestBadCallOptionIsNamed(t *testing.T) {
	s := newSubject(t, fixed())
	assert.ErrorContains(t, s.with(seawall.WithTimeout(timeout.Config{Total: -1})).Call(fake.Panic), "WithTimeout: Timeout.Total")
	assert.ErrorContains(t, s.with(seawall.WithTimeout(timeout.Config{Adaptive: true})).Call(fake.Panic), "cannot be Adaptive")
	assert.NoError(t, s.with(seawall.CallOption{}).Call(fake.Succeed))
}
