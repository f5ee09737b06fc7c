// Operate runs a shop under simulated traffic and faults, with live settings, a
// status page, Prometheus metrics and OpenTelemetry. It uses loopback only.
//
// This file is the wiring to copy, shop.go the service, and simulation.go the
// world around it.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"go.opentelemetry.io/otel/exporters/stdout/stdoutmetric"
	"go.opentelemetry.io/otel/exporters/stdout/stdouttrace"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/contrib/seawallotel"
	"github.com/seawall-go/seawall/contrib/seawallprom"
	"github.com/seawall-go/seawall/contrib/seawallyaml"
	"github.com/seawall-go/seawall/seawallhttp"
)

func main() {
	port := flag.Int("port", 6060, "the loopback `port` of the status page and the metrics; 0 picks a free one")
	settings := flag.String("settings", "seawall.yaml", "the `file` of settings to follow")
	otel := flag.Bool("otel", false, "print OpenTelemetry's metrics and spans")
	flag.Parse()
	if err := start(*port, *settings, *otel); err != nil {
		log.Fatal(err)
	}
}

func start(port int, settings string, otel bool) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	listener, err := net.Listen("tcp", fmt.Sprintf("127.0.0.1:%d", port))
	if err != nil {
		return fmt.Errorf("%w; choose another with -port", err)
	}
	defer listener.Close()

	// A real service has OTLP exporters here.
	exported := io.Discard
	if otel {
		exported = os.Stdout
	}
	metrics, metricsErr := stdoutmetric.New(stdoutmetric.WithWriter(exported))
	spans, spansErr := stdouttrace.New(stdouttrace.WithWriter(exported))
	if err := errors.Join(metricsErr, spansErr); err != nil {
		return err
	}
	pipelines := seawall.NewRegistry()
	return service{
		pipelines: pipelines, settings: settings, admin: listener, faults: everyMinute, out: os.Stdout,
		metrics: sdkmetric.NewPeriodicReader(metrics, sdkmetric.WithProducer(seawallotel.NewLatencyProducer(pipelines))),
		spans:   sdktrace.NewBatchSpanProcessor(spans),
	}.run(ctx)
}

type service struct {
	pipelines *seawall.Registry
	settings  string
	admin     net.Listener
	metrics   sdkmetric.Reader
	spans     sdktrace.SpanProcessor
	faults    []fault
	out       io.Writer
}

func (s service) run(ctx context.Context) error {
	pipelines := s.pipelines

	// Settings, reloaded when the file changes, and a log of each change of state.
	stopWatching, err := seawallyaml.Watch(s.settings, pipelines, seawallyaml.WatchConfig{})
	if err != nil {
		return err
	}
	defer stopWatching()
	defer pipelines.Observe(seawall.LogTo(nil))()

	// OpenTelemetry.
	meters := sdkmetric.NewMeterProvider(sdkmetric.WithReader(s.metrics))
	traces := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(s.spans))
	stopReporting, err := seawallotel.Instrument(pipelines, meters)
	if err != nil {
		return err
	}
	defer func() {
		flush := context.WithoutCancel(ctx)
		if err := errors.Join(meters.Shutdown(flush), traces.Shutdown(flush), stopReporting()); err != nil {
			log.Print(err)
		}
	}()

	// Prometheus and the status page, on a port that customers cannot reach.
	metrics := prometheus.NewRegistry()
	metrics.MustRegister(seawallprom.NewCollector(pipelines))
	admin := http.NewServeMux()
	admin.Handle("/metrics", promhttp.HandlerFor(metrics, promhttp.HandlerOpts{}))
	admin.Handle("/debug/seawall/", seawallhttp.StatusPage(pipelines))
	admin.Handle("/{$}", http.RedirectHandler("/debug/seawall/", http.StatusFound))
	server := &http.Server{Handler: admin, ReadHeaderTimeout: 5 * time.Second}
	go func() { _ = server.Serve(s.admin) }() // It returns at Close.
	defer server.Close()

	dependencies := startDependencies(s.faults)
	defer dependencies.Close()
	storefront, err := newShop(pipelines, dependencies.URL, traces.Tracer("shop"))
	if err != nil {
		return err
	}
	fmt.Fprintf(s.out, "Status page  http://%s/debug/seawall/\nMetrics      http://%[1]s/metrics\nSettings     %s (edit it while this runs)\n", s.admin.Addr(), s.settings)
	for _, f := range s.faults {
		fmt.Fprintln(s.out, f)
	}
	sendCustomers(ctx, storefront)
	return nil
}
