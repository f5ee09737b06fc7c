// Package replicas plays faults of some of a dependency's instances, in virtual
// time, against a replica.Set, round robin and a model of Envoy.
//
// The seed fixes when each call arrives and what each of its attempts will meet,
// so every balancer faces the same luck.
package replicas

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/seawall-go/seawall/internal/base/clock"
)

// A Scenario is a warm-up, then a minute of a fault, then the time to heal.
type Scenario struct {
	Members, Instances int
	// Rate is the calls a second, in all. They arrive at random, whatever becomes of earlier ones.
	Rate float64
	// Timeout limits each attempt, and Deadline, if set, each call.
	Timeout, Deadline time.Duration
	// Service is the mean time of an answer: half fixed and half exponential, or
	// lognormal if Sigma is set.
	Service time.Duration
	Sigma   float64
	// Workers, if set, is how many calls a member works on at once. The rest wait
	// in a queue, and are served even after their caller has left.
	Workers int
	Hedged  bool
	// Cold leaves out the warm-up, and Heals adds the time after the fault.
	Cold, Heals bool
	// Poison, if set, gives the rate of further calls whose every attempt fails, as
	// a multiple of Rate. They count in no figure but Load.
	Poison func(since time.Duration) float64
	// Fault says how a member behaves at a time since the fault began.
	Fault func(member int, since time.Duration) Health
}

// Health is how a member behaves. Shares run from 0 to 1, and the zero value is health.
type Health struct {
	// Fail is the share of attempts that fail at once, and Hang the share with no answer.
	Fail, Hang float64
	// Heavy is the share of calls that take 100 times as long, on any member.
	Heavy float64
	// Times multiplies the time of an answer.
	Times float64
}

const (
	warmup, faultTime = 20 * time.Second, time.Minute
	// The shares after a fault are measured from healTime to twice that.
	healTime     = 30 * time.Second
	errorLatency = 2 * time.Millisecond
)

// A Result is about the calls that started during the fault.
type Result struct {
	// Success is a percentage, and Load the attempts for each call.
	Success, Load float64
	// Mean, P50 and P99 are the latency of the calls that succeeded, in milliseconds.
	Mean, P50, P99 float64
	// Least and Most are the attempts of the idlest and the busiest member, as a
	// multiple of an equal share.
	Least, Most float64
	// Healed is Least, from 30 to 60 s after the fault.
	Healed float64
	// Alarms counts the instances whose own breaker opened, or whose bulkhead had a limit.
	Alarms float64
}

type call struct {
	start, took time.Duration
	instance    int
	poison, ok  bool
}

// Run plays s against b.
func Run(t *testing.T, s Scenario, b Balancer, seed uint64) (r Result) {
	t.Helper()
	synctest.Test(t, func(*testing.T) { r = simulate(&s, b, seed) })
	return r
}

func simulate(s *Scenario, b Balancer, seed uint64) Result {
	luck, from, until := rand.New(rand.NewPCG(seed, 0)), -warmup, faultTime
	if s.Cold {
		from = 0
	}
	if s.Heals {
		until += 2 * healTime
	}
	servers := newServers(s, seed, time.Now().Add(-from))
	clients := make([]Client, s.Instances)
	for i := range clients {
		clients[i] = b.Connect(s, luck.Uint64(), servers.serve)
	}
	var calls []*call
	var running sync.WaitGroup
	alarmed := make(map[int]bool)
	for at, poison := from, 0.0; at < until; at += time.Duration(luck.ExpFloat64() / s.Rate / (1 + poison) * float64(time.Second)) {
		clock.Sleep(context.Background(), at-servers.now())
		id, c := len(calls), &call{start: at, instance: luck.IntN(s.Instances)}
		if s.Poison != nil && at >= 0 {
			poison = s.Poison(at)
		}
		if c.poison = luck.Float64()*(1+poison) > 1; c.poison {
			id = -id
		}
		if calls = append(calls, c); id%32 == 0 && clients[c.instance].IsAlarmed != nil && clients[c.instance].IsAlarmed() {
			alarmed[c.instance] = true
		}
		running.Go(func() {
			ctx := context.Background()
			if s.Deadline > 0 {
				var cancel context.CancelFunc
				ctx, cancel = context.WithTimeout(ctx, s.Deadline)
				defer cancel()
			}
			c.ok = clients[c.instance].Call(ctx, id) == nil
			c.took = servers.now() - c.start
		})
	}
	running.Wait()
	time.Sleep(time.Millisecond) // A hedge that lost may still be on the wire.
	r := measure(calls, servers)
	r.Alarms = float64(len(alarmed))
	return r
}

func measure(calls []*call, servers *servers) (r Result) {
	var made float64
	var took []float64
	for _, c := range calls {
		if c.start >= 0 && c.start < faultTime && !c.poison {
			if made++; c.ok {
				took = append(took, c.took.Seconds()*1000)
			}
		}
	}
	if slices.Sort(took); len(took) > 0 {
		r.Mean, r.P50, r.P99 = sum(took)/float64(len(took)), took[len(took)/2], took[len(took)*99/100]
	}
	servers.mu.Lock()
	defer servers.mu.Unlock()
	members, during := float64(len(servers.during)), sum(servers.during)
	r.Success, r.Load = 100*float64(len(took))/made, during/made
	r.Least, r.Most = slices.Min(servers.during)*members/during, slices.Max(servers.during)*members/during
	r.Healed = slices.Min(servers.after) * members / sum(servers.after)
	return r
}

func sum(values []float64) (total float64) {
	for _, value := range values {
		total += value
	}
	return total
}

type servers struct {
	*Scenario
	seed       uint64
	faultStart time.Time

	mu            sync.Mutex
	freeAt        [][]time.Duration // For each member's workers.
	attempts      map[int]uint64    // How many each call has made.
	during, after []float64         // Attempts, for each member.
}

func newServers(s *Scenario, seed uint64, faultStart time.Time) *servers {
	all := &servers{
		Scenario: s, seed: seed, faultStart: faultStart, attempts: make(map[int]uint64),
		during: make([]float64, s.Members), after: make([]float64, s.Members),
	}
	for range s.Members {
		all.freeAt = append(all.freeAt, slices.Repeat([]time.Duration{-warmup}, s.Workers))
	}
	return all
}

func (s *servers) now() time.Duration { return time.Since(s.faultStart) }

var errMember = errors.New("the member failed")

func (s *servers) serve(ctx context.Context, member, call int) error {
	latency, err := s.admit(member, call)
	if !clock.Sleep(ctx, latency) {
		return ctx.Err()
	}
	return err
}

// admit decides how an attempt will be answered. A poison call has a negative number.
func (s *servers) admit(member, call int) (time.Duration, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	now, health := s.now(), Health{}
	if now >= 0 && now < faultTime {
		s.during[member]++
		if s.Fault != nil {
			health = s.Fault(member, now)
		}
	} else if now >= faultTime+healTime {
		s.after[member]++
	}
	s.attempts[call]++
	luck, ofCall := s.luck(call, s.attempts[call]), s.luck(call, 0)
	switch {
	case luck.Float64() < health.Fail, call < 0:
		return errorLatency + time.Duration(luck.IntN(1000)), errMember
	case luck.Float64() < health.Hang:
		return clock.Forever, nil
	}
	factor := (1 + luck.ExpFloat64()) / 2
	if s.Sigma > 0 {
		factor = math.Exp(s.Sigma * (luck.NormFloat64() - s.Sigma/2))
	}
	if ofCall.Float64() < health.Heavy {
		factor *= 100
	}
	if health.Times > 0 {
		factor *= health.Times
	}
	service := time.Duration(factor * float64(s.Service))
	if s.Workers == 0 {
		return service, nil
	}
	workers := s.freeAt[member]
	next := &workers[slices.Index(workers, slices.Min(workers))]
	*next = max(*next, now) + service
	return *next - now, nil
}

// luck returns the random numbers of one attempt, or of the call for attempt 0.
func (s *servers) luck(call int, attempt uint64) *rand.Rand {
	const spread = 0x9e3779b97f4a7c15
	id := (uint64(call)<<8 | attempt) * spread
	return rand.New(rand.NewPCG(s.seed*spread^id>>32, id))
}
