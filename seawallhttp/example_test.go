package seawallhttp_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"time"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/fallback"
	"github.com/seawall-go/seawall/hedge"
	"github.com/seawall-go/seawall/policy"
	"github.com/seawall-go/seawall/ratelimit"
	"github.com/seawall-go/seawall/seawallhttp"
	"github.com/seawall-go/seawall/timeout"
)

func ExampleNewTransport() {
	billing, err := seawall.New("billing", seawall.Defaults())
	if err != nil {
		log.Fatal(err)
	}
	client := &http.Client{Transport: seawallhttp.NewTransport(http.DefaultTransport, billing)}

	server := httptest.NewServer(inTurn(answering(http.StatusServiceUnavailable), answering(http.StatusOK)))
	defer server.Close()
	resp, err := client.Get(server.URL)
	if err != nil {
		fmt.Println(err)
		return
	}
	defer resp.Body.Close()
	fmt.Println(resp.Status, "after", billing.Snapshot().Retries, "retry")
	// Output: 200 OK after 1 retry
}

func ExampleIdempotent() {
	server := httptest.NewServer(inTurn(answering(http.StatusBadGateway), answering(http.StatusOK)))
	defer server.Close()
	search, _ := seawall.New("search", seawall.Defaults())
	client := &http.Client{Transport: seawallhttp.NewTransport(nil, search)}
	req, _ := http.NewRequest(http.MethodPost, server.URL, strings.NewReader(`{"query": "boots"}`))

	req = seawallhttp.Idempotent(req) // This POST only searches.
	req = seawallhttp.WithTimeout(req, timeout.Config{Attempt: time.Minute})

	resp, err := client.Do(req)
	if err != nil {
		fmt.Println(err)
		return
	}
	defer resp.Body.Close()
	fmt.Println(resp.Status)
	// Output: 200 OK
}

func ExampleClassify() {
	server := httptest.NewServer(inTurn(answering(http.StatusLocked), answering(http.StatusOK)))
	defer server.Close()
	documents, _ := seawall.New("documents", seawall.Defaults())
	transport := seawallhttp.NewTransport(nil, documents)

	transport.Classify = func(resp *http.Response, err error) error {
		if err == nil && resp.StatusCode == http.StatusLocked {
			return policy.RetryAfter(errors.New("the document is locked"), 50*time.Millisecond)
		}
		return seawallhttp.Classify(resp, err)
	}

	resp, err := (&http.Client{Transport: transport}).Get(server.URL)
	if err != nil {
		fmt.Println(err)
		return
	}
	defer resp.Body.Close()
	fmt.Println(resp.Status)
	// Output: 200 OK
}

func ExampleCheck() {
	server := httptest.NewServer(answering(http.StatusInternalServerError))
	defer server.Close()
	banners, _ := seawall.New("banners", seawall.Defaults())
	client := &http.Client{Transport: seawallhttp.NewTransport(nil, banners)}
	req, _ := http.NewRequest(http.MethodGet, server.URL, nil)
	ctx := context.Background()

	banner, err := fallback.Do(ctx, func(ctx context.Context) ([]byte, error) {
		resp, err := seawallhttp.Check(client.Do(req.WithContext(ctx)))
		if err != nil {
			return nil, err
		}
		defer resp.Body.Close()
		return io.ReadAll(resp.Body)
	}, fallback.Value([]byte("Welcome")))

	fmt.Println(string(banner.Value), err)
	fmt.Println(banner.Cause)
	// Output:
	// Welcome <nil>
	// seawall "banners": no attempts left: attempt 3: HTTP 500 Internal Server Error
}

func ExamplePool() {
	hosts, err := seawallhttp.NewPool("webhooks", seawall.Defaults(), seawallhttp.PoolConfig{})
	if err != nil {
		log.Fatal(err)
	}
	transport := seawallhttp.NewTransport(http.DefaultTransport, nil)
	transport.Route = hosts.For

	fmt.Println(transport.Route(httptest.NewRequest(http.MethodPost, "https://shop.example/hook", nil)).Name())
	// Output: webhooks/shop.example
}

func ExampleTransport_hedging() {
	cfg := seawall.Defaults()
	cfg.Hedge = &hedge.Config{Delay: 50 * time.Millisecond}
	prices, err := seawall.New("prices", cfg)
	if err != nil {
		log.Fatal(err)
	}
	transport := seawallhttp.NewTransport(http.DefaultTransport, prices)
	transport.Hedge = true

	server := httptest.NewServer(inTurn(hanging, answering(http.StatusOK)))
	defer server.Close()
	resp, err := (&http.Client{Transport: transport}).Get(server.URL)
	if err != nil {
		fmt.Println(err)
		return
	}
	defer resp.Body.Close()
	fmt.Println(resp.Status, "hedged:", prices.Snapshot().Hedges > 0)
	// Output: 200 OK hedged: true
}

func ExampleMiddleware() {
	var handler http.Handler = answering(http.StatusOK)

	inbound, err := seawall.New("inbound", seawall.Defaults())
	if err != nil {
		log.Fatal(err)
	}
	handler = seawallhttp.Middleware(inbound)(handler)

	inbound.Disable("maintenance")
	w := httptest.NewRecorder()
	handler.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/", nil))
	fmt.Println(w.Code, "Retry-After:", w.Header().Get("Retry-After"))
	// Output: 503 Retry-After: 1
}

func ExampleMiddleware_perTenant() {
	inbound, _ := seawall.New("inbound", seawall.Config{RateLimit: &ratelimit.Config{KeyRate: 0.01}})
	tenantOf := func(r *http.Request) string { return r.URL.Path } // Yours comes from authentication.
	guarded := seawallhttp.Middleware(inbound)(answering(http.StatusOK))

	handler := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		guarded.ServeHTTP(w, r.WithContext(ratelimit.WithKey(r.Context(), tenantOf(r))))
	})

	for _, tenant := range []string{"/a", "/a", "/b"} {
		w := httptest.NewRecorder()
		handler.ServeHTTP(w, httptest.NewRequest(http.MethodGet, tenant, nil))
		fmt.Println(tenant, w.Code)
	}
	// Output:
	// /a 200
	// /a 429
	// /b 200
}
