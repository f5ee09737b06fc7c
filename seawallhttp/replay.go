package seawallhttp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"go/version"
	"io"
	"net/http"
	"net/http/httptrace"
	"net/textproto"
	"runtime"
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

// resendsAfterReset is whether net/http resends a request after PROTOCOL_ERROR.
// A version that cannot be read counts as an old one.
var resendsAfterReset = version.Compare(runtime.Version(), "go1.27") < 0

// One attempt resends its request at most this often. Left alone, net/http answers
// each PROTOCOL_ERROR with a new connection, thousands of times a second.
const mostReplays = 3

// sendOnce is send for a request that must not be sent twice.
func (t *Transport) sendOnce(req *http.Request, p *progress) (*http.Response, error) {
	_, keyed := idempotencyKey(req)
	overHTTP2 := resendsAfterReset && t.mayUseHTTP2(req)
	switch {
	case !keyed && !onlyReads(req) && !overHTTP2:
		return t.send(req)
	case sendsBody(req):
		return t.sendWithoutGetBody(req, p)
	case onlyReads(req): // Only a body with no GetBody keeps net/http from resending a read.
		req.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(http.NoBody), nil }
		req.Body = io.NopCloser(http.NoBody)
		return t.sendWithoutGetBody(req, p)
	}
	// Such a body would cost a write its Content-Length.
	if hideKeys(req.Header); !overHTTP2 {
		return t.send(req)
	}
	for replays := 0; ; replays++ {
		resp, err := t.send(t.guarded(req, p.attempt))
		if replays == mostReplays || !wasTurnedAway(err) {
			return resp, err
		}
	}
}

// hideKeys spells an idempotency key's name so that net/http does not find it in
// the map. To a server, case makes no difference.
func hideKeys(header http.Header) {
	for _, name := range keyHeaders {
		if values, ok := header[name]; ok {
			delete(header, name)
			header[strings.ToLower(name)] = values
		}
	}
}

// sendWithoutGetBody leaves net/http no way to resend, and does so itself where that is safe.
func (t *Transport) sendWithoutGetBody(req *http.Request, p *progress) (*http.Response, error) {
	getBody := req.GetBody
	if getBody == nil {
		return t.send(req)
	}
	for replays, body := 0, &p.firstBody; ; body = new(loan) {
		body.body, body.kept = req.Body, true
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

// foundConnBroken reports whether an idle connection broke before it had taken the headers of req.
// net/http flushes those before it reads a body of a type that it does not know.
func (p *progress) foundConnBroken(req *http.Request, body *loan) bool {
	waits := first(req.Header, "Expect") != "" // Then the headers can be out, and the body unread.
	return p.reused.Load() && !body.read.Load() && (!p.wroteHeaders.Load() || p.writeFailed.Load() && !waits)
}

// guarded returns a copy of req, which has no body, that cancels a if net/http
// starts to resend it after it went out over HTTP/2.
func (t *Transport) guarded(req *http.Request, a *seawall.Attempt) *http.Request {
	var unanswered atomic.Bool // A base may make requests of its own, but those are answered.
	var seen context.Context   // What the base gets.
	stopResend := func() {
		if unanswered.Load() {
			a.Cancel(errReplayUnsafe)
			<-seen.Done()
		}
	}
	req = req.WithContext(httptrace.WithClientTrace(req.Context(), &httptrace.ClientTrace{
		WroteHeaderField: func(key string, _ []string) {
			if key == ":authority" {
				unanswered.Store(true)
			}
		},
		GotFirstResponseByte: func() { unanswered.Store(false) },
		Got1xxResponse:       func(int, textproto.MIMEHeader) error { unanswered.Store(true); return nil },
		GotConn:              func(httptrace.GotConnInfo) { stopResend() },
		GetConn:              func(string) { stopResend() },
	}))
	if _, direct := t.baseOrDefault().(*http.Transport); direct {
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
