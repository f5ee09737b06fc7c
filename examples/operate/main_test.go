package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/attribute"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace/noop"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/contrib/seawallyaml"
	"github.com/seawall-go/seawall/seawallhttp"
)

var billingIsDown = []fault{{dependency: "billing", to: 60, errorRate: 1}}

func listen(t *testing.T) net.Listener {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { listener.Close() })
	return listener
}

// edit copies a file, replacing each old text with the new one after it.
func edit(t *testing.T, from, to string, oldAndNew ...string) {
	t.Helper()
	text, err := os.ReadFile(from)
	require.NoError(t, err)
	for i := 0; i < len(oldAndNew); i += 2 {
		require.Contains(t, string(text), oldAndNew[i])
	}
	require.NoError(t, os.WriteFile(to, []byte(strings.NewReplacer(oldAndNew...).Replace(string(text))), 0o600))
}

func newService(t *testing.T) service {
	settings := filepath.Join(t.TempDir(), "seawall.yaml")
	edit(t, "seawall.yaml", settings)
	return service{
		pipelines: seawall.NewRegistry(), settings: settings, admin: listen(t), faults: billingIsDown,
		metrics: sdkmetric.NewManualReader(), spans: tracetest.NewSpanRecorder(), out: new(bytes.Buffer),
	}
}

// outage runs the shop, with billing down, until the test ends.
func outage(t *testing.T) service {
	s := newService(t)
	var running sync.WaitGroup
	running.Go(func() { assert.NoError(t, s.run(t.Context())) })
	t.Cleanup(running.Wait)
	return s
}

func eventually(t *testing.T, check func(c *assert.CollectT)) {
	t.Helper()
	require.EventuallyWithT(t, check, 45*time.Second, 100*time.Millisecond)
}

func getJSON[T any](t require.TestingT, url string) (value T) {
	resp, err := http.Get(url)
	require.NoError(t, err)
	defer resp.Body.Close()
	require.NoError(t, json.NewDecoder(resp.Body).Decode(&value))
	return value
}

type setting struct {
	Key, Value string
	Default    bool
}

type row struct {
	State, Summary string
	Since          time.Time
	Settings       []setting
}

func rowOf(t require.TestingT, address net.Addr, name string) row {
	rows := getJSON[struct{ Pipelines []row }](t, fmt.Sprintf("http://%s/debug/seawall/?format=json&q=%s", address, name)).Pipelines
	require.Len(t, rows, 1)
	return rows[0]
}

func TestPrintsWhereToLook(t *testing.T) {
	s := newService(t)
	s.faults = everyMinute
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	require.NoError(t, s.run(ctx))
	assert.Equal(t, fmt.Sprintf(`Status page  http://%s/debug/seawall/
Metrics      http://%[1]s/metrics
Settings     %s (edit it while this runs)
From second 15 to 40 of every minute, billing fails 100%% of requests.
From second 25 to 45 of every minute, inventory fails 25%% of requests.
From second 48 to 56 of every minute, catalog hangs on 10%% of requests.
`, s.admin.Addr(), s.settings), fmt.Sprint(s.out))
}

func TestNamesAPipelineThatTheSettingsLack(t *testing.T) {
	s := newService(t)
	edit(t, s.settings, s.settings, "  inventory: {}\n", "")
	assert.ErrorContains(t, s.run(t.Context()), `no Pipeline named "inventory"`)
}

func TestCustomersGetAPageWithoutBillingButNotWithoutTheCatalog(t *testing.T) {
	pipelines, patient := seawall.NewRegistry(), seawall.Defaults()
	require.NoError(t, pipelines.Apply(map[string]seawall.Config{
		"storefront": {}, "catalog": patient, "inventory": patient, "billing": patient, "search": patient, "shipping": patient,
	}))
	dependencies := startDependencies(billingIsDown)
	defer dependencies.Close()
	storefront, err := newShop(pipelines, dependencies.URL, noop.Tracer{})
	require.NoError(t, err)
	assert.Equal(t, "from catalog\nfrom inventory\npay later\nfrom search\nfrom shipping", assert.HTTPBody(storefront.ServeHTTP, http.MethodGet, "/", nil))

	catalog, _ := pipelines.Get("catalog")
	catalog.Disable("test")
	assert.HTTPStatusCode(t, storefront.ServeHTTP, http.MethodGet, "/", nil, http.StatusServiceUnavailable)
}

func TestAnEditShowsOnThePageAndLeavesTheBreakerOpen(t *testing.T) {
	s := outage(t)
	var before row
	eventually(t, func(c *assert.CollectT) {
		before = rowOf(c, s.admin.Addr(), "billing")
		assert.Equal(c, "open", before.State)
		assert.Contains(c, before.Summary, "Fallbacks are answering.")
	})

	edit(t, s.settings, s.settings, "open_for: 5s", "open_for: 7s")
	eventually(t, func(c *assert.CollectT) {
		assert.Contains(c, rowOf(c, s.admin.Addr(), "billing").Settings, setting{Key: "breaker.open_for", Value: "7s"})
	})
	after := rowOf(t, s.admin.Addr(), "billing")
	assert.Equal(t, "open", after.State)
	assert.WithinDuration(t, before.Since, after.Since, 0)
}

func TestPrometheusSeesTheBreakerOpen(t *testing.T) {
	program, err := exec.LookPath("prometheus")
	if err != nil && os.Getenv("SEAWALL_REQUIRE_TOOLS") == "" {
		t.Skip("prometheus is not on PATH")
	}
	require.NoError(t, err)
	s, dir := outage(t), t.TempDir()
	contrib, err := filepath.Abs("../../contrib")
	require.NoError(t, err)
	config := filepath.Join(dir, "prometheus.yml")
	edit(t, "prometheus.yml", config, "127.0.0.1:6060", s.admin.Addr().String(), "../../contrib", contrib, "global:", "global:\n  evaluation_interval: 1s")

	free := listen(t)
	require.NoError(t, free.Close())
	server := exec.CommandContext(t.Context(), program, "--config.file="+config, "--storage.tsdb.path="+dir,
		"--web.listen-address="+free.Addr().String(), "--log.level=warn")
	server.Stderr = t.Output()
	require.NoError(t, server.Start())
	t.Cleanup(func() { _ = server.Wait() })

	for _, query := range []string{
		`seawall_breaker_state{job="shop", state="open"} == 1`,
		`rate(seawall_refusals_total{reason="breaker"}[1m]) > 0`,
		`ALERTS{alertname="SeawallBreakerOpen"}`,
	} {
		eventually(t, func(c *assert.CollectT) {
			answer := getJSON[struct {
				Data struct {
					Result []struct{ Metric struct{ Pipeline string } }
				}
			}](c, fmt.Sprintf("http://%s/api/v1/query?query=%s", free.Addr(), url.QueryEscape(query)))
			var pipelines []string
			for _, series := range answer.Data.Result {
				pipelines = append(pipelines, series.Metric.Pipeline)
			}
			assert.Contains(c, pipelines, "billing", query)
		})
	}
}

func TestOpenTelemetrySeesTheBreakerOpen(t *testing.T) {
	s := outage(t)
	eventually(t, func(c *assert.CollectT) {
		var collected metricdata.ResourceMetrics
		require.NoError(c, s.metrics.Collect(t.Context(), &collected))
		values := make(map[string]int64)
		for _, scope := range collected.ScopeMetrics {
			for _, metric := range scope.Metrics {
				sum, _ := metric.Data.(metricdata.Sum[int64])
				for _, point := range sum.DataPoints {
					values[metric.Name+" "+point.Attributes.Encoded(attribute.DefaultEncoder())] = point.Value
				}
			}
		}
		assert.EqualValues(c, 1, values["seawall.breaker.state seawall.breaker.state=open,seawall.pipeline.name=billing"], values)
		assert.Positive(c, values["seawall.refusals seawall.pipeline.name=billing,seawall.refusal.reason=breaker"])
	})
	eventually(t, func(c *assert.CollectT) {
		events := make(map[string]bool)
		for _, span := range s.spans.(*tracetest.SpanRecorder).Ended() {
			for _, event := range span.Events() {
				events[event.Name] = true
			}
		}
		assert.Subset(c, events, map[string]bool{"seawall.retry": true, "seawall.refusal": true})
	})
}

// Whoever reads a setting on the page must be able to write it in the file.
func TestThePageAndTheFileNameEverySettingAlike(t *testing.T) {
	text, err := os.ReadFile("../../contrib/seawallyaml/testdata/every-key.yaml")
	require.NoError(t, err)
	configs, err := seawallyaml.Parse(text)
	require.NoError(t, err)
	require.NotEmpty(t, configs)
	pipelines := seawall.NewRegistry()
	require.NoError(t, pipelines.Apply(configs))
	page := httptest.NewServer(seawallhttp.StatusPage(pipelines))
	defer page.Close()

	for name, want := range configs {
		file, opened := "pipelines:\n copy:\n", make(map[string]bool)
		for _, s := range rowOf(t, page.Listener.Addr(), name).Settings {
			if s.Default {
				s.Value = "default"
			}
			path := strings.Split(s.Key, ".")
			for depth, key := range path {
				if prefix := strings.Join(path[:depth+1], "."); !opened[prefix] {
					opened[prefix] = true
					file += "\n  " + strings.Repeat(" ", depth) + key + ": "
				}
			}
			file += s.Value
		}
		got, err := seawallyaml.Parse([]byte(file))
		require.NoError(t, err, file)
		want.MeasureLatency = false // A Registry always measures, so the page does not say.
		assert.Equal(t, want, got["copy"])
	}
}
