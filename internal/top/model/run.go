package model

import (
	"context"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/internal/base/clock"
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
	server := newServer(&s, seed)
	r := &run{scenario: &s, seed: seed}
	r.clients = r.connect(lib, server.serve)

	r.start = time.Now()
	server.start = r.start
	var calls []userCall
	if s.Loops > 0 {
		calls = r.loop()
	} else {
		calls = r.arrive()
	}
	time.Sleep(time.Millisecond) // A hedge that lost may still be on the wire.
	for _, cleanup := range slices.Backward(r.cleanups) {
		cleanup()
	}
	server.mu.Lock()
	defer server.mu.Unlock()
	return measure(&s, calls, server.arrivals)
}

type run struct {
	scenario *Scenario
	seed     uint64
	clients  []Handler
	start    time.Time
	running  sync.WaitGroup
	cleanups []func()
}

type userCall struct {
	start, end                   time.Duration
	instance                     int
	critical, poison, cached, ok bool
}

func (r *run) call(id Call, call *userCall) {
	ctx := context.Background()
	if call.critical {
		ctx = policy.WithPriority(ctx, policy.Critical)
	}
	if r.scenario.Deadline > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, r.scenario.Deadline)
		defer cancel()
	}
	call.ok = r.clients[call.instance](ctx, id) == nil
	_, call.poison, call.cached = r.scenario.nature(r.seed, id, call.start)
	call.end = time.Since(r.start)
}

// arrive makes each call at its time, whatever has become of earlier ones.
func (r *run) arrive() []userCall {
	calls := plan(r.scenario, r.seed)
	for i := range calls {
		clock.Sleep(context.Background(), calls[i].start-time.Since(r.start))
		r.running.Go(func() { r.call(Call(i), &calls[i]) })
	}
	r.running.Wait()
	return calls
}

// loop runs callers that each make their next call as soon as the last returns.
func (r *run) loop() []userCall {
	s := r.scenario
	calls := make([][]userCall, s.Loops)
	for caller := range calls {
		r.running.Go(func() {
			for id := Call(caller); ; id += Call(s.Loops) {
				// A caller's own work takes a moment, or refusals would stop the clock.
				time.Sleep(Scale(time.Millisecond, 0.5+luckOf(^r.seed, id, 0).Float64()/2))
				call := userCall{start: time.Since(r.start), instance: caller % s.Instances}
				if call.start >= s.end() {
					return
				}
				r.call(id, &call)
				calls[caller] = append(calls[caller], call)
			}
		})
	}
	r.running.Wait()
	return slices.Concat(calls...)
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
	seeds := rand.New(rand.NewPCG(r.seed, 1))
	link := func(timeout time.Duration) Link {
		return Link{
			Seed:    seeds.Uint64(),
			Timeout: timeout,
			Hedged:  r.scenario.Hedged,
			Cleanup: func(f func()) { r.cleanups = append(r.cleanups, f) },
		}
	}
	cross := lib.Cross
	if cross == nil {
		cross = r.crossModel
	}
	if r.scenario.Defended {
		next = defended(NewPipeline(seawall.Defaults(), r.seed), next)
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
