// Proxy is a reverse proxy that sheds overload at its door, and gives each
// backend its own Pipeline, so that one which is down does not stop the other.
package main

import (
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"time"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/breaker"
	"github.com/seawall-go/seawall/bulkhead"
	"github.com/seawall-go/seawall/policy"
	"github.com/seawall-go/seawall/seawallhttp"
)

// newProxy sends each pattern's requests to its backend.
func newProxy(backends map[string]string) (http.Handler, error) {
	each := seawall.Defaults()
	each.Breaker = &breaker.Config{ConsecutiveFailures: 3, OpenFor: 30 * time.Second}
	hosts, err := seawallhttp.NewPool("backend", each, seawallhttp.PoolConfig{})
	if err != nil {
		return nil, err
	}
	transport := seawallhttp.NewTransport(http.DefaultTransport, nil)
	transport.Route = hosts.For

	mux := http.NewServeMux()
	for pattern, backend := range backends {
		target, err := url.Parse(backend)
		if err != nil {
			return nil, err
		}
		mux.Handle(pattern, &httputil.ReverseProxy{
			Rewrite:      func(r *httputil.ProxyRequest) { r.SetURL(target) },
			Transport:    transport,
			ErrorHandler: answerFor,
		})
	}

	inbound, err := seawall.New("inbound", seawall.Config{
		Bulkhead: &bulkhead.Config{MaxConcurrent: 1000, MaxWait: 100 * time.Millisecond},
	})
	if err != nil {
		return nil, err
	}
	return seawallhttp.Middleware(inbound)(mux), nil
}

func answerFor(w http.ResponseWriter, _ *http.Request, err error) {
	status := http.StatusBadGateway
	if policy.IsShed(err) {
		status = http.StatusServiceUnavailable
	}
	http.Error(w, http.StatusText(status), status)
}

func run(out io.Writer) error {
	catalog := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "boots, hats") }))
	defer catalog.Close()
	reviews := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, "reviews are down", http.StatusInternalServerError)
	}))
	defer reviews.Close()

	handler, err := newProxy(map[string]string{"/catalog": catalog.URL, "/reviews": reviews.URL})
	if err != nil {
		return err
	}
	proxy := httptest.NewServer(handler)
	defer proxy.Close()

	for _, path := range []string{"/reviews", "/reviews", "/catalog"} {
		resp, err := http.Get(proxy.URL + path)
		if err != nil {
			return err
		}
		body, err := io.ReadAll(resp.Body)
		resp.Body.Close()
		if err != nil {
			return err
		}
		fmt.Fprintf(out, "%s: %d shed=%t %s", path, resp.StatusCode, resp.Header.Get(seawallhttp.ShedHeader) != "", body)
	}
	return nil
}

func main() {
	if err := run(os.Stdout); err != nil {
		log.Fatal(err)
	}
}
