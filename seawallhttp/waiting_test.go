package seawallhttp_test

import (
	"net/http"
	"strings"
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
		time.AfterFunc(time.Hour, p.Enable)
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
