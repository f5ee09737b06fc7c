package seawallotel_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/breaker"
	"github.com/seawall-go/seawall/bulkhead"
	"github.com/seawall-go/seawall/contrib/seawallotel"
	"github.com/seawall-go/seawall/fallback"
	"github.com/seawall-go/seawall/hedge"
	"github.com/seawall-go/seawall/internal/fake"
	"github.com/seawall-go/seawall/internal/steps"
	"github.com/seawall-go/seawall/ratelimit"
	"github.com/seawall-go/seawall/replica"
	"github.com/seawall-go/seawall/retry"
)

type service struct {
	pipelines *seawall.Registry
	billing   *seawall.Pipeline
	reader    *sdkmetric.ManualReader
	stop      func() error
}

func instrumented(t *testing.T, cfg seawall.Config, opts ...sdkmetric.Option) service {
	t.Helper()
	pipelines := seawall.NewRegistry()
	reader := sdkmetric.NewManualReader(sdkmetric.WithProducer(seawallotel.NewLatencyProducer(pipelines)))
	stop, err := seawallotel.Instrument(pipelines, sdkmetric.NewMeterProvider(append(opts, sdkmetric.WithReader(reader))...))
	require.NoError(t, err)
	require.NoError(t, pipelines.Apply(map[string]seawall.Config{"billing": cfg}))
	billing, _ := pipelines.Get("billing")
	return service{pipelines, billing, reader, stop}
}

func collect(t *testing.T, reader sdkmetric.Reader) map[string]metricdata.Aggregation {
	t.Helper()
	var collected metricdata.ResourceMetrics
	require.NoError(t, reader.Collect(t.Context(), &collected))
	byName := make(map[string]metricdata.Aggregation)
	for _, scope := range collected.ScopeMetrics {
		for _, m := range scope.Metrics {
			byName[m.Name] = m.Data
		}
	}
	return byName
}

// values keys each point by its metric's name, then its attributes' values.
func values(t *testing.T, reader sdkmetric.Reader) map[string]float64 {
	t.Helper()
	all := make(map[string]float64)
	for name, data := range collect(t, reader) {
		switch data := data.(type) {
		case metricdata.Sum[int64]:
			addPoints(all, name, data.DataPoints)
		case metricdata.Gauge[float64]:
			addPoints(all, name, data.DataPoints)
		}
	}
	return all
}

func addPoints[N int64 | float64](all map[string]float64, name string, points []metricdata.DataPoint[N]) {
	for _, point := range points {
		key := name
		for _, a := range point.Attributes.ToSlice() {
			key += fmt.Sprint(" ", a.Value.AsInterface())
		}
		all[key] = float64(point.Value)
	}
}

// traced returns the events that work leaves on its span.
func traced(t *testing.T, work func(context.Context)) (events []string) {
	recorder := tracetest.NewSpanRecorder()
	ctx, span := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(recorder)).Tracer("test").Start(t.Context(), "checkout")
	work(ctx)
	span.End()
	for _, e := range recorder.Ended()[0].Events() {
		attributes := attribute.NewSet(e.Attributes...)
		events = append(events, strings.ReplaceAll(e.Name+" "+attributes.Encoded(attribute.DefaultEncoder()), "seawall.", ""))
	}
	return events
}

func fail(context.Context) (int, error) { return 0, errors.New("password=hunter2") }

func taking(d time.Duration) func(context.Context) error {
	return func(context.Context) error { time.Sleep(d); return nil }
}

func TestOutageShowsInMetricsAndOnTheSpanWithoutErrorText(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := instrumented(t, seawall.Config{
			Retry:   &retry.Config{MaxAttempts: 2, Budget: retry.Budget{Burst: 10}},
			Breaker: &breaker.Config{ConsecutiveFailures: 2, OpenFor: time.Minute},
		})
		var waited time.Duration
		events := traced(t, func(ctx context.Context) {
			start := time.Now()
			_, _ = seawall.Do(ctx, s.billing, fail)
			waited = time.Since(start)
			_, _ = seawall.DoOr(ctx, s.billing, fail, fallback.Value(0))
		})
		s.billing.Disable("token=hunter2")
		go func() { _ = s.billing.Ready(t.Context()) }()
		synctest.Wait()

		assert.Equal(t, []string{
			fmt.Sprintf("retry attempt.number=1,delay=%v,outcome=failed,pipeline.name=billing", waited.Seconds()),
			"failure attempt.number=2,outcome=failed,pipeline.name=billing",
			"refusal attempt.number=1,pipeline.name=billing,refusal.reason=breaker",
			"failure attempt.number=0,outcome=refused,pipeline.name=billing",
			"fallback fallback.age=0,pipeline.name=billing",
		}, events)
		assert.Equal(t, map[string]float64{
			"seawall.calls failed billing":              1,
			"seawall.calls refused billing":             1,
			"seawall.attempts failed billing":           2,
			"seawall.refusals billing breaker":          1,
			"seawall.retries billing":                   1,
			"seawall.hedges billing":                    0,
			"seawall.degraded_answers billing":          1,
			"seawall.disabled billing":                  1,
			"seawall.waiting billing":                   1,
			"seawall.total_timeout billing":             30,
			"seawall.retry.budget.tokens billing":       9,
			"seawall.breaker.state closed billing":      0,
			"seawall.breaker.state open billing":        1,
			"seawall.breaker.state half_open billing":   0,
			"seawall.breaker.state forced_open billing": 0,
			"seawall.breaker.trips billing":             1,
		}, values(t, s.reader))
	})
}

func TestHedgeShowsOnTheSpan(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := instrumented(t, seawall.Config{Hedge: &hedge.Config{Delay: time.Second}})
		events := traced(t, func(ctx context.Context) {
			_, err := seawall.DoHedged(ctx, s.billing, func(ctx context.Context) (int, error) { return 1, taking(1500 * time.Millisecond)(ctx) })
			require.NoError(t, err)
		})
		time.Sleep(time.Minute)
		assert.Equal(t, []string{"hedge attempt.number=2,delay=1,pipeline.name=billing"}, events)
		assert.Subset(t, values(t, s.reader), map[string]float64{"seawall.hedges billing": 1, "seawall.hedge.delay billing": 1})
	})
}

func TestLimitsQueueAndFleetShow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cfg := seawall.Defaults()
		cfg.Bulkhead, cfg.RateLimit = &bulkhead.Config{MaxConcurrent: 2, MaxQueue: 1}, &ratelimit.Config{Rate: 100}
		s := instrumented(t, cfg)
		steps.Of(s.billing.RateLimiter()).SetLease(25, 5)
		s.pipelines.SetFleet(func() seawall.FleetStatus {
			return seawall.FleetStatus{Instances: 4, LastContact: time.Now().Add(-time.Minute)}
		})
		var callers sync.WaitGroup
		defer callers.Wait()
		for range 3 {
			callers.Go(func() { _ = s.billing.Run(t.Context(), taking(time.Millisecond)) })
		}
		synctest.Wait()
		assert.Subset(t, values(t, s.reader), map[string]float64{
			"seawall.attempt_timeout billing":    10,
			"seawall.bulkhead.limit billing":     2,
			"seawall.bulkhead.in_flight billing": 2,
			"seawall.bulkhead.queued billing":    1,
			"seawall.rate_limit.rate billing":    25,
			"seawall.rate_limit.tokens billing":  2,
			"seawall.fleet.in_touch":             0,
			"seawall.fleet.instances":            4,
			"seawall.fleet.last_contact.age":     60,
		})
	})
}

func TestLatencyIsAHistogramAndRecentPercentiles(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := instrumented(t, seawall.Config{})
		assert.NotContains(t, collect(t, s.reader), "seawall.attempt.duration")
		for _, d := range []time.Duration{time.Millisecond, 4 * time.Millisecond, 4 * time.Millisecond, 2 * time.Minute} {
			require.NoError(t, s.billing.Run(t.Context(), taking(d)))
		}
		histogram := collect(t, s.reader)["seawall.attempt.duration"].(metricdata.Histogram[float64])
		require.Len(t, histogram.DataPoints, 1)
		point := histogram.DataPoints[0]
		assert.Equal(t, []float64{0.001, 0.002, 0.004}, point.Bounds[:3])
		assert.Equal(t, []uint64{0: 1, 2: 2, 17: 1}, point.BucketCounts)
		assert.EqualValues(t, 4, point.Count)
		assert.InDelta(t, 120.009, point.Sum, 1e-9)
		assert.Subset(t, values(t, s.reader), map[string]float64{"seawall.recent_latency 50 billing": 0.004})
	})
}

func TestRemovedPipelineLeavesTheMetrics(t *testing.T) {
	s := instrumented(t, seawall.Defaults())
	require.NotEmpty(t, values(t, s.reader))
	s.pipelines.Remove("billing")
	assert.Empty(t, values(t, s.reader))
}

func TestStopEndsMetricsAndEvents(t *testing.T) {
	s := instrumented(t, seawall.Config{})
	require.NoError(t, s.stop())
	require.NoError(t, s.stop())
	assert.Empty(t, traced(t, func(ctx context.Context) { _, _ = seawall.Do(ctx, s.billing, fail) }))
	assert.Empty(t, values(t, s.reader))
}

func TestPipelinesThatFitTheCardinalityLimit(t *testing.T) {
	overflows := func(n int, opts ...sdkmetric.Option) bool {
		s, configs := instrumented(t, seawall.Defaults(), opts...), make(map[string]seawall.Config)
		for i := range n - 1 {
			configs[fmt.Sprint(i)] = seawall.Defaults()
		}
		require.NoError(t, s.pipelines.Apply(configs))
		_, overflowed := values(t, s.reader)["seawall.breaker.state true"]
		return overflowed
	}
	assert.False(t, overflows(499))
	assert.True(t, overflows(501))
	assert.False(t, overflows(1000, sdkmetric.WithCardinalityLimit(8*1000+1)))
}

func TestNilProviderIsTheGlobalOne(t *testing.T) {
	// Until it is first set, the global provider is a wrapper, which then stays in between.
	if _, wasSet := otel.GetMeterProvider().(*sdkmetric.MeterProvider); !wasSet {
		checkSharing(t, func(pipelines *seawall.Registry, provider metric.MeterProvider) {
			instrument(t, pipelines, nil)
			otel.SetMeterProvider(provider)
		})
	}
	pipelines, reader := seawall.NewRegistry(), sdkmetric.NewManualReader()
	require.NoError(t, pipelines.Apply(map[string]seawall.Config{"a\"\n,é": {}}))
	otel.SetMeterProvider(sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader)))
	_, err := seawallotel.Instrument(pipelines, nil)
	require.NoError(t, err)
	assert.Contains(t, values(t, reader), "seawall.disabled a\"\n,é")
}

func TestNilRegistryIsRefused(t *testing.T) {
	_, err := seawallotel.Instrument(nil, nil)
	require.ErrorContains(t, err, "the Registry is nil")
	_, err = seawallotel.NewLatencyProducer(nil).Produce(t.Context())
	require.ErrorContains(t, err, "the Registry is nil")
}

func TestCountersNeverFallWhenANamePassesToANewPipeline(t *testing.T) {
	pipelines := seawall.NewRegistry()
	deltas := sdkmetric.NewManualReader(sdkmetric.WithTemporalitySelector(sdkmetric.DeltaTemporalitySelector))
	_, err := seawallotel.Instrument(pipelines, sdkmetric.NewMeterProvider(sdkmetric.WithReader(deltas)))
	require.NoError(t, err)
	const succeeded = "seawall.calls succeeded host"
	for i, calls := range []int{100, 3, 0, 7, 200, 1} {
		pipelines.Remove("host")
		if i%4 == 3 {
			assert.Empty(t, values(t, deltas))
		}
		require.NoError(t, pipelines.Apply(map[string]seawall.Config{"host": {}}))
		host, _ := pipelines.Get("host")
		for range calls {
			require.NoError(t, host.Run(t.Context(), taking(0)))
			_, _ = seawall.DoOr(t.Context(), host, fail, fallback.Value(0))
		}
		assert.Subset(t, values(t, deltas), map[string]float64{succeeded: float64(calls), "seawall.degraded_answers host": float64(calls)})
		assert.Zero(t, values(t, deltas)[succeeded])
	}
}

func TestHistogramOfANewPipelineHasANewStart(t *testing.T) {
	s := instrumented(t, seawall.Config{})
	afterACall := func() metricdata.HistogramDataPoint[float64] {
		billing, _ := s.pipelines.Get("billing")
		require.NoError(t, billing.Run(t.Context(), taking(time.Millisecond)))
		return collect(t, s.reader)["seawall.attempt.duration"].(metricdata.Histogram[float64]).DataPoints[0]
	}
	first, second := afterACall(), afterACall()
	assert.Equal(t, first.StartTime, second.StartTime)
	s.pipelines.Remove("billing")
	require.NoError(t, s.pipelines.Apply(map[string]seawall.Config{"billing": {}}))
	assert.Equal(t, second.Time, afterACall().StartTime)
}

func TestAdaptiveBulkheadShowsItsStateAndWhy(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := instrumented(t, seawall.Defaults())
		defer fake.Overload(func(ctx context.Context, fn func(context.Context) error) error { return s.billing.Run(ctx, fn) })()
		assert.Subset(t, values(t, s.reader), map[string]float64{
			"seawall.bulkhead.state unlimited billing": 1, "seawall.bulkhead.baseline billing": 0.04, "seawall.bulkhead.target billing": 0.44,
		})
		for i := 0; i < 300 && s.billing.Snapshot().Bulkhead.Limit == 0; i++ {
			time.Sleep(100 * time.Millisecond)
		}
		assert.Subset(t, values(t, s.reader), map[string]float64{
			"seawall.bulkhead.state watching billing": 1, "seawall.bulkhead.reason latency was rising toward the timeout billing": 1,
		})
		time.Sleep(time.Minute)
		assert.Subset(t, values(t, s.reader), map[string]float64{"seawall.bulkhead.state watching billing": 0, "seawall.bulkhead.state shedding billing": 1})
	})
}

func TestMembersShowWithBoundedAttributes(t *testing.T) {
	s := instrumented(t, seawall.Config{})
	set, err := replica.NewSet(rand.Perm(100), replica.Config{Breaker: breaker.Config{ConsecutiveFailures: 1, OpenFor: time.Hour}})
	require.NoError(t, err)
	for range 100 {
		_, _ = seawall.DoOn(t.Context(), s.billing, set, func(_ context.Context, member int) (int, error) {
			if member == 7 {
				return 0, errors.New("down")
			}
			return 0, nil
		})
	}
	assert.Subset(t, values(t, s.reader), map[string]float64{
		"seawall.replica.members billing healthy": 99, "seawall.replica.member.state billing 7 out": 1,
	})
	assert.Len(t, collect(t, s.reader)["seawall.replica.member.state"].(metricdata.Sum[int64]).DataPoints, 20)
}
