package fake

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/seawall-go/seawall/internal/base/clock"
)

// A Pool is a server with some workers and a queue with no bound. It finishes work
// whose caller has left. Use it in virtual time.
type Pool struct {
	mu      sync.Mutex
	freeAt  []time.Time
	service time.Duration
}

// NewPool returns a Pool whose workers take service for each call.
func NewPool(workers int, service time.Duration) *Pool {
	return &Pool{freeAt: make([]time.Time, workers), service: service}
}

// Call is one attempt.
func (p *Pool) Call(ctx context.Context) error {
	p.mu.Lock()
	slices.SortFunc(p.freeAt, time.Time.Compare)
	takes := max(time.Until(p.freeAt[0]), 0) + p.service
	p.freeAt[0] = time.Now().Add(takes)
	p.mu.Unlock()
	return After(takes, nil)(ctx)
}

// Overload sends calls through run to a Pool that answers 100 a second, in 40 ms
// each. It returns after 20 s at half of that rate, and then goes on at twice that
// rate until stop is called.
func Overload(run func(context.Context, func(context.Context) error) error) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var callers sync.WaitGroup
	pool := NewPool(4, 40*time.Millisecond)
	call := func(gap time.Duration) bool {
		callers.Go(func() { _ = run(ctx, pool.Call) })
		return clock.Sleep(ctx, gap)
	}
	for range 1000 {
		call(20 * time.Millisecond)
	}
	callers.Go(func() {
		for going := true; going; {
			going = call(5 * time.Millisecond)
		}
	})
	return func() { cancel(); callers.Wait() }
}
