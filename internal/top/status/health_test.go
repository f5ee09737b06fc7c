package status_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/breaker"
	"github.com/seawall-go/seawall/bulkhead"
	"github.com/seawall-go/seawall/chaos"
	"github.com/seawall-go/seawall/fallback"
	"github.com/seawall-go/seawall/internal/fake"
	"github.com/seawall-go/seawall/policy"
	"github.com/seawall-go/seawall/ratelimit"
	"github.com/seawall-go/seawall/retry"
	"github.com/seawall-go/seawall/seawallhttp"
	"github.com/seawall-go/seawall/timeout"
)

func TestStatusPageFollowsAnOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		o := lookAt(t, map[string]seawall.Config{"db": {Breaker: &breaker.Config{ConsecutiveFailures: 5, OpenFor: 3500 * time.Millisecond}}})
		o.read("")
		o.call("db", 10, nil)
		assert.Equal(t, "healthy", o.after(time.Second).State)

		o.call("db", 8, errWithSecret)
		opened := time.Now()
		row := o.after(time.Second)
		assert.Equal(t, "Attempts fail. Calls are refused; next probe within 3s. Callers get errors.", row.Summary)
		assert.Equal(t, []float64{5, 3}, []float64{row.Chart.Failed[2], row.Chart.Refused[2]})

		row = o.after(3 * time.Second)
		assert.Equal(t, "open", row.State, "waiting for a probe is part of the outage")
		assert.WithinDuration(t, opened, row.Since, 0)

		o.call("db", 1, nil)
		for range 10 {
			assert.Equal(t, "recovering", o.after(time.Second).State)
			o.call("db", 1, nil)
		}
		row = o.after(time.Second)
		assert.Equal(t, "healthy", row.State)
		assert.WithinDuration(t, time.Now(), row.Since, 0)
		assert.WithinDuration(t, row.Since, o.after(time.Second).Since, 0)
	})
}

func (o *onlooker) hang(calls int, patience time.Duration) {
	for range calls {
		go func() {
			ctx, cancel := context.WithTimeout(o.t.Context(), patience)
			defer cancel()
			_ = o.pipeline("db").Run(ctx, func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() })
		}()
	}
	synctest.Wait()
}

func TestStatusPageNamesTheCauseAndTheSetting(t *testing.T) {
	for name, c := range map[string]struct {
		cfg                            seawall.Config
		traffic                        func(o *onlooker)
		health, state, summary, advice string
	}{
		"kill switch": {
			traffic: func(o *onlooker) { o.pipeline("db").Disable("migration") },
			health:  "down", state: "disabled", summary: `for "migration"`, advice: "until Enable",
		},
		"enabled again": {
			traffic: func(o *onlooker) { o.pipeline("db").Disable(""); o.call("db", 9, nil); o.pipeline("db").Enable() },
			health:  "degraded", state: "recovering", summary: "sent again",
		},
		"forced": {
			seawall.Config{Breaker: &breaker.Config{}}, func(o *onlooker) { o.pipeline("db").Breaker().ForceOpen() },
			"down", "forced_open", "until it is reset", "until Reset",
		},
		"opened from elsewhere": {
			seawall.Config{Breaker: &breaker.Config{}}, func(o *onlooker) { o.pipeline("db").Breaker().OpenFor(time.Hour, "maintenance") },
			"down", "open", `It opened for "maintenance".`, "Look at the dependency",
		},
		"observing": {
			seawall.Config{Breaker: &breaker.Config{ConsecutiveFailures: 5, ObserveOnly: true}}, func(o *onlooker) { o.call("db", 9, errWithSecret) },
			"down", "open", "calls are still sent", "Look at the dependency",
		},
		"answers of no": {traffic: func(o *onlooker) { o.call("db", 9, policy.Permanent(errWithSecret)) }, health: "healthy", state: "healthy"},
		"rare errors": {
			seawall.Config{Timeout: &timeout.Config{Total: time.Second}}, func(o *onlooker) { o.call("db", 999, nil); o.call("db", 1, errWithSecret) },
			"healthy", "healthy", "", "",
		},
		"errors behind a fallback": {
			traffic: func(o *onlooker) {
				o.call("db", 3, nil)
				_, _ = seawall.DoOr(o.t.Context(), o.pipeline("db"), func(context.Context) (int, error) { return 0, errWithSecret }, fallback.Value(1))
			},
			health: "degraded", state: "failing", summary: "25% of calls are lost. Fallbacks are answering.", advice: "policy.Permanent",
		},
		"errors that retries hide": {
			seawall.Config{Retry: &retry.Config{}},
			func(o *onlooker) {
				results := []error{errWithSecret, nil}
				_ = o.pipeline("db").Run(o.t.Context(), func(context.Context) (err error) { err, results = results[0], results[1:]; return err })
			},
			"degraded", "failing", "50% of attempts fail; no call is lost.", "returns errors",
		},
		"calls pile up with no timeout": {
			seawall.Config{Bulkhead: &bulkhead.Config{}}, func(o *onlooker) { o.hang(9, time.Hour) },
			"degraded", "stalled", "No call was answered lately; 9 in flight.", "",
		},
		"short waits": {
			seawall.Config{RateLimit: &ratelimit.Config{Rate: 100, Burst: 1, MaxWait: time.Second}}, func(o *onlooker) { o.call("db", 10, nil) },
			"healthy", "healthy", "90% of calls waited for the rate limit.", "",
		},
		"costly calls": {
			seawall.Config{RateLimit: &ratelimit.Config{Rate: 400}},
			func(o *onlooker) {
				for range 10 {
					_ = o.pipeline("db").Run(ratelimit.WithCost(o.t.Context(), 100), func(context.Context) error { return nil })
				}
			},
			"degraded", "shedding", "by the rate limit", "rate_limit.rate:",
		},
		"chaos": {
			seawall.Config{Chaos: &chaos.Config{ErrorRate: 1}}, func(o *onlooker) { o.call("db", 9, nil) },
			"down", "failing", "Chaos is on. 100% of attempts fail", "chaos:",
		},
		"panic": {
			traffic: func(o *onlooker) {
				assert.Panics(o.t, func() { _ = o.pipeline("db").Run(o.t.Context(), func(context.Context) error { panic("hunter2") }) })
			},
			health: "degraded", state: "failing", summary: "100% of attempts fail", advice: "panicked",
		},
		"hurried callers": {
			traffic: func(o *onlooker) { o.hang(9, time.Millisecond) },
			health:  "down", state: "timing_out", summary: "100% of attempts time out", advice: "Callers' own deadlines",
		},
		"timeouts": {
			seawall.Config{Timeout: &timeout.Config{Total: time.Millisecond}}, func(o *onlooker) { o.hang(9, time.Hour) },
			"down", "timing_out", "100% of attempts time out", "timeout.total: Attempts outlast the timeout, 1ms.",
		},
		"long open after timeouts": {
			seawall.Config{Timeout: &timeout.Config{Attempt: time.Millisecond}, Breaker: &breaker.Config{ConsecutiveFailures: 5, OpenFor: time.Hour}},
			func(o *onlooker) {
				o.hang(9, time.Hour)
				o.after(time.Second)
				o.after(time.Minute)
			},
			"down", "open", "Attempts time out. Calls are refused", "timeout.attempt: Attempts outlast the timeout, 1ms.",
		},
		"rate limit": {
			seawall.Config{RateLimit: &ratelimit.Config{Rate: 4}}, func(o *onlooker) { o.call("db", 10, nil) },
			"degraded", "shedding", "60% of calls are refused, by the rate limit.", "rate_limit.rate:",
		},
		"bulkhead": {
			seawall.Config{Bulkhead: &bulkhead.Config{MaxConcurrent: 1}}, func(o *onlooker) { o.hang(9, time.Hour) },
			"down", "shedding", "by the bulkhead", "bulkhead.max_concurrent:",
		},
		"shed below": {
			traffic: func(o *onlooker) { o.call("db", 9, policy.Shed(errWithSecret)) },
			health:  "down", state: "shedding", summary: "by the dependency", advice: "Look there",
		},
		"stalled": {
			seawall.Config{Bulkhead: &bulkhead.Config{MaxConcurrent: 2, MaxWait: time.Hour}}, func(o *onlooker) { o.hang(5, time.Hour) },
			"degraded", "stalled", "2 in flight. Callers waiting for the bulkhead: 3.", "",
		},
		"rarely called": {
			seawall.Config{Breaker: &breaker.Config{}}, func(o *onlooker) { o.call("db", 3, errWithSecret); time.Sleep(time.Hour) },
			"degraded", "failing", "failures since the last success: 3", "",
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				o := lookAt(t, map[string]seawall.Config{"db": c.cfg})
				o.read("")
				c.traffic(o)
				row := o.after(time.Second)
				assert.Equal(t, []string{c.health, c.state}, []string{row.Health, row.State})
				assert.Contains(t, row.Summary, c.summary)
				assert.Contains(t, row.allAdvice(), c.advice)
				assert.Equal(t, c.advice == "", len(row.Advice) == 0, row.Advice)
				assert.NotContains(t, row.Summary+row.allAdvice(), "hunter2")
			})
		})
	}
}

func (r statusRow) allAdvice() (text string) {
	for _, a := range r.Advice {
		text += a.Setting + ": " + a.Text
	}
	return text
}

func TestStatusPageComparesTheTimeoutWithP99(t *testing.T) {
	const ms = time.Millisecond
	for name, c := range map[string]struct {
		timeout *timeout.Config
		calls   int
		want    string
	}{
		"near":              {&timeout.Config{Attempt: 150 * ms}, 100, "timeout.attempt: The slowest answers take nearly as long as the timeout, 150ms. Try 260ms."},
		"total near":        {&timeout.Config{Total: 150 * ms}, 100, "timeout.total: The slowest answers take nearly as long as the timeout, 150ms. Try 260ms."},
		"far":               {&timeout.Config{}, 100, ""},
		"none":              {nil, 100, ""},
		"as advised":        {&timeout.Config{Attempt: 260 * ms}, 100, ""},
		"adaptive":          {&timeout.Config{Attempt: time.Minute, Adaptive: true}, 200, ""},
		"too few for a p99": {&timeout.Config{Attempt: 150 * ms}, 99, ""},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				p, err := seawall.New("db", seawall.Config{Timeout: c.timeout})
				require.NoError(t, err)
				pipelines := seawall.NewRegistry()
				require.NoError(t, pipelines.Add(p))
				for range c.calls {
					require.NoError(t, p.Run(t.Context(), func(context.Context) error { time.Sleep(125 * ms); return nil }))
				}
				o := onlooker{t, pipelines, seawallhttp.StatusPage(pipelines)}
				assert.Equal(t, c.want, o.after(0).allAdvice())
			})
		})
	}
}

func TestStatusPageShowsWhatTheAdaptiveBulkheadDoesAndWhy(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		o := lookAt(t, map[string]seawall.Config{"db": seawall.Defaults()})
		assert.Equal(t, "unlimited", o.after(0).Bulkhead.State)
		defer fake.Overload(func(ctx context.Context, fn func(context.Context) error) error { return o.pipeline("db").Run(ctx, fn) })()

		assert.InDelta(t, 0.04, o.pipeline("db").Snapshot().Bulkhead.Baseline.Seconds(), 0.02)
		row := o.after(0)
		for i := 0; i < 30 && row.State == "healthy"; i++ {
			row = o.after(time.Second)
		}
		assert.Equal(t, []string{"degraded", "limiting", "watching"}, []string{row.Health, row.State, row.Bulkhead.State})
		assert.Contains(t, row.Summary, "because latency was rising toward the timeout")

		row = o.after(time.Minute)
		assert.Equal(t, []string{"shedding", "shedding"}, []string{row.State, row.Bulkhead.State})
		assert.NotEmpty(t, row.Bulkhead.Reason)
		assert.Greater(t, row.Bulkhead.Target, row.Bulkhead.Baseline)
		assert.Contains(t, row.allAdvice(), "add capacity or send less")
		assert.NotContains(t, row.allAdvice(), "timeout")
		require.Len(t, row.Incidents, 1)
		assert.Equal(t, "the bulkhead refused calls", row.Incidents[0].Cause)
	})
}
