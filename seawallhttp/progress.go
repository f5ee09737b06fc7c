package seawallhttp

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptrace"
	"net/textproto"
	"sync"
	"sync/atomic"
	"time"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/timeout"
)

// A limit is one of a Transport's timeouts. It is off unless its length is positive.
type limit struct {
	setting string
	length  time.Duration
}

// exceeded gives err a text that names l, so that the reader knows what to raise.
func (l limit) exceeded(doing string, err error) error {
	return &rewordedError{fmt.Sprintf("%s: Transport.%s of %v exceeded", doing, l.setting, l.length), err}
}

// progress follows an attempt through its phases, to time each, to learn
// whether the request can have left, and to keep net/http from resending it without end.
type progress struct {
	trace                             httptrace.ClientTrace
	attempt                           *seawall.Attempt
	asked, connected, stopped         atomic.Bool
	newConns                          atomic.Int32
	reused, wroteHeaders, writeFailed atomic.Bool // Of the last connection.
	unanswered, resent                atomic.Bool // A copy is out with no response; another followed it.
	firstBody                         loan        // Spares the usual write an allocation.

	mu    sync.Mutex
	timer *time.Timer
}

// watch sets only the hooks that c needs, since each costs an allocation.
func (p *progress) watch(req *http.Request, c *call, a *seawall.Attempt) context.Context {
	t := c.transport
	watchesWrites := c.safety == atMostOnce && req.GetBody != nil
	_, keyed := idempotencyKey(req)
	watchesResends := keyed && c.safety != atMostOnce
	p.attempt = a
	if c.safety == atMostOnce || !onlyReads(c.req) || t.ConnectTimeout > 0 {
		p.trace.GetConn = func(string) {
			p.asked.Store(true)
			p.enter("connecting", limit{"ConnectTimeout", t.ConnectTimeout})
		}
	}
	p.trace.GotConn = func(got httptrace.GotConnInfo) {
		p.connected.Store(true)
		p.reused.Store(got.Reused)
		if !got.Reused && p.newConns.Add(1) > 1+mostReplays {
			a.Cancel(errReplayLoop)
		}
		if watchesResends && p.unanswered.Swap(true) {
			p.resent.Store(true)
		}
		p.enter("sending the request", limit{"SendTimeout", t.SendTimeout})
	}
	if watchesResends { // A base may make requests of its own, but those are answered.
		p.trace.GotFirstResponseByte = func() { p.unanswered.Store(false) }
		p.trace.Got1xxResponse = func(int, textproto.MIMEHeader) error { p.unanswered.Store(true); return nil }
	}
	if watchesWrites {
		p.trace.WroteHeaders = func() { p.wroteHeaders.Store(true) }
	}
	if watchesWrites || t.SendTimeout > 0 || t.FirstByteTimeout > 0 {
		p.trace.WroteRequest = func(wrote httptrace.WroteRequestInfo) {
			p.writeFailed.Store(wrote.Err != nil)
			p.enter("waiting for the response", limit{"FirstByteTimeout", t.FirstByteTimeout})
		}
	}
	return httptrace.WithClientTrace(req.Context(), &p.trace)
}

// enter ends the last phase's timeout and starts the next one's.
func (p *progress) enter(phase string, l limit) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.timer != nil {
		p.timer.Stop()
	}
	if l.length > 0 && !p.stopped.Load() { // A server may answer before the request is all written.
		p.timer = time.AfterFunc(l.length, func() { p.attempt.Cancel(l.exceeded(phase, timeout.ErrExceeded)) })
	}
}

// stop reports whether the request provably never left. A dial error is no proof,
// since net/http may have dialled to replay a request that it had sent; nor is
// silence, since the base may not trace at all.
func (p *progress) stop() (unsent bool) {
	p.stopped.Store(true)
	p.enter("", limit{})
	return p.asked.Load() && !p.connected.Load()
}
