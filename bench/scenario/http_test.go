package scenario_test

import (
	"context"
	"math"
	"net/http"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/bench/scenario"
	"github.com/seawall-go/seawall/internal/pipenet"
	"github.com/seawall-go/seawall/seawallhttp"
)

// overHTTP makes each hop a real client and server. Its handlers know nothing of
// seawall: they pass their context on, and answer 500 if the next hop fails.
var overHTTP = scenario.Library{
	Name:  "seawall over HTTP",
	Cross: func(service scenario.Handler) scenario.Handler { return service },
	Connect: func(link scenario.Link, next scenario.Handler) scenario.Handler {
		inbound, err := seawall.New("inbound", seawall.Config{})
		if err != nil {
			panic(err)
		}
		base, stop := pipenet.Serve(seawallhttp.Middleware(inbound)(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			call, _ := strconv.Atoi(r.URL.RawQuery)
			if next(r.Context(), scenario.Call(call)) != nil {
				w.WriteHeader(http.StatusInternalServerError)
			}
		})))
		link.Cleanup(stop)

		transport := seawallhttp.NewTransport(base, scenario.NewPipeline(link))
		return func(ctx context.Context, call scenario.Call) error {
			req, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://next.test/?"+strconv.Itoa(int(call)), nil)
			if err != nil {
				return err
			}
			resp, err := seawallhttp.Check(transport.RoundTrip(req))
			if err != nil {
				return err
			}
			return resp.Body.Close()
		}
	},
}

func TestChainsMeetTheirFloorsOverHTTP(t *testing.T) {
	chains := 0
	for _, c := range scenario.Suite() {
		if len(c.Timeouts) == 1 {
			continue
		}
		chains++
		t.Run(c.Name, func(t *testing.T) {
			t.Parallel()
			results := c.Run(t, overHTTP, 1)
			for _, check := range c.Checks {
				figure := check.Of(results)
				t.Logf("%s: %s", check.Name, check.Format(figure))
				if !math.IsNaN(check.Floor) {
					assert.True(t, check.Meets(figure, check.Floor), "the floor for %s is %s", check.Name, check.Format(check.Floor))
				}
			}
		})
	}
	assert.GreaterOrEqual(t, chains, 3)
}
