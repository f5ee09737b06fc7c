package seawallprom_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/breaker"
	"github.com/seawall-go/seawall/bulkhead"
	"github.com/seawall-go/seawall/contrib/seawallprom"
	"github.com/seawall-go/seawall/fallback"
	"github.com/seawall-go/seawall/hedge"
	"github.com/seawall-go/seawall/internal/fake"
	"github.com/seawall-go/seawall/internal/steps"
	"github.com/seawall-go/seawall/ratelimit"
	"github.com/seawall-go/seawall/replica"
	"github.com/seawall-go/seawall/retry"
)

func succeed(context.Context) error { return nil }
func fail(context.Context) error    { return errors.New("password=hunter2") }

func registered(t *testing.T, name string, cfg seawall.Config) (*seawall.Registry, *seawall.Pipeline) {
	t.Helper()
	pipelines := seawall.NewRegistry()
	require.NoError(t, pipelines.Apply(map[string]seawall.Config{name: cfg}))
	p, _ := pipelines.Get(name)
	return pipelines, p
}

// withEverything returns a Registry that has every metric.
func withEverything(t *testing.T) *seawall.Registry {
	cfg := seawall.Defaults()
	cfg.Hedge, cfg.RateLimit = &hedge.Config{Delay: time.Second}, &ratelimit.Config{Rate: 100}
	cfg.Bulkhead.MaxConcurrent = 8
	pipelines, p := registered(t, "billing", cfg)
	set, err := replica.NewSet([]string{"a:80"}, replica.Config{})
	require.NoError(t, err)
	_, err = seawall.DoOn(t.Context(), p, set, func(context.Context, string) (int, error) { return 0, nil })
	require.NoError(t, err)
	pipelines.SetFleet(func() seawall.FleetStatus {
		return seawall.FleetStatus{InTouch: true, Instances: 3, LastContact: time.Unix(1000, 0)}
	})
	return pipelines
}

func scrape(t *testing.T, pipelines *seawall.Registry) string {
	t.Helper()
	metrics := prometheus.NewPedanticRegistry()
	require.NoError(t, metrics.Register(seawallprom.NewCollector(pipelines)))
	response := httptest.NewRecorder()
	promhttp.HandlerFor(metrics, promhttp.HandlerOpts{}).ServeHTTP(response, httptest.NewRequest(http.MethodGet, "/", nil))
	require.Equal(t, http.StatusOK, response.Code, response.Body.String())
	return response.Body.String()
}

func assertLines(t *testing.T, page, lines string) {
	t.Helper()
	for line := range strings.Lines(strings.TrimSpace(lines)) {
		assert.Contains(t, page, "\n"+strings.TrimSpace(line)+"\n")
	}
}

func TestOutageShowsWithoutErrorText(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pipelines, p := registered(t, "billing", seawall.Config{
			Retry:   &retry.Config{MaxAttempts: 3, Budget: retry.Budget{Burst: 10}},
			Breaker: &breaker.Config{ConsecutiveFailures: 3, OpenFor: time.Minute},
		})
		require.Error(t, p.Run(t.Context(), fail))
		_, err := seawall.DoOr(t.Context(), p, func(context.Context) (int, error) { return 1, nil }, fallback.Value(0))
		require.NoError(t, err)
		p.Disable("token=hunter2")
		go func() { _ = p.Ready(t.Context()) }()
		synctest.Wait()

		page := scrape(t, pipelines)
		assertLines(t, page, `
			seawall_waiting{pipeline="billing"} 1
			seawall_calls_total{outcome="failed",pipeline="billing"} 1
			seawall_calls_total{outcome="refused",pipeline="billing"} 1
			seawall_calls_total{outcome="succeeded",pipeline="billing"} 0
			seawall_attempts_total{outcome="failed",pipeline="billing"} 3
			seawall_refusals_total{pipeline="billing",reason="breaker"} 1
			seawall_retries_total{pipeline="billing"} 2
			seawall_retry_budget_tokens{pipeline="billing"} 8
			seawall_degraded_answers_total{pipeline="billing"} 1
			seawall_breaker_state{pipeline="billing",state="open"} 1
			seawall_breaker_state{pipeline="billing",state="closed"} 0
			seawall_breaker_trips_total{pipeline="billing"} 1
			seawall_disabled{pipeline="billing"} 1`)
		assert.NotContains(t, page, "hunter2")
	})
}

func TestQueueThenLatencyShow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pipelines, p := registered(t, "db", seawall.Config{Bulkhead: &bulkhead.Config{MaxConcurrent: 2, MaxQueue: 1}})
		var callers sync.WaitGroup
		for range 4 {
			callers.Go(func() {
				_ = p.Run(t.Context(), func(context.Context) error { time.Sleep(8 * time.Millisecond); return nil })
			})
		}
		synctest.Wait()
		assertLines(t, scrape(t, pipelines), `
			seawall_bulkhead_limit{pipeline="db"} 2
			seawall_bulkhead_in_flight{pipeline="db"} 2
			seawall_bulkhead_queued{pipeline="db"} 1
			seawall_refusals_total{pipeline="db",reason="bulkhead"} 1`)
		callers.Wait()
		assertLines(t, scrape(t, pipelines), `
			seawall_delays_total{pipeline="db",reason="bulkhead"} 1
			seawall_delays_total{pipeline="db",reason="rate_limit"} 0
			seawall_attempt_duration_seconds_bucket{pipeline="db",le="0.004"} 0
			seawall_attempt_duration_seconds_bucket{pipeline="db",le="0.008"} 3
			seawall_attempt_duration_seconds_sum{pipeline="db"} 0.024
			seawall_attempt_duration_seconds_count{pipeline="db"} 3
			seawall_recent_latency_seconds{percentile="99",pipeline="db"} 0.008`)
	})
}

func TestLimitsAndFleetShow(t *testing.T) {
	pipelines := withEverything(t)
	assertLines(t, scrape(t, pipelines), `
		seawall_total_timeout_seconds{pipeline="billing"} 30
		seawall_attempt_timeout_seconds{pipeline="billing"} 10
		seawall_hedge_delay_seconds{pipeline="billing"} 1
		seawall_rate_limit_per_second{pipeline="billing"} 100
		seawall_fleet_in_touch 1
		seawall_fleet_instances 3
		seawall_fleet_last_contact_timestamp_seconds 1000`)

	p, _ := pipelines.Get("billing")
	steps.Of(p.RateLimiter()).SetLease(25, 5)
	assertLines(t, scrape(t, pipelines), `seawall_rate_limit_per_second{pipeline="billing"} 25`)
}

func TestWhatDoesNotExistHasNoSeries(t *testing.T) {
	pipelines, _ := registered(t, "db", seawall.Config{Bulkhead: &bulkhead.Config{}})
	assert.NotRegexp(t, `seawall_(breaker|fleet|bulkhead_limit|rate_limit|recent|\w+_timeout)`, scrape(t, pipelines))
	pipelines.Remove("db")
	assert.Empty(t, scrape(t, pipelines))
}

func TestKeysAndErrorsAddNoSeries(t *testing.T) {
	pipelines := withEverything(t)
	p, _ := pipelines.Get("billing")
	cfg := p.Config()
	cfg.RateLimit.KeyRate, cfg.Retry.MaxAttempts, cfg.Retry.BaseDelay = 1, 2, 1
	require.NoError(t, p.Update(cfg))
	for i := range 500 {
		_ = p.Run(ratelimit.WithKey(t.Context(), fmt.Sprint(i)), func(context.Context) error { return fmt.Errorf("user %d", i) })
	}
	assert.Equal(t, 76+6, strings.Count(scrape(t, pipelines), `pipeline="billing"`), "six are of its one member")
}

func TestNamesStayText(t *testing.T) {
	const name = "a\"} 1\nforged_total{x=\"\\ é<b>"
	pipelines, _ := registered(t, name, seawall.Config{})
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(strings.NewReader(scrape(t, pipelines)))
	require.NoError(t, err)
	assert.NotContains(t, families, "forged_total")
	assert.Equal(t, name, families["seawall_disabled"].GetMetric()[0].GetLabel()[0].GetValue())
}

func TestScrapesDuringCallsAndReloadsLoseNoCount(t *testing.T) {
	pipelines, p := registered(t, "db", seawall.Config{})
	var work sync.WaitGroup
	work.Go(func() {
		for range 2000 {
			assert.NoError(t, p.Run(t.Context(), succeed))
		}
	})
	work.Go(func() {
		for range 100 {
			assert.NoError(t, pipelines.Apply(map[string]seawall.Config{"db": seawall.Defaults()}))
			assert.NoError(t, pipelines.Apply(map[string]seawall.Config{"db": {}}))
		}
	})
	for range 20 {
		scrape(t, pipelines)
	}
	work.Wait()
	assertLines(t, scrape(t, pipelines), `seawall_calls_total{outcome="succeeded",pipeline="db"} 2000`)
}

func TestTwoRegistriesShareOnePrometheus(t *testing.T) {
	metrics := prometheus.NewPedanticRegistry()
	for _, side := range []string{"inbound", "outbound"} {
		labelled := prometheus.WrapRegistererWith(prometheus.Labels{"side": side}, metrics)
		require.NoError(t, labelled.Register(seawallprom.NewCollector(withEverything(t))))
	}
	_, err := metrics.Gather()
	assert.NoError(t, err)
}

func TestNilRegistryIsRefusedAtRegistration(t *testing.T) {
	assert.ErrorContains(t, prometheus.NewRegistry().Register(seawallprom.NewCollector(nil)), "the Registry is nil")
}

func TestAdaptiveBulkheadShowsItsStateAndWhy(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pipelines, p := registered(t, "db", seawall.Defaults())
		defer fake.Overload(func(ctx context.Context, fn func(context.Context) error) error { return p.Run(ctx, fn) })()
		assertLines(t, scrape(t, pipelines), `
			seawall_bulkhead_state{pipeline="db",state="unlimited"} 1
			seawall_bulkhead_baseline_seconds{pipeline="db"} 0.04
			seawall_bulkhead_target_seconds{pipeline="db"} 0.44`)
		for i := 0; i < 300 && p.Snapshot().Bulkhead.Limit == 0; i++ {
			time.Sleep(100 * time.Millisecond)
		}
		assertLines(t, scrape(t, pipelines), `
			seawall_bulkhead_state{pipeline="db",state="watching"} 1
			seawall_bulkhead_reason{pipeline="db",reason="latency was rising toward the timeout"} 1`)
		time.Sleep(time.Minute)
		page := scrape(t, pipelines)
		assertLines(t, page, `
			seawall_bulkhead_state{pipeline="db",state="watching"} 0
			seawall_bulkhead_state{pipeline="db",state="shedding"} 1`)
		assert.Equal(t, 1, strings.Count(page, "seawall_bulkhead_reason{"))
	})
	assert.NotRegexp(t, `bulkhead_(state|reason|baseline|target)`, scrape(t, withEverything(t)), "its limit is fixed")
}

func TestShareOfCallsShowsWhileTrafficReturns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pipelines, p := registered(t, "db", seawall.Config{Breaker: &breaker.Config{}})
		callUntil := func(state breaker.State, fn func(context.Context) error) {
			for i := 0; i < 1000 && p.Breaker().State() != state; i++ {
				time.Sleep(50 * time.Millisecond)
				_ = p.Run(t.Context(), fn)
			}
		}
		callUntil(breaker.Open, fail)
		callUntil(breaker.Closed, succeed)
		callUntil(breaker.Open, fail)
		assert.NotContains(t, scrape(t, pipelines), "admitted")
		callUntil(breaker.HalfOpen, succeed)
		time.Sleep(time.Until(p.Snapshot().Breaker.NextProbe) / 2)
		assertLines(t, scrape(t, pipelines), `
			seawall_breaker_state{pipeline="db",state="half_open"} 1
			seawall_breaker_admitted_ratio{pipeline="db"} 0.5`)
	})
}

func TestMembersShowWithBoundedLabels(t *testing.T) {
	pipelines, p := registered(t, "billing", seawall.Config{})
	set, err := replica.NewSet(rand.Perm(100), replica.Config{Breaker: breaker.Config{ConsecutiveFailures: 1, OpenFor: time.Hour}})
	require.NoError(t, err)
	for range 100 {
		_, _ = seawall.DoOn(t.Context(), p, set, func(_ context.Context, member int) (int, error) {
			if member == 7 {
				return 0, errors.New("down")
			}
			return 0, nil
		})
	}
	page := scrape(t, pipelines)
	assertLines(t, page, `
		seawall_replica_members{pipeline="billing",state="healthy"} 99
		seawall_replica_members{pipeline="billing",state="slow"} 0
		seawall_replica_member_state{member="7",pipeline="billing",state="out"} 1`)
	assert.Equal(t, 20, strings.Count(page, "seawall_replica_member_state{"))
}
