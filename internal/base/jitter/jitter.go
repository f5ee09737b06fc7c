// Package jitter draws the random waits that keep callers out of step. Each
// policy has a source of its own, so that a simulation can repeat a run exactly.
package jitter

import (
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"
)

// A Source is a sequence of random waits. It is safe for concurrent use.
type Source struct{ state atomic.Uint64 }

var (
	seeding sync.Mutex
	seed    atomic.Uint64 // Zero outside Seeded.
)

// Seeded calls build, and gives the Sources that it starts a fixed seed.
func Seeded(value uint64, build func()) {
	seeding.Lock()
	defer seeding.Unlock()
	seed.Store(value | 1)
	defer seed.Store(0)
	build()
}

// Start seeds s.
func (s *Source) Start() {
	value := seed.Load()
	if value == 0 {
		value = rand.Uint64()
	}
	s.state.Store(value)
}

// Below returns a wait from zero up to d.
func (s *Source) Below(d time.Duration) time.Duration {
	const step = 0x9e3779b97f4a7c15 // Far apart, since PCG starts alike from neighbouring seeds.
	state := s.state.Add(step)
	return time.Duration(rand.NewPCG(state, state).Uint64() % uint64(max(d, 1)))
}
