package scenario

import (
	"container/heap"
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"sync"
	"time"
)

var errServer = errors.New("the server failed")

const (
	errorLatency = 10 * time.Millisecond
	never        = time.Duration(math.MaxInt64)
)

// A server is a first-come, first-served queue. It never abandons work, so an
// attempt's whole future is known when it arrives, and no worker needs a goroutine.
type server struct {
	scenario *Scenario
	seed     uint64
	start    time.Time

	mu       sync.Mutex
	freeAt   workers
	attempts []uint8         // How many each call has made.
	arrivals []time.Duration // When each attempt came.
}

func (s *server) serve(ctx context.Context, call Call) error {
	latency, err := s.admit(call)
	timer := time.NewTimer(max(latency, 1))
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-ctx.Done():
		err = ctx.Err()
	}
	if now := time.Since(s.start); s.scenario.at(now).Paused {
		// On waking, the attempt's timer has fired as well as its answer come.
		// Take the worse of the two.
		time.Sleep(s.scenario.faultEnd() - now)
		return ctx.Err()
	}
	return err
}

// admit decides when and how an attempt will be answered.
func (s *server) admit(call Call) (time.Duration, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Since(s.start)
	s.arrivals = append(s.arrivals, now)
	s.attempts[call]++
	kind := s.luck(call, 0).Float64()
	luck := s.luck(call, s.attempts[call])
	fail, failLate, hang, late := luck.Float64(), luck.Float64(), luck.Float64(), luck.Float64()

	c := s.scenario.at(now)
	begin := max(now, s.freeAt[0])
	switch {
	case fail < c.Fail, c.MaxQueueWait > 0 && begin-now > c.MaxQueueWait:
		return errorLatency, errServer
	case hang < c.Hang:
		return never, nil
	}

	work := float64(s.scenario.Service) / 2 * (1 + luck.ExpFloat64()) * max(s.scenario.at(begin).Slowdown, 1)
	if kind < c.Heavy {
		work *= c.HeavyTimes
	}
	s.freeAt[0] = begin + time.Duration(work)
	latency := s.freeAt[0] - now
	heap.Fix(&s.freeAt, 0)

	if late < c.Late {
		latency = time.Duration(float64(latency)*max(c.LateTimes, 1)) + c.LateBy
	}
	if failLate < c.FailLate {
		return latency, errServer
	}
	return latency, nil
}

// luck returns the random numbers of one attempt, or of the call for attempt 0.
// They do not depend on what any other attempt did.
func (s *server) luck(call Call, attempt uint8) *rand.Rand {
	// PCG streams from neighbouring seeds start alike, so spread the seeds out.
	const spread = 0x9e3779b97f4a7c15
	id := (uint64(call)<<8 | uint64(attempt)) * spread
	return rand.New(rand.NewPCG(s.seed*spread^id>>32, id))
}

// workers is a heap, of fixed size, of the times at which each worker is free.
type workers []time.Duration

func (w workers) Len() int           { return len(w) }
func (w workers) Less(i, j int) bool { return w[i] < w[j] }
func (w workers) Swap(i, j int)      { w[i], w[j] = w[j], w[i] }
func (workers) Push(any)             { panic("the number of workers is fixed") }
func (workers) Pop() any             { panic("the number of workers is fixed") }
