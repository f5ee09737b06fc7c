package seawallhttp_test

import (
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/breaker"
	"github.com/seawall-go/seawall/internal/base/clock"
	"github.com/seawall-go/seawall/policy"
	"github.com/seawall-go/seawall/seawallhttp"
	"github.com/seawall-go/seawall/timeout"
)

const pageTakes = 20 * time.Millisecond

func taking(d time.Duration) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if clock.Sleep(r.Context(), d) {
			w.WriteHeader(http.StatusOK)
		}
	}
}

// A neighbour is some clients that each call one route again at once.
type neighbour struct {
	clients int
	route   http.HandlerFunc
	timeout string        // For the header.
	hangUp  time.Duration // Zero is never.
	body    func() io.Reader
}

func (n neighbour) call(p *seawall.Pipeline) {
	defer func() { _ = recover() }() // As net/http does.
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	if n.hangUp > 0 {
		defer time.AfterFunc(n.hangUp, cancel).Stop()
	}
	var body io.Reader
	if n.body != nil {
		body = n.body()
	}
	r := httptest.NewRequestWithContext(ctx, http.MethodPost, "/neighbour", body)
	r.Header.Set(seawallhttp.TimeoutHeader, n.timeout)
	behind(p, n.route)(httptest.NewRecorder(), r)
}

// harmed counts the visitors who get anything but their page, in its usual time,
// in a minute beside n. They come at random, twice a second, from the given time on.
func (n neighbour) harmed(p *seawall.Pipeline, page http.HandlerFunc, from time.Duration) int {
	var harmed atomic.Int64
	var running sync.WaitGroup
	start := time.Now()
	open := func() bool { return time.Since(start) < time.Minute }
	for i := range n.clients {
		running.Go(func() {
			for time.Sleep(5*time.Second + time.Duration(i)*7*time.Millisecond); open(); time.Sleep(5 * time.Millisecond) {
				n.call(p)
			}
		})
	}
	luck := rand.New(rand.NewPCG(1, 2))
	for time.Sleep(from + 1); open(); time.Sleep(1 + time.Duration(luck.ExpFloat64()*float64(500*time.Millisecond))) {
		running.Go(func() {
			if began := time.Now(); visit(behind(p, page)).Code != http.StatusOK || time.Since(began) > pageTakes {
				harmed.Add(1)
			}
		})
	}
	running.Wait()
	return int(harmed.Load())
}

// withEarlyAndLateVisitors runs test on a server that knows its visitors, and on one that has seen only the neighbour.
func withEarlyAndLateVisitors(t *testing.T, name string, test func(t *testing.T, from time.Duration)) {
	for _, from := range []time.Duration{0, 20 * time.Second} {
		t.Run(fmt.Sprint(name, ", visitors from ", from), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { test(t, from) })
		})
	}
}

func TestOneCallerCannotHarmAServersVisitors(t *testing.T) {
	upload := func() io.Reader { return io.LimitReader(trickle{}, 93) } // 28 s.
	for name, n := range map[string]neighbour{
		"a route that fails":     {clients: 1, route: answering(500)},
		"a route that panics":    {clients: 1, route: func(http.ResponseWriter, *http.Request) { panic("bug") }},
		"long polls":             {clients: 6, route: taking(25 * time.Second)},
		"a slow route":           {clients: 50, route: taking(9 * time.Second)},
		"slow uploads":           {clients: 6, route: readingThen(taking(time.Millisecond)), body: upload},
		"uploads that then fail": {clients: 6, route: readingThen(answering(500)), body: upload},
		"streams":                {clients: 50, route: func(w http.ResponseWriter, _ *http.Request) { flush(w, "x"); time.Sleep(time.Minute) }},
		"short timeouts":         {clients: 20, route: taking(6 * time.Second), timeout: "400"},
		"early hang-ups":         {clients: 20, route: taking(6 * time.Second), hangUp: 400 * time.Millisecond},
		"hang-ups, unheeded":     {clients: 20, route: func(http.ResponseWriter, *http.Request) { time.Sleep(6 * time.Second) }, hangUp: 400 * time.Millisecond},
	} {
		withEarlyAndLateVisitors(t, name, func(t *testing.T, from time.Duration) {
			assert.Zero(t, n.harmed(pipelineOf(t, seawall.Defaults()), taking(pageTakes), from))
		})
	}
}

func TestCallerInAHurryCannotHarmTheHandlersDependency(t *testing.T) {
	for name, n := range map[string]neighbour{
		"a timeout of 30 ms":  {clients: 1, timeout: "30"},
		"timeouts of 150 ms":  {clients: 20, timeout: "150"},
		"a hang-up at 150 ms": {clients: 20, hangUp: 150 * time.Millisecond},
	} {
		for _, share := range []float64{0, 0.8} {
			withEarlyAndLateVisitors(t, fmt.Sprint(name, ", share ", share), func(t *testing.T, from time.Duration) {
				cfg := seawall.Defaults()
				cfg.Timeout.Share = share
				backend := pipelineOf(t, cfg)
				n.route = calling(backend, 200*time.Millisecond)
				assert.Zero(t, n.harmed(pipelineOf(t, seawall.Defaults()), calling(backend, pageTakes), from))
				assert.Zero(t, backend.Snapshot().Breaker.Trips)
			})
		}
	}
}

// calling is a handler whose dependency takes d.
func calling(dependency *seawall.Pipeline, d time.Duration) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if dependency.Run(r.Context(), func(ctx context.Context) error { clock.Sleep(ctx, d); return ctx.Err() }) != nil {
			w.WriteHeader(http.StatusBadGateway)
		}
	}
}

func TestDeadlineCountsAgainstADependencyUnlessItsCallerIsInAHurry(t *testing.T) {
	for name, c := range map[string]struct {
		inbound, handler time.Duration
		header           string
		want             breaker.State
	}{
		"a hurried caller's": {time.Hour, time.Hour, "400", breaker.Closed},
		"a patient caller's": {time.Hour, time.Hour, "1000", breaker.Open},
		"the Pipeline's":     {time.Second, time.Hour, "2000", breaker.Open},
		"the handler's":      {time.Hour, time.Second, "2000", breaker.Open},
	} {
		synctest.Test(t, func(t *testing.T) {
			backend := patient(t, opensAfter(1))
			inbound := pipelineOf(t, seawall.Config{Timeout: &timeout.Config{Total: c.inbound}})
			visit(behind(inbound, calling(backend, pageTakes)))
			visit(behind(inbound, func(w http.ResponseWriter, r *http.Request) {
				ctx, cancel := context.WithTimeout(r.Context(), c.handler)
				defer cancel()
				calling(backend, time.Minute)(w, r.WithContext(ctx))
			}), seawallhttp.TimeoutHeader, c.header)
			assert.Equal(t, 1, attempts(backend, policy.Expired), name)
			assert.Equal(t, c.want, backend.Breaker().State(), name)
		})
	}
}

func TestServersBreakerOpensOnlyOnThresholdsThatAreSet(t *testing.T) {
	for want, cfgs := range map[int][]breaker.Config{
		500: {{}, {OpenFor: time.Hour}},
		503: {{ConsecutiveFailures: 5}, {FailureRate: 0.5}},
	} {
		for _, cfg := range cfgs {
			synctest.Test(t, func(t *testing.T) {
				handler := behind(pipelineOf(t, seawall.Config{Breaker: &cfg}), answering(500))
				for range 50 {
					visit(handler)
				}
				assert.Equal(t, want, visit(handler).Code, cfg)
			})
		}
	}
}
