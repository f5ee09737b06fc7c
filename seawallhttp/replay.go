package seawallhttp

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"strings"
	"sync/atomic"

	"github.com/seawall-go/seawall"
)

// net/http resends requests by itself. This file keeps it from doing so to one
// that must not be sent twice and may have been handled. It would, in two cases:
//
//   - Over HTTP/1, a read or a keyed request whose reused connection broke.
//   - Over HTTP/2, any request whose stream was reset with PROTOCOL_ERROR. That
//     is how a proxy may report a malformed response, after the work was done.
//
// It resends only a request that has a GetBody, or no body.

var (
	errReplay       = errors.New("the HTTP/2 stream ended with no response")
	errReplayUnsafe = fmt.Errorf("%w, and the request is not safe to resend", errReplay)
	errReplayLoop   = fmt.Errorf("%w, on one new connection after another", errReplay)
)

// One attempt resends its request at most this often. Left alone, net/http answers
// each PROTOCOL_ERROR with a new connection, thousands of times a second.
const mostReplays = 3

// sendOnce is send for a request that must not be sent twice.
func (t *Transport) sendOnce(req *http.Request, a *seawall.Attempt) (*http.Response, error) {
	_, keyed := idempotencyKey(req)
	empty := req.Body == nil || req.Body == http.NoBody
	getBody := req.GetBody
	switch {
	case keyed || onlyReads(req):
		if req.GetBody = nil; empty {
			getBody = func() (io.ReadCloser, error) { return io.NopCloser(http.NoBody), nil }
			req.Body, _ = getBody()
		}
	case !t.mayUseHTTP2(req):
	case empty: // Over HTTP/1, a stand-in body would cost a POST its Content-Length.
		req = withOneStream(req, a)
	default:
		req.GetBody = nil
	}

	resp, err := t.send(req)
	for replays := 0; replays < mostReplays && getBody != nil && wasTurnedAway(err); replays++ {
		again := *req
		if again.Body, err = getBody(); err == nil {
			resp, err = t.send(&again)
		}
	}
	return resp, err
}

// withOneStream cancels a if net/http gets another connection for req while an
// HTTP/2 stream has it unanswered. It cannot see why, so it stops harmless replays too.
func withOneStream(req *http.Request, a *seawall.Attempt) *http.Request {
	var unanswered atomic.Bool
	return req.WithContext(httptrace.WithClientTrace(req.Context(), &httptrace.ClientTrace{
		WroteHeaderField: func(key string, _ []string) {
			if key == ":authority" {
				unanswered.Store(true)
			}
		},
		GotFirstResponseByte: func() { unanswered.Store(false) }, // A base may make requests of its own.
		GotConn: func(httptrace.GotConnInfo) {
			if unanswered.Load() {
				a.Cancel(errReplayUnsafe)
			}
		},
	}))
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
	_, cause, _ := strings.Cut(text, "Transport: cannot retry err [")
	return strings.Contains(cause, "graceful shutdown GOAWAY") || strings.Contains(cause, "REFUSED_STREAM") ||
		strings.HasSuffix(text, "net/http: cannot rewind body after connection loss")
}
