package seawall_test

import (
	"context"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/internal/fake"
	"github.com/seawall-go/seawall/policy"
	"github.com/seawall-go/seawall/seawallhttp"
)

// A serverSoak is a server with few workers behind the middleware, under waves of
// three times its capacity.
type serverSoak struct {
	t        *testing.T
	p        *seawall.Pipeline
	gate     *ledger
	workers  chan struct{}
	returned atomic.Uint64
}

func newServerSoak(t *testing.T) *serverSoak {
	s := &serverSoak{t: t, gate: newLedger(fake.Succeed), workers: make(chan struct{}, 2)}
	cfg := seawall.Defaults()
	cfg.Timeout.Attempt, cfg.Gates = 500*ms, []policy.Gate{s.gate}
	s.p = must(seawall.New("server", cfg))
	return s
}

func (s *serverSoak) operate(r *rand.Rand, tick int) {
	if tick%50 == 0 {
		cfg := s.p.Config()
		cfg.Timeout.Attempt = 400*ms + upTo(r, 200*ms)
		assert.NoError(s.t, s.p.Update(cfg))
	}
}

// arrive starts the requests of about 5 ms. They do not wait for each other, so an overload builds up.
func (s *serverSoak) arrive(ctx context.Context, r *rand.Rand, elapsed time.Duration, requests *sync.WaitGroup) {
	arrivals := r.IntN(2)
	if elapsed%(5*time.Second) > time.Second {
		arrivals = 3
	}
	for range arrivals {
		r := fork(r)
		requests.Go(func() { s.request(ctx, r) })
	}
}

func (s *serverSoak) request(ctx context.Context, r *rand.Rand) {
	ctx, cancel := context.WithCancel(policy.WithPriority(ctx, policy.Priority(r.IntN(3)-1)))
	defer cancel()
	body := strings.Repeat("x", []int{0, 0, 100, 100 << 10}[r.IntN(4)])
	req := httptest.NewRequestWithContext(ctx, http.MethodPost, "/route"+strconv.Itoa(r.IntN(3)), strings.NewReader(body))
	switch r.IntN(4) {
	case 0:
		defer time.AfterFunc(upTo(r, 400*ms), cancel).Stop()
	case 1:
		req.Header.Set("Seawall-Timeout-Ms", strconv.Itoa(1+r.IntN(1000)))
	}

	runs, status := 0, 0
	handler := func(w http.ResponseWriter, req *http.Request) {
		runs++
		n, err := io.Copy(io.Discard, req.Body)
		assert.NoError(s.t, err)
		assert.EqualValues(s.t, len(body), n, "bytes of the body")
		select {
		case s.workers <- struct{}{}:
		case <-req.Context().Done():
			return
		}
		time.Sleep(5*ms + upTo(r, 10*ms))
		<-s.workers
		switch status = http.StatusOK; r.IntN(20) {
		case 0:
			panic(errSoakPanic)
		case 1:
			status = http.StatusInternalServerError
		case 2: // A stream.
			defer time.Sleep(upTo(r, 100*ms))
		}
		w.WriteHeader(status)
	}
	defer func() { checkSoakPanic(s.t, recover()) }()
	got := s.serve(req, handler)

	assert.LessOrEqual(s.t, runs, 1)
	switch {
	case status != 0:
		assert.Equal(s.t, status, got.Code, "the handler's own answer")
	case runs == 0 && got.Code == http.StatusServiceUnavailable:
		assert.NotEmpty(s.t, got.Header().Get(seawallhttp.ShedHeader))
	default:
		assert.Equal(s.t, http.StatusGatewayTimeout, got.Code, "a request that was neither answered nor refused")
	}
}

func (s *serverSoak) serve(req *http.Request, handler http.HandlerFunc) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	seawallhttp.Middleware(s.p)(handler).ServeHTTP(w, req)
	s.returned.Add(1)
	return w
}

func (s *serverSoak) checkAtRest() {
	t, got := s.t, s.p.Snapshot()
	t.Logf("server: calls %v; refusals %v", got.Calls, got.Refusals)
	assert.Positive(t, got.Refusals[policy.ByBulkhead], "the server never shed")
	assert.Zero(t, got.Bulkhead.InFlight+got.Bulkhead.Queued, "server: bulkhead permits")
	assert.True(t, s.gate.isBalanced(), "server: gate permits")
	assert.Equal(t, s.returned.Load(), sumOfOutcomes(got.Calls), "server: calls counted")

	for range 20 {
		w := s.serve(httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/route0", http.NoBody), func(http.ResponseWriter, *http.Request) { time.Sleep(10 * ms) })
		require.Equal(t, http.StatusOK, w.Code, "after the overload")
	}
}
