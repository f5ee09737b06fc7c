// Package pipenet serves HTTP over in-memory connections, for tests that run in
// the virtual time of testing/synctest, which a socket would stop.
package pipenet

import (
	"context"
	"net"
	"net/http"
)

// Serve starts a server, and returns a transport that reaches it under any URL.
// stop closes both.
func Serve(handler http.Handler) (transport *http.Transport, stop func()) {
	open, shut := context.WithCancel(context.Background())
	l := &listener{conns: make(chan net.Conn), closed: open.Done(), shut: shut}
	server := &http.Server{Handler: handler, Protocols: new(http.Protocols)}
	server.Protocols.SetHTTP1(true)
	server.Protocols.SetUnencryptedHTTP2(true) // For a transport that is set to it.
	go func() { _ = server.Serve(l) }()        // It fails only when closed.
	transport = &http.Transport{DialContext: l.dial, MaxIdleConnsPerHost: 1000}
	return transport, func() {
		shut()
		server.Close()
		transport.CloseIdleConnections()
	}
}

type listener struct {
	conns  chan net.Conn
	closed <-chan struct{}
	shut   func()
}

func (l *listener) dial(context.Context, string, string) (net.Conn, error) {
	client, server := net.Pipe()
	select {
	case l.conns <- server:
		return client, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *listener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.conns:
		return conn, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *listener) Close() error   { l.shut(); return nil }
func (l *listener) Addr() net.Addr { return &net.UnixAddr{Net: "pipe"} }
