// Services runs a storefront that calls orders, which calls stock. All three share
// the user's 2 s. When stock fails, its breaker opens after three attempts, and that
// refusal stops the retries of every service above.
package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"sync/atomic"
	"time"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/breaker"
	"github.com/seawall-go/seawall/bulkhead"
	"github.com/seawall-go/seawall/seawallhttp"
)

type service struct {
	name, url string
	client    *http.Client // For those who call this service.
	stop      func()

	requests atomic.Int64
	left     atomic.Int64 // The time that its latest request had.
}

// start runs a service. work needs only to pass its context on.
func start(name string, work func(context.Context) error) (*service, error) {
	inbound, err := seawall.New(name+" inbound", seawall.Config{Bulkhead: &bulkhead.Config{MaxConcurrent: 100}})
	if err != nil {
		return nil, err
	}
	cfg := seawall.Defaults()
	cfg.Breaker = &breaker.Config{ConsecutiveFailures: 3, OpenFor: time.Minute}
	outbound, err := seawall.New(name, cfg)
	if err != nil {
		return nil, err
	}

	s := &service{name: name, client: &http.Client{Transport: seawallhttp.NewTransport(http.DefaultTransport, outbound)}}
	server := httptest.NewServer(seawallhttp.Middleware(inbound)(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		deadline, _ := r.Context().Deadline()
		s.left.Store(int64(time.Until(deadline)))
		s.requests.Add(1)
		time.Sleep(20 * time.Millisecond) // Its own work.
		if work(r.Context()) != nil {
			http.Error(w, name+" failed", http.StatusInternalServerError)
		}
	})))
	s.url, s.stop = server.URL, server.Close
	return s, nil
}

func (s *service) call(ctx context.Context) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, s.url, nil)
	if err != nil {
		return err
	}
	resp, err := seawallhttp.Check(s.client.Do(req))
	if err != nil {
		return err
	}
	return resp.Body.Close()
}

func run(ctx context.Context, out io.Writer) error {
	var stockIsDown atomic.Bool
	work := func(context.Context) error {
		if stockIsDown.Load() {
			return io.ErrUnexpectedEOF
		}
		return nil
	}
	var chain []*service
	for _, name := range []string{"stock", "orders", "storefront"} {
		s, err := start(name, work)
		if err != nil {
			return err
		}
		defer s.stop()
		chain, work = append([]*service{s}, chain...), s.call
	}

	visit := func(title string) {
		ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
		defer cancel()
		fmt.Fprintf(out, "%s: ok=%t\n", title, work(ctx) == nil)
		for _, s := range chain {
			if n := s.requests.Swap(0); n > 0 {
				fmt.Fprintf(out, "  %-10s requests: %d, time left: %d ms\n", s.name, n, time.Duration(s.left.Load()).Milliseconds())
			}
		}
	}
	visit("all is well")
	stockIsDown.Store(true)
	visit("stock fails")
	visit("its breaker is open")
	return nil
}

func main() {
	if err := run(context.Background(), os.Stdout); err != nil {
		log.Fatal(err)
	}
}
