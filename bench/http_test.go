package bench

import (
	"context"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/failsafe-go/failsafe-go"
	fsbulkhead "github.com/failsafe-go/failsafe-go/bulkhead"
	"github.com/failsafe-go/failsafe-go/circuitbreaker"
	"github.com/failsafe-go/failsafe-go/failsafehttp"
	fstimeout "github.com/failsafe-go/failsafe-go/timeout"
	"github.com/hashicorp/go-retryablehttp"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/bulkhead"
	"github.com/seawall-go/seawall/internal/top/disarm"
	"github.com/seawall-go/seawall/seawallhttp"
)

// Every transport is set to make three attempts with no wait, each under a
// timeout. seawall and failsafe-go add a total timeout, a breaker and a bulkhead,
// which go-retryablehttp lacks. "none" is the stub alone: subtract it to get what
// a library adds.
var httpStack = stack{total: usualStack.total, attempt: usualStack.attempt, noWait: true}

type transportContender struct {
	name string
	wrap func(base http.RoundTripper) http.RoundTripper
}

var (
	bareTransport    = transportContender{"none", func(base http.RoundTripper) http.RoundTripper { return base }}
	seawallTransport = transportContender{"seawall", func(base http.RoundTripper) http.RoundTripper {
		return seawallhttp.NewTransport(base, built(seawall.New("bench", httpStack.config())))
	}}
	failsafeTransport = transportContender{"failsafe-go", func(base http.RoundTripper) http.RoundTripper {
		return failsafehttp.NewRoundTripper(base, append([]failsafe.Policy[*http.Response]{
			fstimeout.New[*http.Response](httpStack.total),
			failsafehttp.NewRetryPolicyBuilder().WithMaxAttempts(attempts).WithDelayFunc(nil).AbortOnErrors(circuitbreaker.ErrOpen).Build(),
		}, failsafeHTTPGuards()...)...)
	}}
	retryableTransport = transportContender{"go-retryablehttp", func(base http.RoundTripper) http.RoundTripper {
		return &retryablehttp.RoundTripper{Client: &retryablehttp.Client{
			HTTPClient: &http.Client{Transport: base, Timeout: httpStack.attempt},
			RetryMax:   attempts - 1,
			CheckRetry: retryablehttp.DefaultRetryPolicy,
			Backoff:    func(_, _ time.Duration, _ int, _ *http.Response) time.Duration { return 0 },
		}}
	}}
)

func failsafeHTTPGuards() []failsafe.Policy[*http.Response] {
	return []failsafe.Policy[*http.Response]{
		circuitbreaker.NewBuilder[*http.Response]().
			HandleIf(func(resp *http.Response, err error) bool { return err != nil || resp != nil && resp.StatusCode >= 500 }).
			WithFailureThreshold(streak).WithDelay(openFor).Build(),
		fsbulkhead.NewBuilder[*http.Response](concurrency).WithMaxWaitTime(time.Second).Build(),
		fstimeout.New[*http.Response](httpStack.attempt),
	}
}

// A stubTransport answers at once. It reads the request's body as net/http does,
// 32 KiB at a time.
type stubTransport struct {
	status func() int
	body   string
}

func (s stubTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	if req.Body != nil {
		buffer := buffers.Get().(*[32 << 10]byte)
		for err := error(nil); err == nil; {
			_, err = req.Body.Read(buffer[:])
		}
		buffers.Put(buffer)
		req.Body.Close()
	}
	return &http.Response{
		StatusCode: s.status(), Header: http.Header{}, Request: req,
		ContentLength: int64(len(s.body)), Body: io.NopCloser(strings.NewReader(s.body)),
	}, watch(req.Context())
}

var buffers = sync.Pool{New: func() any { return new([32 << 10]byte) }}

func statusOK() int { return http.StatusOK }

// An httpLoad is the caller's side of a transport's benchmark.
type httpLoad struct {
	method            string
	upload, download  int
	status            func() int
	parallel, refused bool
}

func contestTransports(b *testing.B, name string, load httpLoad, contenders ...transportContender) {
	for _, c := range contenders {
		b.Run(name+"/impl="+c.name, func(b *testing.B) {
			transport := c.wrap(stubTransport{load.status, strings.Repeat("x", load.download)})
			upload := strings.Repeat("x", load.upload)
			for i := 0; load.refused && i < streak; i++ {
				_, _ = transport.RoundTrip(httptest.NewRequest(http.MethodGet, "http://bench.test", http.NoBody))
			}
			timeLoop(b, load.parallel, func(ctx context.Context) func() error {
				req, buffer := benchRequest(ctx, load.method), make([]byte, 32<<10)
				if load.upload > 0 {
					req.ContentLength = int64(load.upload)
					req.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(strings.NewReader(upload)), nil }
				}
				return func() error {
					if load.upload > 0 {
						req.Body, _ = req.GetBody()
					}
					resp, err := transport.RoundTrip(req)
					if (err != nil) != load.refused || err == nil && resp.StatusCode != http.StatusOK {
						return fmt.Errorf("got %v and the error %w", resp, err)
					}
					if err != nil {
						return nil
					}
					for err == nil {
						_, err = resp.Body.Read(buffer)
					}
					return resp.Body.Close()
				}
			})
		})
	}
}

func benchRequest(ctx context.Context, method string) *http.Request {
	req := built(http.NewRequestWithContext(ctx, method, "http://bench.test/invoices/7", nil))
	req.Header = http.Header{"Accept": {"application/json"}, "Authorization": {"Bearer token"}, "User-Agent": {"bench"}}
	return req
}

// timeLoop times the step that prepare returns, under a context that can be
// cancelled, as a request's can.
func timeLoop(b *testing.B, parallel bool, prepare func(context.Context) func() error) {
	loop := func(more func() bool) {
		ctx, cancel := context.WithCancel(context.Background())
		defer cancel()
		for step := prepare(ctx); more(); {
			if err := step(); err != nil {
				b.Error(err)
				return
			}
		}
	}
	b.ReportAllocs()
	if !parallel {
		loop(b.Loop)
		return
	}
	b.SetParallelism(8)
	b.ResetTimer()
	b.RunParallel(func(pb *testing.PB) { loop(pb.Next) })
}

func BenchmarkTransport(b *testing.B) {
	all := []transportContender{bareTransport, seawallTransport, failsafeTransport, retryableTransport}
	const get, post = http.MethodGet, http.MethodPost
	contestTransports(b, "get", httpLoad{method: get, download: 100, status: statusOK}, all...)
	contestTransports(b, "get-parallel", httpLoad{method: get, download: 100, status: statusOK, parallel: true}, all...)
	contestTransports(b, "get-1MiB", httpLoad{method: get, download: 1 << 20, status: statusOK}, all...)
	contestTransports(b, "post", httpLoad{method: post, upload: 100, download: 100, status: statusOK}, all...)
	contestTransports(b, "post-1MiB", httpLoad{method: post, upload: 1 << 20, download: 100, status: statusOK}, all...)

	failed := false
	contestTransports(b, "retry", httpLoad{method: get, download: 100, status: func() int {
		if failed = !failed; failed {
			return http.StatusServiceUnavailable
		}
		return http.StatusOK
	}}, all[1:]...)
	contestTransports(b, "refused", httpLoad{method: get, refused: true, status: func() int { return http.StatusBadGateway }},
		seawallTransport, failsafeTransport)
}

// A statusWriter is the cheapest ResponseWriter.
type statusWriter struct {
	header http.Header
	status int
}

func (w *statusWriter) Header() http.Header         { return w.header }
func (w *statusWriter) WriteHeader(status int)      { w.status = status }
func (w *statusWriter) Write(p []byte) (int, error) { return len(p), nil }

// Both middlewares have a breaker, a bulkhead and a timeout. With full set, the
// bulkhead has one slot, which is taken, and no queue.
func BenchmarkMiddleware(b *testing.B) {
	wrappers := []struct {
		name string
		wrap func(h http.Handler, open, full bool) http.Handler
	}{
		{"seawall", func(h http.Handler, open, full bool) http.Handler {
			cfg := httpStack.config()
			if cfg.Retry = nil; full {
				cfg.Bulkhead = &bulkhead.Config{MaxConcurrent: 1, NoQueue: true}
			}
			p := built(seawall.New("bench", cfg))
			if open {
				p.Breaker().OpenFor(openFor, "bench")
			} else if full {
				_, _, _ = seawall.Hold(b.Context(), p, func(context.Context, *seawall.Attempt) (int, error) { return 0, nil })
			}
			return seawallhttp.Middleware(p)(h)
		}},
		{"failsafe-go", func(h http.Handler, open, full bool) http.Handler {
			guards := failsafeHTTPGuards()
			if open {
				guards[0].(circuitbreaker.CircuitBreaker[*http.Response]).Open()
			} else if full {
				one := fsbulkhead.New[*http.Response](1)
				one.TryAcquirePermit()
				guards[1] = one
			}
			return failsafehttp.NewHandler(h, guards...)
		}},
		// No policy at all: only the context, whose deadline a stream can call off.
		{"context-only", func(h http.Handler, _, _ bool) http.Handler {
			return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				ctx := new(disarm.Context)
				ctx.Start(r.Context(), time.Now().Add(httpStack.attempt))
				defer ctx.Cancel()
				h.ServeHTTP(w, r.WithContext(ctx))
			})
		}},
	}
	handler := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if watch(r.Context()) == nil {
			w.WriteHeader(http.StatusOK)
		}
	})
	for _, load := range []struct {
		name, timeout        string
		parallel, open, full bool
		outer                http.Header // What middleware further out has set.
	}{
		{name: "admitted"},
		{name: "admitted-parallel", parallel: true},
		{name: "caller-deadline", timeout: "2000"},
		{name: "refused", open: true},
		{name: "refused-full", full: true},
		{name: "refused-full-headers", full: true, outer: http.Header{"Vary": {"Origin"}, "X-Request-Id": {"7"}, "X-Frame-Options": {"DENY"}}},
	} {
		for _, c := range wrappers {
			if c.name == "context-only" && (load.open || load.full) {
				continue
			}
			b.Run(load.name+"/impl="+c.name, func(b *testing.B) {
				guarded := c.wrap(handler, load.open, load.full)
				timeLoop(b, load.parallel, func(ctx context.Context) func() error {
					w, req := &statusWriter{header: http.Header{}}, benchRequest(ctx, http.MethodGet)
					if load.timeout != "" {
						req.Header.Set(seawallhttp.TimeoutHeader, load.timeout)
					}
					return func() error {
						clear(w.header) // No response starts with the headers of the one before.
						maps.Copy(w.header, load.outer)
						if guarded.ServeHTTP(w, req); (w.status != http.StatusOK) != (load.open || load.full) {
							return fmt.Errorf("got the status %d", w.status)
						}
						return nil
					}
				})
			})
		}
	}
}
