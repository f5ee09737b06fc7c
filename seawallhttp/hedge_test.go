package seawallhttp_test

import (
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/hedge"
	"github.com/seawall-go/seawall/policy"
	"github.com/seawall-go/seawall/seawallhttp"
)

func hedging(cfg *seawall.Config) { cfg.Hedge = &hedge.Config{Delay: 50 * time.Millisecond} }

func TestHedgeAnswersForAHungAttemptWithTheWholeBody(t *testing.T) {
	onEachProtocol(t, func(t *testing.T, on protocol) {
		s, p := on.serve(t, inTurn(hanging, echoing)), patient(t, hedging)
		transport := s.through(p)
		transport.Hedge = true
		_, echo := fetch(t, transport, seawallhttp.Idempotent(post(t, s.url)))
		assert.Equal(t, "payment", echo)
		eventually(t, func() bool { return inFlight(p) == 0 })
		assert.Equal(t, 1, attempts(p, policy.Canceled))
	})
}

func TestOnlyReadsAreHedgedAndOnlyWhenAsked(t *testing.T) {
	for name, c := range map[string]struct {
		method, header string
		body           io.Reader
		asked          bool
		sent           int
	}{
		"read":       {"GET", "Accept", nil, true, 2},
		"not asked":  {"GET", "Accept", nil, false, 1},
		"upgrade":    {"GET", "Upgrade", nil, true, 1},
		"one body":   {"GET", "Accept", oneShotOf("query"), true, 1},
		"delete":     {"DELETE", "Accept", nil, true, 1},
		"keyed post": {"POST", "Idempotency-Key", strings.NewReader("payment"), true, 1},
	} {
		synctest.Test(t, func(t *testing.T) {
			s := inMemory(t, func(http.ResponseWriter, *http.Request) { time.Sleep(time.Second) })
			transport := s.through(patient(t, hedging))
			transport.Hedge = c.asked
			req := request(t.Context(), c.method, s.url, c.body)
			req.Header.Set(c.header, "value")
			fetch(t, transport, req)
			time.Sleep(time.Second)
			assert.EqualValues(t, c.sent, s.hits.Load(), name)
		})
	}
}

func TestLosersResponseIsClosedAndLeavesTheRequestAlone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		bodies := make(chan *oneShot, 2)
		p := patient(t, hedging)
		transport := seawallhttp.NewTransport(stub(func(*http.Request) (*http.Response, error) {
			time.Sleep(time.Second)
			body := oneShotOf("answer")
			bodies <- body
			return &http.Response{StatusCode: http.StatusOK, Body: body}, nil
		}), p)
		transport.Hedge = true
		req := get(t, "http://stub.test")
		fetch(t, transport, req)
		req.Header.Set("Reused", "yes") // The race detector watches this.
		time.Sleep(time.Second)
		assert.EqualValues(t, 1, (<-bodies).closes.Load())
		assert.EqualValues(t, 1, (<-bodies).closes.Load())
		assert.Zero(t, inFlight(p))
	})
}
