// Package seawallotel reports a [seawall.Registry] to OpenTelemetry: metrics, and
// retries, waits and refusals as events on the caller's span.
//
// The metrics are read from each Pipeline's Snapshot when they are collected, so
// they add nothing to a call. The only attributes whose values you choose are the
// names of Pipelines and of members of a replica set, and none holds an error's text.
package seawallotel

import (
	"context"
	"errors"
	"fmt"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/internal/top/metrics"
	"github.com/seawall-go/seawall/policy"
)

const scopeName = "github.com/seawall-go/seawall/contrib/seawallotel"

var (
	pipelineKey = attribute.Key(metrics.Pipeline.OpenTelemetry)
	outcomeKey  = attribute.Key(metrics.Outcome.OpenTelemetry)
	reasonKey   = attribute.Key(metrics.Refusal.OpenTelemetry)
	attemptKey  = attribute.Key("seawall.attempt.number")
	delayKey    = attribute.Key("seawall.delay")
	ageKey      = attribute.Key("seawall.fallback.age")
)

var errNilRegistry = errors.New("seawallotel: the Registry is nil; pass the one that holds your Pipelines")

// Instrument reports every Pipeline in pipelines, present and future, until stop
// is called. Metrics go to provider, or to the global one if that is nil. Events
// go to the span in each call's context. For a histogram of latency, add
// [NewLatencyProducer].
func Instrument(pipelines *seawall.Registry, provider metric.MeterProvider) (stop func() error, err error) {
	if pipelines == nil {
		return nil, errNilRegistry
	}
	if provider == nil {
		provider = otel.GetMeterProvider()
	}
	registration, err := registerMetrics(pipelines, provider.Meter(scopeName))
	if err != nil {
		return nil, fmt.Errorf("seawallotel: %w", err)
	}
	stopEvents := pipelines.Observe(addSpanEvent)
	return func() error {
		stopEvents()
		return registration.Unregister()
	}, nil
}

func addSpanEvent(ctx context.Context, e policy.Event) {
	span := trace.SpanFromContext(ctx)
	if !span.IsRecording() {
		return
	}
	add := func(attributes ...attribute.KeyValue) {
		span.AddEvent("seawall."+e.Kind.String(), trace.WithAttributes(append(attributes, pipelineKey.String(e.Name))...))
	}
	attempt, outcome := attemptKey.Int(e.Attempt), outcomeKey.String(e.Outcome.String())
	switch e.Kind {
	case policy.EventRetry:
		add(attempt, outcome, delayKey.Float64(e.Delay.Seconds()))
	case policy.EventHedge:
		add(attempt, delayKey.Float64(e.Delay.Seconds()))
	case policy.EventRefusal:
		add(attempt, reasonKey.String(e.Refusal.String()))
	case policy.EventWait:
		add(attempt, reasonKey.String(e.Refusal.String()), delayKey.Float64(e.Delay.Seconds()))
	case policy.EventFailure:
		add(attempt, outcome)
	case policy.EventFallback:
		add(ageKey.Float64(e.Delay.Seconds()))
	}
}
