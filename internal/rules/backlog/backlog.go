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
	// A backlog is this many waiting goroutines for each processor, beyond twice the accepted number.
	perProcessor = 8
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

	mu                sync.Mutex
	since             clock.Instant
	waiting, accepted int
	samples           [2]metrics.Sample
}

// Look returns the backlog, or nil if there is none. It seldom asks the runtime.
func (m *Meter) Look(now clock.Instant) *Reading {
	if now.Sub(clock.Instant(m.lookedAt.Load())).Abs() >= lookEvery && m.mu.TryLock() {
		defer m.mu.Unlock()
		m.lookedAt.Store(int64(now))
		m.backlog.Store(m.read(now))
	}
	return m.backlog.Load()
}

func (m *Meter) read(now clock.Instant) *Reading {
	if clock.IsVirtual() {
		return nil
	}
	m.samples[0].Name, m.samples[1].Name = "/sched/goroutines/runnable:goroutines", "/sched/gomaxprocs:threads"
	metrics.Read(m.samples[:])
	waiting, processors := int(m.samples[0].Value.Uint64()), int(m.samples[1].Value.Uint64())
	if m.waiting = waiting; waiting < m.accepted/2 {
		m.accepted = 0
	}
	if waiting <= 2*m.accepted+perProcessor*processors {
		return nil
	}
	if m.backlog.Load() == nil {
		m.since = now
	}
	return &Reading{waiting, processors, now.Sub(m.since) >= lasting}
}

// Accept says that the goroutines which wait now are other work. They are no
// backlog until most of them have gone.
func (m *Meter) Accept() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.accepted = m.waiting
	m.backlog.Store(nil)
}
