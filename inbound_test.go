package seawall_test

import (
	"context"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/bulkhead"
	"github.com/seawall-go/seawall/policy"
)

// onOneProcessor makes the tests of Go's scheduler the same on every machine.
func onOneProcessor(t *testing.T) {
	before := runtime.GOMAXPROCS(1)
	t.Cleanup(func() { runtime.GOMAXPROCS(before) })
}

// arriveTogether makes n requests wait for a processor, and returns how many were refused.
func arriveTogether(p *seawall.Pipeline, n int, handler func(), opts ...seawall.CallOption) int {
	var refused atomic.Int64
	var requests sync.WaitGroup
	arrived := make(chan struct{})
	for range n {
		requests.Go(func() {
			<-arrived
			if p.Run(context.Background(), func(context.Context) error { handler(); return nil }, opts...) != nil {
				refused.Add(1)
			}
		})
	}
	close(arrived)
	requests.Wait()
	return int(refused.Load())
}

func limitedTo(t *testing.T, n int) *seawall.Pipeline {
	p, err := seawall.New("inbound", seawall.Config{Bulkhead: &bulkhead.Config{MaxConcurrent: n}})
	require.NoError(t, err)
	return p
}

func TestBulkheadSeesRequestsThatWaitForAProcessor(t *testing.T) {
	onOneProcessor(t)
	assert.Zero(t, arriveTogether(limitedTo(t, 100), 2000, func() {}), "each ends before the next begins")
	assert.Positive(t, arriveTogether(limitedTo(t, 100), 2000, func() {}, seawall.Inbound("/")))
}

func TestSchedulerHasNoSayInVirtualTime(t *testing.T) {
	onOneProcessor(t)
	synctest.Test(t, func(t *testing.T) {
		assert.Zero(t, arriveTogether(limitedTo(t, 100), 2000, func() {}, seawall.Inbound("/")))
	})
}

func TestRequestsThatFillTheProcessorsStartALimitBeforeAnyIsAnswered(t *testing.T) {
	onOneProcessor(t)
	var limited, late atomic.Bool
	cfg := seawall.Defaults()
	cfg.Timeout = nil
	cfg.Observer = func(_ context.Context, e policy.Event) {
		if e.Kind == policy.EventWatching && !late.Load() {
			limited.Store(true)
		}
	}
	p, err := seawall.New("inbound", cfg)
	require.NoError(t, err)
	for range 2 {
		arriveTogether(p, 1, func() { time.Sleep(20 * time.Millisecond) }, seawall.Inbound("/"))
	}
	defer time.AfterFunc(time.Minute, func() { late.Store(true) }).Stop()
	refused := arriveTogether(p, 200, func() {
		for !limited.Load() && !late.Load() {
			continue
		}
	}, seawall.Inbound("/"))
	assert.True(t, limited.Load())
	assert.Zero(t, refused, "a burst waits")
}
