package seawallotel

import (
	"cmp"
	"context"
	"sync"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/instrumentation"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/seawall-go/seawall"
)

// No Pipeline's histogram can have begun earlier.
var processStart = time.Now()

// NewLatencyProducer returns the histogram seawall.attempt.duration, to give to a
// reader with [sdkmetric.WithProducer]. OpenTelemetry has no instrument for a
// histogram that is already counted, so it cannot come through [Instrument].
//
// It is always cumulative, and Views do not apply to it.
func NewLatencyProducer(pipelines *seawall.Registry) sdkmetric.Producer {
	return &latencyProducer{pipelines: pipelines, produced: processStart}
}

type latencyProducer struct {
	pipelines *seawall.Registry

	mu       sync.Mutex
	produced time.Time
	// A new start time tells the backend that a name's counts began again.
	starts map[*seawall.Pipeline]time.Time
}

func (l *latencyProducer) Produce(context.Context) ([]metricdata.ScopeMetrics, error) {
	if l.pipelines == nil {
		return nil, errNilRegistry
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	now, starts := time.Now(), make(map[*seawall.Pipeline]time.Time, len(l.starts))
	var points []metricdata.HistogramDataPoint[float64]
	for _, p := range l.pipelines.All() {
		if latency := p.Snapshot().Latency; latency != nil && latency.Count > 0 {
			starts[p] = cmp.Or(l.starts[p], l.produced)
			points = append(points, pointOf(p.Name(), latency, starts[p], now))
		}
	}
	l.produced, l.starts = now, starts
	if len(points) == 0 {
		return nil, nil
	}
	return []metricdata.ScopeMetrics{{
		Scope: instrumentation.Scope{Name: scopeName},
		Metrics: []metricdata.Metrics{{
			Name:        "seawall.attempt.duration",
			Description: "Latency of the attempts that the dependency answered.",
			Unit:        "s",
			Data:        metricdata.Histogram[float64]{Temporality: metricdata.CumulativeTemporality, DataPoints: points},
		}},
	}}, nil
}

// A Snapshot's buckets include those below them, and OpenTelemetry's do not.
func pointOf(pipeline string, l *seawall.Latency, start, now time.Time) metricdata.HistogramDataPoint[float64] {
	bounds, counts := make([]float64, len(l.Buckets)), make([]uint64, len(l.Buckets)+1)
	var below uint64
	for i, b := range l.Buckets {
		bounds[i], counts[i], below = b.Bound.Seconds(), b.Count-below, b.Count
	}
	counts[len(bounds)] = l.Count - below
	return metricdata.HistogramDataPoint[float64]{
		Attributes: attribute.NewSet(pipelineKey.String(pipeline)),
		StartTime:  start, Time: now,
		Count: l.Count, Sum: l.Seconds, Bounds: bounds, BucketCounts: counts,
	}
}
