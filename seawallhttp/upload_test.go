package seawallhttp_test

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/seawallhttp"
	"github.com/seawall-go/seawall/timeout"
)

const uploadSize = 4 << 20

// sipping reads 16 KiB a second, up to most, and then goes on with next.
func sipping(most int64, next http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		for total := int64(0); total < most; time.Sleep(time.Second) {
			n, err := io.CopyN(io.Discard, r.Body, 16<<10)
			if total += n; err != nil {
				return
			}
		}
		next(w, r)
	}
}

func largePut(ctx context.Context, url string) *http.Request {
	return request(ctx, "PUT", url, bytes.NewReader(make([]byte, uploadSize)))
}

func TestUploadThatMakesProgressOutlastsTheTimeoutsAndCanBeRetried(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := inMemory(t, sipping(uploadSize, inTurn(answering(503), answering(201))))
		start := time.Now()
		assert.Equal(t, 201, statusOf(t, s.through(pipelineOf(t, seawall.Defaults())), largePut(t.Context(), s.url)))
		assert.Greater(t, time.Since(start), 8*time.Minute)
	})
}

func TestUploadFromASlowSourceOutlastsTheTimeouts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, _ := inMemoryHTTP2(t, echoing)
		req := request(t.Context(), "POST", s.url, io.LimitReader(trickle{}, 200))
		_, echo := fetch(t, s.through(pipelineOf(t, seawall.Defaults())), req)
		assert.Len(t, echo, 200)
	})
}

func TestUploadIsCutOnceItStallsOrGetsNoAnswer(t *testing.T) {
	for _, taken := range []int64{1 << 20, uploadSize} {
		synctest.Test(t, func(t *testing.T) {
			s := inMemory(t, sipping(taken, func(http.ResponseWriter, *http.Request) { <-t.Context().Done() }))
			start := time.Now()
			_, err := s.through(pipelineOf(t, seawall.Defaults())).RoundTrip(seawallhttp.AtMostOnce(largePut(t.Context(), s.url)))
			require.ErrorIs(t, err, timeout.ErrExceeded)
			assert.ErrorContains(t, err, "Timeout.Attempt (10s)")
			assert.InDelta(t, taken/(16<<10)+10, time.Since(start).Seconds(), 3)
		})
	}
}

func TestProgressMovesNoDeadlineThatComesFromTheCaller(t *testing.T) {
	for reserve, want := range map[time.Duration]time.Duration{0: time.Minute, 15 * time.Second: 45 * time.Second} {
		synctest.Test(t, func(t *testing.T) {
			s, cfg := inMemory(t, sipping(uploadSize, answering(201))), seawall.Defaults()
			cfg.Timeout.Reserve = reserve
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			start := time.Now()
			_, err := s.through(pipelineOf(t, cfg)).RoundTrip(largePut(ctx, s.url))
			require.ErrorIs(t, err, context.DeadlineExceeded)
			assert.Equal(t, want, time.Since(start))
		})
	}
}

func TestUploadOutlastsTheTimeoutThatItSentToTheMiddleware(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := inMemory(t, behind(pipelineOf(t, seawall.Defaults()), sipping(uploadSize, func(w http.ResponseWriter, r *http.Request) {
			assert.NoError(t, r.Context().Err())
			w.WriteHeader(http.StatusCreated)
		})))
		assert.Equal(t, 201, statusOf(t, withDefaults(t, s), largePut(t.Context(), s.url)))
	})
}
