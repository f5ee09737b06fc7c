package seawallhttp_test

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"mime/multipart"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/breaker"
	"github.com/seawall-go/seawall/bulkhead"
	"github.com/seawall-go/seawall/policy"
	"github.com/seawall-go/seawall/ratelimit"
	"github.com/seawall-go/seawall/seawallhttp"
)

// visit calls handler directly, with the given header.
func visit(handler http.HandlerFunc, header ...string) *httptest.ResponseRecorder {
	w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/", nil)
	for i := 0; i < len(header); i += 2 {
		r.Header.Set(header[i], header[i+1])
	}
	handler(w, r)
	return w
}

func TestRefusalSaysWhenToComeBack(t *testing.T) {
	for name, c := range map[string]struct {
		cfg        seawall.Config
		status     int
		retryAfter string
	}{
		"bulkhead":   {seawall.Config{Bulkhead: &bulkhead.Config{MaxConcurrent: 1}}, 503, "1"},
		"rate limit": {seawall.Config{RateLimit: &ratelimit.Config{Rate: 0.1}}, 429, "10"},
		"breaker":    {seawall.Config{Breaker: &breaker.Config{}}, 503, "90"},
	} {
		synctest.Test(t, func(t *testing.T) {
			p := pipelineOf(t, c.cfg)
			handler := behind(p, func(http.ResponseWriter, *http.Request) { <-t.Context().Done() })
			go visit(handler)
			synctest.Wait()
			if b := p.Breaker(); b != nil {
				b.OpenFor(90*time.Second, "a secret reason")
			}
			w := visit(handler)
			assert.Equal(t, c.status, w.Code, name)
			assert.Equal(t, c.retryAfter, w.Header().Get("Retry-After"), name)
			assert.Equal(t, "1", w.Header().Get(seawallhttp.ShedHeader), name)
			assert.Equal(t, http.StatusText(c.status)+"\n", w.Body.String())
		})
	}
}

func TestHandlerNeverRunsTwice(t *testing.T) {
	for _, classify := range []func(error) error{nil, policy.Unsent, func(error) error { return policy.Unsent(io.EOF) }} {
		synctest.Test(t, func(t *testing.T) {
			runs := 0
			w := visit(behind(patient(t, hedging, func(cfg *seawall.Config) { cfg.Classify = classify }), func(w http.ResponseWriter, r *http.Request) {
				runs++
				time.Sleep(time.Second)
				answering(500)(w, r)
			}))
			assert.Equal(t, 1, runs)
			assert.Equal(t, "the body", w.Body.String())
			assert.Empty(t, w.Header().Get(seawallhttp.ShedHeader))
		})
	}
}

func TestHandlersStatusIsItsOutcome(t *testing.T) {
	for status, outcome := range map[int]policy.Outcome{
		200: policy.Succeeded, 404: policy.Succeeded, 429: policy.Ignored, 501: policy.Succeeded, 500: policy.Failed, 503: policy.Failed,
	} {
		p := patient(t)
		assert.Equal(t, status, visit(behind(p, answering(status))).Code)
		assert.Equal(t, 1, attempts(p, outcome), status)
		assert.Zero(t, inFlight(p))
	}
}

func TestPanickingHandlerGivesItsPermitBack(t *testing.T) {
	onEachProtocol(t, func(t *testing.T, on protocol) {
		p := patient(t)
		handler := behind(p, func(http.ResponseWriter, *http.Request) { panic("bug") })
		assert.PanicsWithValue(t, "bug", func() { visit(handler) })
		s := on.serve(t, handler)
		_, err := s.base.RoundTrip(post(t, s.url))
		require.Error(t, err)
		assert.Zero(t, inFlight(p))
		assert.Equal(t, 2, attempts(p, policy.Panicked))
	})
}

func TestAbortAfterTheClientLeftIsNoFailure(t *testing.T) {
	p := patient(t, opensAfter(1))
	s := http1.serve(t, behind(p, func(w http.ResponseWriter, r *http.Request) { flush(w, "x"); hanging(w, r); resetting(w, r) }))
	resp, err := s.base.RoundTrip(get(t, s.url))
	require.NoError(t, err)
	resp.Body.Close()
	eventually(t, func() bool { return attempts(p, policy.Canceled) == 1 })
	assert.Equal(t, breaker.Closed, p.Breaker().State())
}

func TestCallerCanOnlyShortenTheDeadline(t *testing.T) {
	const ours, envoys = seawallhttp.TimeoutHeader, "x-envoy-expected-rq-timeout-ms"
	for _, c := range []struct {
		header []string
		limit  time.Duration
	}{
		{nil, time.Second},
		{[]string{ours, "250"}, 250 * time.Millisecond},
		{[]string{envoys, "300"}, 300 * time.Millisecond},
		{[]string{ours, "250", envoys, "100"}, 100 * time.Millisecond},
		{[]string{ours, "9999999999"}, time.Second},
		{[]string{ours, "18446744073709551617"}, time.Second},
		{[]string{ours, "-1", envoys, "0"}, time.Second},
		{[]string{ours, "5s", envoys, strings.Repeat("1", 1<<20)}, time.Second},
	} {
		synctest.Test(t, func(t *testing.T) {
			start := time.Now()
			w := visit(behind(patient(t, attemptsOf(time.Second)), func(_ http.ResponseWriter, r *http.Request) {
				deadline, _ := r.Context().Deadline()
				assert.Equal(t, c.limit, deadline.Sub(start))
				child, cancel := context.WithCancel(r.Context())
				defer cancel()
				<-child.Done()
				assert.Equal(t, context.DeadlineExceeded, child.Err())
			}), c.header...)
			assert.Equal(t, c.limit, time.Since(start))
			assert.Equal(t, 504, w.Code, "a handler that gave up in silence has not succeeded")
		})
	}
}

func TestTinyDeadlinesCannotMakeAServerRefuseOthers(t *testing.T) {
	for _, giveUp := range []http.HandlerFunc{func(http.ResponseWriter, *http.Request) {}, answering(500)} {
		synctest.Test(t, func(t *testing.T) {
			p := pipelineOf(t, seawall.Defaults())
			handler := behind(p, func(w http.ResponseWriter, r *http.Request) {
				select {
				case <-time.After(time.Second):
				case <-r.Context().Done():
					giveUp(w, r)
				}
			})
			for range 200 {
				go visit(handler, seawallhttp.TimeoutHeader, "50")
				time.Sleep(10 * time.Millisecond)
			}
			assert.Equal(t, 200, visit(handler).Code)
			assert.Equal(t, 200, attempts(p, policy.Canceled))
			assert.Zero(t, p.Snapshot().Bulkhead.Limit)
		})
	}
}

func TestOwnTimeoutCountsAgainstTheServer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := patient(t, attemptsOf(time.Second))
		visit(behind(p, hanging), seawallhttp.TimeoutHeader, "5000")
		assert.Equal(t, 1, attempts(p, policy.TimedOut))
	})
}

func TestRequestLeavesTheQueueAtItsDeadline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := pipelineOf(t, seawall.Config{Bulkhead: &bulkhead.Config{MaxConcurrent: 1, MaxWait: time.Hour}})
		handler := behind(p, func(http.ResponseWriter, *http.Request) { <-t.Context().Done() })
		go visit(handler)
		synctest.Wait()
		start := time.Now()
		assert.Equal(t, 504, visit(handler, seawallhttp.TimeoutHeader, "70").Code)
		assert.Equal(t, 70*time.Millisecond, time.Since(start))
	})
}

func TestEachWayToRespondDisarmsTheDeadline(t *testing.T) {
	for name, c := range map[string]struct {
		act      func(http.ResponseWriter)
		responds bool
	}{
		"header":      {func(w http.ResponseWriter) { w.WriteHeader(http.StatusCreated) }, true},
		"write":       {func(w http.ResponseWriter) { _, _ = w.Write([]byte("x")) }, true},
		"flush":       {func(w http.ResponseWriter) { _ = http.NewResponseController(w).Flush() }, true},
		"copy":        {func(w http.ResponseWriter) { _, _ = io.CopyN(w, filler{}, 1000) }, true},
		"failed copy": {func(w http.ResponseWriter) { _, _ = io.Copy(w, iotest.ErrReader(io.ErrClosedPipe)) }, false},
		"early hints": {func(w http.ResponseWriter) { w.WriteHeader(http.StatusEarlyHints) }, false},
		"no hijack":   {func(w http.ResponseWriter) { _, _, _ = w.(http.Hijacker).Hijack() }, false},
	} {
		synctest.Test(t, func(t *testing.T) {
			visit(behind(patient(t, attemptsOf(2*time.Second)), func(w http.ResponseWriter, r *http.Request) {
				c.act(w)
				time.Sleep(time.Hour)
				assert.Equal(t, c.responds, r.Context().Err() == nil, name)
			}), seawallhttp.TimeoutHeader, "1000")
		})
	}
}

func TestWriterKeepsTheServersAbilities(t *testing.T) {
	onEachProtocol(t, func(t *testing.T, on protocol) {
		page := "<html>" + strings.Repeat("x", 100_000)
		s := on.serve(t, behind(patient(t), func(w http.ResponseWriter, _ *http.Request) {
			assert.NoError(t, http.NewResponseController(w).SetWriteDeadline(time.Now().Add(time.Hour)))
			assert.Empty(t, w.(http.CloseNotifier).CloseNotify()) //nolint:staticcheck // Frameworks still do this.
			n, err := w.(io.ReaderFrom).ReadFrom(strings.NewReader(page))
			assert.NoError(t, err)
			assert.EqualValues(t, len(page), n)
		}))
		resp, body := fetch(t, s.base, get(t, s.url))
		assert.Equal(t, page, body)
		assert.Contains(t, resp.Header.Get("Content-Type"), "text/html")
	})
}

func TestUpgradedConnectionOutlivesItsContextAndEveryTimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		inbound, p := patient(t, attemptsOf(time.Second)), patient(t, attemptsOf(time.Second))
		s := inMemory(t, behind(inbound, func(w http.ResponseWriter, _ *http.Request) {
			conn, _, _ := w.(http.Hijacker).Hijack()
			defer conn.Close()
			_, _ = io.WriteString(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: echo\r\n\r\n")
			_, _ = io.Copy(conn, conn)
		}))
		ctx, cancel := context.WithCancel(t.Context())
		req := request(ctx, "GET", s.url, nil)
		req.Header = http.Header{"Connection": {"Upgrade"}, "Upgrade": {"echo"}}
		transport := s.through(p)
		transport.StreamStallTimeout = time.Minute
		resp, err := transport.RoundTrip(req)
		require.NoError(t, err)
		cancel()
		time.Sleep(time.Hour)

		_, _ = io.WriteString(resp.Body.(io.Writer), "ping\n")
		lines := bufio.NewReader(resp.Body)
		line, _ := lines.ReadString('\n')
		assert.Equal(t, "ping\n", line)
		assert.Equal(t, 2, inFlight(p)+inFlight(inbound))

		_, err = lines.ReadString('\n')
		require.ErrorIs(t, err, seawallhttp.ErrStalled)
		synctest.Wait()
		assert.Zero(t, inFlight(p)+inFlight(inbound))
	})
}

func TestUploadedFilesAreRemoved(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("TMPDIR", dir)
	var form bytes.Buffer
	parts := multipart.NewWriter(&form)
	file, _ := parts.CreateFormFile("file", "name")
	_, err := io.CopyN(file, filler{}, 1000)
	require.NoError(t, errors.Join(err, parts.Close()))
	r := httptest.NewRequest(http.MethodPost, "/", &form)
	r.Header.Set("Content-Type", parts.FormDataContentType())
	files := func() int { entries, _ := os.ReadDir(dir); return len(entries) }

	behind(patient(t), func(_ http.ResponseWriter, r *http.Request) {
		require.NoError(t, r.ParseMultipartForm(1))
		assert.Equal(t, 1, files())
	})(httptest.NewRecorder(), r)
	assert.Zero(t, files())
}

func TestMiddlewareNamesANilPipeline(t *testing.T) {
	defer func() { assert.Contains(t, recover(), "nil Pipeline") }()
	seawallhttp.Middleware(nil)
}
