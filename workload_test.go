package seawall_test

import (
	"context"
	"iter"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/seawall-go/seawall/internal/fake"
)

// A workerPool is a server that serves so many calls at once, and queues the rest.
type workerPool struct {
	workers  chan struct{}
	takes    func(*rand.Rand) time.Duration
	rejects  error   // If set, it has no queue, and returns this when full.
	failRate float64 // The share of attempts that fail at once, at random.

	down                     atomic.Bool
	attempts, served, inside atomic.Int64
	busy                     atomic.Int64 // Nanoseconds of useful work.

	mu     sync.Mutex
	random *rand.Rand
	peak   int64 // Of inside.
}

func newWorkerPool(workers int, takes func(*rand.Rand) time.Duration) *workerPool {
	return &workerPool{workers: make(chan struct{}, workers), takes: takes, random: rand.New(rand.NewPCG(uint64(workers), 1))}
}

func always(d time.Duration) func(*rand.Rand) time.Duration {
	return func(*rand.Rand) time.Duration { return d }
}

func exponential(mean time.Duration) func(*rand.Rand) time.Duration {
	return func(r *rand.Rand) time.Duration { return 1 + time.Duration(r.ExpFloat64()*float64(mean)) }
}

func (s *workerPool) call(ctx context.Context) error {
	s.attempts.Add(1)
	s.mu.Lock()
	s.peak = max(s.peak, s.inside.Add(1))
	takes, fails := s.takes(s.random), s.random.Float64() < s.failRate
	s.mu.Unlock()
	defer s.inside.Add(-1)

	if s.down.Load() || fails {
		return fake.Deaf(ms, fake.ErrDown)(ctx)
	}
	select {
	case s.workers <- struct{}{}:
	default:
		if s.rejects != nil {
			return fake.Deaf(ms, s.rejects)(ctx)
		}
		select {
		case s.workers <- struct{}{}:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	defer func() { <-s.workers }()
	if err := fake.After(takes, nil)(ctx); err != nil {
		return err
	}
	s.served.Add(1)
	s.busy.Add(int64(takes))
	return nil
}

func (s *workerPool) item(ctx context.Context, _ int) error { return s.call(ctx) }

// use returns the share of the server's capacity that did useful work since start.
func (s *workerPool) use(start time.Time) float64 {
	return float64(s.busy.Load()) / float64(cap(s.workers)) / float64(time.Since(start))
}

func (s *workerPool) outage(d time.Duration) (attempts int64) {
	s.down.Store(true)
	before := s.attempts.Load()
	time.Sleep(d)
	defer s.down.Store(false)
	return s.attempts.Load() - before
}

func numbers(n int) iter.Seq[int] {
	return func(yield func(int) bool) {
		for i := 0; i < n && yield(i); {
			i++
		}
	}
}

// workOff has so many workers share jobs. wait returns how many jobs failed.
func workOff(workers, jobs int, do func(job int) error) (wait func() (lost int)) {
	var next, lost atomic.Int64
	var wg sync.WaitGroup
	for range workers {
		wg.Go(func() {
			for job := int(next.Add(1)); job <= jobs; job = int(next.Add(1)) {
				if do(job) != nil {
					lost.Add(1)
				}
			}
		})
	}
	return func() int {
		wg.Wait()
		return int(lost.Load())
	}
}
