package main

import (
	"context"
	"fmt"
	"io"
	"net/http"

	"go.opentelemetry.io/otel/trace"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/fallback"
	"github.com/seawall-go/seawall/seawallhttp"
)

// An extra is a part of the page that the shop can do without.
type extra struct {
	dependency string
	instead    string
	pipeline   *seawall.Pipeline
}

type shop struct {
	dependencies   string       // Their base URL.
	catalog, plain *http.Client // With and without a Pipeline of its own.
	extras         []extra
	tracer         trace.Tracer
}

func newShop(pipelines *seawall.Registry, dependencies string, tracer trace.Tracer) (http.Handler, error) {
	var missing error
	get := func(name string) *seawall.Pipeline {
		p, ok := pipelines.Get(name)
		if !ok {
			missing = fmt.Errorf("the settings have no Pipeline named %q; add it under pipelines", name)
		}
		return p
	}
	inbound, catalog := get("storefront"), get("catalog")
	extras := []extra{
		{"inventory", "stock unknown", get("inventory")},
		{"billing", "pay later", get("billing")},
		{"search", "bestsellers", get("search")},
		{"shipping", "flat rate", get("shipping")},
	}
	if missing != nil {
		return nil, missing
	}
	connections := &http.Transport{MaxIdleConnsPerHost: 100}
	return seawallhttp.Middleware(inbound)(&shop{
		dependencies: dependencies, extras: extras, tracer: tracer,
		catalog: &http.Client{Transport: seawallhttp.NewTransport(connections, catalog)},
		plain:   &http.Client{Transport: connections},
	}), nil
}

func (s *shop) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	// Retries and refusals become events on this span.
	ctx, span := s.tracer.Start(r.Context(), "GET /")
	defer span.End()

	page, err := s.fetch(ctx, s.catalog, "catalog")
	if err != nil {
		http.Error(w, "Please try again soon.", http.StatusServiceUnavailable)
		return
	}
	for _, e := range s.extras {
		fetch := func(ctx context.Context) (string, error) { return s.fetch(ctx, s.plain, e.dependency) }
		if res, err := seawall.DoOr(ctx, e.pipeline, fetch, fallback.Value(e.instead)); err == nil {
			page += "\n" + res.Value
		}
	}
	_, _ = io.WriteString(w, page)
}

func (s *shop) fetch(ctx context.Context, client *http.Client, dependency string) (string, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, s.dependencies+"/"+dependency, nil)
	if err != nil {
		return "", err
	}
	resp, err := seawallhttp.Check(client.Do(req))
	if err != nil {
		return "", err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	return string(body), err
}
