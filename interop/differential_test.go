package interop_test

import (
	"flag"
	"io"
	"log"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/seawallhttp"
)

var seeds = flag.Uint64("seeds", 100, "how many random cases the differential test runs on each route")

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

func randomQuestion(random *rand.Rand) question {
	q := question{
		Method: pick(random, "GET", "HEAD", "POST", "POST", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"),
		Keyed:  random.IntN(4) == 0, Mark: pick(random, "", "", "", "once", "idempotent"),
	}
	if q.Method != http.MethodHead {
		q.Size = pick(random, 0, 0, 10, 100_000)
	}
	if q.Size > 0 {
		q.Streamed, q.Expects = random.IntN(3) == 0, random.IntN(6) == 0
		q.Trailer = q.Streamed && random.IntN(2) == 0
	}
	return q
}

func randomAnswer(random *rand.Rand, statuses ...int) behaviour {
	b := behaviour{
		Status: pick(random, statuses...), Size: pick(random, 0, 10, 100_000), Trailer: pick(random, "", "", "declared", "undeclared"),
		Length: random.IntN(2) == 0, Gzip: random.IntN(5) == 0, Hints: random.IntN(6) == 0, Close: random.IntN(8) == 0,
	}
	if b.Status == http.StatusNoContent || b.Status == http.StatusNotModified {
		b.Size, b.Gzip = 0, false
	}
	return b
}

func (q question) isSafeToResend() bool {
	idempotent := q.Keyed || q.Mark == "idempotent" || q.Method != http.MethodPost && q.Method != http.MethodPatch
	return idempotent && q.Mark != "once" && !q.Streamed
}

func (b behaviour) isWorthARetry() bool {
	return b.Fault == "reset" || b.Fault == "" && slices.Contains([]int{429, 500, 503}, b.Status)
}

// The server either keeps to its first behaviour, or recovers. We must get exactly
// what a plain client gets from the first, or from the second if a retry was due.
func TestClientIsNeverWorseThanAPlainOne(t *testing.T) {
	for _, route := range []string{"HTTP1", "HTTP1+TLS", "HTTP2", "nginx+HTTP1", "nginx+HTTP2"} {
		t.Run(route, func(t *testing.T) {
			t.Parallel()
			s := new(stage)
			url, plain, proxied := openRoute(t, route, s)
			base := plain.Clone()
			t.Cleanup(base.CloseIdleConnections)

			for seed := range *seeds {
				random := rand.New(rand.NewPCG(seed, 0))
				q := randomQuestion(random)
				first := randomAnswer(random, 200, 201, 204, 303, 304, 307, 400, 403, 404, 409, 429, 500, 501, 503, 503)
				first.Fault = pick(random, "", "", "", "", "", "reset", "reset", "hang", "cut")
				if q.Method == http.MethodHead && first.Fault == "cut" { // It has no body, so the cut would hit the next request.
					first.Fault = ""
				}
				then := pick(random, first, randomAnswer(random, 200, 204))
				if proxied { // nginx may take a 103 for the response, and refuses a request's trailers over HTTP/2.
					first.Hints, then.Hints, q.Trailer = false, false, false
				}
				expected := first
				if q.isSafeToResend() && first.isWorthARetry() {
					expected = then
				}

				want, plainArrivals := s.play(t, plain, url, q, expected)
				got, arrivals := s.play(t, seawallhttp.NewTransport(base, quickDefaults(t)), url, q, first, then)
				const about = "seed %d: %+v meets %+v, then %+v"
				require.Equal(t, want, got, about, seed, q, first, then)
				require.NotEmpty(t, arrivals, about, seed, q, first, then)
				for _, arrival := range arrivals {
					require.Equal(t, plainArrivals[0], arrival, about, seed, q, first, then)
				}
				if !q.isSafeToResend() {
					assert.Len(t, arrivals, 1, about, seed, q, first, then)
				}
			}
		})
	}
}

func quickDefaults(t *testing.T) *seawall.Pipeline {
	cfg := seawall.Defaults()
	cfg.Retry.BaseDelay = time.Microsecond
	p, err := seawall.New("differential", cfg)
	require.NoError(t, err)
	return p
}

func openRoute(t *testing.T, route string, handler http.Handler) (url string, base *http.Transport, proxied bool) {
	server := httptest.NewUnstartedServer(handler)
	server.EnableHTTP2, server.Config.ErrorLog = route == "HTTP2", log.New(io.Discard, "", 0)
	if route == "HTTP1+TLS" || route == "HTTP2" {
		server.StartTLS()
	} else {
		server.Start()
	}
	t.Cleanup(server.Close)
	url, base = server.URL, server.Client().Transport.(*http.Transport)
	switch route {
	case "nginx+HTTP1":
		url = startNginx(t, url)
	case "nginx+HTTP2":
		url, base = startSecureNginx(t, url)
	}
	base.ExpectContinueTimeout = 5 * time.Millisecond // nginx sends no 100 over HTTP/2.
	return url, base, url != server.URL
}
