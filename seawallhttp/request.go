package seawallhttp

import (
	"context"
	"net/http"

	"github.com/seawall-go/seawall/timeout"
)

// Idempotent returns a copy of req that is safe to send twice, even at once,
// whatever its method. The mark holds only for that method and path, so that it
// cannot pass to another request through the context.
func Idempotent(req *http.Request) *http.Request {
	m := marksOf(req)
	m.atMostOnce, m.idempotent = false, new(targetOf(req))
	return m.on(req)
}

// AtMostOnce returns a copy of req that is resent only if it never got a
// connection, whatever its method and headers.
func AtMostOnce(req *http.Request) *http.Request {
	m := marksOf(req)
	m.atMostOnce, m.idempotent = true, nil
	return m.on(req)
}

// WithTimeout returns a copy of req for which cfg replaces the Pipeline's
// timeouts, as with [seawall.WithTimeout]. A long upload needs it.
func WithTimeout(req *http.Request, cfg timeout.Config) *http.Request {
	m := marksOf(req)
	m.timeout = cfg
	return m.on(req)
}

// marks are what the user said about one request.
type marks struct {
	atMostOnce bool
	idempotent *target
	timeout    timeout.Config
}

type target struct{ method, path string }

func targetOf(req *http.Request) target {
	if req.URL == nil {
		return target{}
	}
	return target{req.Method, req.URL.Path}
}

type marksKey struct{}

func marksOf(req *http.Request) marks {
	m, _ := req.Context().Value(marksKey{}).(marks)
	return m
}

func (m *marks) on(req *http.Request) *http.Request {
	return req.WithContext(context.WithValue(req.Context(), marksKey{}, *m))
}

func (m *marks) vouchFor(req *http.Request) bool {
	return m.idempotent != nil && *m.idempotent == targetOf(req)
}

func (m *marks) mayResend(req *http.Request) bool {
	if m.atMostOnce {
		return false
	}
	if onlyReads(req) || req.Method == http.MethodPut || req.Method == http.MethodDelete || m.vouchFor(req) {
		return true
	}
	// A key with no values is net/http's way to say idempotent and send nothing.
	// One whose value is empty is a mistake, and protects nothing.
	key, ok := idempotencyKey(req)
	return ok && (len(key) == 0 || key[0] != "")
}

// A write that is safe to repeat may not be safe to race: the second copy gets
// a quick 404 or 409, which would win.
func (m *marks) mayHedge(req *http.Request) bool {
	return (onlyReads(req) || m.vouchFor(req)) && first(req.Header, "Upgrade") == ""
}

func onlyReads(req *http.Request) bool {
	switch req.Method {
	case "", http.MethodGet, http.MethodHead, http.MethodOptions, http.MethodTrace:
		return true
	}
	return false
}

func idempotencyKey(req *http.Request) (values []string, ok bool) {
	if values, ok = req.Header["Idempotency-Key"]; !ok {
		values, ok = req.Header["X-Idempotency-Key"]
	}
	return values, ok
}
