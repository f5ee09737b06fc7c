package seawallhttp_test

import (
	"context"
	"net"
	"net/http"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/policy"
)

func TestAWaitingRequestIsSentOnceItIsAdmitted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, site := pipelineOf(t, seawall.Defaults()), inMemory(t, answering(http.StatusCreated))
		p.Disable("migration")
		time.AfterFunc(time.Minute, p.Enable)
		req := request(policy.WithWaiting(t.Context()), http.MethodPost, site.url, strings.NewReader("order"))
		assert.Equal(t, http.StatusCreated, statusOf(t, site.through(p), req))
		assert.Equal(t, 1, allAttempts(p))
	})
}

func TestAWaitingRequestKeepsToALongRetryAfter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		site := inMemory(t, inTurn(answering(http.StatusTooManyRequests, "Retry-After", "600"), answering(http.StatusOK)))
		req, start := request(policy.WithWaiting(t.Context()), http.MethodGet, site.url, nil), time.Now()
		assert.Equal(t, http.StatusOK, statusOf(t, site.through(pipelineOf(t, seawall.Defaults())), req))
		assert.GreaterOrEqual(t, time.Since(start), 10*time.Minute)
	})
}

// downFor answers with status for d, and then with 200.
func downFor(d time.Duration, status int) http.HandlerFunc {
	start := time.Now()
	return func(w http.ResponseWriter, _ *http.Request) {
		if time.Since(start) < d {
			w.WriteHeader(status)
		}
	}
}

func TestAWaitingRequestOutlastsAServerThatIsUnavailable(t *testing.T) {
	for _, status := range []int{http.StatusTooManyRequests, http.StatusServiceUnavailable} {
		synctest.Test(t, func(t *testing.T) {
			site := inMemory(t, downFor(5*time.Minute, status))
			req := request(policy.WithWaiting(t.Context()), http.MethodPut, site.url, strings.NewReader("order"))
			assert.Equal(t, http.StatusOK, statusOf(t, site.through(pipelineOf(t, seawall.Defaults())), req))
		})
	}
}

func TestAWaitingWriteOutlastsRefusedConnections(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		site, start := inMemory(t, answering(http.StatusCreated)), time.Now()
		dial := site.base.DialContext
		site.base.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
			if time.Since(start) < 5*time.Minute {
				return nil, &net.OpError{Op: "dial", Net: network, Err: syscall.ECONNREFUSED}
			}
			return dial(ctx, network, address)
		}
		req := request(policy.WithWaiting(t.Context()), http.MethodPost, site.url, strings.NewReader("order"))
		assert.Equal(t, http.StatusCreated, statusOf(t, site.through(pipelineOf(t, seawall.Defaults())), req))
		assert.GreaterOrEqual(t, time.Since(start), 5*time.Minute)
	})
}

func TestAWaitingRequestThatIsGivenUpReturnsItsResponse(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		site, start := inMemory(t, answering(http.StatusInternalServerError)), time.Now()
		req := request(policy.WithWaiting(t.Context()), http.MethodGet, site.url, nil)
		assert.Equal(t, http.StatusInternalServerError, statusOf(t, site.through(pipelineOf(t, seawall.Defaults())), req))
		assert.InDelta(t, 11, time.Since(start).Seconds(), 1.1)
	})
}

func TestWaitingPostsProbeAtThePaceOfPatience(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		site, p, lost := inMemory(t, downFor(time.Minute, http.StatusServiceUnavailable)), pipelineOf(t, seawall.Defaults()), 0
		for range 100 {
			req := request(policy.WithWaiting(t.Context()), http.MethodPost, site.url, strings.NewReader("order"))
			if statusOf(t, site.through(p), req) != http.StatusOK {
				lost++
			}
		}
		assert.Equal(t, 7, lost, "the first, and a probe every 10 s")
		assert.Equal(t, 100, allAttempts(p))
	})
}
