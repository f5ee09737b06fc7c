package fallback

import (
	"fmt"
	"slices"
	"time"

	"github.com/seawall-go/seawall/internal/clock"
)

// An Entry is one value of a [Cache], in a form that can be saved.
type Entry[K comparable, V any] struct {
	Key       K         `json:"key"`
	Value     V         `json:"value"`
	FetchedAt time.Time `json:"fetched_at"`
}

// Snapshot returns the values that are young enough to serve, from the least
// recently used to the most. Calls that use the Cache wait while it copies.
func (c *Cache[K, V]) Snapshot() []Entry[K, V] {
	c.mu.Lock()
	defer c.mu.Unlock()
	wall := time.Now()
	now, keys := clock.At(wall), c.values.Keys()
	entries := make([]Entry[K, V], 0, len(keys))
	for i, entry := range c.values.Values() {
		if age := now.Sub(entry.fetchedAt); age <= c.maxAge {
			entries = append(entries, Entry[K, V]{keys[i], entry.value, wall.Add(-age).UTC()})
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
	added := entries[:0]
	for _, e := range entries {
		age := max(wall.Sub(e.FetchedAt), 0) // The clock that wrote it may have been ahead.
		if age > c.maxAge || c.values.Len() == c.maxEntries {
			break
		}
		if !c.values.Contains(e.Key) && c.mayAdd(e.Key, 0) {
			c.values.Add(e.Key, &cached[V]{value: e.Value, fetchedAt: clock.At(wall).Add(-age)})
			added = append(added, e)
		}
	}
	for _, e := range slices.Backward(added) {
		c.values.Get(e.Key) // Leaves the newest as the last to be dropped.
	}
	return nil
}
