// Package balance chooses a member of a replica.Set for each attempt, and learns
// from how the attempt ends. It is apart from package replica so that a Pipeline
// can call it without those steps being public.
package balance

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/seawall-go/seawall/breaker"
	"github.com/seawall-go/seawall/internal/base/clock"
	"github.com/seawall-go/seawall/internal/base/jitter"
	"github.com/seawall-go/seawall/internal/steps"
)

// A Set is the state of a replica.Set. Choosing from it takes no lock.
type Set struct {
	roster atomic.Pointer[roster]
	// misses counts failures of members that had already failed, since one of those last succeeded.
	misses atomic.Int32
	// lastGood is the member that succeeded last. It is kept only while some member fails.
	lastGood atomic.Pointer[Member]
	// When the last paced probe was due, and how many have been.
	probedTurn, probes atomic.Uint64
	probedAt           atomic.Int64
	usual              atomic.Int64 // The median of the members' latencies.
	reviewAt           atomic.Int64
	lookupErr          atomic.Pointer[error]

	mu         sync.Mutex
	rules      breaker.Config
	joined     int // How many members it has ever had.
	reviewedAt clock.Instant
	scratch    []float64

	turn atomic.Uint64 // Last, since every call writes it.
}

// A roster is the members at one time.
type roster struct {
	all []*Member
	// sorted has first the wellCount members whose last attempt did not fail, then
	// the rest. It changes under Set.mu. A reader may see a member that has just moved.
	sorted    []atomic.Pointer[Member]
	wellCount atomic.Int32
}

func (r *roster) failing() int { return len(r.all) - int(r.wellCount.Load()) }

// New returns a Set with no members. The rules must be valid.
func New(rules breaker.Config) *Set {
	var luck jitter.Source
	luck.Start()
	s := &Set{rules: rules}
	s.roster.Store(new(roster))
	s.turn.Store(uint64(luck.Below(time.Hour))) // So that the instances of a fleet start at different members.
	return s
}

// IsMade reports whether New made s.
func (s *Set) IsMade() bool { return s != nil && s.roster.Load() != nil }

// Members returns the present members. Once there are some, there always are. Do not change the slice.
func (s *Set) Members() []*Member { return s.roster.Load().all }

// SetLookupErr records how the latest search for the members ended.
func (s *Set) SetLookupErr(err error) { s.lookupErr.Store(&err) }

// LookupErr returns what SetLookupErr was last given.
func (s *Set) LookupErr() error {
	if err := s.lookupErr.Load(); err != nil {
		return *err
	}
	return nil
}

// AllAreWell reports whether there are members, and the last attempt of none failed.
func (s *Set) AllAreWell() bool { return s.HasWell() && s.roster.Load().failing() == 0 }

// HasWell reports whether there is a member whose last attempt did not fail.
func (s *Set) HasWell() bool { return s.roster.Load().wellCount.Load() > 0 }

// Update replaces the members, and keeps the state of those that stay. values
// must be comparable, different and not empty.
func (s *Set) Update(values []any) {
	s.mu.Lock()
	defer s.mu.Unlock()
	known, names := make(map[any]*Member), make(map[string]bool)
	for _, m := range s.Members() {
		known[m.Value], m.slot = m, removed
	}
	for _, value := range values {
		if m := known[value]; m != nil {
			names[m.Name] = true
		}
	}
	r := &roster{all: make([]*Member, len(values)), sorted: make([]atomic.Pointer[Member], len(values))}
	for i, value := range values {
		m := known[value]
		if m == nil {
			m = s.newMember(value, names)
		}
		r.all[i], m.slot = m, int32(i)
		r.sorted[i].Store(m)
		r.place(m)
	}
	for _, m := range known {
		m.hasLeft.Store(m.slot == removed)
	}
	s.roster.Store(r)
}

func (s *Set) newMember(value any, names map[string]bool) *Member {
	s.joined++
	m := &Member{Value: value, Name: uniqueName(value, s.joined, names), set: s, room: 1, id: uint16(s.joined%0xffff) + 1}
	rules := s.rules
	rules.Name = m.Name
	b, _ := breaker.New(rules) // They were checked.
	m.breaker = steps.Of(b)
	m.share.Store(fullShare)
	return m
}

// removed is the slot of a member that has left.
const removed = -1

// place moves m to the well members or to the rest, as its state says. It needs Set.mu.
func (r *roster) place(m *Member) {
	count := r.wellCount.Load()
	switch isWell := m.isWell(); {
	case m.slot == removed:
	case isWell && m.slot >= count:
		r.swap(m, count)
		r.wellCount.Store(count + 1)
	case !isWell && m.slot < count:
		r.swap(m, count-1)
		r.wellCount.Store(count - 1)
	}
}

func (r *roster) swap(m *Member, slot int32) {
	other := r.sorted[slot].Swap(m)
	r.sorted[m.slot].Store(other)
	other.slot, m.slot = m.slot, slot
}

// place is called when m may have become well, or ceased to be.
func (s *Set) place(m *Member) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.roster.Load().place(m)
}
