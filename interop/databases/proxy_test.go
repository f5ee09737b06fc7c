//go:build unix

package databases_test

import (
	"net"
	"regexp"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
)

// commit matches a whole message that commits, in either protocol.
var commit = regexp.MustCompile(`(?i)commit\x00?$`)

// A proxy stands before a server, and closes a connection when told to.
type proxy struct {
	addr string
	// upstream is where new connections go.
	upstream atomic.Pointer[string]
	// How many of the next commits to lose: before the server gets them, or after it answers.
	loseCommits, loseReplies atomic.Int32
}

func newProxy(t *testing.T, upstream string) *proxy {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { listener.Close() })
	p := &proxy{addr: listener.Addr().String()}
	p.upstream.Store(&upstream)
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go p.serve(client, *p.upstream.Load())
		}
	}()
	return p
}

func (p *proxy) serve(client net.Conn, upstream string) {
	defer client.Close()
	server, err := net.Dial("tcp", upstream)
	if err != nil {
		return
	}
	var loseReply atomic.Bool
	go forward(server, client, func(message []byte) bool {
		if !commit.Match(message[max(0, len(message)-8):]) {
			return true
		}
		loseReply.Store(takeOne(&p.loseReplies))
		return loseReply.Load() || !takeOne(&p.loseCommits)
	})
	forward(client, server, func([]byte) bool { return !loseReply.Load() })
}

func takeOne(count *atomic.Int32) bool {
	n := count.Load()
	return n > 0 && count.CompareAndSwap(n, n-1)
}

func forward(to, from net.Conn, passes func([]byte) bool) {
	defer to.Close()
	defer from.Close()
	buffer := make([]byte, 16<<10)
	for {
		n, err := from.Read(buffer)
		if err != nil || !passes(buffer[:n]) {
			return
		}
		if _, err := to.Write(buffer[:n]); err != nil {
			return
		}
	}
}
