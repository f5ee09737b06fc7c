package seawallhttp

import (
	"context"
	"fmt"
	"net/http/httptrace"
	"sync"
	"sync/atomic"
	"time"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/timeout"
)

var (
	errConnectTimeout   = fmt.Errorf("connecting: %w", timeout.ErrExceeded)
	errSendTimeout      = fmt.Errorf("sending the request: %w", timeout.ErrExceeded)
	errFirstByteTimeout = fmt.Errorf("waiting for the response: %w", timeout.ErrExceeded)
)

// progress follows an attempt through its phases, to time each, to learn
// whether the request can have left, and to keep net/http from resending it without end.
type progress struct {
	trace    httptrace.ClientTrace
	attempt  *seawall.Attempt
	newConns atomic.Int32

	mu                        sync.Mutex
	timer                     *time.Timer
	asked, connected, stopped bool
}

func (p *progress) watch(ctx context.Context, t *Transport, a *seawall.Attempt, once bool) context.Context {
	p.attempt = a
	if once || t.ConnectTimeout > 0 {
		p.trace.GetConn = func(string) { p.enter(&p.asked, t.ConnectTimeout, errConnectTimeout) }
	}
	p.trace.GotConn = func(conn httptrace.GotConnInfo) {
		p.enter(&p.connected, t.SendTimeout, errSendTimeout)
		if !conn.Reused && p.newConns.Add(1) > 1+mostReplays {
			a.Cancel(errReplayLoop)
		}
	}
	if t.SendTimeout > 0 || t.FirstByteTimeout > 0 {
		p.trace.WroteRequest = func(httptrace.WroteRequestInfo) { p.enter(&p.connected, t.FirstByteTimeout, errFirstByteTimeout) }
	}
	return httptrace.WithClientTrace(ctx, &p.trace)
}

// enter ends the last phase's timeout and starts the next one's.
func (p *progress) enter(reached *bool, limit time.Duration, cause error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	*reached = true
	p.stopTimer()
	if limit > 0 && !p.stopped { // A server may answer before the request is all written.
		p.timer = time.AfterFunc(limit, func() { p.attempt.Cancel(cause) })
	}
}

// stop reports whether the request provably never left. A dial error is no
// proof, since net/http may have dialled to replay a request that it had sent;
// nor is silence, since the base may not trace at all.
func (p *progress) stop() (unsent bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.stopped = true
	p.stopTimer()
	return p.asked && !p.connected
}

func (p *progress) stopTimer() {
	if p.timer != nil {
		p.timer.Stop()
	}
}
