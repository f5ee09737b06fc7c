package seawallprom_test

import (
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/contrib/seawallprom"
)

func ExampleNewCollector() {
	pipelines, mux := seawall.NewRegistry(), http.NewServeMux()
	if err := pipelines.Apply(map[string]seawall.Config{"billing": seawall.Defaults()}); err != nil {
		log.Fatal(err)
	}

	metrics := prometheus.NewRegistry()
	metrics.MustRegister(seawallprom.NewCollector(pipelines))
	mux.Handle("/metrics", promhttp.HandlerFor(metrics, promhttp.HandlerOpts{}))

	page := httptest.NewRecorder()
	mux.ServeHTTP(page, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	for line := range strings.Lines(page.Body.String()) {
		if strings.HasPrefix(line, "seawall_breaker_state") {
			fmt.Print(line)
		}
	}
	// Output:
	// seawall_breaker_state{pipeline="billing",state="closed"} 1
	// seawall_breaker_state{pipeline="billing",state="forced_open"} 0
	// seawall_breaker_state{pipeline="billing",state="half_open"} 0
	// seawall_breaker_state{pipeline="billing",state="open"} 0
}
