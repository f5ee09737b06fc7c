package ratelimit

import (
	"container/heap"
	"context"
	"hash/maphash"
	"time"

	"github.com/seawall-go/seawall/internal/base/clock"
	"github.com/seawall-go/seawall/internal/steps"
)

// WithKey returns a context whose calls count against key's own limit, such as
// a tenant's. Calls without a key share the limit of the empty key. A Limiter
// without a KeyRate ignores it.
func WithKey(ctx context.Context, key string) context.Context {
	return context.WithValue(ctx, steps.RateKey{}, key)
}

// A keyTable holds a bucket for each key. It forgets only a full bucket, which
// is the same as a new one, so no flood of keys can reset a limit.
type keyTable struct {
	// Keys are held as hashes, so that a long key costs no more than a short
	// one. The seed is secret, so nobody can choose keys that collide.
	seed    maphash.Seed
	entries map[uint64]*keyEntry
	byFull  keyHeap
}

type keyEntry struct {
	bucket
	hash uint64
	// notFullBefore is corrected only when room is needed, which keeps the heap
	// off the path of a known key.
	notFullBefore clock.Instant
}

func (t *keyTable) hashOf(ctx context.Context) uint64 {
	return maphash.String(t.seed, steps.KeyOf(ctx))
}

// find returns the key's bucket. If there is no room for one, it returns nil
// and the time until there may be.
func (t *keyTable) find(now clock.Instant, hash uint64, config *Config) (*bucket, time.Duration) {
	if entry, ok := t.entries[hash]; ok {
		return &entry.bucket, 0
	}
	if wait := t.shrinkTo(now, config.MaxKeys-1); wait > 0 {
		return nil, wait
	}
	if t.entries == nil {
		t.entries = make(map[uint64]*keyEntry)
	}
	entry := &keyEntry{bucket: newBucket(config.KeyRate, config.KeyBurst), hash: hash}
	entry.notFullBefore = now.Add(entry.timeFor(1))
	t.entries[hash] = entry
	heap.Push(&t.byFull, entry)
	return &entry.bucket, 0
}

// shrinkTo forgets full buckets until size remain. It returns zero, or the time
// until it could go on.
func (t *keyTable) shrinkTo(now clock.Instant, size int) time.Duration {
	for len(t.byFull) > size {
		first := t.byFull[0]
		if first.notFullBefore > now {
			return first.notFullBefore.Sub(now)
		}
		if first.notFullBefore = first.fullAt(now); first.notFullBefore > now {
			heap.Fix(&t.byFull, 0)
			continue
		}
		delete(t.entries, first.hash)
		heap.Pop(&t.byFull)
	}
	return 0
}

func (t *keyTable) tune(now clock.Instant, config *Config) {
	if config.KeyRate == 0 {
		for _, entry := range t.byFull {
			entry.admitAll(now)
		}
		t.entries, t.byFull = nil, nil
	}
	for _, entry := range t.byFull {
		entry.tune(now, config.KeyRate, config.KeyBurst, refuseKey)
		entry.notFullBefore = now
	}
	t.shrinkTo(now, config.MaxKeys)
}

type keyHeap []*keyEntry

func (h keyHeap) Len() int           { return len(h) }
func (h keyHeap) Less(i, j int) bool { return h[i].notFullBefore < h[j].notFullBefore }
func (h keyHeap) Swap(i, j int)      { h[i], h[j] = h[j], h[i] }
func (h *keyHeap) Push(entry any)    { *h = append(*h, entry.(*keyEntry)) }

func (h *keyHeap) Pop() any {
	last := len(*h) - 1
	entry := (*h)[last]
	(*h)[last] = nil
	*h = (*h)[:last]
	return entry
}
