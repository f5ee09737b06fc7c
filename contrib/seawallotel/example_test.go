package seawallotel_test

import (
	"context"
	"fmt"
	"log"

	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/contrib/seawallotel"
)

func ExampleInstrument() {
	ctx, pipelines := context.Background(), seawall.NewRegistry()
	if err := pipelines.Apply(map[string]seawall.Config{"billing": seawall.Defaults()}); err != nil {
		log.Fatal(err)
	}

	// A service gives the same option to NewPeriodicReader, with its exporter.
	reader := sdkmetric.NewManualReader(sdkmetric.WithProducer(seawallotel.NewLatencyProducer(pipelines)))
	provider := sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader))
	stop, err := seawallotel.Instrument(pipelines, provider)
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = stop() }()

	billing, _ := pipelines.Get("billing")
	_ = billing.Run(ctx, func(context.Context) error { return nil })

	var collected metricdata.ResourceMetrics
	_ = reader.Collect(ctx, &collected)
	for _, scope := range collected.ScopeMetrics {
		fmt.Println(scope.Metrics[0].Name, scope.Metrics[0].Unit)
	}
	// Output:
	// seawall.calls {call}
	// seawall.attempt.duration s
}
