// Package route tells the kinds of call through a Pipeline apart, in bounded memory.
package route

import (
	"sync/atomic"

	"github.com/seawall-go/seawall/internal/rules/latency"
)

// An ID is the hash of a route's name. Zero is no name.
type ID uint32

const longestName = 200

// IDOf takes the parts of a path that look like identifiers for one word, so that
// /users/7 and /users/8 are one route. A name with no leading slash is taken as it is.
func IDOf(name string) ID {
	// This is FNV-1a. With no seed, the same routes share a slot in every run of a test.
	const basis, prime, manyDigits = 2166136261, 16777619, 3
	name = name[:min(len(name), longestName)]
	hash := uint32(basis)
	for end := 0; end < len(name); end++ {
		start, with, digits := end, hash, 0
		for ; end < len(name) && name[end] != '/'; end++ {
			if with = (with ^ uint32(name[end])) * prime; name[end]-'0' <= 9 {
				digits++
			}
		}
		if digits < min(end-start, manyDigits) || name[0] != '/' {
			hash = with
		}
		hash = (hash ^ '/') * prime
	}
	return ID(hash ^ hash>>16)
}

// A Slot stands for a route that a Table knows, or is Other.
type Slot uint8

const (
	// Other is every call with no name, or whose name the Table does not know.
	Other Slot = 0
	// Slots is how many there are.
	Slots = 256
)

// A Table gives each slot to the name that asks for it most often, so names that
// are each used once cannot push out the real routes. The zero Table is ready to
// use, and small until it meets a name.
type Table struct {
	other latency.Usual
	named atomic.Pointer[[Slots]entry]
}

type entry struct {
	holder atomic.Uint64 // An ID, and below it its votes.
	usual  latency.Usual
}

// A call of the holder is a vote for it, and any other takes one away. The first
// holder is known at once, and a later one when it has knownFrom votes.
const knownFrom, mostVotes = 4, 32

// Find counts a call of a route, and returns its Slot.
func (t *Table) Find(id ID) Slot {
	if id == 0 {
		return Other
	}
	if t.named.Load() == nil {
		t.named.CompareAndSwap(nil, new([Slots]entry))
	}
	slot := Slot(1 + id%(Slots-1))
	holder := &t.named.Load()[slot].holder
	old := holder.Load()
	next, votes := old, uint32(old)
	switch own := uint64(id) << 32; {
	case old == 0:
		next = own | knownFrom
	case ID(old>>32) == id:
		next = own | uint64(min(votes+1, mostVotes))
	case votes > 1:
		next--
	default:
		next = own | 1
	}
	if next != old { // A busy route has all its votes, and writes nothing.
		holder.Store(next)
	}
	if ID(next>>32) != id || uint32(next) < knownFrom {
		return Other
	}
	return slot
}

// Usual returns the latency of a Slot that Find returned.
func (t *Table) Usual(slot Slot) *latency.Usual {
	if slot == Other {
		return &t.other
	}
	return &t.named.Load()[slot].usual
}
