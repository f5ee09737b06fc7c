package model

import (
	"container/heap"
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/seawall-go/seawall/internal/base/clock"
)

var errServer = errors.New("the server failed")

const (
	errorLatency = 10 * time.Millisecond
	cacheLatency = time.Millisecond
	never        = time.Duration(math.MaxInt64)
)

// A server decides each attempt's fate from the seed. With a queue, it is first
// come, first served and never abandons work, so an attempt's whole future is
// known when it arrives, and no worker needs a goroutine.
type server struct {
	scenario *Scenario
	seed     uint64
	start    time.Time
	cores    cores

	mu       sync.Mutex
	freeAt   workers
	attempts map[Call]uint8  // How many each call has made.
	arrivals []time.Duration // When each attempt came.
}

func newServer(s *Scenario, seed uint64) *server {
	return &server{
		scenario: s, seed: seed, cores: cores{count: s.Workers},
		freeAt: make(workers, s.Workers), attempts: make(map[Call]uint8),
	}
}

func (s *server) serve(ctx context.Context, call Call) error {
	// Goroutines that wake at one instant run in any order. A moment on the wire,
	// which differs for each attempt, gives them one order in every run.
	luck := s.luck(call, s.count(call))
	wire := 1 + time.Duration(luck.Int64N(int64(10*time.Microsecond)))
	time.Sleep(wire)

	work, latency, err := s.admit(call, luck)
	if !s.cores.run(ctx, work) || !clock.Sleep(ctx, latency) {
		err = ctx.Err()
		time.Sleep(wire)
	}
	if now := time.Since(s.start); s.scenario.at(now).Paused {
		// On waking, the attempt's timer has fired as well as its answer come.
		// Take the worse of the two.
		time.Sleep(s.scenario.faultEnd() - now + wire)
		return ctx.Err()
	}
	return err
}

func (s *server) count(call Call) (attempt uint8) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.attempts[call]++
	return s.attempts[call]
}

// admit decides how an attempt will be answered: after work on the shared cores,
// if the server has those, and then after latency.
func (s *server) admit(call Call, luck *rand.Rand) (work, latency time.Duration, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Since(s.start)
	s.arrivals = append(s.arrivals, now)
	heavy, poison, cached := s.scenario.nature(s.seed, call, now)
	fail, failLate, hang, late := luck.Float64(), luck.Float64(), luck.Float64(), luck.Float64()

	c, begin := s.scenario.at(now), now
	queues := s.scenario.Workers > 0 && !s.scenario.SharedCores
	if queues {
		begin = max(now, s.freeAt[0])
	}
	switch {
	case cached:
		return 0, cacheLatency, nil
	case fail < c.Fail, poison, c.MaxQueueWait > 0 && begin-now > c.MaxQueueWait:
		return 0, errorLatency, errServer
	case hang < c.Hang:
		return 0, never, nil
	case failLate < c.FailLate:
		err = errServer
	}

	slowdown, lateBy := s.scenario.slowness(begin)
	if heavy {
		slowdown *= c.HeavyTimes
	}
	service := Scale(s.scenario.Service, slowdown*s.scenario.Shape.draw(luck))
	if s.scenario.SharedCores {
		work = service
	} else {
		latency = begin + service - now
	}
	if queues {
		s.freeAt[0] = begin + service
		heap.Fix(&s.freeAt, 0)
	}
	if late < c.Late {
		latency = Scale(latency, max(c.LateTimes, 1)) + lateBy
	}
	if c.StallEvery > 0 {
		// The answers that a stall held back keep their order.
		if into := (now + latency) % c.StallEvery; into < c.StallFor {
			latency += c.StallFor - into + into/1000
		}
	}
	return work, latency, err
}

// nature returns what holds for all of a call's attempts.
func (s *Scenario) nature(seed uint64, call Call, now time.Duration) (heavy, poison, cached bool) {
	luck, c := luckOf(seed, call, 0), s.at(now)
	return luck.Float64() < c.Heavy, luck.Float64() < c.Poison, luck.Float64() < c.Cached
}

// luck returns the random numbers of one attempt, or of the call for attempt 0.
// They do not depend on what any other attempt did.
func (s *server) luck(call Call, attempt uint8) *rand.Rand { return luckOf(s.seed, call, attempt) }

func luckOf(seed uint64, call Call, attempt uint8) *rand.Rand {
	// PCG streams from neighbouring seeds start alike, so spread the seeds out.
	const spread = 0x9e3779b97f4a7c15
	id := (uint64(call)<<8 | uint64(attempt)) * spread
	return rand.New(rand.NewPCG(seed*spread^id>>32, id))
}

// workers is a heap, of fixed size, of the times at which each worker is free.
type workers []time.Duration

func (w workers) Len() int           { return len(w) }
func (w workers) Less(i, j int) bool { return w[i] < w[j] }
func (w workers) Swap(i, j int)      { w[i], w[j] = w[j], w[i] }
func (workers) Push(any)             { panic("the number of workers is fixed") }
func (workers) Pop() any             { panic("the number of workers is fixed") }
