package interop_test

import (
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"net/http"
	"os"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/seawall-go/seawall/seawallhttp"
)

// A question is a request of the differential test.
type question struct {
	Method            string
	Size              int
	Streamed, Trailer bool // It has no GetBody and no length.
	Keyed, Expects    bool
	Mark              string
}

var marks = map[string]func(*http.Request) *http.Request{
	"": func(req *http.Request) *http.Request { return req }, "once": seawallhttp.AtMostOnce, "idempotent": seawallhttp.Idempotent,
}

func (q question) request(ctx context.Context, t *testing.T, url string) *http.Request {
	var body io.Reader = strings.NewReader(strings.Repeat("q", q.Size))
	if q.Streamed {
		body = io.MultiReader(body)
	}
	req, err := http.NewRequest(q.Method, url+"/first", body)
	require.NoError(t, err)
	req.Header["X-Values"] = []string{"a", "b"}
	if q.Trailer {
		req.Trailer = http.Header{"X-Sum": {"7"}}
	}
	if q.Keyed {
		req.Header.Set("Idempotency-Key", "key")
	}
	if q.Expects {
		req.Header.Set("Expect", "100-continue")
	}
	return marks[q.Mark](req).WithContext(ctx)
}

// A behaviour is what the server does with one request.
type behaviour struct {
	Status, Size               int
	Fault                      string // "", "reset", "hang" or "cut".
	Trailer                    string // "", "declared" or "undeclared".
	Length, Gzip, Hints, Close bool
}

// An outcome is all that a client got, in a form that can be compared.
type outcome struct {
	Status, Proto   string
	Header, Trailer http.Header
	Length          int64
	Body            uint32
	Uncompressed    bool
	Path            string
	Matches         []string // Empty without an error.
}

// A stage is a server that plays a script for one call at a time.
type stage struct {
	mu        sync.Mutex
	script    []behaviour // The last repeats.
	arrivals  []string
	cancel    func()
	emptyRead bool
	begun     <-chan struct{} // Closed once the client has the headers.
}

func (s *stage) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	r.Header.Del(seawallhttp.TimeoutHeader)
	if r.URL.Path != "/first" {
		fmt.Fprint(w, r.Method, len(body))
		return
	}
	s.mu.Lock()
	// A read that is marked AtMostOnce has an empty body, of which HTTP/2 does not state the length.
	if s.emptyRead && len(body) == 0 && len(r.TransferEncoding) == 0 {
		r.ContentLength = 0
		r.Header.Del("Content-Length")
	}
	s.arrivals = append(s.arrivals, fmt.Sprint(r.Method, r.ContentLength, r.TransferEncoding, r.Header, r.Trailer, crc32.ChecksumIEEE(body)))
	b, cancel, begun := s.script[min(len(s.arrivals), len(s.script))-1], s.cancel, s.begun
	s.mu.Unlock()

	if b.Hints {
		w.WriteHeader(http.StatusEarlyHints)
	}
	switch b.Fault {
	case "hang":
		cancel()
		<-r.Context().Done()
	case "cut":
		_, _ = io.WriteString(w, "the start")
		w.(http.Flusher).Flush()
		<-begun
	case "":
		b.answer(w)
		return
	}
	panic(http.ErrAbortHandler)
}

func (b behaviour) answer(w http.ResponseWriter) {
	h, body := w.Header(), io.Writer(w)
	h["X-Values"], h["Location"], h["Content-Type"] = []string{"c", "d"}, []string{"/next"}, []string{"text/plain"}
	if b.Close {
		h.Set("Connection", "close")
	}
	if b.Trailer == "declared" {
		h.Set("Trailer", "X-Sum")
	}
	if b.Gzip {
		h.Set("Content-Encoding", "gzip")
		zipped := gzip.NewWriter(w)
		defer zipped.Close()
		body = zipped
	} else if b.Length {
		h.Set("Content-Length", strconv.Itoa(b.Size))
	}
	w.WriteHeader(b.Status)
	if b.Trailer != "" {
		w.(http.Flusher).Flush()
		h.Set(http.TrailerPrefix+"X-Sum", "9")
	}
	_, _ = io.WriteString(body, strings.Repeat("a", b.Size))
}

// play makes one call, and returns what the client got and each request that the server got.
func (s *stage) play(t *testing.T, transport http.RoundTripper, url string, q question, script ...behaviour) (o outcome, arrivals []string) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	begun := make(chan struct{})
	s.mu.Lock()
	s.script, s.arrivals, s.cancel, s.begun = script, nil, cancel, begun
	s.emptyRead = q.Mark == "once" && q.Size == 0 && (q.Method == http.MethodGet || q.Method == http.MethodHead || q.Method == http.MethodOptions)
	s.mu.Unlock()

	resp, err := (&http.Client{Transport: transport}).Do(q.request(ctx, t, url))
	close(begun)
	if err == nil {
		defer resp.Body.Close()
		var body []byte
		if body, err = io.ReadAll(resp.Body); err != nil {
			body = nil // How much of it arrives is chance.
		}
		resp.Header.Del("Date")
		o = outcome{resp.Status, resp.Proto, resp.Header, resp.Trailer, resp.ContentLength, crc32.ChecksumIEEE(body), resp.Uncompressed, resp.Request.URL.Path, nil}
	}
	if err != nil {
		o.Matches = []string{fmt.Sprintf("%T, timeout: %v", err, os.IsTimeout(err))}
		for _, target := range []error{io.EOF, io.ErrUnexpectedEOF, context.Canceled, context.DeadlineExceeded} {
			if errors.Is(err, target) {
				o.Matches = append(o.Matches, target.Error())
			}
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return o, s.arrivals
}
