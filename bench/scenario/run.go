package scenario

import (
	"context"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/seawall-go/seawall/policy"
)

// Run plays s against lib in virtual time.
func Run(t *testing.T, s Scenario, lib Library, seed uint64) (result Result) {
	t.Helper()
	synctest.Test(t, func(*testing.T) { result = Play(s, lib, seed) })
	return result
}

// Play is [Run] on the caller's clock, for a Library that uses real sockets.
func Play(s Scenario, lib Library, seed uint64) Result {
	r := &run{scenario: &s, calls: plan(&s, seed)}
	server := &server{
		scenario: &s,
		seed:     seed,
		freeAt:   make(workers, s.Workers),
		attempts: make([]uint8, len(r.calls)),
	}
	clients := r.connect(lib, server.serve)

	server.start = time.Now()
	critical := policy.WithPriority(context.Background(), policy.Critical)
	for i := range r.calls {
		call := &r.calls[i]
		time.Sleep(call.start - time.Since(server.start))
		r.running.Go(func() {
			ctx := context.Background()
			if call.critical {
				ctx = critical
			}
			call.ok = clients[call.instance](ctx, Call(i)) == nil
			call.end = time.Since(server.start)
		})
	}
	r.running.Wait()
	for _, cleanup := range slices.Backward(r.cleanups) {
		cleanup()
	}
	server.mu.Lock()
	defer server.mu.Unlock()
	return measure(&s, r.calls, server.arrivals)
}

type run struct {
	scenario *Scenario
	calls    []userCall
	running  sync.WaitGroup
	cleanups []func()
}

type userCall struct {
	start, end   time.Duration
	instance     int
	critical, ok bool
}

// plan draws every call's arrival: a Poisson process, spread over the instances.
func plan(s *Scenario, seed uint64) (calls []userCall) {
	luck := rand.New(rand.NewPCG(seed, 0))
	var from time.Duration
	for _, until := range []time.Duration{s.Warmup, s.faultEnd(), s.end()} {
		c := s.at(from)
		for at := from; !c.Paused; {
			at += time.Duration(luck.ExpFloat64() / c.Rate * float64(time.Second))
			if at >= until {
				break
			}
			calls = append(calls, userCall{
				start:    at,
				instance: luck.IntN(s.Instances),
				critical: luck.Float64() < s.Critical,
			})
		}
		from = until
	}
	return calls
}

// connect builds the chain from the server outwards, and returns the clients.
// Each service in between is one instance.
func (r *run) connect(lib Library, next Handler) []Handler {
	link := func(timeout time.Duration) Link {
		return Link{
			Timeout: timeout,
			Hedged:  r.scenario.Hedged,
			Cleanup: func(f func()) { r.cleanups = append(r.cleanups, f) },
		}
	}
	cross := lib.Cross
	if cross == nil {
		cross = r.crossModel
	}
	for _, timeout := range slices.Backward(r.scenario.Timeouts[1:]) {
		next = cross(lib.Connect(link(timeout), next))
	}
	clients := make([]Handler, r.scenario.Instances)
	for i := range clients {
		clients[i] = lib.Connect(link(r.scenario.Timeouts[0]), next)
	}
	return clients
}
