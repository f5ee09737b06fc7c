package seawallhttp

import (
	"context"
	"encoding/binary"
	"hash/maphash"
	"net/http"
	"net/url"

	"github.com/seawall-go/seawall/timeout"
)

// Idempotent returns a copy of req that is safe to send twice, even at once,
// whatever its method. The mark holds only for that method and path, so that it
// cannot pass to another request.
//
// Like the other marks, it stays with the request through WithContext, Clone and
// redirects, and is never sent. A new request that is made with its context has
// it only if the whole URL is the same.
func Idempotent(req *http.Request) *http.Request {
	m := marksOf(req)
	m.AtMostOnce, m.Idempotent = false, targetOf(req)
	return m.on(req)
}

// AtMostOnce returns a copy of req that is resent only if the server cannot have
// handled it, whatever its method and headers.
func AtMostOnce(req *http.Request) *http.Request {
	m := marksOf(req)
	m.AtMostOnce, m.Idempotent = true, 0
	return m.on(req)
}

// WithTimeout returns a copy of req for which cfg replaces the Pipeline's
// timeouts, as with [seawall.WithTimeout].
func WithTimeout(req *http.Request, cfg timeout.Config) *http.Request {
	m := marksOf(req)
	m.Timeout = cfg
	return m.on(req)
}

// marks are what the user said about one request. They are stored twice: as a
// path value, which outlasts WithContext and cannot come from the network, and in
// the context, which outlasts code that builds the request anew.
type marks struct {
	AtMostOnce bool   // The fields are exported for package binary.
	Idempotent uint64 // The target that is, or zero.
	Timeout    timeout.Config
}

const marksName = "seawall/marks" // No pattern can have a wildcard of this name.

type marksKey struct{}

// inheritedMarks are those in a context, with the URL of the request that got them.
type inheritedMarks struct {
	marks
	url *url.URL
}

func (m *marks) on(req *http.Request) *http.Request {
	encoded, _ := binary.Append(nil, binary.BigEndian, m) // It fails only for a type of no fixed size.
	// Only Clone copies the path values. The rest stays shared, since a body fills in Trailer as it is read.
	marked := req.Clone(context.WithValue(req.Context(), marksKey{}, inheritedMarks{*m, req.URL}))
	marked.URL, marked.Header, marked.Trailer = req.URL, req.Header, req.Trailer
	marked.SetPathValue(marksName, string(encoded))
	return marked
}

func marksOf(req *http.Request) marks {
	for hop := req; hop != nil; hop = redirectedFrom(hop) {
		if encoded := hop.PathValue(marksName); encoded != "" {
			var m marks
			_, _ = binary.Decode([]byte(encoded), binary.BigEndian, &m)
			return m
		}
	}
	inherited, _ := req.Context().Value(marksKey{}).(inheritedMarks)
	// Any request may get this context, and many APIs name the operation in the query.
	if inherited.Idempotent != 0 && (req.URL == nil || req.URL.String() != inherited.url.String()) {
		inherited.Idempotent = 0
	}
	return inherited.marks
}

// targetOf is a hash of req's method and path.
func targetOf(req *http.Request) uint64 {
	if req.URL == nil {
		return 0
	}
	return maphash.Comparable(seed, [...]string{req.Method, req.URL.Path})
}
