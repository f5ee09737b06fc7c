package seawallhttp_test

import (
	"context"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/seawallhttp"
)

// A link is a connection whose writes can be made to vanish.
type link struct {
	net.Conn
	dropping atomic.Bool
	closed   context.Context
	close    func()
}

func (l *link) Write(p []byte) (int, error) {
	if l.dropping.Load() {
		return len(p), nil
	}
	return l.Conn.Write(p)
}

func (l *link) Close() error { l.close(); return l.Conn.Close() }

// inMemoryHTTP2 is inMemory over HTTP/2. It returns the site's first connection too.
func inMemoryHTTP2(t *testing.T, handler http.HandlerFunc, edits ...func(*http.Transport)) (*site, *link) {
	s := inMemory(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/connect" {
			handler(w, r)
		}
	})
	s.base.Protocols = new(http.Protocols)
	s.base.Protocols.SetUnencryptedHTTP2(true)
	for _, edit := range edits {
		edit(s.base)
	}
	dial := s.base.DialContext
	var first *link
	s.base.DialContext = func(ctx context.Context, network, addr string) (net.Conn, error) {
		conn, err := dial(ctx, network, addr)
		l := &link{Conn: conn}
		l.closed, l.close = context.WithCancel(t.Context())
		if s.conns.Add(1) == 1 {
			first = l
		}
		return l, err
	}
	fetch(t, s.base, get(t, s.url+"/connect"))
	s.hits.Store(0)
	synctest.Wait()
	return s, first
}

func TestRetriesLeaveAnHTTP2ConnectionThatWentSilent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, first := inMemoryHTTP2(t, answering(200))
		first.dropping.Store(true)
		transport, start := s.through(patient(t, attemptsOf(10*time.Second))), time.Now()
		var callers sync.WaitGroup
		for range 5 {
			callers.Go(func() { assert.Equal(t, 200, statusOf(t, transport, get(t, s.url))) })
			time.Sleep(time.Second)
		}
		callers.Wait()
		assert.Less(t, time.Since(start), 25*time.Second, "the retry that closes the connection times out on it too")
		assert.EqualValues(t, 5, s.hits.Load(), "nothing else is sent")
		assert.LessOrEqual(t, s.conns.Load(), int64(3))
		assert.Error(t, first.closed.Err())
	})
}

func TestLaterCallsLeaveASilentConnectionThoughTheCallersOwnTimeoutCameFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, first := inMemoryHTTP2(t, answering(200))
		first.dropping.Store(true)
		client := &http.Client{Transport: s.through(pipelineOf(t, seawall.Defaults())), Timeout: 3 * time.Second}
		for range 2 {
			_, err := client.Do(post(t, s.url))
			require.Error(t, err)
		}
		assert.Equal(t, 200, statusOf(t, client.Transport, post(t, s.url)))
	})
}

func TestPingsLetTheFirstRetryLeaveASilentConnection(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, first := inMemoryHTTP2(t, answering(200), func(base *http.Transport) {
			base.HTTP2 = &http.HTTP2Config{SendPingTimeout: 3 * time.Second, PingTimeout: 3 * time.Second}
		})
		first.dropping.Store(true)
		start := time.Now()
		resp, _ := fetch(t, withDefaults(t, s), get(t, s.url))
		assert.Equal(t, 2, seawallhttp.Attempts(resp))
		assert.Less(t, time.Since(start), 7*time.Second)
	})
}

func TestBaseGetsOnlyTheCallersRequests(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, _ := inMemoryHTTP2(t, inTurn(answering(500), answering(200), hanging, answering(200)))
		s.base.ResponseHeaderTimeout = time.Second
		var methods []string
		transport := seawallhttp.NewTransport(stub(func(req *http.Request) (*http.Response, error) {
			methods = append(methods, req.Method)
			return s.base.RoundTrip(req)
		}), patient(t))
		for range 2 {
			assert.Equal(t, 200, statusOf(t, transport, get(t, s.url)))
		}
		assert.Equal(t, []string{"GET", "GET", "GET", "GET"}, methods)
	})
}

func TestPutAfterAServersErrorIsNotLostWithTheConnection(t *testing.T) {
	onEachProtocol(t, func(t *testing.T, on protocol) {
		s := on.serve(t, func(w http.ResponseWriter, r *http.Request) {
			if _, _ = io.Copy(io.Discard, r.Body); r.Method == http.MethodGet {
				w.WriteHeader(http.StatusInternalServerError)
			} else if r.ProtoMajor == 1 {
				assert.True(t, r.Close, "the connection is closed after the PUT, not under it")
			}
		})
		base, url := underOneName(s)
		const rounds = 29
		for i := range rounds {
			transport := seawallhttp.NewTransport(base, pipelineOf(t, seawall.Config{}))
			assert.Equal(t, 500, statusOf(t, transport, get(t, url)))
			put := request(t.Context(), "PUT", url, strings.NewReader(strings.Repeat("x", (4+i)<<10)))
			assert.Equal(t, 200, statusOf(t, transport, put))
		}
		assert.GreaterOrEqual(t, s.conns.Load(), int64(rounds), "each PUT closed its connection")
	})
}

func TestTimeoutCutsNoOtherRequestOnItsConnection(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, _ := inMemoryHTTP2(t, inTurn(func(http.ResponseWriter, *http.Request) { time.Sleep(time.Minute) }, hanging))
		var slow sync.WaitGroup
		slow.Go(func() { assert.Equal(t, 200, statusOf(t, s.base, post(t, s.url))) })
		synctest.Wait()
		_, err := s.through(patient(t, attemptsOf(time.Second))).RoundTrip(get(t, s.url))
		require.Error(t, err)
		slow.Wait()
	})
}

func TestTimeoutKeepsAConnectionOnWhichOthersAreAnswered(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, _ := inMemoryHTTP2(t, inTurn(hanging, answering(200)))
		transport := s.through(patient(t, attemptsOf(2*time.Second)))
		time.AfterFunc(time.Second, func() { fetch(t, transport, get(t, s.url)) })
		fetch(t, transport, get(t, s.url))
		fetch(t, transport, get(t, s.url))
		assert.EqualValues(t, 1, s.conns.Load())
	})
}
