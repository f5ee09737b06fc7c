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

// lookForAMinute looks ten times a second from then on, and returns the last reading.
func lookForAMinute(m *backlog.Meter, from clock.Instant) (last *backlog.Reading) {
	for now := from; now < from+60*second; now += second / 10 {
		last = m.Look(now)
	}
	return last
}

func TestOtherWorkIsNoBacklogUntilItIsForgotten(t *testing.T) {
	var m backlog.Meter
	stop := crowd(t, 200)
	m.Look(second)
	m.Accept(0)
	assert.Nil(t, m.Look(2*second))
	stop()
	lookForAMinute(&m, 3*second)
	defer crowd(t, 100)()
	assert.NotNil(t, m.Look(70*second))
}

func TestRequestsThatAVainLimitHeldBackAreNoBacklog(t *testing.T) {
	var m backlog.Meter
	defer crowd(t, 4)()
	m.Look(second)
	m.Accept(200)
	defer crowd(t, 200)()
	assert.Nil(t, m.Look(2*second))
}

func TestASteadyCrowdBecomesUsualAndAGreaterOneIsABacklog(t *testing.T) {
	var m backlog.Meter
	defer crowd(t, 50)()
	assert.Nil(t, lookForAMinute(&m, second))
	defer crowd(t, 200)()
	assert.NotNil(t, m.Look(70*second))
}

func TestThereIsNoBacklogInVirtualTime(t *testing.T) {
	defer crowd(t, 200)()
	synctest.Test(t, func(t *testing.T) { assert.Nil(t, new(backlog.Meter).Look(second)) })
}
