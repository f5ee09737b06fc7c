package bench

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/failsafe-go/failsafe-go/adaptivelimiter"
	"github.com/failsafe-go/failsafe-go/failsafehttp"
	fstimeout "github.com/failsafe-go/failsafe-go/timeout"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/seawallhttp"
)

// These time whole requests over a loopback socket, with each guard on its defaults.
// A guard costs less than the socket's noise, so they also report the time inside it:
// its mean as own-ns/op, and its median as own-p50-ns. A guard adds that, less the
// figure for none.

type ownTimes struct {
	mu  sync.Mutex
	all []time.Duration
}

func (t *ownTimes) add(d time.Duration) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.all = append(t.all, d)
}

func (t *ownTimes) report(b *testing.B) {
	t.mu.Lock()
	defer t.mu.Unlock()
	var sum time.Duration
	for _, d := range t.all {
		sum += d
	}
	slices.Sort(t.all)
	b.ReportMetric(float64(sum)/float64(len(t.all)), "own-ns/op")
	b.ReportMetric(float64(t.all[len(t.all)/2]), "own-p50-ns")
}

func getEach(b *testing.B, transport http.RoundTripper, url string, after func(time.Duration)) {
	ctx, cancel := context.WithCancel(b.Context())
	defer cancel()
	req := built(http.NewRequestWithContext(ctx, http.MethodGet, url+"/invoices/7", nil))
	b.ReportAllocs()
	for b.Loop() {
		start := time.Now()
		resp, err := transport.RoundTrip(req)
		if err != nil || resp.StatusCode != http.StatusOK {
			b.Fatal(resp, err)
		}
		_, _ = io.Copy(io.Discard, resp.Body)
		resp.Body.Close()
		after(time.Since(start))
	}
}

func BenchmarkSocketMiddleware(b *testing.B) {
	const timeout = 10 * time.Second
	handler := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if watch(r.Context()) == nil {
			w.WriteHeader(http.StatusOK)
		}
	})
	for _, c := range []struct {
		name    string
		guarded http.Handler
	}{
		{"seawall", seawallhttp.Middleware(built(seawall.New("bench", seawall.Defaults())))(handler)},
		{"failsafe-go", failsafehttp.NewHandler(handler, adaptivelimiter.NewWithDefaults[*http.Response](), fstimeout.New[*http.Response](timeout))},
		{"context.WithTimeout", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			ctx, cancel := context.WithTimeout(r.Context(), timeout)
			defer cancel()
			handler(w, r.WithContext(ctx))
		})},
		{"none", handler},
	} {
		b.Run("impl="+c.name, func(b *testing.B) {
			var own ownTimes
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				start := time.Now()
				c.guarded.ServeHTTP(w, r)
				own.add(time.Since(start))
			}))
			defer server.Close()
			getEach(b, server.Client().Transport, server.URL, func(time.Duration) {})
			own.report(b)
		})
	}
}

// A timedBase notes how long its latest round trip took.
type timedBase struct {
	http.RoundTripper
	took time.Duration
}

func (t *timedBase) RoundTrip(req *http.Request) (*http.Response, error) {
	defer func(start time.Time) { t.took = time.Since(start) }(time.Now())
	return t.RoundTripper.RoundTrip(req)
}

func BenchmarkSocketTransport(b *testing.B) {
	defaults := transportContender{"seawall", func(base http.RoundTripper) http.RoundTripper {
		return seawallhttp.NewTransport(base, built(seawall.New("bench", seawall.Defaults())))
	}}
	for _, c := range []transportContender{defaults, failsafeTransport, retryableTransport, bareTransport} {
		b.Run("impl="+c.name, func(b *testing.B) {
			server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
			defer server.Close()
			var own ownTimes
			base := &timedBase{RoundTripper: server.Client().Transport}
			getEach(b, c.wrap(base), server.URL, func(whole time.Duration) { own.add(whole - base.took) })
			own.report(b)
		})
	}
}
