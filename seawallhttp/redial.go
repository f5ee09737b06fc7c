package seawallhttp

import (
	"net"
	"net/http"
	"net/netip"
	"reflect"
	"sync/atomic"
	"time"

	"github.com/seawall-go/seawall/internal/clock"
	"github.com/seawall-go/seawall/policy"
)

// net/http keeps a connection for as long as it answers, even with nothing but
// errors. Where a name has several addresses, a client can so stay with the one
// bad instance for good. This file gives such a connection up, so that the next
// request dials again.

// Handshakes cost a failing server more work, so a Transport gives up only this
// many connections at once, and then one in each redialEvery.
const redialBurst, redialEvery = 8, 100 * time.Millisecond

// failedConns are the HTTP/1 connections that last brought a server's error. They
// are back in net/http's pool, where closing one could fail another request.
type failedConns struct {
	conns  [redialBurst]atomic.Pointer[failedConn]
	next   atomic.Uint32
	paidTo atomic.Int64
}

type failedConn struct {
	conn net.Conn
	host string
}

// leaveIfFailing gives up the connection of a response that failed with err.
func (t *Transport) leaveIfFailing(c *call, x *exchange, err error) {
	if !isServerFault(x.resp.StatusCode) || policy.Judge(c.req.Context(), err).Outcome != policy.Failed {
		return
	}
	x.progress.mu.Lock()
	conn := x.progress.conn
	x.progress.mu.Unlock()
	if conn == nil || isAddress(x.url.Hostname()) || !t.failed.mayRedial() {
		return
	}
	if t.isHTTP2(conn) {
		t.retireSoon(c.req.Context(), conn, x)
	} else if x.resp.ProtoMajor == 1 && !x.resp.Close && reflect.ValueOf(conn).Comparable() {
		t.failed.conns[t.failed.next.Add(1)%redialBurst].Store(&failedConn{conn, x.url.Host})
	}
}

func isAddress(host string) bool {
	_, err := netip.ParseAddr(host)
	return err == nil
}

func (f *failedConns) mayRedial() bool {
	now, paidTo := clock.Now(), f.paidTo.Load()
	next := max(clock.Instant(paidTo), now).Add(redialEvery)
	return next.Sub(now) <= redialBurst*redialEvery && f.paidTo.CompareAndSwap(paidTo, int64(next))
}

// closeIfFailed is for a request that has just been given conn, and is safe to
// resend. net/http finds that it could write nothing, and takes another connection.
func (f *failedConns) closeIfFailed(conn net.Conn) (closed bool) {
	if closed = f.take(func(failed *failedConn) bool { return failed.conn == conn }); closed {
		conn.Close()
	}
	return closed
}

// closeAfter is for a request that net/http must not resend. It will most likely
// get the failed connection, which was used last, and closes that after its answer.
func (f *failedConns) closeAfter(req *http.Request) {
	if first(req.Header, "Upgrade") == "" && f.take(func(failed *failedConn) bool { return failed.host == req.URL.Host }) {
		req.Close = true
	}
}

func (f *failedConns) take(matches func(*failedConn) bool) bool {
	for i := range f.conns {
		if failed := f.conns[i].Load(); failed != nil && matches(failed) && f.conns[i].CompareAndSwap(failed, nil) {
			return true
		}
	}
	return false
}
