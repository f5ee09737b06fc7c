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

// checkSharing passes a name from one Pipeline to the next. The readers of the
// provider that install gets collect at random, and must agree in the end.
func checkSharing(t *testing.T, install func(*seawall.Registry, metric.MeterProvider)) {
	const succeeded = "seawall.calls succeeded host"
	pipelines, r := seawall.NewRegistry(), rand.New(rand.NewPCG(1, 0))
	deltas, cumulative := []sdkmetric.Reader{deltaReader(), deltaReader()}, sdkmetric.NewManualReader()
	install(pipelines, sdkmetric.NewMeterProvider(sdkmetric.WithReader(deltas[0]), sdkmetric.WithReader(deltas[1]), sdkmetric.WithReader(cumulative)))
	var calls float64
	var sums [2]float64
	for step := range 300 {
		pipelines.Remove("host")
		require.NoError(t, pipelines.Apply(map[string]seawall.Config{"host": {}}))
		host, _ := pipelines.Get("host")
		for range r.IntN(10) {
			require.NoError(t, host.Run(t.Context(), taking(0)))
			calls++
		}
		i := r.IntN(len(deltas))
		got := values(t, deltas[i])[succeeded]
		require.GreaterOrEqual(t, got, 0.0, "step %d", step)
		sums[i] += got
	}
	assert.Equal(t, calls, values(t, cumulative)[succeeded])
	for i, reader := range deltas {
		assert.Equal(t, calls, sums[i]+values(t, reader)[succeeded])
	}
}

func TestReadersOfOneProviderAgreeWhileANameStays(t *testing.T) {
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
