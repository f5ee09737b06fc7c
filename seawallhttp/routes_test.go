package seawallhttp_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/policy"
)

func TestAnEndpointThatHangsLocksOutNoOtherOnItsTransport(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		hangsFrom := time.Now().Add(10 * time.Second)
		s := inMemory(t, func(_ http.ResponseWriter, r *http.Request) {
			if strings.HasPrefix(r.URL.Path, "/reports/") && time.Now().After(hangsFrom) {
				<-r.Context().Done()
			}
		})
		p := pipelineOf(t, seawall.Defaults())
		transport := s.through(p)
		var reports sync.WaitGroup
		reports.Go(func() {
			successes(8*120, time.Second/8, func(i int) bool { return succeeds(transport, get(t, fmt.Sprint(s.url, "/reports/", i))) })
		})
		assert.Equal(t, 10, successes(10, 12*time.Second, func(i int) bool { return succeeds(transport, get(t, fmt.Sprint(s.url, "/users/", i))) }))
		reports.Wait()
		assert.Positive(t, p.Snapshot().Calls[policy.Refused], "the one that hangs is held back")
	})
}
