package seawallhttp

import (
	"context"
	"crypto/tls"
	"errors"
	"hash/maphash"
	"net"
	"net/http"
	"net/url"
	"reflect"
	"sync/atomic"
	"time"

	"github.com/seawall-go/seawall/timeout"
)

// A timeout closes an HTTP/1 connection, but net/http goes on using an HTTP/2
// one, even if a firewall drops all of its packets. This file takes such a
// connection out of use, so that retries and probes reach a new one.

const (
	// A caller's own deadline that is shorter says nothing about the connection.
	shortestSilence = time.Second
	// A connection that takes no write for this long after a timeout is closed.
	longestStuckWrite = 5 * time.Second
	// The attempt waits this long for its connection to be out of use.
	retireTime = 50 * time.Millisecond
)

// answers counts the HTTP/2 responses on each connection. Nobody tells us when a
// connection closes, so they share a fixed table. A busy connection can hide a
// silent one in its slot, which then fares as it would with a plain client.
var (
	answers     [1 << 14]atomic.Uint32
	answersSeed = maphash.MakeSeed()
)

func answersOn(conn net.Conn) *atomic.Uint32 {
	var address uintptr
	if v := reflect.ValueOf(conn); v.Kind() == reflect.Pointer {
		address = v.Pointer()
	}
	return &answers[maphash.Comparable(answersSeed, address)%uint64(len(answers))]
}

func (p *progress) heard() {
	p.mu.Lock()
	defer p.mu.Unlock()
	answersOn(p.conn).Add(1)
}

// leaveIfSilent retires the connection of an attempt that timed out, if no other
// request got a response on it in the meantime.
func (t *Transport) leaveIfSilent(caller context.Context, x *exchange, err error) {
	p := &x.progress
	p.mu.Lock()
	conn, before := p.conn, p.answersBefore
	p.mu.Unlock()
	if conn == nil || !t.isHTTP2(conn) || !waitedInVain(caller, x, err) {
		return
	}
	if !answersOn(conn).CompareAndSwap(before, before+1) { // Of many that time out, one acts.
		return
	}
	t.retireSoon(caller, conn, x)
}

// retireSoon does not keep the attempt waiting for a connection that is stuck.
func (t *Transport) retireSoon(caller context.Context, conn net.Conn, x *exchange) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		t.retire(context.WithoutCancel(caller), conn, x.url.Scheme, x.url.Host)
	}()
	select {
	case <-done:
	case <-time.After(retireTime):
	}
}

func waitedInVain(caller context.Context, x *exchange, err error) bool {
	if deadline, ok := caller.Deadline(); ok && time.Until(deadline) <= 0 {
		return x.allowed >= shortestSilence
	}
	return caller.Err() == nil && (isTimeout(err) || errors.Is(context.Cause(x.req.Context()), timeout.ErrExceeded))
}

// retire keeps new requests off conn, and lets those on it finish: they may be
// merely slow. net/http does that for a request with Close set, before it encodes
// the headers. It cannot encode this one's path, so nothing is sent.
func (t *Transport) retire(ctx context.Context, conn net.Conn, scheme, host string) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer time.AfterFunc(longestStuckWrite, func() {
		cancel()
		conn.Close()
	}).Stop()
	req := &http.Request{Method: http.MethodOptions, URL: &url.URL{Scheme: scheme, Host: host, Opaque: "\x00"}, Header: http.Header{}, Close: true}
	if resp, err := t.baseOrDefault().RoundTrip(req.WithContext(ctx)); err == nil && resp != nil && resp.Body != nil {
		resp.Body.Close()
	}
}

func (t *Transport) isHTTP2(conn net.Conn) bool {
	if secure, ok := conn.(*tls.Conn); ok {
		return secure.ConnectionState().NegotiatedProtocol == "h2"
	}
	base, known := t.baseOrDefault().(*http.Transport)
	return known && base.Protocols != nil && base.Protocols.UnencryptedHTTP2() && !base.Protocols.HTTP1()
}
