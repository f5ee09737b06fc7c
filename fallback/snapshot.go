package fallback

import (
	"fmt"
	"slices"
	"time"

	"github.com/seawall-go/seawall/internal/base/clock"
)

// An Entry is one value of a [Cache], in a form that can be saved.
type Entry[K comparable, V any] struct {
	Key       K         `json:"key"`
	Value     V         `json:"value"`
	FetchedAt time.Time `json:"fetched_at"`
}

// Snapshot returns the values that are young enough to serve, in no set order.
// Calls that add or forget a key wait while it copies.
func (c *Cache[K, V]) Snapshot() []Entry[K, V] {
	c.mu.Lock()
	defer c.mu.Unlock()
	wall := time.Now()
	entries := make([]Entry[K, V], 0, len(c.values.ring))
	for key, kept := range c.values.all {
		if age := clock.At(wall).Sub(kept.fetchedAt); age <= c.maxAge {
			entries = append(entries, Entry[K, V]{key, kept.value, wall.Add(-age).UTC()})
		}
	}
	return entries
}

// Restore fills the Cache from a snapshot, so that a process which starts
// during an outage has something to serve. Values keep their ages.
//
// What the Cache has learned for itself wins: Restore replaces no value, pushes
// none out, and brings back no forgotten key. It skips entries older than
// MaxAge, and takes the newest if not all fit. If any entry has no FetchedAt,
// it returns an error and changes nothing.
func (c *Cache[K, V]) Restore(entries []Entry[K, V]) error {
	if i := slices.IndexFunc(entries, func(e Entry[K, V]) bool { return e.FetchedAt.IsZero() }); i >= 0 {
		return fmt.Errorf("seawall: entry %d of the snapshot has no FetchedAt; set it to when the value was fetched", i)
	}
	entries = slices.Clone(entries)
	slices.SortFunc(entries, func(a, b Entry[K, V]) int { return b.FetchedAt.Compare(a.FetchedAt) })

	c.mu.Lock()
	defer c.mu.Unlock()
	wall := time.Now()
	for _, e := range entries {
		age := max(wall.Sub(e.FetchedAt), 0) // The clock that wrote it may have been ahead.
		if age > c.maxAge || len(c.values.ring) == c.maxEntries {
			break
		}
		// With no ticket, it counts as older than every call, and replaces nothing.
		restored := cached[V]{value: e.Value, fetchedAt: clock.At(wall).Add(-age)}
		if !c.values.replace(e.Key, restored) && c.mayAdd(e.Key, restored.started) {
			c.values.add(e.Key, restored)
		}
	}
	return nil
}
