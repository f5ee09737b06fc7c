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

func TestRequestsThatKeepWaitingForAProcessorStartALimit(t *testing.T) {
	onOneProcessor(t)
	cfg := seawall.Defaults()
	cfg.Timeout.Attempt = cfg.Timeout.Total
	s := newSubject(t, cfg)
	compute := func(context.Context) error {
		for start := time.Now(); time.Since(start) < ms; {
			continue
		}
		return nil
	}
	var callers sync.WaitGroup
	start := time.Now()
	for range 200 {
		callers.Go(func() {
			for len(s.events.Of(policy.EventWatching)) == 0 && time.Since(start) < time.Minute {
				assert.NoError(t, s.Run(t.Context(), compute, seawall.Inbound("/")), "patient callers wait")
			}
		})
	}
	callers.Wait()
	require.NotEmpty(t, s.events.Of(policy.EventWatching))
	assert.Equal(t, "requests waited for a processor", s.events.Of(policy.EventWatching)[0].Reason)
}
