package metrics

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/bulkhead"
	"github.com/seawall-go/seawall/contrib/seawallotel"
	"github.com/seawall-go/seawall/contrib/seawallprom"
)

// An exporter turns metrics on, and returns a function that collects them once.
type exporter struct {
	name  string
	start func(testing.TB, *seawall.Registry) (collect func())
}

var exporters = []exporter{
	{"prometheus", func(tb testing.TB, pipelines *seawall.Registry) func() {
		metrics := prometheus.NewRegistry()
		require.NoError(tb, metrics.Register(seawallprom.NewCollector(pipelines)))
		handler := promhttp.HandlerFor(metrics, promhttp.HandlerOpts{})
		return func() {
			response := &httptest.ResponseRecorder{} // It discards the body.
			handler.ServeHTTP(response, httptest.NewRequest(http.MethodGet, "/metrics", nil))
			require.Equal(tb, http.StatusOK, response.Code)
		}
	}},
	{"opentelemetry", func(tb testing.TB, pipelines *seawall.Registry) func() {
		reader := sdkmetric.NewManualReader(sdkmetric.WithProducer(seawallotel.NewLatencyProducer(pipelines)))
		_, err := seawallotel.Instrument(pipelines, sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader), sdkmetric.WithCardinalityLimit(0)))
		require.NoError(tb, err)
		return func() { require.NoError(tb, reader.Collect(tb.Context(), new(metricdata.ResourceMetrics))) }
	}},
}

// The baseline is in no Registry, since a Registry turns on the timing of attempts.
var withAndWithout = append([]exporter{{name: "seawall"}}, exporters...)

func (e exporter) pipeline(tb testing.TB, cfg seawall.Config) *seawall.Pipeline {
	p, err := seawall.New("billing", cfg)
	require.NoError(tb, err)
	if e.start != nil {
		pipelines := seawall.NewRegistry()
		require.NoError(tb, pipelines.Add(p))
		e.start(tb, pipelines)()
	}
	return p
}

// watch is the least that a real call does with its context.
func watch(ctx context.Context) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	default:
		return nil
	}
}

// fixedLimit needs no attempt timed for its own sake, unlike the defaults.
func fixedLimit() seawall.Config {
	cfg := seawall.Defaults()
	cfg.Bulkhead = &bulkhead.Config{MaxConcurrent: 1000}
	return cfg
}

func TestMetricsAddNoAllocationToACall(t *testing.T) {
	allocations := func(e exporter) float64 {
		p := e.pipeline(t, fixedLimit())
		return testing.AllocsPerRun(10_000, func() { _ = p.Run(t.Context(), watch) })
	}
	for _, e := range exporters {
		assert.Equal(t, allocations(withAndWithout[0]), allocations(e), e.name)
	}
}

func BenchmarkCallWithMetrics(b *testing.B) {
	for _, c := range []struct {
		name     string
		config   seawall.Config
		parallel bool
	}{
		{"defaults", seawall.Defaults(), false},
		{"fixed_limit", fixedLimit(), false},
		{"fixed_limit_parallel", fixedLimit(), true},
		{"breaker_only", seawall.Config{Breaker: seawall.Defaults().Breaker}, false},
	} {
		for _, e := range withAndWithout {
			b.Run(c.name+"/impl="+e.name, func(b *testing.B) {
				p := e.pipeline(b, c.config)
				loop := func(more func() bool) {
					ctx, cancel := context.WithCancel(context.Background())
					defer cancel()
					for more() {
						if err := p.Run(ctx, watch); err != nil {
							b.Error(err)
						}
					}
				}
				b.ReportAllocs()
				b.ResetTimer()
				if c.parallel {
					b.SetParallelism(8)
					b.RunParallel(func(pb *testing.PB) { loop(pb.Next) })
					return
				}
				left := b.N
				loop(func() bool { left--; return left >= 0 })
			})
		}
	}
}

func BenchmarkScrape(b *testing.B) {
	for _, n := range []int{1000, 10_000} {
		for _, e := range exporters {
			b.Run(fmt.Sprintf("pipelines=%d/impl=%s", n, e.name), func(b *testing.B) {
				pipelines := seawall.NewRegistry()
				for i := range n {
					p, err := seawall.New(fmt.Sprint("dependency-", i), seawall.Defaults())
					require.NoError(b, err)
					require.NoError(b, pipelines.Add(p))
					require.NoError(b, p.Run(b.Context(), watch))
				}
				collect := e.start(b, pipelines)
				b.ReportAllocs()
				for b.Loop() {
					collect()
				}
			})
		}
	}
}
