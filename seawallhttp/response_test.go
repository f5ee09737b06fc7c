package seawallhttp_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/breaker"
	"github.com/seawall-go/seawall/fallback"
	"github.com/seawall-go/seawall/policy"
	"github.com/seawall-go/seawall/retry"
	"github.com/seawall-go/seawall/seawallhttp"
	"github.com/seawall-go/seawall/timeout"
)

func TestRetriesReuseTheConnection(t *testing.T) {
	onEachProtocol(t, func(t *testing.T, on protocol) {
		var s *site
		s = on.serve(t, func(w http.ResponseWriter, r *http.Request) {
			answering([]int{200, 503, 503}[s.hits.Load()%3])(w, r)
		})
		p := patient(t)
		for range 50 {
			require.Equal(t, 200, statusOf(t, s.through(p), get(t, s.url)))
		}
		assert.EqualValues(t, 150, s.hits.Load())
		assert.LessOrEqual(t, s.conns.Load(), int64(5)) // One, but for pauses of a busy machine.
		assert.Zero(t, inFlight(p))
	})
}

func TestDiscardedBodyCannotHoldUpTheRetry(t *testing.T) {
	endless := func(w http.ResponseWriter, _ *http.Request) { _, _ = io.Copy(w, filler{}) }
	stalled := func(w http.ResponseWriter, r *http.Request) { flush(w, "x"); hanging(w, r) }
	for _, rest := range []http.HandlerFunc{endless, stalled} {
		synctest.Test(t, func(t *testing.T) {
			s := inMemory(t, inTurn(func(w http.ResponseWriter, r *http.Request) { w.WriteHeader(http.StatusServiceUnavailable); rest(w, r) }, answering(200)))
			start := time.Now()
			assert.Equal(t, 200, statusOf(t, s.through(patient(t)), get(t, s.url)))
			assert.Less(t, time.Since(start), 110*time.Millisecond)
		})
	}
}

func TestLastFailedResponseIsReturnedReadable(t *testing.T) {
	onEachProtocol(t, func(t *testing.T, on protocol) {
		s, p := on.serve(t, answering(500)), patient(t, opensAfter(3))
		resp, body := fetch(t, s.through(p), get(t, s.url))
		assert.Equal(t, 500, resp.StatusCode)
		assert.Equal(t, "the body", body)
		assert.NoError(t, resp.Request.Context().Err())
		assert.EqualValues(t, 3, s.hits.Load())

		_, err := s.through(p).RoundTrip(get(t, s.url))
		assert.ErrorIs(t, err, breaker.ErrOpen)
	})
}

func TestEachStatusHasItsOutcome(t *testing.T) {
	for outcome, statuses := range map[policy.Outcome][]int{
		policy.Succeeded: {200, 204, 304},
		policy.Denied:    {400, 401, 404, 409, 501, 505},
		policy.Failed:    {408, 429, 500, 502, 503, 504, 529},
	} {
		for _, status := range statuses {
			synctest.Test(t, func(t *testing.T) {
				s, p := inMemory(t, answering(status)), patient(t)
				assert.Equal(t, status, statusOf(t, s.through(p), get(t, s.url)))
				assert.Equal(t, allAttempts(p), attempts(p, outcome), status)
				assert.Equal(t, outcome == policy.Failed, s.hits.Load() > 1, status)
			})
		}
	}
}

func TestRetryAfterIsHonouredWhereItFits(t *testing.T) {
	const atOnce, never = 0, -1
	date := func(format string) string { return time.Date(1990, 5, 1, 0, 0, 7, 0, time.UTC).Format(format) }
	for value, wait := range map[string]time.Duration{
		"3": 3 * time.Second, date(http.TimeFormat): 7 * time.Second, date(time.ANSIC): 7 * time.Second,
		date("Monday, 02-Jan-06 15:04:05 GMT"): 7 * time.Second,
		"86400":                                never, "9223372037": never, strings.Repeat("9", 1000): never, "Fri, 31 Dec 9999 23:59:59 GMT": never,
		"0": atOnce, "-5": atOnce, "1.5": 1500 * time.Millisecond, "1.5.1": atOnce, "1e3": atOnce, "NaN": atOnce, "soon": atOnce, "Mon, 01 Jan 1900 00:00:00 GMT": atOnce,
	} {
		synctest.Test(t, func(t *testing.T) {
			// The server's clock is ten years behind ours.
			s := inMemory(t, inTurn(answering(429, "Retry-After", value, "Date", "Tue, 01 May 1990 00:00:00 GMT"), answering(200)))
			start := time.Now()
			status := statusOf(t, s.through(patient(t)), get(t, s.url))
			assert.Equal(t, wait == never, status == 429, value)
			assert.GreaterOrEqual(t, time.Since(start), wait, value)
			assert.Less(t, time.Since(start), wait+10*time.Millisecond, value)
		})
	}
}

func TestRetryAfterOnRealServers(t *testing.T) {
	onEachProtocol(t, func(t *testing.T, on protocol) {
		due := time.Now().Add(2 * time.Second).Truncate(time.Second)
		s := on.serve(t, inTurn(answering(503, "Retry-After", due.UTC().Format(http.TimeFormat)), answering(503, "Retry-After", "86400")))
		assert.Equal(t, 503, statusOf(t, s.through(patient(t)), get(t, s.url)))
		assert.False(t, time.Now().Before(due))
		assert.EqualValues(t, 2, s.hits.Load())
	})
}

func TestBodyMayOutlastEveryTimeoutAndHoldsItsPermits(t *testing.T) {
	onEachProtocol(t, func(t *testing.T, on protocol) {
		const limit = time.Second
		inbound := patient(t, attemptsOf(limit))
		s := on.serve(t, behind(inbound, func(w http.ResponseWriter, r *http.Request) {
			flush(w, "first ")
			select {
			case <-time.After(limit * 3 / 2):
				flush(w, "last")
			case <-r.Context().Done():
			}
		}))
		p := patient(t, attemptsOf(limit))
		resp, err := s.through(p).RoundTrip(get(t, s.url))
		require.NoError(t, err)
		assert.Equal(t, 1, inFlight(p))
		body, err := io.ReadAll(resp.Body)
		require.NoError(t, err)
		assert.Equal(t, "first last", string(body))
		assert.Zero(t, inFlight(p))
		assert.Equal(t, 1, attempts(p, policy.Succeeded))
	})
}

func TestEveryEndOfABodyFreesItsPermits(t *testing.T) {
	stalls := func(w http.ResponseWriter, r *http.Request) { flush(w, "x"); hanging(w, r) }
	readAll := func(resp *http.Response, _ func()) error { _, err := io.ReadAll(resp.Body); return err }
	onEachProtocol(t, func(t *testing.T, on protocol) {
		for name, c := range map[string]struct {
			handler http.HandlerFunc
			end     func(resp *http.Response, cancel func()) error
			outcome policy.Outcome
		}{
			"stalled":   {stalls, readAll, policy.TimedOut},
			"cut":       {func(w http.ResponseWriter, r *http.Request) { flush(w, "x"); resetting(w, r) }, readAll, policy.Failed},
			"closed":    {stalls, func(resp *http.Response, _ func()) error { return resp.Body.Close() }, policy.Succeeded},
			"abandoned": {stalls, func(_ *http.Response, cancel func()) error { cancel(); return nil }, policy.Canceled},
			"empty":     {func(http.ResponseWriter, *http.Request) {}, func(*http.Response, func()) error { return nil }, policy.Succeeded},
		} {
			s, p := on.serve(t, c.handler), patient(t)
			transport := s.through(p)
			if name == "stalled" {
				transport.StallTimeout = 50 * time.Millisecond
			}
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			resp, err := transport.RoundTrip(request(ctx, "GET", s.url, nil))
			require.NoError(t, err, name)
			err = c.end(resp, cancel)
			assert.Equal(t, c.outcome.IsFailure(), err != nil, name)
			assert.Equal(t, name == "stalled", errors.Is(err, seawallhttp.ErrStalled), name)
			eventually(t, func() bool { return inFlight(p) == 0 })
			assert.Equal(t, 1, attempts(p, c.outcome), name)
		}
	})
}

func TestStallTimeoutBoundsOneReadAndNotTheReader(t *testing.T) {
	for _, c := range []struct {
		kind          string
		stall, stream time.Duration
		gap           time.Duration
		stalls        bool
	}{
		{"text/plain", 0, 0, 59 * time.Second, false},
		{"text/plain", 0, 0, 61 * time.Second, true},
		{"text/plain", seawallhttp.NoTimeout, 0, time.Hour, false},
		{"Text/Event-Stream; charset=utf-8", time.Second, 0, time.Hour, false},
		{"text/event-stream", 0, time.Second, 2 * time.Second, true},
	} {
		synctest.Test(t, func(t *testing.T) {
			s := inMemory(t, func(w http.ResponseWriter, r *http.Request) {
				w.Header().Set("Content-Type", c.kind)
				for i := 0; i < 5 && r.Context().Err() == nil; i++ {
					flush(w, "x")
					select {
					case <-time.After(c.gap):
					case <-r.Context().Done():
					}
				}
			})
			transport := s.through(patient(t))
			transport.StallTimeout, transport.StreamStallTimeout = c.stall, c.stream
			resp, err := transport.RoundTrip(get(t, s.url))
			require.NoError(t, err)
			_, _ = resp.Body.Read(make([]byte, 1))
			time.Sleep(24 * time.Hour)
			_, err = io.ReadAll(resp.Body)
			assert.Equal(t, c.stalls, errors.Is(err, timeout.ErrExceeded), "%+v: %v", c, err)
			if assert.Equal(t, c.stalls, err != nil, c) && c.stalls {
				assert.True(t, os.IsTimeout(err))
				assert.Regexp(t, `Transport\.(StallTimeout of 1m0s|StreamStallTimeout of 1s) exceeded`, err.Error())
			}
		})
	}
}

func TestEachPhaseHasItsTimeout(t *testing.T) {
	for phase, took := range map[string]time.Duration{"connecting": 3 * time.Second, "sending": 2 * time.Second, "waiting": 4 * time.Second} {
		synctest.Test(t, func(t *testing.T) {
			s := inMemory(t, func(w http.ResponseWriter, r *http.Request) {
				if phase == "sending" {
					<-t.Context().Done()
				}
				hanging(w, r)
			})
			if phase == "connecting" {
				s.base.DialContext = func(context.Context, string, string) (net.Conn, error) {
					<-t.Context().Done()
					return nil, errNoRoute
				}
			}
			transport := s.through(patient(t))
			transport.ConnectTimeout, transport.SendTimeout, transport.FirstByteTimeout = time.Second, 2*time.Second, 4*time.Second
			start := time.Now()
			_, err := transport.RoundTrip(request(t.Context(), "POST", s.url, io.LimitReader(filler{}, 1<<20)))
			require.ErrorIs(t, err, timeout.ErrExceeded)
			assert.Regexp(t, phase+`.*: Transport\.(ConnectTimeout of 1s|SendTimeout of 2s|FirstByteTimeout of 4s) exceeded`, err.Error())
			assert.Equal(t, took, time.Since(start).Round(time.Second), "only a POST that was still connecting is retried")
		})
	}
}

func TestResponseThatOurTimeoutProvokedIsNoSuccess(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		body := oneShotOf("")
		_, err := seawallhttp.NewTransport(stub(func(req *http.Request) (*http.Response, error) {
			<-req.Context().Done()
			return &http.Response{StatusCode: http.StatusOK, Body: body}, nil
		}), patient(t)).RoundTrip(post(t, "http://stub.test"))
		require.ErrorIs(t, err, timeout.ErrExceeded)
		assert.EqualValues(t, 1, body.closes.Load())
	})
}

func TestPhaseTimeoutsEndWithTheHeaders(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := inMemory(t, func(w http.ResponseWriter, _ *http.Request) {
			flush(w, "a")
			time.Sleep(time.Minute / 2)
			flush(w, "b")
		})
		transport := s.through(patient(t))
		transport.ConnectTimeout, transport.SendTimeout, transport.FirstByteTimeout = time.Second, time.Second, time.Second
		_, body := fetch(t, transport, get(t, s.url))
		assert.Equal(t, "ab", body)
	})
}

func TestClientsOwnTimeoutEndsTheCall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := inMemory(t, hanging)
		_, err := (&http.Client{Transport: s.through(patient(t)), Timeout: time.Second}).Do(get(t, s.url))
		require.ErrorIs(t, err, context.DeadlineExceeded)
		assert.EqualValues(t, 1, s.hits.Load())
	})
}

func TestCheckLetsAFallbackAnswerForAFailedResponse(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := inMemory(t, inTurn(answering(200), answering(404), answering(503)))
		inner := patient(t)
		client := &http.Client{Transport: s.through(inner), Timeout: time.Minute}
		ask := func() (fallback.Result[string], error) {
			return seawall.DoOr(t.Context(), pipelineOf(t, seawall.Config{}), func(ctx context.Context) (string, error) {
				resp, err := seawallhttp.Check(client.Do(request(ctx, "GET", s.url, nil)))
				if err != nil {
					return "", err
				}
				return "fresh", resp.Body.Close()
			}, fallback.Value("stale"))
		}
		res, _ := ask()
		assert.Equal(t, "fresh", res.Value)

		_, err := ask()
		var failed *seawallhttp.ResponseError
		require.ErrorAs(t, err, &failed)
		assert.Equal(t, 404, failed.StatusCode)

		res, _ = ask()
		assert.Equal(t, "stale", res.Value)
		assert.ErrorIs(t, res.Cause, retry.ErrMaxAttempts)
		assert.Zero(t, inFlight(inner))
	})
}

func TestCheckAgreesWithTheTransportsClassify(t *testing.T) {
	s := http1.serve(t, inTurn(answering(404), answering(200, "Outcome", "error"), answering(503, seawallhttp.ShedHeader, "1")))
	transport := s.through(patient(t))
	transport.Classify = func(resp *http.Response, _ error) error {
		if resp.Header.Get("Outcome") == "error" {
			return policy.Permanent(io.ErrNoProgress)
		}
		return nil
	}
	resp, err := seawallhttp.Check(transport.RoundTrip(get(t, s.url)))
	require.NoError(t, err)
	resp.Body.Close()
	_, err = seawallhttp.Check(transport.RoundTrip(get(t, s.url)))
	require.ErrorIs(t, err, io.ErrNoProgress)

	_, err = seawallhttp.Check(s.base.RoundTrip(resp.Request))
	assert.True(t, policy.IsShed(err), "a plain client's response is classified afresh")
}

func TestNoSecretReachesAnErrorOrAnEvent(t *testing.T) {
	const secret = "hunter2hunter2"
	garbled := func(reply string) *site {
		return http1.serve(t, func(w http.ResponseWriter, _ *http.Request) {
			conn, _, _ := w.(http.Hijacker).Hijack()
			defer conn.Close()
			_, _ = io.WriteString(conn, reply)
		})
	}
	failing := func(format string) http.RoundTripper {
		return stub(func(r *http.Request) (*http.Response, error) {
			return nil, fmt.Errorf(format+"%.0[1]s", r.URL, r.Header.Get("Authorization"))
		})
	}
	ordinary := http1.serve(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Set-Cookie", secret)
		w.Header().Set("Retry-After", secret)
		http.Error(w, secret, http.StatusInternalServerError)
	})
	for _, c := range []struct {
		*site
		base http.RoundTripper
	}{
		{ordinary, ordinary.base},
		{garbled(secret + "\r\n"), ordinary.base},
		{garbled("HTTP/1.1 200 OK\r\nSet-Cookie " + secret + "\r\n\r\n"), ordinary.base},
		{garbled("HTTP/1.1 200 OK\r\nContent-Length: " + secret + "\r\n\r\n"), ordinary.base},
		{garbled("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n" + secret + "\r\n\r\n"), ordinary.base},
		{ordinary, failing("cannot reach %[1]s")},
		{ordinary, failing("rejected %[2]s")},
		{ordinary, failing("no token\nResponse: " + secret + "!")},
	} {
		var heard strings.Builder
		p := patient(t, func(cfg *seawall.Config) {
			cfg.Observer = func(_ context.Context, e policy.Event) { fmt.Fprintf(&heard, "%+v", e) }
		})
		req := get(t, strings.Replace(c.url, "//", "//me:"+secret+"@", 1)+"/path?token="+secret)
		req.Header.Set("Authorization", "Bearer "+secret)
		resp, err := seawallhttp.Check((&http.Client{Transport: seawallhttp.NewTransport(c.base, p)}).Do(req))
		if err == nil {
			_, err = io.ReadAll(resp.Body)
		}
		require.Error(t, err)
		assert.NotContains(t, fmt.Sprintf("%+v %s", err, &heard), "hunter2")
	}
}

func TestCloseIdleConnectionsReachesTheBase(t *testing.T) {
	s := http1.serve(t, answering(200))
	transport := s.through(patient(t))
	fetch(t, transport, get(t, s.url))
	(&http.Client{Transport: transport}).CloseIdleConnections()
	fetch(t, transport, get(t, s.url))
	assert.EqualValues(t, 2, s.conns.Load())
}

func TestEmptyHTTP2BodyKeepsUndeclaredTrailersAndNeedsNoClose(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, _ := inMemoryHTTP2(t, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Length", "0")
			flush(w, "")
			time.Sleep(time.Second)
			w.Header().Set(http.TrailerPrefix+"Outcome", "stored")
		})
		p := patient(t)
		resp, _ := fetch(t, s.through(p), get(t, s.url))
		assert.Equal(t, "stored", resp.Trailer.Get("Outcome"))

		resp, err := s.through(p).RoundTrip(get(t, s.url))
		require.NoError(t, err)
		time.Sleep(2 * time.Second)
		assert.Zero(t, inFlight(p))
		_, err = io.ReadAll(resp.Body)
		require.NoError(t, err)
		assert.Equal(t, "stored", resp.Trailer.Get("Outcome"))
	})
}
