package migrate_test

import (
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/go-retryablehttp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/breaker"
	"github.com/seawall-go/seawall/retry"
	"github.com/seawall-go/seawall/seawallhttp"
)

func withRetryableHTTP(_ *testing.T, base http.RoundTripper) *http.Client {
	retrying := retryablehttp.NewClient()
	retrying.HTTPClient.Transport = base
	retrying.RetryMax = 2
	retrying.RetryWaitMin, retrying.RetryWaitMax = 100*time.Millisecond, time.Second
	client := retrying.StandardClient()

	retrying.Logger = nil
	return client
}

func afterRetryableHTTP(t *testing.T, base http.RoundTripper) *http.Client {
	cfg := seawall.Defaults()
	cfg.Retry = &retry.Config{MaxAttempts: 3, BaseDelay: 100 * time.Millisecond, MaxDelay: time.Second}
	billing, err := seawall.New("billing", cfg)
	require.NoError(t, err)
	client := &http.Client{Transport: seawallhttp.NewTransport(base, billing)}

	return client
}

// A server gives its statuses in turn, and then repeats the last.
type server struct {
	statuses []int
	header   http.Header
	requests int
}

func (s *server) RoundTrip(req *http.Request) (*http.Response, error) {
	if req.Body != nil {
		defer req.Body.Close()
		if _, err := io.Copy(io.Discard, req.Body); err != nil {
			return nil, err
		}
	}
	s.requests++
	status := s.statuses[min(s.requests, len(s.statuses))-1]
	return &http.Response{StatusCode: status, Header: s.header, Body: http.NoBody, Request: req}, nil
}

// An exchange is what one call came to. A zero status is an error.
type exchange struct{ status, requests int }

func send(t *testing.T, client *http.Client, s *server, method string, header http.Header, body io.Reader) exchange {
	req, err := http.NewRequestWithContext(t.Context(), method, "http://billing.test/invoices", body)
	require.NoError(t, err)
	if header != nil {
		req.Header = header
	}
	resp, err := client.Do(req)
	if err != nil {
		return exchange{0, s.requests}
	}
	require.NoError(t, resp.Body.Close())
	return exchange{resp.StatusCode, s.requests}
}

func TestWhatEachClientResendsAndReturns(t *testing.T) {
	text := func() io.Reader { return strings.NewReader("an invoice") }
	stream := func() io.Reader { return io.MultiReader(text()) }
	for name, c := range map[string]struct {
		method     string
		header     http.Header
		body       func() io.Reader
		statuses   []int
		peer, ours exchange
	}{
		"a read that recovers": {"GET", nil, text, []int{503, 429, 200}, exchange{200, 3}, exchange{200, 3}},
		"not found":            {"GET", nil, text, []int{404}, exchange{404, 1}, exchange{404, 1}},
		"every attempt fails":  {"GET", nil, text, []int{500}, exchange{0, 3}, exchange{500, 3}},
		"a POST":               {"POST", nil, text, []int{500, 200}, exchange{200, 2}, exchange{500, 1}},
		"a POST with a key":    {"POST", http.Header{"Idempotency-Key": {"7"}}, text, []int{500, 200}, exchange{200, 2}, exchange{200, 2}},
		"a streamed body":      {"PUT", nil, stream, []int{500, 200}, exchange{200, 2}, exchange{500, 1}},
		"a 408":                {"GET", nil, text, []int{408, 200}, exchange{408, 1}, exchange{200, 2}},
	} {
		synctest.Test(t, func(t *testing.T) {
			theirs, ours := &server{statuses: c.statuses}, &server{statuses: c.statuses}
			assert.Equal(t, c.peer, send(t, withRetryableHTTP(t, theirs), theirs, c.method, c.header, c.body()), name)
			assert.Equal(t, c.ours, send(t, afterRetryableHTTP(t, ours), ours, c.method, c.header, c.body()), name)
		})
	}
}

func TestOnlyRetryableHTTPWaitsADayForRetryAfter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		took := func(build func(*testing.T, http.RoundTripper) *http.Client) (time.Duration, exchange) {
			s, start := &server{statuses: []int{503, 200}, header: http.Header{"Retry-After": {"86400"}}}, time.Now()
			got := send(t, build(t, s), s, http.MethodGet, nil, nil)
			return time.Since(start), got
		}
		wait, got := took(withRetryableHTTP)
		assert.Equal(t, []any{24 * time.Hour, exchange{200, 2}}, []any{wait, got})
		wait, got = took(afterRetryableHTTP)
		assert.Equal(t, []any{time.Duration(0), exchange{503, 1}}, []any{wait, got})
	})
}

func TestInAnOutageTheTransportRefusesWithoutAResponse(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &server{statuses: []int{500}}
		client := afterRetryableHTTP(t, s)
		for range 100 {
			_, _ = seawallhttp.Check(client.Get("http://billing.test/invoices"))
		}
		resp, err := client.Get("http://billing.test/invoices")
		assert.Nil(t, resp)
		assert.ErrorIs(t, err, breaker.ErrOpen)
	})
}
