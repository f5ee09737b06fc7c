package seawallhttp

import (
	"bytes"
	"io"
	"math"
	"net/http"
	"reflect"

	"github.com/seawall-go/seawall/internal/top/server"
)

func hasBody(r *http.Request) bool { return r.ContentLength != 0 && sendsBody(r) }

// readAhead reads a short body before its request waits in a queue. Until then,
// net/http does not notice an HTTP/1 caller hang up. It returns what takes the
// body's place.
func readAhead(r *http.Request) io.Reader {
	if first(r.Header, "Expect") != "" { // The caller sends nothing until the handler asks.
		return r.Body
	}
	var start bytes.Buffer
	// Middleware further out may have put a longer body in its place.
	if _, err := io.CopyN(&start, r.Body, server.ShortBody+1); err != nil {
		return io.MultiReader(&start, endedBody{err}) // net/http reports a broken body only once.
	}
	return io.MultiReader(&start, r.Body)
}

type endedBody struct{ err error }

func (b endedBody) Read([]byte) (int, error) { return 0, b.err }

var limitedBody = reflect.TypeOf(http.MaxBytesReader(nil, nil, 0))

// watchBody returns the body for r's handler, which reads from source.
func watchBody(r *http.Request, source io.Reader, request *server.Request) io.ReadCloser {
	body := &requestBody{r.Body, source, request, r.ContentLength}
	// ParseForm lifts its own limit of 10 MB only for a body of this type.
	if reflect.TypeOf(r.Body) == limitedBody {
		return http.MaxBytesReader(nil, body, math.MaxInt64)
	}
	return body
}

// A requestBody tells its Request of each read.
type requestBody struct {
	io.Closer
	source  io.Reader
	request *server.Request
	left    int64 // Negative if the length is not known.
}

func (b *requestBody) Read(p []byte) (int, error) {
	start := b.request.BeginRead()
	n, err := b.source.Read(p)
	if b.left -= int64(n); b.left == 0 && err == nil { // A handler need not read on to the EOF.
		b.request.EndRead(start, n, io.EOF)
	} else {
		b.request.EndRead(start, n, err)
	}
	return n, err
}
