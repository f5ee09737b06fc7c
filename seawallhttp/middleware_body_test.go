package seawallhttp_test

import (
	"compress/gzip"
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/policy"
	"github.com/seawall-go/seawall/seawallhttp"
)

func readingThen(next http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if _, err := io.Copy(io.Discard, r.Body); err == nil && r.Context().Err() == nil {
			next(w, r)
		}
	}
}

func TestTimeoutsRunFromTheEndOfTheRequest(t *testing.T) {
	const bytes, upload = 100, 30 * time.Second
	for header, want := range map[string]time.Duration{
		seawallhttp.TimeoutHeader: 200 * time.Millisecond, "X-Envoy-Expected-Rq-Timeout-Ms": 200 * time.Millisecond, "None": 10 * time.Second,
	} {
		for _, length := range []int64{bytes, -1} {
			synctest.Test(t, func(t *testing.T) {
				r, w := httptest.NewRequest(http.MethodPut, "/", io.LimitReader(trickle{}, bytes)), httptest.NewRecorder()
				r.Header.Set(header, "200") // Less than the wait for each byte.
				r.ContentLength = length
				start := time.Now()
				behind(pipelineOf(t, seawall.Defaults()), readingThen(func(_ http.ResponseWriter, r *http.Request) {
					deadline, _ := r.Context().Deadline()
					assert.Equal(t, upload+want, deadline.Sub(start), header)
					<-r.Context().Done()
				}))(w, r)
				assert.Equal(t, upload+want, time.Since(start), header)
				assert.Equal(t, 504, w.Code)
			})
		}
	}
}

func TestReadingAShortBodyLateGainsNoTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, start := httptest.NewRequest(http.MethodPost, "/", strings.NewReader("order")), time.Now()
		r.Header.Set(seawallhttp.TimeoutHeader, "1000")
		behind(patient(t), func(w http.ResponseWriter, r *http.Request) {
			time.Sleep(900 * time.Millisecond)
			hanging(w, r)
		})(httptest.NewRecorder(), r)
		assert.Equal(t, time.Second, time.Since(start))
	})
}

func TestStalledUploadEndsTheHandlersContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		body, sender := io.Pipe()
		p, start := pipelineOf(t, seawall.Defaults()), time.Now()
		go func() { _, _ = io.CopyN(sender, trickle{}, 10) }()
		behind(p, func(_ http.ResponseWriter, r *http.Request) {
			context.AfterFunc(r.Context(), func() { body.Close() })
			_, _ = io.Copy(io.Discard, r.Body)
		})(httptest.NewRecorder(), httptest.NewRequest(http.MethodPut, "/", body))
		assert.Equal(t, 13*time.Second, time.Since(start))
		assert.Equal(t, 1, attempts(p, policy.Ignored))
	})
}

func TestLongUploadPassesThroughAHandlerThatRelaysIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := inMemory(t, behind(pipelineOf(t, seawall.Defaults()), readingThen(answering(201))))
		relay := inMemory(t, behind(pipelineOf(t, seawall.Defaults()), func(w http.ResponseWriter, r *http.Request) {
			w.WriteHeader(statusOf(t, store.through(pipelineOf(t, seawall.Defaults())), request(r.Context(), "PUT", store.url, r.Body)))
		}))
		upload := request(t.Context(), "PUT", relay.url, io.LimitReader(trickle{}, 200))
		assert.Equal(t, 201, statusOf(t, relay.through(pipelineOf(t, seawall.Defaults())), upload))
	})
}

func TestOurResponseDoesNotDescribeTheHandlersBody(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := visit(behind(patient(t), func(w http.ResponseWriter, r *http.Request) {
			for _, name := range []string{
				"Cache-Control", "CDN-Cache-Control", "Expires", "ETag", "Last-Modified", "X-Accel-Expires", "Content-Type",
				"Content-Encoding", "Content-Length", "Content-Disposition", "Content-Range", "Access-Control-Allow-Origin",
			} {
				w.Header().Set(name, "1")
			}
			hanging(w, r)
		}))
		assert.Equal(t, 504, w.Code)
		assert.Equal(t, http.Header{"Content-Type": {"text/plain; charset=utf-8"}, "Access-Control-Allow-Origin": {"1"}}, w.Header())
	})
}

type gzipWriter struct {
	http.ResponseWriter
	zip *gzip.Writer
}

func (w gzipWriter) Write(p []byte) (int, error) { return w.zip.Write(p) }

func TestOurResponseKeepsTheEncodingOfMiddlewareFurtherOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := inMemory(t, func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Content-Encoding", "gzip")
			zip := gzip.NewWriter(w)
			defer zip.Close()
			behind(patient(t), hanging)(gzipWriter{w, zip}, r)
		})
		_, body := fetch(t, s.base, get(t, s.url))
		assert.Equal(t, "Gateway Timeout\n", body)
	})
}

func TestMiddlewareFurtherOutSeesTheRouteAndTheForm(t *testing.T) {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /users/{id}/{rest...}", func(_ http.ResponseWriter, r *http.Request) { _ = r.ParseForm() })
	r := httptest.NewRequest(http.MethodGet, "/users/7/a/b?q=1", nil)
	behind(patient(t), mux.ServeHTTP)(httptest.NewRecorder(), r)
	assert.Equal(t, []string{"GET /users/{id}/{rest...}", "7", "a/b", "1"}, []string{r.Pattern, r.PathValue("id"), r.PathValue("rest"), r.Form.Get("q")})
}

func TestMaxBytesHandlerWorksOnEitherSide(t *testing.T) {
	const limit = 11 << 20 // Above ParseForm's own.
	parse := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.ParseForm() != nil {
			w.WriteHeader(http.StatusRequestEntityTooLarge)
		}
	})
	for side, handler := range map[string]http.Handler{
		"outside": http.MaxBytesHandler(behind(patient(t), parse), limit),
		"inside":  behind(patient(t), http.MaxBytesHandler(parse, limit).ServeHTTP),
	} {
		for size, want := range map[int]int{limit: 200, limit + 1: 413} {
			synctest.Test(t, func(t *testing.T) {
				s := inMemory(t, handler.ServeHTTP)
				req := request(t.Context(), "POST", s.url, strings.NewReader(strings.Repeat("x", size)))
				req.Header.Set("Content-Type", "application/x-www-form-urlencoded")
				resp, _ := fetch(t, s.base, req)
				assert.Equal(t, want, resp.StatusCode, side)
				assert.Equal(t, want == 413, resp.Close, side)
			})
		}
	}
}

func TestFlushThatIsNotSupportedStartsNoResponse(t *testing.T) {
	p, w := patient(t), httptest.NewRecorder()
	behind(p, func(w http.ResponseWriter, _ *http.Request) {
		require.ErrorIs(t, http.NewResponseController(w).Flush(), http.ErrNotSupported)
		w.WriteHeader(http.StatusInternalServerError)
	})(struct{ http.ResponseWriter }{w}, get(t, "/"))
	assert.Equal(t, 500, w.Code)
	assert.Equal(t, 1, attempts(p, policy.Failed))
}
