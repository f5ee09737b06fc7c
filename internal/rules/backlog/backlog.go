// Package backlog measures the queue in Go's scheduler. A server's handlers that
// only compute wait there, where no count of requests in flight can see them.
package backlog

import (
	"runtime/metrics"
	"sync"
	"sync/atomic"
	"time"

	"github.com/seawall-go/seawall/internal/base/clock"
)

const (
	lookEvery = 5 * time.Millisecond
	// A backlog is this many waiting goroutines for each processor, beyond twice the usual number.
	perProcessor = 8
	// The usual number remembers this long. One look after a quiet spell may see a batch of arrivals.
	memory, mostWeight = 10 * time.Second, 1.0 / 32
	// A backlog that lasts this long is no mere batch of arrivals.
	lasting = 50 * time.Millisecond
)

// A Reading is what a [Meter] last saw.
type Reading struct {
	// Waiting is the goroutines that wait for one of the Processors.
	Waiting, Processors int
	// HasLasted is set once every look for a while has found a backlog.
	HasLasted bool
}

// A Meter is safe for concurrent use, and its zero value ready. Inside a
// testing/synctest bubble it finds no backlog, so that tests are repeatable.
type Meter struct {
	lookedAt atomic.Int64
	backlog  atomic.Pointer[Reading]

	mu      sync.Mutex
	since   clock.Instant
	waiting int
	usual   float64
	samples [2]metrics.Sample
}

// Look returns the backlog, or nil if there is none. It seldom asks the runtime.
func (m *Meter) Look(now clock.Instant) *Reading {
	if gap := now.Sub(clock.Instant(m.lookedAt.Load())).Abs(); gap >= lookEvery && m.mu.TryLock() {
		defer m.mu.Unlock()
		m.lookedAt.Store(int64(now))
		m.backlog.Store(m.read(now, gap))
	}
	return m.backlog.Load()
}

func (m *Meter) read(now clock.Instant, gap time.Duration) *Reading {
	if clock.IsVirtual() {
		return nil
	}
	m.samples[0].Name, m.samples[1].Name = "/sched/goroutines/runnable:goroutines", "/sched/gomaxprocs:threads"
	metrics.Read(m.samples[:])
	waiting, processors := int(m.samples[0].Value.Uint64()), int(m.samples[1].Value.Uint64())
	m.waiting = waiting
	m.usual += (float64(waiting) - m.usual) * min(float64(gap)/float64(memory), mostWeight)
	if waiting <= int(2*m.usual)+perProcessor*processors {
		return nil
	}
	if m.backlog.Load() == nil {
		m.since = now
	}
	return &Reading{waiting, processors, now.Sub(m.since) >= lasting}
}

// Accept says that other work causes the wait, since holding so many requests back
// did not shorten it. They now join the backlog, which counts as usual.
func (m *Meter) Accept(held int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.usual = max(m.usual, float64(m.waiting+held))
	m.backlog.Store(nil)
}
