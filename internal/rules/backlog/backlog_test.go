package backlog_test

import (
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seawall-go/seawall/internal/base/clock"
	"github.com/seawall-go/seawall/internal/rules/backlog"
)

// crowd keeps n goroutines waiting for the one processor, until stop.
func crowd(t *testing.T, n int) (stop func()) {
	before := runtime.GOMAXPROCS(1)
	t.Cleanup(func() { runtime.GOMAXPROCS(before) })
	var stopped atomic.Bool
	var all sync.WaitGroup
	for range n {
		all.Go(func() {
			for !stopped.Load() {
				runtime.Gosched()
			}
		})
	}
	return func() { stopped.Store(true); all.Wait() }
}

const second = clock.Instant(time.Second)

func TestABacklogIsFoundAndLastsUntilItGoes(t *testing.T) {
	var m backlog.Meter
	stop := crowd(t, 200)
	first := m.Look(second)
	require.NotNil(t, first)
	assert.InDelta(t, 200, first.Waiting, 10)
	assert.False(t, first.HasLasted)
	assert.True(t, m.Look(2*second).HasLasted)
	stop()
	assert.Nil(t, m.Look(3*second))
}

func TestAFewWaitingGoroutinesAreNoBacklog(t *testing.T) {
	defer crowd(t, 3)()
	assert.Nil(t, new(backlog.Meter).Look(second))
}

func TestOtherWorkIsNoBacklogUntilItHasGone(t *testing.T) {
	var m backlog.Meter
	stop := crowd(t, 200)
	m.Look(second)
	m.Accept()
	assert.Nil(t, m.Look(2*second))
	stop()
	m.Look(3 * second)
	defer crowd(t, 100)()
	assert.NotNil(t, m.Look(4*second))
}

func TestThereIsNoBacklogInVirtualTime(t *testing.T) {
	defer crowd(t, 200)()
	synctest.Test(t, func(t *testing.T) { assert.Nil(t, new(backlog.Meter).Look(second)) })
}
