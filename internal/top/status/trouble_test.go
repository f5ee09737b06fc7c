package status_test

import (
	"context"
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
	"github.com/seawall-go/seawall/policy"
	"github.com/seawall-go/seawall/ratelimit"
)

// load starts a call of db every so often, until the test ends.
func (o *onlooker) load(ctx context.Context, every time.Duration, call func(context.Context, *seawall.Pipeline)) {
	var callers sync.WaitGroup
	callers.Go(func() {
		for p := o.pipeline("db"); ctx.Err() == nil; time.Sleep(every) {
			callers.Go(func() { call(ctx, p) })
		}
	})
	o.t.Cleanup(callers.Wait)
	time.Sleep(time.Millisecond) // So that no reading is at the instant of a call.
}

// watch reads the page once a second, as a browser does.
func (o *onlooker) watch(seconds int) (rows []statusRow) {
	for range seconds {
		rows = append(rows, o.after(time.Second))
	}
	return rows
}

func answerUnless(hangs *atomic.Bool) func(context.Context) error {
	return func(ctx context.Context) error {
		if hangs.Load() {
			return fake.After(time.Hour, nil)(ctx)
		}
		return fake.After(20*time.Millisecond, nil)(ctx)
	}
}

func succeed(ctx context.Context, p *seawall.Pipeline) { _ = p.Run(ctx, fake.Succeed) }

func TestHangWhoseCallersCancelIsTroubleAndAnIncident(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		o := lookAt(t, map[string]seawall.Config{"db": seawall.Defaults()})
		var hangs atomic.Bool
		o.load(t.Context(), 100*time.Millisecond, func(ctx context.Context, p *seawall.Pipeline) {
			ctx, cancel := context.WithCancel(ctx)
			defer time.AfterFunc(time.Second, cancel).Stop()
			_ = p.Run(ctx, answerUnless(&hangs))
		})
		assert.Equal(t, "healthy", o.watch(20)[19].State)
		hangs.Store(true)
		for _, row := range o.watch(60)[4:] {
			require.Equal(t, []string{"down", "unanswered"}, []string{row.Health, row.State})
			require.Len(t, row.Incidents, 1)
			require.Equal(t, "nothing was answered, and callers cancelled", row.Incidents[0].Cause)
		}
		hangs.Store(false)
		row := o.watch(15)[14]
		assert.Equal(t, "healthy", row.State)
		assert.NotZero(t, row.Incidents[0].Ended)
	})
}

func TestSaysWhatCallersWaitFor(t *testing.T) {
	for name, c := range map[string]struct {
		limit   seawall.Config
		marked  bool
		by, say string
	}{
		"in the rate limit's queue": {seawall.Config{RateLimit: &ratelimit.Config{Rate: 10, MaxWait: time.Hour}}, false, "rate_limit", "the rate limit"},
		"for the rate limit":        {seawall.Config{RateLimit: &ratelimit.Config{Rate: 10}}, true, "rate_limit", "the rate limit"},
		"in the bulkhead's queue":   {seawall.Config{Bulkhead: &bulkhead.Config{MaxConcurrent: 1, MaxQueue: 5000, MaxWait: time.Hour}}, false, "bulkhead", "the bulkhead"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				o, ctx := lookAt(t, map[string]seawall.Config{"db": c.limit}), t.Context()
				if c.marked {
					ctx = policy.WithWaiting(ctx)
				}
				o.load(ctx, 25*time.Millisecond, func(ctx context.Context, p *seawall.Pipeline) { _ = p.Run(ctx, fake.After(100*time.Millisecond, nil)) })
				row := o.watch(20)[19]
				assert.Equal(t, []string{"degraded", "waiting"}, []string{row.Health, row.State})
				assert.Regexp(t, `^Callers waiting for `+c.say+`: \d+\.$`, row.Summary)
				assert.Len(t, row.WaitingFor, 1)
				assert.InDelta(t, 600, row.WaitingFor[c.by], 50)
			})
		})
	}
}

func TestGivesNoAdviceUntilAChangeIsMeasured(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		o := lookAt(t, map[string]seawall.Config{"db": {RateLimit: &ratelimit.Config{Rate: 5}}})
		o.load(t.Context(), 25*time.Millisecond, succeed)
		advised := map[string]string{"rate_limit.rate": "50"}
		assert.Equal(t, advised, o.watch(20)[19].Advice[0].Set)

		require.NoError(t, o.Apply(map[string]seawall.Config{"db": {RateLimit: &ratelimit.Config{Rate: 50}}}))
		rows := o.watch(20)
		assert.Contains(t, rows[0].Summary, "The settings have just changed")
		for _, row := range rows {
			assert.Empty(t, row.Advice)
		}

		require.NoError(t, o.Apply(map[string]seawall.Config{"db": {RateLimit: &ratelimit.Config{Rate: 10}}}))
		assert.Equal(t, advised, o.watch(15)[14].Advice[0].Set, "it returns for a change that did not help")
	})
}

func TestGivesOneTruePieceOfAdviceWhenEveryCallHangs(t *testing.T) {
	short, fixed, unguarded := seawall.Defaults(), seawall.Defaults(), seawall.Defaults()
	short.Timeout.Attempt, fixed.Bulkhead.MaxConcurrent, unguarded.Breaker.Disabled = time.Second, 20, true
	for name, cfg := range map[string]seawall.Config{"defaults": seawall.Defaults(), "short timeout": short, "fixed limit": fixed, "no breaker": unguarded} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				o := lookAt(t, map[string]seawall.Config{"db": cfg})
				var hangs atomic.Bool
				o.load(t.Context(), 20*time.Millisecond, func(ctx context.Context, p *seawall.Pipeline) { _ = p.Run(ctx, answerUnless(&hangs)) })
				o.watch(20)
				hangs.Store(true)
				for second, row := range o.watch(60)[int(cfg.Timeout.Attempt.Seconds())+1:] {
					require.Len(t, row.Advice, 1, "%d: %+v", second, row.Summary)
					require.Contains(t, row.Advice[0].Text, "Attempts outlast the timeout", "%d: %s", second, row.Summary)
					require.NotContains(t, row.Summary, "overload")
				}
			})
		})
	}
}

func TestShowsTheShareOfTrafficThatHasReturned(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		o := lookAt(t, map[string]seawall.Config{"db": {Breaker: &breaker.Config{}}})
		callUntil := func(state breaker.State, err error) {
			for i := 0; i < 1000 && o.pipeline("db").Breaker().State() != state; i++ {
				time.Sleep(50 * time.Millisecond)
				o.call("db", 1, err)
			}
		}
		callUntil(breaker.Open, errWithSecret)
		callUntil(breaker.Closed, nil)
		callUntil(breaker.Open, errWithSecret)
		callUntil(breaker.HalfOpen, nil)
		row := o.after(time.Until(o.pipeline("db").Snapshot().Breaker.NextProbe)/2 - time.Second)
		assert.Equal(t, []string{"degraded", "recovering"}, []string{row.Health, row.State})
		assert.Contains(t, row.Summary, "half-open")
		assert.Contains(t, row.Summary, "it admits 50% of calls now")
	})
}

func TestNamesAPipelineThatWasNeverCalled(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		o := lookAt(t, map[string]seawall.Config{"billing": {}, "biling": {}})
		o.call("billing", 1, nil)
		time.Sleep(time.Hour)
		page := o.read("q=biling")
		assert.Equal(t, []string{"biling"}, page.NeverCalled)
		assert.Contains(t, page.Pipelines[0].Summary, "Never called")
	})
}
