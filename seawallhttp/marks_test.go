package seawallhttp_test

import (
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/seawall-go/seawall/seawallhttp"
	"github.com/seawall-go/seawall/timeout"
)

func TestMarksOutlastEveryWayToCopyARequest(t *testing.T) {
	for name, copied := range map[string]func(*testing.T, *http.Request) *http.Request{
		"WithContext": func(t *testing.T, r *http.Request) *http.Request { return r.WithContext(t.Context()) },
		"Clone":       func(t *testing.T, r *http.Request) *http.Request { return r.Clone(t.Context()) },
		"built anew": func(_ *testing.T, r *http.Request) *http.Request {
			return request(r.Context(), r.Method, r.URL.String(), nil)
		},
	} {
		synctest.Test(t, func(t *testing.T) {
			s := inMemory(t, func(w http.ResponseWriter, _ *http.Request) {
				time.Sleep(time.Minute)
				w.WriteHeader(http.StatusBadGateway)
			})
			slow, transport := timeout.Config{Attempt: time.Hour}, s.through(patient(t, attemptsOf(time.Second)))

			once := seawallhttp.WithTimeout(seawallhttp.AtMostOnce(request(t.Context(), "PUT", s.url, nil)), slow)
			assert.Equal(t, 502, statusOf(t, transport, copied(t, once)), name)
			assert.EqualValues(t, 1, s.hits.Swap(0), name)

			safe := seawallhttp.Idempotent(copied(t, seawallhttp.WithTimeout(request(t.Context(), "POST", s.url, nil), slow)))
			assert.Equal(t, 502, statusOf(t, transport, copied(t, safe)), name)
			assert.EqualValues(t, 3, s.hits.Load(), name)
		})
	}
}

func TestAtMostOnceFollowsARedirect(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := inMemory(t, inTurn(answering(307, "Location", "/moved"), answering(502)))
		req := seawallhttp.AtMostOnce(request(t.Context(), "PUT", s.url, nil)).WithContext(t.Context())
		assert.Equal(t, 502, statusOf(t, s.through(patient(t)), req))
		assert.EqualValues(t, 2, s.hits.Load())
	})
}

func TestMarkingACopyLeavesTheOriginalAlone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := inMemory(t, answering(502))
		original := seawallhttp.AtMostOnce(post(t, s.url))
		seawallhttp.Idempotent(original)
		fetch(t, s.through(patient(t)), original)
		assert.EqualValues(t, 1, s.hits.Load())
	})
}

func TestMarkedRequestSendsATrailerThatIsFilledInLater(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := inMemory(t, func(w http.ResponseWriter, r *http.Request) {
			echoing(w, r)
			flush(w, r.Trailer.Get("Sum"))
		})
		req := request(t.Context(), "PUT", s.url, oneShotOf("file "))
		req.Trailer = http.Header{"Sum": nil}
		marked := seawallhttp.AtMostOnce(req)
		req.Trailer.Set("Sum", "7")
		_, echo := fetch(t, s.through(patient(t)), marked)
		assert.Equal(t, "file 7", echo)
	})
}

func TestIdempotentDoesNotPassToAnotherOperationThroughTheContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := inMemory(t, answering(502))
		search := seawallhttp.Idempotent(post(t, s.url+"/api?action=search"))
		fetch(t, s.through(patient(t)), request(search.Context(), "POST", s.url+"/api?action=charge", nil))
		assert.EqualValues(t, 1, s.hits.Load())
	})
}
