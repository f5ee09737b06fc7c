package fallback

import (
	"hash/maphash"
	"sync"

	"github.com/seawall-go/seawall/internal/base/clock"
)

// A table is a bounded map. Reading or replacing a value locks only its shard,
// since every successful call does that. An LRU list would put all of them
// behind one lock, and an LRU for each shard would drop keys before the table
// is full.
//
// get and replace are safe at any time. The other methods, which change or
// walk the set of keys, need the Cache's lock.
type table[K comparable, V any] struct {
	seed   maphash.Seed
	shards [32]shard[K, V]
	// ring holds every slot. hand goes round it in search of one to drop.
	ring []*slot[K, V]
	hand int
}

type shard[K comparable, V any] struct {
	mu    sync.Mutex
	slots map[K]*slot[K, V]
	_     [48]byte // Keeps each lock on a cache line of its own.
}

type slot[K comparable, V any] struct {
	key   K
	index int // In the ring.
	// Guarded by the shard's lock.
	cached cached[V]
	used   bool // Since the hand last passed.
}

type cached[V any] struct {
	value     V
	started   ticket
	fetchedAt clock.Instant
}

// lock returns key's shard, locked.
func (t *table[K, V]) lock(key K) *shard[K, V] {
	s := &t.shards[maphash.Comparable(t.seed, key)%uint64(len(t.shards))]
	s.mu.Lock()
	return s
}

func (t *table[K, V]) get(key K) (c cached[V], found bool) {
	s := t.lock(key)
	slot, found := s.slots[key]
	if found {
		c, slot.used = slot.cached, true
	}
	s.mu.Unlock()
	return c, found
}

// replace reports whether key is present. If so, it keeps the value whose call
// started later.
func (t *table[K, V]) replace(key K, c cached[V]) bool {
	s := t.lock(key)
	slot, found := s.slots[key]
	if found && c.started > slot.cached.started {
		slot.cached, slot.used = c, true
	}
	s.mu.Unlock()
	return found
}

// add adds a key that is absent.
func (t *table[K, V]) add(key K, c cached[V]) {
	t.ring = append(t.ring, &slot[K, V]{key: key, index: len(t.ring), cached: c})
	t.link(t.ring[len(t.ring)-1])
}

// displace adds a key that is absent in place of one that was not used lately,
// and returns when the dropped value's call started.
func (t *table[K, V]) displace(key K, c cached[V]) ticket {
	const patience = 64 // Bounds the search when every key is in use.
	for passed := 0; ; passed++ {
		slot := t.ring[t.hand%len(t.ring)]
		t.hand = slot.index + 1
		s := t.lock(slot.key)
		if slot.used && passed < patience {
			slot.used = false
			s.mu.Unlock()
			continue
		}
		delete(s.slots, slot.key)
		s.mu.Unlock()
		dropped := slot.cached.started
		slot.key, slot.cached, slot.used = key, c, false
		t.link(slot)
		return dropped
	}
}

func (t *table[K, V]) link(added *slot[K, V]) {
	s := t.lock(added.key)
	defer s.mu.Unlock()
	if s.slots == nil {
		s.slots = make(map[K]*slot[K, V])
	}
	s.slots[added.key] = added
}

// removeIfOlder reports false if it left a value whose call started later.
func (t *table[K, V]) removeIfOlder(key K, started ticket) bool {
	s := t.lock(key)
	defer s.mu.Unlock()
	if slot, found := s.slots[key]; found {
		if slot.cached.started > started {
			return false
		}
		delete(s.slots, key)
		last := len(t.ring) - 1
		t.ring[last].index = slot.index
		t.ring[slot.index] = t.ring[last]
		t.ring[last], t.ring = nil, t.ring[:last]
	}
	return true
}

// all yields every key and value, without marking them as used.
func (t *table[K, V]) all(yield func(K, cached[V]) bool) {
	for _, slot := range t.ring {
		s := t.lock(slot.key)
		c := slot.cached
		s.mu.Unlock()
		if !yield(slot.key, c) {
			return
		}
	}
}
