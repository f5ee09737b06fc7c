package seawallhttp_test

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/policy"
	"github.com/seawall-go/seawall/seawallhttp"
)

// The frames and flags of RFC 9113.
const (
	dataFrame, headersFrame, resetFrame, settingsFrame, goAwayFrame = 0, 1, 3, 4, 7
	endStream, endHeaders                                           = 1, 4
)

func frame(kind, flags byte, stream uint32, payload ...byte) []byte {
	return append(binary.BigEndian.AppendUint32([]byte{0, 0, byte(len(payload)), kind, flags}, stream), payload...)
}

func ok200(stream uint32) []byte         { return frame(headersFrame, endStream|endHeaders, stream, 0x88) }
func protocolError(stream uint32) []byte { return frame(resetFrame, 0, stream, 0, 0, 0, 1) }
func earlyHintsThenProtocolError(stream uint32) []byte {
	return append(frame(headersFrame, endHeaders, stream, 0x08, 3, '1', '0', '3'), protocolError(stream)...)
}
func refusedStream(stream uint32) []byte { return frame(resetFrame, 0, stream, 0, 0, 0, 7) }
func goAway(uint32) []byte               { return frame(goAwayFrame, 0, 0, make([]byte, 8)...) }

// scripted is an HTTP/2 server that gives each whole request the next reply, as
// net/http's cannot be made to. It counts the requests and the bytes of their bodies.
func scripted(t *testing.T, replies ...func(stream uint32) []byte) (s *site, received *atomic.Int64) {
	s, received = &site{url: "http://memory.test", base: &http.Transport{Protocols: new(http.Protocols)}}, new(atomic.Int64)
	serve := func(conn net.Conn) {
		out := make(chan []byte, 10)
		defer close(out)
		go func() {
			for reply := range out {
				_, _ = conn.Write(reply)
			}
		}()
		out <- frame(settingsFrame, 0, 0)
		_, _ = io.CopyN(io.Discard, conn, int64(len("PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n")))
		for head := make([]byte, 9); ; {
			if _, err := io.ReadFull(conn, head); err != nil {
				return
			}
			size, _ := io.CopyN(io.Discard, conn, int64(binary.BigEndian.Uint32(head)>>8))
			if head[3] == dataFrame {
				received.Add(size)
			}
			if head[3] <= headersFrame && head[4]&endStream != 0 {
				out <- replies[min(int(s.hits.Add(1)), len(replies))-1](binary.BigEndian.Uint32(head[5:]))
			}
		}
	}
	s.base.Protocols.SetUnencryptedHTTP2(true)
	s.base.DialContext = func(context.Context, string, string) (net.Conn, error) {
		client, server := net.Pipe()
		context.AfterFunc(t.Context(), func() { server.Close() })
		go serve(server)
		return client, nil
	}
	return s, received
}

// copying is a base that wraps another, as those for tracing and OAuth do.
func copying(base http.RoundTripper) http.RoundTripper {
	return stub(func(req *http.Request) (*http.Response, error) { return base.RoundTrip(req.Clone(req.Context())) })
}

func TestPostWhoseHTTP2StreamIsResetIsSentOnce(t *testing.T) {
	for _, reset := range []func(uint32) []byte{protocolError, earlyHintsThenProtocolError} {
		for _, body := range []string{"payment", ""} {
			for _, wrapped := range []bool{false, true} {
				synctest.Test(t, func(t *testing.T) {
					s, _ := scripted(t, reset, ok200)
					transport := s.through(patient(t))
					if wrapped {
						transport = seawallhttp.NewTransport(copying(s.base), patient(t))
					}
					_, err := transport.RoundTrip(request(t.Context(), "POST", s.url, strings.NewReader(body)))
					var failed *seawall.Error
					require.ErrorAs(t, err, &failed)
					assert.True(t, failed.MaybeSent)
					assert.NotErrorIs(t, err, context.Canceled)
					synctest.Wait()
					assert.EqualValues(t, 1, s.hits.Load())
				})
			}
		}
	}
}

func TestGetWhoseHTTP2StreamIsAlwaysResetIsNoStorm(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, _ := scripted(t, append(slices.Repeat([]func(uint32) []byte{protocolError}, 100), ok200)...)
		p := patient(t)
		_, err := s.through(p).RoundTrip(get(t, s.url))
		require.Error(t, err)
		assert.Equal(t, 3, attempts(p, policy.Failed))
		assert.LessOrEqual(t, s.hits.Load(), int64(3*5), "for each attempt, one connection that was open and four new ones")
	})
}

func TestPostThatHTTP2TurnedAwayIsResentWithinItsAttempt(t *testing.T) {
	for _, body := range []string{"payment", ""} {
		synctest.Test(t, func(t *testing.T) {
			s, received := scripted(t, goAway, refusedStream, ok200)
			p := patient(t, opensAfter(1))
			assert.Equal(t, 200, statusOf(t, s.through(p), request(t.Context(), "POST", s.url, strings.NewReader(body))))
			assert.EqualValues(t, 3*len(body), received.Load())
			assert.Equal(t, 1, allAttempts(p))
		})
	}
}

func TestPostThatHTTP2AlwaysTurnsAwayIsRetriedAndUnsent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, _ := scripted(t, refusedStream)
		_, err := s.through(patient(t, func(cfg *seawall.Config) { cfg.Timeout.Total = time.Hour })).RoundTrip(post(t, s.url))
		var failed *seawall.Error
		require.ErrorAs(t, err, &failed)
		assert.ErrorContains(t, err, "REFUSED_STREAM")
		assert.False(t, failed.MaybeSent)
		assert.Equal(t, 3, failed.Attempts)
	})
}

func TestEmptyPostOverHTTP2EndsWithItsCaller(t *testing.T) {
	s := http2TLS.serve(t, hanging)
	client := &http.Client{Transport: s.through(patient(t)), Timeout: 20 * time.Millisecond}
	_, err := client.Do(request(t.Context(), "POST", s.url, nil))
	assert.True(t, os.IsTimeout(err), err)
}

// A brittle connection fails every write once it is broken, and no read notices.
type brittle struct {
	net.Conn
	broken atomic.Bool
}

func (c *brittle) Write(p []byte) (int, error) {
	if c.broken.Load() {
		return 0, &net.OpError{Op: "write", Err: syscall.EPIPE}
	}
	return c.Conn.Write(p)
}

func TestPostIsResentWhenAnIdleConnectionTookNoneOfIt(t *testing.T) {
	for _, on := range []protocol{http1, http1TLS} {
		for name, req := range map[string]func(url string) *http.Request{
			"with a body":    func(url string) *http.Request { return post(t, url) },
			"with none":      func(url string) *http.Request { return request(t.Context(), "POST", url, nil) },
			"keyed and once": func(url string) *http.Request { return seawallhttp.AtMostOnce(keyed(post(t, url))) },
		} {
			s, conns := on.serve(t, echoing), make(chan *brittle, 2)
			s.base.DialContext = func(ctx context.Context, network, addr string) (net.Conn, error) {
				conn, err := new(net.Dialer).DialContext(ctx, network, addr)
				c := &brittle{Conn: conn}
				conns <- c
				return c, err
			}
			fetch(t, s.base, get(t, s.url))
			(<-conns).broken.Store(true)
			noRetries := pipelineOf(t, seawall.Config{})
			assert.Equal(t, 200, statusOf(t, seawallhttp.NewTransport(copying(s.base), noRetries), req(s.url)), name)
			assert.EqualValues(t, 2, s.hits.Load(), name)
		}
	}
}

func TestRequestMarkedOnceLooksAsItDoesFromAPlainClientAndIsNotReplayed(t *testing.T) {
	onEachProtocol(t, func(t *testing.T, on protocol) {
		describing := func(w http.ResponseWriter, r *http.Request) {
			r.Header.Del(seawallhttp.TimeoutHeader)
			fmt.Fprint(w, r.ContentLength, r.TransferEncoding, r.Header)
		}
		for _, c := range []struct{ method, body string }{{"POST", ""}, {"POST", "payment"}, {"GET", ""}, {"DELETE", ""}} {
			s := on.serve(t, inTurn(describing, describing, resetting))
			req := func() *http.Request { return keyed(request(t.Context(), c.method, s.url, strings.NewReader(c.body))) }
			_, plain := fetch(t, s.base, req())
			_, ours := fetch(t, s.through(patient(t)), seawallhttp.AtMostOnce(req()))
			if on.h2 && c.method == "GET" { // An empty frame ends it, so the server cannot tell its length.
				plain = "-1" + strings.TrimPrefix(plain, "0")
			}
			assert.Equal(t, plain, ours)

			_, err := s.through(patient(t)).RoundTrip(seawallhttp.AtMostOnce(req()))
			require.Error(t, err)
			assert.NotErrorIs(t, err, context.Canceled)
			assert.EqualValues(t, 3, s.hits.Load(), c)
		}
	})
}

func TestPostsSurviveAServerThatRetiresItsConnections(t *testing.T) {
	const callers, each = 8, 100
	var turn atomic.Int64
	s := http2TLS.serve(t, func(w http.ResponseWriter, r *http.Request) {
		if turn.Add(1)%80 == 0 {
			w.Header().Set("Connection", "close") // Over HTTP/2, net/http sends GOAWAY for it.
		}
		echoing(w, r)
	})
	transport := s.through(patient(t))
	var all sync.WaitGroup
	for range callers {
		all.Go(func() {
			for range each {
				if resp, err := transport.RoundTrip(post(t, s.url)); assert.NoError(t, err) {
					echo, _ := io.ReadAll(resp.Body)
					assert.Equal(t, "payment", string(echo))
				}
			}
		})
	}
	all.Wait()
	assert.EqualValues(t, callers*each, s.hits.Load())
	assert.Greater(t, s.conns.Load(), int64(1))
}

func TestEmptyPostKeepsItsLengthAndMayFollowTheBasesOwnRequest(t *testing.T) {
	onEachProtocol(t, func(t *testing.T, on protocol) {
		s := on.serve(t, func(w http.ResponseWriter, r *http.Request) { flush(w, r.Header.Get("Content-Length")) })
		_, length := fetch(t, seawallhttp.NewTransport(stub(func(req *http.Request) (*http.Response, error) {
			fetch(t, s.base, request(req.Context(), "GET", s.url+"/token", nil))
			return s.base.RoundTrip(req)
		}), patient(t)), request(t.Context(), "POST", s.url, nil))
		assert.Equal(t, "0", length)
	})
}

func TestPostIsNotRepeatedWhenThePageItRedirectsToFails(t *testing.T) {
	for name, receipt := range map[string]http.HandlerFunc{"status": answering(500), "reset": resetting, "refusal": nil} {
		synctest.Test(t, func(t *testing.T) {
			var charges atomic.Int64
			inner := patient(t)
			s := inMemory(t, func(w http.ResponseWriter, r *http.Request) {
				switch r.URL.Path {
				case "/receipt":
					receipt(w, r)
				case "/next":
					http.Redirect(w, r, "/receipt", http.StatusFound)
				default:
					if charges.Add(1); receipt == nil {
						inner.Disable("incident")
					}
					http.Redirect(w, r, "/next", http.StatusSeeOther)
				}
			})
			client := &http.Client{Transport: s.through(inner)}
			_, err := seawall.DoOr(t.Context(), patient(t), func(ctx context.Context) (*http.Response, error) {
				return seawallhttp.Check(client.Do(post(t, s.url).WithContext(ctx)))
			}, seawall.Failover(patient(t), func(context.Context) (*http.Response, error) {
				charges.Add(1)
				return nil, policy.Permanent(io.EOF)
			}))
			assert.ErrorIs(t, err, seawall.ErrMaybeSent, name)
			assert.EqualValues(t, 1, charges.Load(), name)
		})
	}
}

func TestKeyedPostThatMayHaveArrivedIsNotFailedOver(t *testing.T) {
	for name, c := range map[string]struct {
		charge     http.HandlerFunc
		idempotent bool
	}{"status": {answering(500), false}, "reset": {resetting, false}, "marked harmless": {answering(500), true}} {
		synctest.Test(t, func(t *testing.T) {
			s := inMemory(t, c.charge)
			client, elsewhere := &http.Client{Transport: s.through(patient(t))}, false
			_, err := seawall.DoOr(t.Context(), pipelineOf(t, seawall.Config{}), func(ctx context.Context) (*http.Response, error) {
				req := post(t, s.url).WithContext(ctx)
				if req.Header.Set("Idempotency-Key", "order-1"); c.idempotent {
					req = seawallhttp.Idempotent(req)
				}
				return seawallhttp.Check(client.Do(req))
			}, seawall.Failover(patient(t), func(context.Context) (*http.Response, error) {
				elsewhere = true
				return nil, policy.Permanent(io.EOF)
			}))
			assert.Greater(t, s.hits.Load(), int64(1), "%s: it is still resent to the provider that knows the key", name)
			assert.Equal(t, c.idempotent, elsewhere, name)
			assert.Equal(t, !c.idempotent, errors.Is(err, seawall.ErrMaybeSent), name)
		})
	}
}

// A connection can turn unusable between being picked and being used.
func TestPostWhoseHTTP2ConnectionClosesBeforeItIsWrittenIsResent(t *testing.T) {
	s := http2TLS.serve(t, echoing)
	fetch(t, s.base, get(t, s.url))
	var closing sync.Once
	ctx := httptrace.WithClientTrace(t.Context(), &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) {
		closing.Do(func() {
			last := get(t, s.url)
			last.Close = true
			fetch(t, s.base, last)
		})
	}})
	_, echo := fetch(t, s.through(patient(t)), request(ctx, "POST", s.url, oneShotOf("payment")))
	assert.Equal(t, "payment", echo)
	assert.EqualValues(t, 3, s.hits.Load())
}
