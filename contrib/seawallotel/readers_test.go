package seawallotel_test

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/metric"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/breaker"
	"github.com/seawall-go/seawall/contrib/seawallotel"
)

func deltaReader() *sdkmetric.ManualReader {
	return sdkmetric.NewManualReader(sdkmetric.WithTemporalitySelector(sdkmetric.DeltaTemporalitySelector))
}

func instrument(t *testing.T, pipelines *seawall.Registry, provider metric.MeterProvider) {
	_, err := seawallotel.Instrument(pipelines, provider)
	require.NoError(t, err)
}

// checkSharing changes a Registry at random. Each reader of the provider that install
// gets must read what it would on a provider of its own, and no count below zero.
func checkSharing(t *testing.T, install func(*seawall.Registry, metric.MeterProvider)) {
	pipelines, r := seawall.NewRegistry(), rand.New(rand.NewPCG(1, 0))
	shared := []sdkmetric.Reader{deltaReader(), deltaReader(), sdkmetric.NewManualReader()}
	alone := []sdkmetric.Reader{deltaReader(), deltaReader(), sdkmetric.NewManualReader()}
	install(pipelines, sdkmetric.NewMeterProvider(sdkmetric.WithReader(shared[0]), sdkmetric.WithReader(shared[1]), sdkmetric.WithReader(shared[2])))
	for _, reader := range alone {
		instrument(t, pipelines, sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader)))
	}
	for step := range 300 {
		pipelines.Remove("host")
		if r.IntN(3) > 0 {
			require.NoError(t, pipelines.Apply(map[string]seawall.Config{"host": {}}))
			host, _ := pipelines.Get("host")
			for range r.IntN(10) {
				require.NoError(t, host.Run(t.Context(), taking(0)))
			}
		}
		i := r.IntN(len(shared))
		const succeeded = "seawall.calls succeeded host"
		got := values(t, shared[i])[succeeded]
		require.GreaterOrEqual(t, got, 0.0, "step %d", step)
		require.Equal(t, values(t, alone[i])[succeeded], got, "step %d", step)
	}
}

func TestReadersOfOneProviderDoNotDisturbEachOther(t *testing.T) {
	checkSharing(t, func(pipelines *seawall.Registry, provider metric.MeterProvider) { instrument(t, pipelines, provider) })
}

func TestEachTripCountsOnceWhenABreakerIsRemovedAndAdded(t *testing.T) {
	for _, seenAbsent := range []bool{false, true} {
		pipelines, deltas := seawall.NewRegistry(), deltaReader()
		instrument(t, pipelines, sdkmetric.NewMeterProvider(sdkmetric.WithReader(deltas)))
		for _, trips := range []int{3, 1, 0, 2} {
			require.NoError(t, pipelines.Apply(map[string]seawall.Config{"host": {}}))
			if seenAbsent {
				assert.NotContains(t, values(t, deltas), "seawall.breaker.trips host")
			}
			require.NoError(t, pipelines.Apply(map[string]seawall.Config{"host": {Breaker: &breaker.Config{ConsecutiveFailures: 1}}}))
			host, _ := pipelines.Get("host")
			for range trips {
				_, _ = seawall.Do(t.Context(), host, fail)
				host.Breaker().Reset()
			}
			assert.Equal(t, float64(trips), values(t, deltas)["seawall.breaker.trips host"])
		}
	}
}
