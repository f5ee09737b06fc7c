package seawallhttp_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seawall-go/seawall/breaker"
	"github.com/seawall-go/seawall/policy"
)

// A trickle gives a byte every 300 ms.
type trickle struct{}

func (trickle) Read([]byte) (int, error) { time.Sleep(300 * time.Millisecond); return 1, nil }

func forEachSender(t *testing.T, test func(t *testing.T, body io.Reader, want breaker.State)) {
	for name, c := range map[string]struct {
		body io.Reader
		want breaker.State
	}{
		"slow":   {io.LimitReader(trickle{}, 10), breaker.Closed},
		"broken": {iotest.ErrReader(io.ErrUnexpectedEOF), breaker.Closed},
		"prompt": {oneShotOf("file"), breaker.Open},
		"brief":  {io.MultiReader(io.LimitReader(trickle{}, 1), strings.NewReader("file")), breaker.Open},
	} {
		t.Run(name, func(t *testing.T) { synctest.Test(t, func(t *testing.T) { test(t, c.body, c.want) }) })
	}
}

func TestBadSenderCannotOpenADependencysBreaker(t *testing.T) {
	forEachSender(t, func(t *testing.T, body io.Reader, want breaker.State) {
		s, p := inMemory(t, hanging), patient(t, opensAfter(1), attemptsOf(time.Second))
		_, err := s.through(p).RoundTrip(request(t.Context(), "PUT", s.url, body))
		require.Error(t, err)
		assert.Equal(t, want, p.Breaker().State())
		assert.Zero(t, inFlight(p))
	})
}

func TestBadSenderCannotOpenAServersBreaker(t *testing.T) {
	forEachSender(t, func(t *testing.T, body io.Reader, want breaker.State) {
		p, w := patient(t, opensAfter(1), attemptsOf(time.Second)), httptest.NewRecorder()
		behind(p, func(w http.ResponseWriter, r *http.Request) {
			if _, err := io.ReadAll(r.Body); err == nil {
				<-r.Context().Done()
			}
			w.WriteHeader(http.StatusInternalServerError)
		})(w, httptest.NewRequest(http.MethodPut, "/", body))
		assert.Equal(t, 500, w.Code)
		assert.Empty(t, w.Header())
		assert.Equal(t, want, p.Breaker().State())
		assert.Zero(t, inFlight(p))
	})
}

func TestPutWhoseOwnSourceCannotBeReadIsTriedOnceAndCountsForNothing(t *testing.T) {
	onEachProtocol(t, func(t *testing.T, on protocol) {
		writeOnly := func() (io.ReadCloser, error) {
			return os.OpenFile(filepath.Join(t.TempDir(), "report"), os.O_CREATE|os.O_WRONLY, 0o600)
		}
		for name, open := range map[string]func() (io.ReadCloser, error){
			"a file": writeOnly,
			"a file that the caller closes": func() (io.ReadCloser, error) {
				file, err := writeOnly()
				t.Cleanup(func() { file.Close() })
				return io.NopCloser(file), err
			},
			"a stream": func() (io.ReadCloser, error) {
				return io.NopCloser(iotest.TimeoutReader(iotest.OneByteReader(filler{}))), nil
			},
		} {
			for _, size := range []int64{0, 100, 1 << 20} {
				s, p := on.serve(t, hanging), patient(t, opensAfter(1))
				body, err := open()
				require.NoError(t, err)
				req := request(t.Context(), "PUT", s.url, body)
				req.ContentLength, req.GetBody = size, open
				_, err = s.through(p).RoundTrip(req)
				require.Error(t, err)
				assert.Equal(t, 1, allAttempts(p), "%s of %d: %v", name, size, err)
				assert.Equal(t, 1, attempts(p, policy.Ignored), "%s of %d: %v", name, size, err)
			}
		}
	})
}
