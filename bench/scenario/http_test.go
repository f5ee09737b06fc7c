package scenario_test

import (
	"context"
	"net"
	"net/http"
	"net/http/httptest"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/bench/scenario"
	"github.com/seawall-go/seawall/internal/fake/pipenet"
	"github.com/seawall-go/seawall/seawallhttp"
)

// overHTTP makes each hop a real client and server. Its handlers know nothing of
// seawall: they pass their context on, and answer 500 if the next hop fails.
func overHTTP(serve func(http.Handler) (base *http.Transport, stop func())) scenario.Library {
	connect := func(link scenario.Link, next scenario.Handler) scenario.Handler {
		inbound, err := seawall.New("inbound", seawall.Config{})
		if err != nil {
			panic(err)
		}
		base, stop := serve(seawallhttp.Middleware(inbound)(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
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
	}
	return scenario.Library{
		Name:    "seawall over HTTP",
		Connect: connect,
		Cross:   func(service scenario.Handler) scenario.Handler { return service },
	}
}

// serveLoopback is pipenet.Serve over a real socket.
func serveLoopback(handler http.Handler) (*http.Transport, func()) {
	server := httptest.NewServer(handler)
	dial := func(ctx context.Context, network, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, network, server.Listener.Addr().String())
	}
	return &http.Transport{DialContext: dial, MaxIdleConnsPerHost: 100}, server.Close
}

func TestBrownoutOverLoopbackAgreesWithItsSimulation(t *testing.T) {
	skipIfSlow(t)
	s := named(t, "Brownout, 20 instances").Scenario
	s.Warmup, s.Aftermath = 5*time.Second, 10*time.Second // This one takes real time.
	simulated := scenario.Run(t, s, scenario.Seawall, *firstSeed)

	plain := scenario.Run(t, s, scenario.Plain, *firstSeed)
	overLoopback := scenario.Play(s, overHTTP(serveLoopback), *firstSeed)

	// The real clock has luck of its own, so the two agree only roughly.
	t.Logf("goodput is %.1f%% simulated and %.1f%% over loopback", simulated.Goodput, overLoopback.Goodput)
	assert.InDelta(t, simulated.Goodput, overLoopback.Goodput, 20)
	assert.Greater(t, overLoopback.Goodput, 2*plain.Goodput)
}

func TestChainsMeetTheirFloorsOverHTTP(t *testing.T) {
	skipIfSlow(t)
	chains := 0
	for _, c := range scenario.Suite() {
		if len(c.Timeouts) == 1 {
			continue
		}
		chains++
		t.Run(c.Name, func(t *testing.T) {
			t.Parallel()
			checkFloors(t, c, c.Run(t, overHTTP(pipenet.Serve), *firstSeed))
		})
	}
	assert.GreaterOrEqual(t, chains, 3)
}
