package interop_test

import (
	"bufio"
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/coder/websocket"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/breaker"
	"github.com/seawall-go/seawall/bulkhead"
	"github.com/seawall-go/seawall/policy"
	"github.com/seawall-go/seawall/retry"
	"github.com/seawall-go/seawall/seawallhttp"
	"github.com/seawall-go/seawall/timeout"
)

// Streams here stay open for longer than this.
const attemptTimeout = 2 * time.Second

func newPipeline(t *testing.T) *seawall.Pipeline {
	p, err := seawall.New("test", seawall.Config{
		Timeout:  &timeout.Config{Attempt: attemptTimeout},
		Retry:    &retry.Config{BaseDelay: time.Millisecond},
		Breaker:  &breaker.Config{ConsecutiveFailures: 100},
		Bulkhead: &bulkhead.Config{MaxConcurrent: 100},
	})
	require.NoError(t, err)
	return p
}

func newTransport(t *testing.T, p *seawall.Pipeline) *seawallhttp.Transport {
	base := new(http.Transport)
	t.Cleanup(base.CloseIdleConnections)
	return seawallhttp.NewTransport(base, p)
}

func serve(t *testing.T, handler http.Handler) (url string) {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

func send(t *testing.T, client *http.Client, method, url, body string) (*http.Response, error) {
	req, err := http.NewRequestWithContext(t.Context(), method, url, strings.NewReader(body))
	require.NoError(t, err)
	return seawallhttp.Check(client.Do(req))
}

func textOf(t *testing.T, client *http.Client, method, url, body string) string {
	resp, err := send(t, client, method, url, body)
	require.NoError(t, err)
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	require.NoError(t, err)
	return string(text)
}

// A backend is a service behind the middleware.
type backend struct {
	url                      string
	inbound                  *seawall.Pipeline
	flaky, broken, shedBelow atomic.Int64 // The requests to each of these paths.
}

func newBackend(t *testing.T) *backend {
	b, mux, below := &backend{inbound: newPipeline(t)}, http.NewServeMux(), newPipeline(t)
	below.Disable("incident")
	mux.HandleFunc("/flaky", func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if b.flaky.Add(1) < 3 {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
		_, _ = w.Write(body)
	})
	mux.HandleFunc("/broken", func(w http.ResponseWriter, _ *http.Request) {
		b.broken.Add(1)
		w.WriteHeader(http.StatusInternalServerError)
	})
	mux.HandleFunc("/shed", func(w http.ResponseWriter, r *http.Request) {
		b.shedBelow.Add(1)
		if below.Run(r.Context(), func(context.Context) error { return nil }) != nil {
			w.WriteHeader(http.StatusInternalServerError)
		}
	})
	mux.HandleFunc("/deadline", func(w http.ResponseWriter, r *http.Request) {
		deadline, _ := r.Context().Deadline()
		_, _ = io.WriteString(w, time.Until(deadline).String())
	})
	mux.HandleFunc("/events", func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "text/event-stream")
		for r.Context().Err() == nil {
			_, _ = io.WriteString(w, "data: tick\n")
			w.(http.Flusher).Flush()
			time.Sleep(50 * time.Millisecond)
		}
	})
	mux.HandleFunc("/socket", func(w http.ResponseWriter, r *http.Request) {
		conn, err := websocket.Accept(w, r, nil)
		for err == nil {
			var message []byte
			if _, message, err = conn.Read(r.Context()); err == nil {
				err = conn.Write(r.Context(), websocket.MessageText, message)
			}
		}
	})
	b.url = serve(t, seawallhttp.Middleware(b.inbound)(mux))
	return b
}

// exercise checks that all which should cross a hop reaches b from url, and comes
// back. Every Pipeline in others must end with all of its permits.
func (b *backend) exercise(t *testing.T, url string, others ...*seawall.Pipeline) {
	p := newPipeline(t)
	client := &http.Client{Transport: newTransport(t, p)}
	t.Cleanup(func() {
		for _, p := range append(others, p, b.inbound) {
			assert.Eventually(t, func() bool { return p.Snapshot().Bulkhead.InFlight == 0 }, 30*time.Second, 5*time.Millisecond)
			assert.Zero(t, p.Snapshot().Attempts[policy.Panicked])
		}
	})
	check := func(name string, test func(*testing.T)) {
		t.Run(name, func(t *testing.T) { t.Parallel(); test(t) })
	}

	check("a PUT is resent whole", func(t *testing.T) {
		assert.Equal(t, "document", textOf(t, client, http.MethodPut, url+"/flaky", "document"))
		assert.EqualValues(t, 3, b.flaky.Load())
	})
	check("a POST is sent once", func(t *testing.T) {
		_, err := send(t, client, http.MethodPost, url+"/broken", "payment")
		require.ErrorContains(t, err, "HTTP 500")
		assert.EqualValues(t, 1, b.broken.Load())
	})
	check("the shed mark travels up", func(t *testing.T) {
		_, err := send(t, client, http.MethodGet, url+"/shed", "")
		assert.True(t, policy.IsShed(err), err)
		assert.EqualValues(t, 1, b.shedBelow.Load())
	})
	check("the deadline travels down", func(t *testing.T) {
		hurried := &http.Client{Transport: client.Transport, Timeout: attemptTimeout * 3 / 4}
		left, err := time.ParseDuration(textOf(t, hurried, http.MethodGet, url+"/deadline", ""))
		require.NoError(t, err)
		assert.Positive(t, left)
		assert.LessOrEqual(t, left, hurried.Timeout)
	})
	check("events and a WebSocket outlast the timeouts", func(t *testing.T) {
		dialing, cancel := context.WithCancel(t.Context())
		conn, _, err := websocket.Dial(dialing, url+"/socket", &websocket.DialOptions{HTTPClient: client})
		cancel()
		require.NoError(t, err)
		resp, err := send(t, client, http.MethodGet, url+"/events", "")
		require.NoError(t, err)
		defer resp.Body.Close()

		events := bufio.NewScanner(resp.Body)
		for start := time.Now(); time.Since(start) < attemptTimeout*5/4; {
			require.True(t, events.Scan(), events.Err())
			require.Equal(t, "data: tick", events.Text())
		}
		require.NoError(t, conn.Write(t.Context(), websocket.MessageText, []byte("still there?")))
		_, echo, err := conn.Read(t.Context())
		require.NoError(t, err)
		assert.Equal(t, "still there?", string(echo))
		assert.NoError(t, conn.Close(websocket.StatusNormalClosure, ""))
	})
}

func TestWithNothingInBetween(t *testing.T) {
	t.Parallel()
	b := newBackend(t)
	b.exercise(t, b.url)
}
