package fake

import (
	"context"
	"sync"
	"time"

	"github.com/seawall-go/seawall/internal/clock"
)

// Overload sends calls through run to a dependency that answers 100 a second, in
// 40 ms each, and queues the rest. It returns after 20 s at half of that rate, and
// then goes on at twice that rate until stop is called. Use it in virtual time.
func Overload(run func(context.Context, func(context.Context) error) error) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var callers sync.WaitGroup
	workers := make(chan struct{}, 4)
	serve := func(context.Context) error {
		select {
		case workers <- struct{}{}:
		case <-ctx.Done():
			return ctx.Err()
		}
		time.Sleep(40 * time.Millisecond)
		<-workers
		return nil
	}
	call := func(gap time.Duration) bool {
		callers.Go(func() { _ = run(ctx, serve) })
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
