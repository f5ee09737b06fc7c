package seawallhttp_test

import (
	"bytes"
	"compress/gzip"
	"context"
	"io"
	"math/rand/v2"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/policy"
	"github.com/seawall-go/seawall/seawallhttp"
)

func randomBytes(seed byte, size int) []byte {
	content := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(content)
	return content
}

// serving serves content with ranges, and with the given names and values in its header.
func serving(content []byte, header ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		for i := 0; i < len(header); i += 2 {
			w.Header().Set(header[i], header[i+1])
		}
		modified, _ := http.ParseTime(w.Header().Get("Last-Modified"))
		http.ServeContent(w, r, "file.txt", modified, bytes.NewReader(content))
	}
}

type cuttingWriter struct {
	http.ResponseWriter
	left int
	then func()
}

func (w *cuttingWriter) Write(p []byte) (int, error) {
	if w.left -= len(p); w.left < 0 {
		flush(w.ResponseWriter, string(p[:len(p)+w.left]))
		w.then()
		panic(http.ErrAbortHandler)
	}
	return w.ResponseWriter.Write(p)
}

func cutAfter(size int, handler http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) { handler(&cuttingWriter{w, size, func() {}}, r) }
}

func stallingAfter(size int, handler http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		handler(&cuttingWriter{w, size, func() { <-r.Context().Done() }}, r)
	}
}

// download returns what arrived, and the error of the read.
func download(t *testing.T, transport http.RoundTripper, req *http.Request) ([]byte, error) {
	t.Helper()
	resp, err := (&http.Client{Transport: transport}).Do(req)
	require.NoError(t, err)
	defer resp.Body.Close()
	return io.ReadAll(resp.Body)
}

var (
	file, otherFile = randomBytes(1, 1000), randomBytes(2, 1000)
	servingFile     = serving(file, "Etag", `"1"`)
)

func TestDownloadThatIsCutAfterEachMiBArrivesWhole(t *testing.T) {
	content := randomBytes(0, 8<<20)
	onEachProtocol(t, func(t *testing.T, on protocol) {
		s, p := on.serve(t, cutAfter(1<<20, serving(content, "Etag", `"1"`))), pipelineOf(t, seawall.Defaults())
		got, err := download(t, s.through(p), get(t, s.url))
		require.NoError(t, err)
		assert.True(t, bytes.Equal(content, got))
		assert.GreaterOrEqual(t, s.hits.Load(), int64(8))
		assert.Zero(t, inFlight(p))
	})
}

func TestOnlyADownloadWhosePiecesAreSureToFitIsResumed(t *testing.T) {
	same := func(req *http.Request) *http.Request { return req }
	for name, c := range map[string]struct {
		handler http.HandlerFunc
		edit    func(*http.Request) *http.Request
		resumed bool
	}{
		"strong ETag":           {servingFile, same, true},
		"old date":              {serving(file, "Last-Modified", "Fri, 31 Dec 1999 23:00:00 GMT"), same, true},
		"recent date":           {serving(file, "Last-Modified", "Sat, 01 Jan 2000 00:00:00 GMT"), same, false},
		"weak ETag":             {serving(file, "Etag", `W/"1"`), same, false},
		"weak ETag, old date":   {serving(file, "Etag", `W/"1"`, "Last-Modified", "Fri, 31 Dec 1999 23:00:00 GMT"), same, false},
		"no validator":          {serving(file), same, false},
		"marked AtMostOnce":     {servingFile, seawallhttp.AtMostOnce, false},
		"a POST that is marked": {servingFile, func(r *http.Request) *http.Request { r.Method = "POST"; return seawallhttp.Idempotent(r) }, false},
		"no ranges": {func(w http.ResponseWriter, _ *http.Request) {
			w.Header()["Etag"], w.Header()["Content-Length"] = []string{`"1"`}, []string{"1000"}
			_, _ = w.Write(file)
		}, same, false},
	} {
		synctest.Test(t, func(t *testing.T) {
			s := inMemory(t, cutAfter(600, c.handler))
			got, err := download(t, s.through(patient(t)), c.edit(get(t, s.url)))
			if c.resumed {
				assert.NoError(t, err, name)
				assert.Equal(t, file, got, name)
			} else {
				assert.Equal(t, io.ErrUnexpectedEOF, err, name)
				assert.EqualValues(t, 1, s.hits.Load(), name)
			}
		})
	}
}

func TestCompressedDownloadIsResumedOnlyIfTheCallerDecompressesIt(t *testing.T) {
	var zipped bytes.Buffer
	zipper := gzip.NewWriter(&zipped)
	_, _ = zipper.Write(file)
	require.NoError(t, zipper.Close())
	synctest.Test(t, func(t *testing.T) {
		s := inMemory(t, cutAfter(600, serving(zipped.Bytes(), "Etag", `"1"`, "Content-Encoding", "gzip", "Content-Length", strconv.Itoa(zipped.Len()))))
		_, err := download(t, s.through(patient(t)), get(t, s.url))
		require.ErrorIs(t, err, io.ErrUnexpectedEOF)
		assert.EqualValues(t, 1, s.hits.Load())

		req := get(t, s.url)
		req.Header.Set("Accept-Encoding", "gzip")
		got, err := download(t, s.through(patient(t)), req)
		require.NoError(t, err)
		assert.Equal(t, zipped.Bytes(), got)
	})
}

func TestDownloadTakesNothingButTheRestOfTheSameVersion(t *testing.T) {
	asking := func(key, value string, handler http.HandlerFunc) http.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request) { r.Header.Set(key, value); handler(w, r) }
	}
	for name, then := range map[string]http.HandlerFunc{
		"changed":          serving(otherFile, "Etag", `"2"`),
		"If-Range ignored": asking("If-Range", "", serving(otherFile, "Etag", `"2"`)),
		"no validator":     asking("If-Range", "", serving(otherFile)),
		"Range ignored":    asking("Range", "", servingFile),
		"another range":    asking("Range", "bytes=0-399", servingFile),
		"another size":     serving(randomBytes(2, 2000), "Etag", `"1"`),
		"another encoding": serving(otherFile, "Etag", `"1"`, "Content-Encoding", "br"),
		"gone":             answering(404),
		"moved":            answering(302, "Location", "/elsewhere"),
	} {
		synctest.Test(t, func(t *testing.T) {
			s, p := inMemory(t, inTurn(cutAfter(600, servingFile), then)), patient(t)
			got, err := download(t, s.through(p), get(t, s.url))
			require.ErrorIs(t, err, io.ErrUnexpectedEOF, name)
			assert.ErrorContains(t, err, "the download was not resumed", name)
			assert.True(t, policy.Judge(t.Context(), err).Retryable(), "%s: a Pipeline further out can start again", name)
			assert.Equal(t, file[:600], got, name)
			assert.EqualValues(t, 2, s.hits.Load(), name)
			assert.Zero(t, inFlight(p), name)
		})
	}
}

func TestResumptionThatBringsNothingUsesAnAttempt(t *testing.T) {
	for _, nothing := range []http.HandlerFunc{cutAfter(0, servingFile), stallingAfter(0, servingFile), answering(503)} {
		synctest.Test(t, func(t *testing.T) {
			some := cutAfter(300, servingFile)
			s, p := inMemory(t, inTurn(some, nothing, nothing, some, nothing)), patient(t, attemptsOf(time.Second))
			got, err := download(t, s.through(p), get(t, s.url))
			require.ErrorContains(t, err, "attempt 3")
			assert.Equal(t, file[:600], got)
			assert.EqualValues(t, 1+3+3, s.hits.Load())
			assert.Equal(t, 5, attempts(p, policy.Failed)+attempts(p, policy.TimedOut))
			assert.Zero(t, inFlight(p))
		})
	}
}

func TestDownloadThatMovesOpensNoBreakerAndOneThatCrawlsIsGivenUp(t *testing.T) {
	content := randomBytes(0, 4<<20)
	for piece, finishes := range map[int]bool{40 << 10: true, 10: false} {
		synctest.Test(t, func(t *testing.T) {
			s, p := inMemory(t, cutAfter(piece, serving(content, "Etag", `"1"`))), patient(t, opensAfter(1))
			got, err := download(t, s.through(p), get(t, s.url))
			assert.Equal(t, finishes, err == nil, err)
			assert.Equal(t, finishes, bytes.Equal(content, got))
			if !finishes {
				assert.Less(t, s.hits.Load(), int64(30))
				assert.Equal(t, 1, attempts(p, policy.Failed))
			}
		})
	}
}

func TestDownloadThatStallsIsResumedWithTheCallersRequestUnchanged(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := inMemory(t, stallingAfter(100, func(w http.ResponseWriter, r *http.Request) {
			assert.Equal(t, "me, signed for "+r.Header.Get("Range"), r.Header.Get("Authorization"))
			servingFile(w, r)
		}))
		transport := s.through(patient(t, hedging))
		transport.Hedge = true
		transport.Prepare = func(req *http.Request) error {
			req.Header.Set("Authorization", req.Header.Get("Authorization")+", signed for "+req.Header.Get("Range"))
			return nil
		}
		req := get(t, s.url)
		req.Header = http.Header{"Authorization": {"me"}, "Range": {"bytes=-350"}}
		got, err := download(t, transport, req)
		require.NoError(t, err)
		assert.Equal(t, file[650:], got)
		assert.Equal(t, http.Header{"Authorization": {"me"}, "Range": {"bytes=-350"}}, req.Header)
	})
}

func TestDownloadEndsWhenItsCallerLeaves(t *testing.T) {
	for _, stuck := range []http.HandlerFunc{stallingAfter(100, servingFile), hanging} {
		for _, closes := range []bool{false, true} {
			synctest.Test(t, func(t *testing.T) {
				s, p := inMemory(t, inTurn(cutAfter(100, servingFile), stuck)), patient(t)
				ctx, cancel := context.WithCancel(t.Context())
				defer cancel()
				resp, err := s.through(p).RoundTrip(request(ctx, "GET", s.url, nil))
				require.NoError(t, err)
				if closes {
					time.AfterFunc(time.Second, func() { resp.Body.Close() })
				} else {
					time.AfterFunc(time.Second, cancel)
				}
				start := time.Now()
				_, err = io.ReadAll(resp.Body)
				require.Error(t, err)
				if !closes {
					assert.Equal(t, context.Canceled, err, "a proxy compares it with ==")
				}
				assert.Equal(t, time.Second, time.Since(start))
				synctest.Wait()
				assert.EqualValues(t, 2, s.hits.Load())
				assert.Zero(t, inFlight(p))
			})
		}
	}
}

func TestNoMixOfCutsAndChangesJoinsTwoVersions(t *testing.T) {
	var finished, failed int
	for seed := range uint64(200) {
		synctest.Test(t, func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 0))
			script := []http.HandlerFunc{cutAfter(random.IntN(500), servingFile)}
			for range 8 {
				script = append(script, []http.HandlerFunc{
					cutAfter(random.IntN(500), servingFile), cutAfter(random.IntN(500), servingFile), stallingAfter(random.IntN(500), servingFile),
					cutAfter(random.IntN(500), serving(otherFile, "Etag", `"2"`)), answering(502), resetting,
				}[random.IntN(6)])
			}
			s, p := inMemory(t, inTurn(append(script, servingFile)...)), patient(t, attemptsOf(time.Second))
			got, err := download(t, s.through(p), get(t, s.url))
			require.Equal(t, file[:len(got)], got, seed)
			require.Equal(t, len(got) == len(file), err == nil, seed)
			require.Zero(t, inFlight(p), seed)
			if err == nil {
				finished++
			} else {
				failed++
			}
		})
	}
	assert.Greater(t, min(finished, failed), 20)
}

func FuzzRangeOfAResumption(f *testing.F) {
	for _, seed := range []string{"bytes 2-4/5", "bytes 1-3/5", "bytes 2-4/*", "bytes */5", "bytes 2-4/6", "bytes -1-1/5", "bytes 2-9223372036854775807/5", ""} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, contentRange string) {
		got, err := download(t, seawallhttp.NewTransport(stub(func(req *http.Request) (*http.Response, error) {
			header := http.Header{"Etag": {`"1"`}, "Accept-Ranges": {"bytes"}}
			if req.Header.Get("Range") == "" {
				cut := io.MultiReader(strings.NewReader("ab"), iotest.ErrReader(io.ErrUnexpectedEOF))
				return &http.Response{StatusCode: http.StatusOK, Header: header, ContentLength: 5, Body: io.NopCloser(cut)}, nil
			}
			header.Set("Content-Range", contentRange)
			return &http.Response{StatusCode: http.StatusPartialContent, Header: header, ContentLength: 3, Body: io.NopCloser(strings.NewReader("cde"))}, nil
		}), patient(t)), get(t, "http://stub.test"))
		if err == nil {
			require.Regexp(t, `^bytes\s+\+?0*2-\s*\+?0*4/\s*\+?0*5`, contentRange)
			require.Equal(t, "abcde", string(got))
		} else {
			require.NotEqual(t, "bytes 2-4/5", contentRange)
			require.Equal(t, "ab", string(got))
		}
	})
}

// The trailers of a later piece would describe only that piece.
func TestDownloadThatDeclaresTrailersIsNotResumed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, _ := inMemoryHTTP2(t, cutAfter(600, serving(file, "Etag", `"1"`, "Trailer", "Sum")))
		_, err := download(t, s.through(patient(t)), get(t, s.url))
		require.Error(t, err)
		assert.EqualValues(t, 1, s.hits.Load())
	})
}
