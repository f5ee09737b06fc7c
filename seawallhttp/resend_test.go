package seawallhttp_test

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/breaker"
	"github.com/seawall-go/seawall/policy"
	"github.com/seawall-go/seawall/seawallhttp"
	"github.com/seawall-go/seawall/timeout"
)

var errNoRoute = &net.OpError{Op: "dial", Net: "tcp", Err: errors.New("connection refused")}

// failDials makes the dials for which fails is true fail. They count from 1.
func (s *site) failDials(fails func(dial int64) bool) {
	var dials atomic.Int64
	s.base.DialContext = func(ctx context.Context, network, addr string) (net.Conn, error) {
		if fails(dials.Add(1)) {
			return nil, errNoRoute
		}
		return new(net.Dialer).DialContext(ctx, network, addr)
	}
}

func echoing(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	_, _ = w.Write(body)
}

func TestPostWithoutAKeyIsSentOnce(t *testing.T) {
	onEachProtocol(t, func(t *testing.T, on protocol) {
		s := on.serve(t, answering(500))
		assert.Equal(t, 500, statusOf(t, s.through(patient(t)), post(t, s.url)))
		assert.EqualValues(t, 1, s.hits.Load())

		for _, fault := range []http.HandlerFunc{resetting, hanging} {
			s := on.serve(t, inTurn(answering(200), fault))
			fetch(t, s.base, get(t, s.url)) // A connection that is reused invites net/http to replay.
			_, err := s.through(patient(t, attemptsOf(time.Second))).RoundTrip(post(t, s.url))
			var failed *seawall.Error
			require.ErrorAs(t, err, &failed)
			assert.True(t, failed.MaybeSent)
			assert.Equal(t, 1, failed.Attempts)
			assert.NotErrorIs(t, err, context.Canceled)
			eventually(t, func() bool { return s.hits.Load() == 2 })
		}
	})
}

func TestPostThatNeverGotAConnectionIsRetried(t *testing.T) {
	onEachProtocol(t, func(t *testing.T, on protocol) {
		stream := oneShotOf("payment")
		for _, body := range []io.Reader{strings.NewReader("payment"), stream} {
			s := on.serve(t, echoing)
			s.failDials(func(dial int64) bool { return dial < 3 })
			_, echo := fetch(t, s.through(patient(t)), request(t.Context(), "POST", s.url, body))
			assert.Equal(t, "payment", echo)
			assert.EqualValues(t, 1, s.hits.Load())
		}
		eventually(t, func() bool { return stream.closes.Load() == 1 })
	})
}

func TestPostThatNoAttemptSentSaysSoAndClosesItsBody(t *testing.T) {
	s := http1.serve(t, echoing)
	s.failDials(func(int64) bool { return true })
	body := oneShotOf("payment")
	_, err := s.through(patient(t)).RoundTrip(request(t.Context(), "POST", s.url, body))
	var failed *seawall.Error
	require.ErrorAs(t, err, &failed)
	assert.Equal(t, 3, failed.Attempts)
	assert.False(t, failed.MaybeSent)
	assert.ErrorIs(t, err, errNoRoute)
	assert.EqualValues(t, 1, body.closes.Load())
}

func TestDialErrorFromABaseThatDoesNotTraceProvesNothing(t *testing.T) {
	p := patient(t)
	_, err := seawallhttp.NewTransport(stub(func(*http.Request) (*http.Response, error) { return nil, errNoRoute }), p).
		RoundTrip(post(t, "http://stub.test"))
	require.ErrorIs(t, err, errNoRoute)
	assert.Equal(t, 1, allAttempts(p))
}

func TestOnlySafeRequestsAreResent(t *testing.T) {
	withKey := func(name string, values ...string) func(*http.Request) *http.Request {
		return func(req *http.Request) *http.Request { req.Header[name] = values; return req }
	}
	asIs := func(req *http.Request) *http.Request { return req }
	for name, c := range map[string]struct {
		method string
		mark   func(*http.Request) *http.Request
		sent   int
	}{
		"GET": {"GET", asIs, 3}, "PUT": {"PUT", asIs, 3}, "DELETE": {"DELETE", asIs, 3}, "OPTIONS": {"OPTIONS", asIs, 3},
		"PATCH": {"PATCH", asIs, 1}, "unknown method": {"LOCK", asIs, 1},
		"key":          {"POST", withKey("Idempotency-Key", "k"), 3},
		"X key":        {"PATCH", withKey("X-Idempotency-Key", "k"), 3},
		"unsent key":   {"POST", withKey("Idempotency-Key"), 3},
		"empty key":    {"POST", withKey("Idempotency-Key", ""), 1},
		"marked safe":  {"POST", seawallhttp.Idempotent, 3},
		"marked once":  {"PUT", seawallhttp.AtMostOnce, 1},
		"marked twice": {"POST", func(r *http.Request) *http.Request { return seawallhttp.AtMostOnce(seawallhttp.Idempotent(r)) }, 1},
		"another's mark": {"POST", func(r *http.Request) *http.Request {
			return r.WithContext(seawallhttp.Idempotent(request(r.Context(), "POST", "http://memory.test/search", nil)).Context())
		}, 1},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := inMemory(t, func(w http.ResponseWriter, r *http.Request) {
					body, _ := io.ReadAll(r.Body)
					assert.Equal(t, "whole", string(body))
					w.WriteHeader(http.StatusServiceUnavailable)
				})
				fetch(t, s.through(patient(t)), c.mark(request(t.Context(), c.method, s.url, strings.NewReader("whole"))))
				assert.EqualValues(t, c.sent, s.hits.Load())
			})
		})
	}
}

func TestAtMostOnceStopsNetHTTPsOwnReplay(t *testing.T) {
	onEachProtocol(t, func(t *testing.T, on protocol) {
		s := on.serve(t, inTurn(answering(200), resetting))
		transport := s.through(patient(t))
		assert.Equal(t, 200, statusOf(t, transport, seawallhttp.AtMostOnce(get(t, s.url))))
		_, err := transport.RoundTrip(seawallhttp.AtMostOnce(get(t, s.url)))
		require.Error(t, err)
		assert.EqualValues(t, 2, s.hits.Load())
	})
}

func TestBodyThatCannotBeRewoundIsNeverResent(t *testing.T) {
	onEachProtocol(t, func(t *testing.T, on protocol) {
		s := on.serve(t, answering(503))
		body := oneShotOf("file")
		assert.Equal(t, 503, statusOf(t, s.through(patient(t)), request(t.Context(), "PUT", s.url, body)))
		assert.EqualValues(t, 1, s.hits.Load())
		eventually(t, func() bool { return body.closes.Load() == 1 })
	})
}

func TestFailedGetBodyEndsTheCall(t *testing.T) {
	s := http1.serve(t, answering(503))
	req := seawallhttp.Idempotent(post(t, s.url))
	req.GetBody = func() (io.ReadCloser, error) { return nil, io.ErrClosedPipe }
	_, err := s.through(patient(t)).RoundTrip(req)
	require.ErrorIs(t, err, io.ErrClosedPipe)
	assert.EqualValues(t, 1, s.hits.Load())
}

func TestMemoryDoesNotDependOnTheSizeOfABody(t *testing.T) {
	const size = 5 << 30
	pump := func(from io.Reader) (total int64) {
		for buffer := make([]byte, 256<<10); ; {
			n, err := from.Read(buffer)
			if total += int64(n); err != nil {
				return total
			}
		}
	}
	transport := seawallhttp.NewTransport(stub(func(req *http.Request) (*http.Response, error) {
		defer req.Body.Close()
		return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(io.LimitReader(filler{}, pump(req.Body)))}, nil
	}), patient(t))

	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	resp, err := transport.RoundTrip(request(t.Context(), "PUT", "http://stub.test", io.LimitReader(filler{}, size)))
	require.NoError(t, err)
	assert.EqualValues(t, size, pump(resp.Body))
	runtime.ReadMemStats(&after)
	assert.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(2<<20))
}

func TestBrokenUploadDoesNotCountAgainstTheDependency(t *testing.T) {
	onEachProtocol(t, func(t *testing.T, on protocol) {
		s, p := on.serve(t, hanging), patient(t, opensAfter(1))
		_, err := s.through(p).RoundTrip(request(t.Context(), "PUT", s.url, iotest.ErrReader(io.ErrUnexpectedEOF)))
		require.Error(t, err)
		assert.Equal(t, breaker.Closed, p.Breaker().State())
	})
}

func TestRefusalClosesTheRequestsBody(t *testing.T) {
	off := patient(t)
	off.Disable("incident")
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	for _, c := range []struct {
		ctx  context.Context
		p    *seawall.Pipeline
		text string
	}{{t.Context(), off, "disabled"}, {ended, patient(t), "canceled"}, {t.Context(), nil, "the Pipeline is nil"}} {
		body := oneShotOf("payment")
		_, err := seawallhttp.NewTransport(stub(nil), c.p).RoundTrip(request(c.ctx, "POST", "http://stub.test", body))
		require.ErrorContains(t, err, c.text)
		assert.EqualValues(t, 1, body.closes.Load())
	}
}

func TestPostIsNotRepeatedByAPipelineFurtherOut(t *testing.T) {
	s := http1.serve(t, answering(500))
	client := &http.Client{Transport: s.through(patient(t))}
	err := patient(t).Run(t.Context(), func(ctx context.Context) error {
		_, err := seawallhttp.Check(client.Do(post(t, s.url).WithContext(ctx)))
		return err
	})
	require.ErrorContains(t, err, "HTTP 500")
	assert.EqualValues(t, 1, s.hits.Load())
}

func TestClassifyCannotMakeAPostRepeat(t *testing.T) {
	s := http1.serve(t, answering(404))
	transport := s.through(patient(t))
	transport.Classify = func(*http.Response, error) error { return errors.New("try again") }
	fetch(t, transport, post(t, s.url))
	assert.EqualValues(t, 1, s.hits.Load())
	fetch(t, transport, get(t, s.url))
	assert.EqualValues(t, 4, s.hits.Load())
}

func TestPrepareRunsForEachAttemptOnACopy(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var seen []string
		s := inMemory(t, func(w http.ResponseWriter, r *http.Request) {
			seen = append(seen, r.Header.Get("Signature")+" "+r.URL.RawQuery)
			w.WriteHeader(http.StatusInternalServerError)
		})
		transport, signed := s.through(patient(t)), 0
		transport.Prepare = func(req *http.Request) error {
			signed++
			req.Header["Signature"][0] += strings.Repeat("!", signed)
			req.URL.RawQuery += "&b"
			return nil
		}
		req := get(t, s.url+"?a")
		req.Header.Set("Signature", "s")
		before := req.Clone(req.Context())
		fetch(t, transport, req)
		assert.Equal(t, []string{"s! a&b", "s!! a&b", "s!!! a&b"}, seen)
		assert.Equal(t, before, req)
	})
}

func TestPostWhosePrepareFailedIsRetriedWithItsBody(t *testing.T) {
	s := http1.serve(t, echoing)
	transport, tokens := s.through(patient(t)), 0
	transport.Prepare = func(*http.Request) error {
		if tokens++; tokens == 1 {
			return errors.New("no token yet")
		}
		return nil
	}
	_, echo := fetch(t, transport, request(t.Context(), "POST", s.url, oneShotOf("payment")))
	assert.Equal(t, "payment", echo)

	transport.Prepare = func(req *http.Request) error {
		_, _ = req.Body.Read(make([]byte, 1))
		return errors.New("cannot sign")
	}
	body := oneShotOf("payment")
	_, err := transport.RoundTrip(request(t.Context(), "POST", s.url, body))
	require.ErrorContains(t, err, "attempt 1: cannot sign")
	assert.EqualValues(t, 1, body.closes.Load())
}

func TestRequestThatCanNeverWorkIsTriedOnce(t *testing.T) {
	plain, secure := http1.serve(t, answering(200)), http1TLS.serve(t, answering(200))
	edited := func(edit func(*http.Request)) *http.Request {
		req := request(t.Context(), "PUT", plain.url, strings.NewReader("abc"))
		edit(req)
		return req
	}
	for text, c := range map[string]struct {
		req     *http.Request
		outcome policy.Outcome
	}{
		"certificate":                   {get(t, secure.url), policy.Failed},
		"does not look like a TLS":      {get(t, strings.Replace(plain.url, "http", "https", 1)), policy.Failed},
		`value for "Authorization"`:     {edited(func(r *http.Request) { r.Header.Set("Authorization", "a\nb") }), policy.Ignored},
		"invalid header field name":     {edited(func(r *http.Request) { r.Header.Set("a b", "c") }), policy.Ignored},
		"invalid trailer field":         {edited(func(r *http.Request) { r.Trailer = http.Header{"a b": nil} }), policy.Ignored},
		"with nil Body":                 {edited(func(r *http.Request) { r.Body, r.Host = nil, "h" }), policy.Ignored},
		"invalid method":                {edited(func(r *http.Request) { r.Method = "a b" }), policy.Ignored},
		`protocol scheme "ftp"`:         {edited(func(r *http.Request) { r.URL.Scheme = "ftp" }), policy.Ignored},
		"no Host":                       {edited(func(r *http.Request) { r.URL.Host = "" }), policy.Ignored},
		"invalid Trailer key":           {edited(func(r *http.Request) { r.ContentLength, r.Trailer = -1, http.Header{"Content-Length": nil} }), policy.Ignored},
		"idna: invalid label":           {edited(func(r *http.Request) { r.Host = "xn--ü" }), policy.Ignored},
		"invalid port":                  {edited(func(r *http.Request) { r.URL.Host = "127.0.0.1:99999" }), policy.Ignored},
		"control character":             {edited(func(r *http.Request) { r.URL.RawQuery = "\n" }), policy.Ignored},
		"ContentLength=9 with Body len": {edited(func(r *http.Request) { r.ContentLength, r.Host = 9, "h" }), policy.Ignored},
	} {
		p := patient(t)
		_, err := plain.through(p).RoundTrip(c.req)
		require.ErrorContains(t, err, text)
		assert.Equal(t, 1, attempts(p, c.outcome), text)
		if text != "control character" { // Now and then net/http reports only that it closed the connection.
			assert.Equal(t, 1, allAttempts(p), text)
		}
	}
	_, err := plain.through(patient(t)).RoundTrip(new(http.Request))
	assert.ErrorContains(t, err, "no URL")
}

func TestRequestThatHTTP2CannotCarryIsTriedOnce(t *testing.T) {
	s := http2TLS.serve(t, answering(200))
	fetch(t, s.base, get(t, s.url)) // This learns the server's limits.
	for key, value := range map[string]string{"Upgrade": "h2c", "Connection": "odd", "Transfer-Encoding": "gzip", "Cookie": strings.Repeat("x", 2<<20)} {
		p, req := patient(t), get(t, s.url)
		req.Header.Set(key, value)
		_, err := s.through(p).RoundTrip(req)
		require.Error(t, err, key)
		assert.Equal(t, 1, attempts(p, policy.Ignored), key)
	}
}

func TestOneRequestCanHaveItsOwnTimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := inMemory(t, func(http.ResponseWriter, *http.Request) { time.Sleep(time.Hour) })
		req := seawallhttp.WithTimeout(post(t, s.url), timeout.Config{Attempt: 2 * time.Hour})
		assert.Equal(t, 200, statusOf(t, s.through(patient(t, attemptsOf(time.Second))), req))
	})
}
