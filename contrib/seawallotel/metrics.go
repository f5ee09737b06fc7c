package seawallotel

import (
	"cmp"
	"context"
	"strconv"
	"sync"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/internal/top/metrics"
)

var fleetContactAge = &metrics.Metric{
	Kind: metrics.Gauge, OpenTelemetry: "fleet.last_contact.age", Unit: "s", Help: "The time since the last contact with the fleet.",
}

type reporter struct {
	pipelines   *seawall.Registry
	instruments map[*metrics.Metric]metric.Observable

	mu sync.Mutex // Readers may collect at once.
	// The totals as of the last collection. The SDK forgets an absent name too. A
	// callback cannot tell which reader collects, so all readers share them.
	byName map[string]totals
}

func registerMetrics(pipelines *seawall.Registry, meter metric.Meter) (_ metric.Registration, err error) {
	r := &reporter{pipelines: pipelines, instruments: make(map[*metrics.Metric]metric.Observable)}
	var all []metric.Observable
	for _, m := range append([]*metrics.Metric{fleetContactAge}, metrics.All...) {
		if r.instruments[m], err = instrumentFor(m, meter); err != nil {
			return nil, err
		}
		all = append(all, r.instruments[m])
	}
	return meter.RegisterCallback(r.observe, all...)
}

func instrumentFor(m *metrics.Metric, meter metric.Meter) (metric.Observable, error) {
	name, unit, help := "seawall."+m.OpenTelemetry, metric.WithUnit(m.Unit), metric.WithDescription(m.Help)
	switch m.Kind {
	case metrics.Counter:
		return meter.Int64ObservableCounter(name, unit, help)
	case metrics.Level:
		return meter.Int64ObservableUpDownCounter(name, unit, help)
	}
	return meter.Float64ObservableGauge(name, unit, help)
}

func (r *reporter) observe(_ context.Context, o metric.Observer) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	earlier := r.byName
	r.byName = make(map[string]totals, len(earlier))
	for _, p := range r.pipelines.All() {
		s, t := p.Snapshot(), earlier[p.Name()].passTo(p)
		r.byName[s.Name] = t
		r.sink(o, t, pipelineKey.String(s.Name)).Read(&s)
		if s.Breaker == nil {
			t.restart(stream{metric: metrics.BreakerTrips})
		}
	}
	if fleet, joined := r.pipelines.Fleet(); joined {
		send := r.sink(o, totals{})
		if send.ReadFleet(fleet); !fleet.LastContact.IsZero() {
			send(fleetContactAge, time.Since(fleet.LastContact).Seconds())
		}
	}
	return nil
}

func (r *reporter) sink(o metric.Observer, t totals, pipeline ...attribute.KeyValue) metrics.Sink {
	named := metric.WithAttributes(pipeline...)
	return func(m *metrics.Metric, value float64, labels ...string) {
		if m.Kind == metrics.Counter {
			// What never happened is left out, as by a synchronous counter. The SDK limits
			// the streams of an instrument, and most of these would stay at zero.
			if value = t.with(stream{m, cmp.Or(labels...)}, value); value == 0 && len(labels) > 0 {
				return
			}
		}
		attributes := named
		if len(labels) > 0 {
			attributes = metric.WithAttributes(append(attributesOf(m, labels), pipeline...)...)
		}
		if m.Kind == metrics.Gauge {
			o.ObserveFloat64(r.instruments[m].(metric.Float64Observable), value, attributes)
		} else {
			o.ObserveInt64(r.instruments[m].(metric.Int64Observable), int64(value), attributes)
		}
	}
}

func attributesOf(m *metrics.Metric, values []string) (all []attribute.KeyValue) {
	for i, label := range m.Labels[1:] { // The first is the Pipeline's name.
		if label == metrics.Percentile {
			n, _ := strconv.Atoi(values[i])
			all = append(all, attribute.Int(label.OpenTelemetry, n))
		} else {
			all = append(all, attribute.String(label.OpenTelemetry, values[i]))
		}
	}
	return all
}
