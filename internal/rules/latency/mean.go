package latency

import (
	"sync/atomic"
	"time"
)

// A Mean is a moving average that needs no lock. Racing updates may lose a
// sample, which an average can spare. The zero value has no samples.
type Mean struct{ nanos, samples atomic.Int64 }

// Get returns the average, or zero if there was no sample.
func (m *Mean) Get() time.Duration { return time.Duration(m.nanos.Load()) }

// Samples returns how many samples the average rests on.
func (m *Mean) Samples() int64 { return m.samples.Load() }

// Set replaces the average.
func (m *Mean) Set(d time.Duration) { m.nanos.Store(int64(d)) }

// Add takes in a sample. The average is over about the last memory samples.
func (m *Mean) Add(sample time.Duration, memory int64) {
	n := m.samples.Load()
	if n < memory {
		n++
		m.samples.Store(n)
	}
	mean := m.nanos.Load()
	m.nanos.Store(mean + (int64(sample)-mean)/min(n, memory))
}
