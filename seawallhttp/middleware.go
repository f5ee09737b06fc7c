package seawallhttp

import (
	"io"
	"net/http"
	"strings"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/internal/steps"
	"github.com/seawall-go/seawall/internal/top/server"
	"github.com/seawall-go/seawall/policy"
	"github.com/seawall-go/seawall/timeout"
)

// Middleware returns a function that puts a handler behind p. It panics if p is nil.
// On [seawall.Defaults] it holds an overloaded server at its capacity, and leaves
// a healthy one alone; see [seawall.Inbound].
//
// A request that p refuses gets a 503, or a 429 from a rate limit, with
// Retry-After and [ShedHeader]. An admitted one runs the handler once, whatever
// p's Retry and Hedge say, and a 5xx or a panic counts as its failure. If the
// handler fails after a call made with its request's context was shed, the
// response carries ShedHeader too. A handler's own 429 counts for nothing, and
// nor does a failure after the request's body broke, or took most of the time to arrive.
//
// The request's context has the earlier of p's deadline and the one that the
// caller sent. They run from the end of the request's body until the handler
// starts to respond; a stream then runs for as long as the client stays. A handler
// that returns after the deadline without having responded gets a 504. The passing
// of the caller's deadline counts against neither p nor the Pipelines that the
// handler calls, so callers in a hurry cannot make them refuse others.
//
// Package context drops a timeout that is later than its parent's deadline. To
// bound a stream, derive its context after the first write or flush.
func Middleware(p *seawall.Pipeline, opts ...MiddlewareOption) func(http.Handler) http.Handler {
	if p == nil {
		panic("seawallhttp: Middleware got a nil Pipeline; check the error of seawall.New, or the result of Registry.Get")
	}
	return func(next http.Handler) http.Handler {
		g := &guard{pipeline: p, next: next}
		for _, opt := range opts {
			g.routeBy = opt.routeBy
		}
		return g
	}
}

// A MiddlewareOption changes a [Middleware].
type MiddlewareOption struct{ routeBy func(*http.Request) string }

// RouteBy names each request's [seawall.Route], for a router other than
// [http.ServeMux]. Where name returns "", the middleware goes by the path.
func RouteBy(name func(*http.Request) string) MiddlewareOption { return MiddlewareOption{name} }

// A guard is a handler behind a Pipeline.
type guard struct {
	pipeline *seawall.Pipeline
	next     http.Handler
	routeBy  func(*http.Request) string
}

// routeOf prefers a real name to the path. A pattern with no wildcard is the path
// itself, or a prefix that may hide a whole router.
func (g *guard) routeOf(r *http.Request) string {
	if g.routeBy != nil {
		if name := g.routeBy(r); name != "" {
			return name
		}
	}
	if r.URL == nil {
		return ""
	}
	pattern := r.Pattern
	if mux, ok := g.next.(*http.ServeMux); ok {
		_, pattern = mux.Handler(r)
	}
	if strings.Contains(pattern, "{") {
		return pattern
	}
	return r.URL.Path
}

// A visit is an admitted request's way through the handler.
type visit struct {
	server.Request
	writer writer
	req    http.Request
	status int // Zero until the handler starts to respond.
}

func (g *guard) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	terms := server.Terms{Timeout: timeoutIn(r.Header), LongBody: hasBody(r) && (r.ContentLength < 0 || r.ContentLength > server.ShortBody)}
	terms.Route = g.routeOf(r)
	var body io.Reader = r.Body
	if r.ProtoMajor == 1 && hasBody(r) && !terms.LongBody && steps.Of(g.pipeline) != nil && steps.Of(g.pipeline).HasLongQueue() {
		body = readAhead(r)
	}
	// Middleware further out may have set this, to encode all that we write.
	encoding := w.Header()["Content-Encoding"]
	var v *visit
	err := server.Serve(r.Context(), g.pipeline, &terms, timeout.Config{}, func(a server.Admission) error {
		v = new(visit)
		v.Start(a, &terms, nil)
		defer v.End()
		if v.Err() == nil {
			v.handle(g.next, w, r, body)
		}
		return v.failure()
	})
	if err != nil && (v == nil || v.status == 0) {
		refuse(w, r, err, encoding)
	}
}

func (v *visit) handle(next http.Handler, w http.ResponseWriter, original *http.Request, body io.Reader) {
	v.writer = writer{w, v}
	v.req = *original.WithContext(&v.Request)
	if hasBody(original) {
		v.req.Body = watchBody(original, body, &v.Request)
	}
	returned := false
	defer func() {
		v.handBack(original)
		// A proxy panics when its client hangs up, which is no fault of the service.
		if !returned && original.Context().Err() != nil {
			v.Abandon()
		}
	}()
	next.ServeHTTP(&v.writer, &v.req)
	returned = true
	if v.Seen() {
		markGRPCTrailer(w.Header())
	}
}

// handBack gives middleware further out what the handler wrote in our copy of its request.
func (v *visit) handBack(original *http.Request) {
	if v.req.Pattern != original.Pattern {
		original.Pattern = v.req.Pattern
		for segment := range strings.SplitSeq(v.req.Pattern, "/") {
			if name := strings.Trim(segment, "{.}$"); strings.HasPrefix(segment, "{") && name != "" {
				original.SetPathValue(name, v.req.PathValue(name))
			}
		}
	}
	if original.Form == nil && v.req.Form != nil {
		original.Form, original.PostForm = v.req.Form, v.req.PostForm
	}
	// The server removes the files only of the request that it made.
	if form := v.req.MultipartForm; form != nil && form != original.MultipartForm {
		_ = form.RemoveAll()
	}
}

// failure returns what the Pipeline should make of the handler's response.
func (v *visit) failure() (err error) {
	switch {
	case v.status == 0:
		err = v.Err() // Left alone, net/http would send an empty 200.
	case mayBeShed(v.status) && isShed(v.writer.Header()):
		err = policy.Shed(&ResponseError{v.status})
	case isServerFault(v.status), v.status == http.StatusTooManyRequests:
		err = &ResponseError{v.status}
	}
	if err == nil {
		return nil
	}
	return v.Failure(err, server.Status{TimedOut: v.status == http.StatusGatewayTimeout, TooManyRequests: v.status == http.StatusTooManyRequests})
}

// respond notes that the handler is about to send its status.
func (v *visit) respond(status int) {
	if v.status != 0 {
		return
	}
	v.status = status
	if mayBeShed(status) && v.Seen() {
		v.writer.Header().Set(ShedHeader, "1")
	}
	// http.MaxBytesReader asks for this through a method that no wrapper can have.
	if status == http.StatusRequestEntityTooLarge && v.req.ProtoMajor == 1 && hasBody(&v.req) {
		v.writer.Header().Set("Connection", "close")
	}
	v.Respond(!isFailure(status))
}
