package seawallhttp

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"net/textproto"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/seawall-go/seawall"
)

// net/http resends requests by itself. That is right when nothing was written, or
// an HTTP/2 server turned the request away. For a request that must not be sent
// twice it is wrong in two cases, which this file prevents:
//
//   - Over HTTP/1, a read or a keyed request whose reused connection broke.
//   - Over HTTP/2 before Go 1.27, any request whose stream was reset with
//     PROTOCOL_ERROR. A proxy may so report a bad response, after the work was done.

var (
	errReplay       = errors.New("the connection or stream ended with no response")
	errReplayUnsafe = fmt.Errorf("%w, and the request is not safe to resend: %w", errReplay, io.EOF)
	errReplayLoop   = fmt.Errorf("%w, on one new connection after another", errReplay)
)

// One attempt resends its request at most this often. Left alone, net/http answers
// each PROTOCOL_ERROR with a new connection, thousands of times a second.
const mostReplays = 3

// sendOnce is send for a request that must not be sent twice.
func (t *Transport) sendOnce(req *http.Request, p *progress) (*http.Response, error) {
	_, keyed := idempotencyKey(req)
	overHTTP1, overHTTP2 := keyed || onlyReads(req), resendsAfterReset && t.mayUseHTTP2(req)
	switch {
	case !overHTTP1 && !overHTTP2:
		return t.send(req)
	case req.Body != nil && req.Body != http.NoBody:
		return t.sendWithoutGetBody(req, p)
	}
	for replays := 0; ; replays++ {
		resp, err := t.send(t.guarded(req, p.attempt, overHTTP1, overHTTP2))
		if replays == mostReplays || !wasTurnedAway(err) {
			return resp, err
		}
	}
}

// sendWithoutGetBody leaves net/http no way to resend, and does so itself where that is safe.
func (t *Transport) sendWithoutGetBody(req *http.Request, p *progress) (*http.Response, error) {
	getBody := req.GetBody
	if getBody == nil {
		return t.send(req)
	}
	for replays, body := 0, &p.firstBody; ; body = new(watchedBody) {
		body.ReadCloser = req.Body
		req.Body, req.GetBody = body, nil
		resp, err := t.send(req)
		switch {
		case err == nil || req.Context().Err() != nil:
			return resp, err
		case wasTurnedAway(err) && replays < mostReplays:
			replays++
		case !p.foundConnBroken(req, body) || isCallersFault(err): // A broken connection is not used again, so this ends.
			return nil, err
		}
		p.wroteHeaders.Store(false)
		p.writeFailed.Store(false)
		req = new(*req)
		if req.Body, err = getBody(); err != nil {
			return nil, errGetBody(err)
		}
	}
}

// A watchedBody knows whether it was read. net/http flushes a request's headers
// before it reads a body of a type that it does not know.
type watchedBody struct {
	io.ReadCloser
	read atomic.Bool
}

func (w *watchedBody) Read(p []byte) (int, error) {
	w.read.Store(true)
	return w.ReadCloser.Read(p)
}

// foundConnBroken reports whether an idle connection broke before it had taken the headers of req.
func (p *progress) foundConnBroken(req *http.Request, body *watchedBody) bool {
	waits := first(req.Header, "Expect") != "" // Then the headers can be out, and the body unread.
	return p.reused.Load() && !body.read.Load() && (!p.wroteHeaders.Load() || p.writeFailed.Load() && !waits)
}

// guarded returns a copy of req, which has no body, that cancels a if net/http
// starts to resend it. A stand-in body would be simpler, but would cost the
// request its Content-Length.
func (t *Transport) guarded(req *http.Request, a *seawall.Attempt, overHTTP1, overHTTP2 bool) *http.Request {
	var sentOver atomic.Int32 // The version of HTTP, once written.
	var answered atomic.Bool  // A base may make requests of its own.
	var seen context.Context  // What the base gets.
	req = req.WithContext(httptrace.WithClientTrace(req.Context(), &httptrace.ClientTrace{
		WroteHeaderField: func(key string, _ []string) {
			switch {
			case key == "Host" && overHTTP1:
				sentOver.Store(1)
				answered.Store(false)
			case key == ":authority" && overHTTP2:
				sentOver.Store(2)
				answered.Store(false)
			}
		},
		GotFirstResponseByte: func() { answered.Store(true) },
		Got1xxResponse:       func(int, textproto.MIMEHeader) error { answered.Store(false); return nil },
		GotConn: func(got httptrace.GotConnInfo) {
			if sentOver.Load() == 0 || answered.Load() {
				return
			}
			a.Cancel(errReplayUnsafe)
			<-seen.Done()
			// HTTP/1 writes before it looks at the context.
			if _, secure := got.Conn.(*tls.Conn); (secure || sentOver.Load() == 1) && !t.isHTTP2(got.Conn) {
				got.Conn.Close()
			}
		},
	}))
	if _, direct := t.baseOrDefault().(*http.Transport); direct && overHTTP2 {
		req = withLateBody(req)
	}
	seen = req.Context()
	return req
}

// withLateBody tells a harmless GOAWAY from a PROTOCOL_ERROR under Go 1.26, which
// reports the cause only if it cannot resend. The copy of req that it returns gains
// a body once its HTTP/2 headers are encoded. That changes nothing on the wire, but
// rules out a resend. It cannot reach through a base that copies the request.
func withLateBody(req *http.Request) *http.Request {
	// net/http reads Body again as soon as the request is cancelled, so mu keeps the two apart.
	var mu sync.Mutex
	parent, canceled := req.Context(), req.Cancel //nolint:staticcheck // http.Client sets it.
	ctx, cancel := context.WithCancelCause(context.WithoutCancel(parent))
	go func() {
		select {
		case <-parent.Done():
		case <-canceled:
		}
		mu.Lock()
		defer mu.Unlock()
		cancel(context.Cause(parent))
	}()

	var late *http.Request
	host := cmp.Or(req.Host, req.URL.Host) // A dialer may make requests of its own.
	late = req.WithContext(httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		WroteHeaderField: func(key string, values []string) {
			mu.Lock()
			defer mu.Unlock()
			if key == ":authority" && values[0] == host && ctx.Err() == nil {
				late.Body = io.NopCloser(http.NoBody)
			}
		},
	}))
	late.GetBody, late.Cancel = nil, nil //nolint:staticcheck // It is passed on above.
	return late
}

func (t *Transport) mayUseHTTP2(req *http.Request) bool {
	base, known := t.baseOrDefault().(*http.Transport)
	return !known || req.URL.Scheme != "http" || base.Protocols != nil && base.Protocols.UnencryptedHTTP2()
}

// wasTurnedAway reports whether an HTTP/2 server did nothing with the request: it
// said so with GOAWAY or REFUSED_STREAM, or its connection was closing already.
// Servers do that in the ordinary course of things. The errors have no type.
func wasTurnedAway(err error) bool {
	if err == nil {
		return false
	}
	text := err.Error()
	return strings.Contains(text, "received Server's graceful shutdown GOAWAY") || strings.Contains(text, "; REFUSED_STREAM; received from peer") ||
		strings.HasSuffix(text, "net/http: cannot rewind body after connection loss")
}
