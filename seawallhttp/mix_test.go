package seawallhttp_test

import (
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/hedge"
	"github.com/seawall-go/seawall/seawallhttp"
)

// Its timeouts are short enough to race everything else. Nothing asserted depends on who wins.
func TestNoMixOfFaultsRepeatsAWriteOrLosesAPermit(t *testing.T) {
	const callers, each = 8, 25
	faults := []http.HandlerFunc{
		answering(500), answering(503, seawallhttp.ShedHeader, "1"), resetting, hanging,
		func(w http.ResponseWriter, r *http.Request) { flush(w, ""); hanging(w, r) },
		func(w http.ResponseWriter, r *http.Request) { flush(w, ""); resetting(w, r) },
	}
	onEachProtocol(t, func(t *testing.T, on protocol) {
		var handled [callers * each]atomic.Int64
		var turn atomic.Int64
		inbound := patient(t)
		s := on.serve(t, behind(inbound, func(w http.ResponseWriter, r *http.Request) {
			id, _ := strconv.Atoi(r.URL.RawQuery)
			handled[id].Add(1)
			body, err := io.ReadAll(r.Body)
			if fault := int(turn.Add(1)) % 11; fault < len(faults) {
				faults[fault](w, r)
			} else if err == nil {
				w.Header().Set("Echo", string(body))
			}
		}))
		p := patient(t, attemptsOf(100*time.Millisecond), func(cfg *seawall.Config) { cfg.Hedge = &hedge.Config{Delay: 5 * time.Millisecond} })
		transport := s.through(p)
		transport.Hedge, transport.StallTimeout = true, 20*time.Millisecond

		call := func(id int, random *rand.Rand) (settled func() bool) {
			ctx, cancel := context.WithTimeout(t.Context(), time.Duration(random.IntN(300))*time.Millisecond)
			defer cancel()
			text, isWrite := strconv.Itoa(id), random.IntN(2) == 0
			req, upload := request(ctx, "POST", s.url+"?"+text, strings.NewReader(text)), oneShotOf(text)
			if req.Body = upload; random.IntN(4) == 0 {
				req.GetBody = nil
			}
			if !isWrite {
				req = seawallhttp.Idempotent(req)
			}
			resp, err := transport.RoundTrip(req)
			if err == nil {
				assert.Contains(t, []string{"", text}, resp.Header.Get("Echo"))
				if random.IntN(3) > 0 { // The rest are abandoned with their context.
					_, _ = io.Copy(io.Discard, resp.Body)
					resp.Body.Close()
				}
			}
			failed, _ := errors.AsType[*seawall.Error](err)
			return func() bool {
				if isWrite {
					assert.LessOrEqual(t, handled[id].Load(), int64(1))
					assert.False(t, failed != nil && !failed.MaybeSent && handled[id].Load() > 0)
				}
				return upload.closes.Load() > 0
			}
		}
		var settled [callers * each]func() bool
		var all sync.WaitGroup
		for caller := range callers {
			all.Go(func() {
				random := rand.New(rand.NewPCG(1, uint64(caller)))
				for id := caller * each; id < (caller+1)*each; id++ {
					settled[id] = call(id, random)
				}
			})
		}
		all.Wait()
		eventually(t, func() bool { return inFlight(p)+inFlight(inbound) == 0 })
		for _, isSettled := range settled {
			eventually(t, isSettled)
		}
		assert.Positive(t, turn.Load())
	})
}
