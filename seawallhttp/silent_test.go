package seawallhttp_test

import (
	"context"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seawall-go/seawall"
)

// A link is a connection whose writes can be made to vanish, or to block.
type link struct {
	net.Conn
	dropping, stuck atomic.Bool
	closed          context.Context
	close           func()
}

func (l *link) Write(p []byte) (int, error) {
	switch {
	case l.stuck.Load():
		<-l.closed.Done()
	case l.dropping.Load():
		return len(p), nil
	}
	return l.Conn.Write(p)
}

func (l *link) Close() error { l.close(); return l.Conn.Close() }

// inMemoryHTTP2 is inMemory over HTTP/2. It returns the site's first connection too.
func inMemoryHTTP2(t *testing.T, handler http.HandlerFunc) (*site, *link) {
	s := inMemory(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/connect" {
			handler(w, r)
		}
	})
	s.base.Protocols = new(http.Protocols)
	s.base.Protocols.SetUnencryptedHTTP2(true)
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
		assert.Less(t, time.Since(start), 15*time.Second)
		assert.EqualValues(t, 5, s.hits.Load(), "nothing else is sent")
		assert.EqualValues(t, 2, s.conns.Load())
		assert.Error(t, first.closed.Err())
	})
}

func TestNextCallLeavesASilentConnectionThoughTheCallersOwnTimeoutCameFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, first := inMemoryHTTP2(t, answering(200))
		first.dropping.Store(true)
		client := &http.Client{Transport: s.through(pipelineOf(t, seawall.Defaults())), Timeout: 3 * time.Second}
		_, err := client.Do(post(t, s.url))
		require.Error(t, err)
		assert.Equal(t, 200, statusOf(t, client.Transport, post(t, s.url)))
	})
}

func TestHTTP2ConnectionThatTakesNoWriteIsClosed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, first := inMemoryHTTP2(t, answering(200))
		first.stuck.Store(true)
		assert.Equal(t, 200, statusOf(t, s.through(pipelineOf(t, seawall.Defaults())), get(t, s.url)))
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
		assert.EqualValues(t, 1, s.conns.Load())
	})
}
