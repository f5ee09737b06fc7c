package seawallhttp_test

import (
	"context"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/breaker"
	"github.com/seawall-go/seawall/bulkhead"
	"github.com/seawall-go/seawall/internal/fake/pipenet"
	"github.com/seawall-go/seawall/policy"
	"github.com/seawall-go/seawall/retry"
	"github.com/seawall-go/seawall/seawallhttp"
	"github.com/seawall-go/seawall/timeout"
)

// patient is three quick attempts that no guard cuts short, changed by edits.
func patient(t *testing.T, edits ...func(*seawall.Config)) *seawall.Pipeline {
	cfg := seawall.Config{
		Timeout:  &timeout.Config{Total: 2 * time.Minute},
		Retry:    &retry.Config{BaseDelay: time.Millisecond, Budget: retry.Budget{Burst: 10_000}},
		Breaker:  &breaker.Config{ConsecutiveFailures: 10_000},
		Bulkhead: &bulkhead.Config{MaxConcurrent: 100},
	}
	for _, edit := range edits {
		edit(&cfg)
	}
	return pipelineOf(t, cfg)
}

func pipelineOf(t *testing.T, cfg seawall.Config) *seawall.Pipeline {
	p, err := seawall.New("test", cfg)
	require.NoError(t, err)
	return p
}

func attemptsOf(d time.Duration) func(*seawall.Config) {
	return func(cfg *seawall.Config) { cfg.Timeout.Attempt = d }
}

func opensAfter(failures int) func(*seawall.Config) {
	return func(cfg *seawall.Config) {
		cfg.Breaker = &breaker.Config{ConsecutiveFailures: failures, OpenFor: time.Hour}
	}
}

func inFlight(p *seawall.Pipeline) int { return p.Snapshot().Bulkhead.InFlight }

func attempts(p *seawall.Pipeline, outcome policy.Outcome) int {
	return int(p.Snapshot().Attempts[outcome])
}

func allAttempts(p *seawall.Pipeline) (n int) {
	for _, count := range p.Snapshot().Attempts {
		n += int(count)
	}
	return n
}

func eventually(t *testing.T, condition func() bool) {
	t.Helper()
	require.Eventually(t, condition, 30*time.Second, 2*time.Millisecond)
}

// A site is a server that counts its requests and connections.
type site struct {
	url         string
	base        *http.Transport
	hits, conns atomic.Int64
}

func (s *site) counting(handler http.HandlerFunc) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.hits.Add(1)
		handler(w, r)
	})
}

func (s *site) through(p *seawall.Pipeline) *seawallhttp.Transport {
	return seawallhttp.NewTransport(s.base, p)
}

// A protocol starts sites on loopback.
type protocol struct {
	name    string
	tls, h2 bool
}

var http1, http1TLS, http2TLS = protocol{"HTTP1", false, false}, protocol{"HTTP1+TLS", true, false}, protocol{"HTTP2+TLS", true, true}

func onEachProtocol(t *testing.T, test func(*testing.T, protocol)) {
	t.Parallel()
	for _, on := range []protocol{http1, http1TLS, http2TLS} {
		t.Run(on.name, func(t *testing.T) {
			t.Parallel()
			test(t, on)
		})
	}
}

func (on protocol) serve(t *testing.T, handler http.HandlerFunc) *site {
	s := new(site)
	server := httptest.NewUnstartedServer(s.counting(handler))
	server.EnableHTTP2, server.Config.ErrorLog = on.h2, log.New(io.Discard, "", 0)
	server.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateNew {
			s.conns.Add(1)
		}
	}
	if on.tls {
		server.StartTLS()
	} else {
		server.Start()
	}
	t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	s.url, s.base = server.URL, server.Client().Transport.(*http.Transport).Clone()
	t.Cleanup(s.base.CloseIdleConnections)
	return s
}

// inMemory starts a site for a test in virtual time.
func inMemory(t *testing.T, handler http.HandlerFunc) *site {
	s := &site{url: "http://memory.test"}
	var stop func()
	s.base, stop = pipenet.Serve(s.counting(handler))
	t.Cleanup(func() {
		stop()
		time.Sleep(time.Minute) // net/http lingers over a connection whose request it has not read.
	})
	return s
}

func behind(p *seawall.Pipeline, handler http.HandlerFunc) http.HandlerFunc {
	return seawallhttp.Middleware(p)(handler).ServeHTTP
}

func answering(status int, header ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		for i := 0; i < len(header); i += 2 {
			w.Header().Set(header[i], header[i+1])
		}
		w.WriteHeader(status)
		_, _ = io.WriteString(w, "the body")
	}
}

// inTurn lets each handler answer one request, and the last answer the rest.
func inTurn(handlers ...http.HandlerFunc) http.HandlerFunc {
	var turn atomic.Int64
	return func(w http.ResponseWriter, r *http.Request) {
		handlers[min(int(turn.Add(1)), len(handlers))-1](w, r)
	}
}

func hanging(_ http.ResponseWriter, r *http.Request) {
	_, _ = io.Copy(io.Discard, r.Body) // Until then, net/http does not notice a client leave.
	<-r.Context().Done()
}

func resetting(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }

func flush(w http.ResponseWriter, text string) {
	_, _ = io.WriteString(w, text)
	w.(http.Flusher).Flush()
}

type stub func(*http.Request) (*http.Response, error)

func (s stub) RoundTrip(req *http.Request) (*http.Response, error) { return s(req) }

func request(ctx context.Context, method, url string, body io.Reader) *http.Request {
	req, err := http.NewRequestWithContext(ctx, method, url, body)
	if err != nil {
		panic(err)
	}
	return req
}

func get(t *testing.T, url string) *http.Request {
	return request(t.Context(), http.MethodGet, url, nil)
}

func post(t *testing.T, url string) *http.Request {
	return request(t.Context(), http.MethodPost, url, strings.NewReader("payment"))
}

// fetch sends req, and returns the response with all of its body.
func fetch(t *testing.T, transport http.RoundTripper, req *http.Request) (*http.Response, string) {
	t.Helper()
	resp, err := (&http.Client{Transport: transport}).Do(req)
	require.NoError(t, err)
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	require.NoError(t, err)
	return resp, string(body)
}

func statusOf(t *testing.T, transport http.RoundTripper, req *http.Request) int {
	t.Helper()
	resp, _ := fetch(t, transport, req)
	return resp.StatusCode
}

// A oneShot is a body that cannot be rewound, and counts its closes.
type oneShot struct {
	io.Reader
	closes atomic.Int64
}

func oneShotOf(text string) *oneShot { return &oneShot{Reader: strings.NewReader(text)} }

func (b *oneShot) Close() error { b.closes.Add(1); return nil }

// filler is endless, and leaves in the buffer whatever was there.
type filler struct{}

func (filler) Read(p []byte) (int, error) { return len(p), nil }
