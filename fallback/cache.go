package fallback

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/seawall-go/seawall/internal/check"
	"github.com/seawall-go/seawall/internal/clock"
)

// CacheConfig bounds a [Cache].
type CacheConfig struct {
	// MaxEntries is how many keys have a value. Past it, the key least recently
	// fetched or served is dropped. The default is 10,000, the most 100 million.
	MaxEntries int
	// MaxAge is the age past which a value is not served. The default is 1 hour.
	MaxAge time.Duration
}

const (
	defaultMaxEntries = 10_000
	mostEntries       = 100_000_000
	defaultMaxAge     = time.Hour
	// How many forgotten keys are told apart; see Cache.forgottenFloor.
	forgottenKeys = 10_000
)

// A Cache holds the last good value for each key, to serve when a call fails.
// It never saves a call: while the dependency works, every answer is fresh.
//
// Values are not copied, so treat a slice, a map or a pointer as read-only. If
// the answer depends on who asks, make that part of the key.
//
// Make one with [NewCache]. It is safe for concurrent use.
type Cache[K comparable, V any] struct {
	maxEntries int
	maxAge     time.Duration

	mu     sync.Mutex
	values *simplelru.LRU[K, *cached[V]]
	// forgotten says when keys were forgotten, so that a call which started
	// earlier cannot bring one back. It is apart from values, so that a flood of
	// "not found" answers pushes no good value out.
	forgotten *simplelru.LRU[K, ticket]
	// The latest tickets that the two lists have dropped. A call older than
	// these may add no key, since nothing is left to compare it with.
	valuesFloor, forgottenFloor ticket
}

type cached[V any] struct {
	value     V
	started   ticket
	fetchedAt clock.Instant
}

// NewCache returns an empty Cache, or an error that names each bad setting.
func NewCache[K comparable, V any](cfg CacheConfig) (*Cache[K, V], error) {
	var problems check.Problems
	problems.Count("Cache.MaxEntries", cfg.MaxEntries, mostEntries)
	problems.Duration("Cache.MaxAge", cfg.MaxAge)
	if err := problems.Err(); err != nil {
		return nil, err
	}
	c := &Cache[K, V]{maxEntries: cmp.Or(cfg.MaxEntries, defaultMaxEntries), maxAge: cmp.Or(cfg.MaxAge, defaultMaxAge)}
	// NewLRU fails only for a size below 1.
	c.values, _ = simplelru.NewLRU[K, *cached[V]](c.maxEntries, nil)
	c.forgotten, _ = simplelru.NewLRU(forgottenKeys, func(_ K, at ticket) { c.forgottenFloor = at })
	return c, nil
}

// For returns the fallback for a call that fetches key. If the call succeeds,
// its value is kept, unless a call that started later has already finished. If
// it fails, the kept value is served. If the dependency answers no, the key is
// forgotten, as by [Cache.Forget].
func (c *Cache[K, V]) For(key K) Fallback[V] {
	if c == nil || c.values == nil {
		return Fallback[V]{}
	}
	return Fallback[V]{caches: true, handle: func(_ context.Context, req request[V]) (result Result[V]) {
		switch req.op {
		case answer:
			return c.answer(key, req.cause)
		case remember:
			c.remember(key, req.value, req.started)
		case forget:
			c.Forget(key)
		}
		return result
	}}
}

// Forget drops key's value, and no call that has already started can bring it
// back. Use it when you know that the value is wrong, as after a delete.
func (c *Cache[K, V]) Forget(key K) {
	if !findable(key) {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.values.Remove(key)
	c.forgotten.Add(key, nextTicket())
}

// Len returns how many values are held, counting any that are too old to serve.
func (c *Cache[K, V]) Len() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.values.Len()
}

func (c *Cache[K, V]) answer(key K, cause error) Result[V] {
	now := clock.Now()
	c.mu.Lock()
	defer c.mu.Unlock()
	entry, ok := c.values.Get(key)
	if !ok || now.Sub(entry.fetchedAt) > c.maxAge {
		return Result[V]{Cause: cause}
	}
	return Result[V]{Value: entry.value, Degraded: true, Cause: cause, Age: max(now.Sub(entry.fetchedAt), 0)}
}

func (c *Cache[K, V]) remember(key K, value V, started ticket) {
	fresh := cached[V]{value, started, clock.Now()}
	c.mu.Lock()
	defer c.mu.Unlock()
	if entry, ok := c.values.Get(key); ok {
		if started > entry.started {
			*entry = fresh
		}
		return
	}
	if started < c.valuesFloor || !c.mayAdd(key, started) {
		return
	}
	var entry *cached[V]
	if c.values.Len() < c.maxEntries {
		entry = new(cached[V])
	} else {
		_, entry, _ = c.values.RemoveOldest()
		c.valuesFloor = max(c.valuesFloor, entry.started)
	}
	*entry = fresh
	c.values.Add(key, entry)
}

// mayAdd reports whether key is sure not to have been forgotten since started.
func (c *Cache[K, V]) mayAdd(key K, started ticket) bool {
	forgottenAt, _ := c.forgotten.Peek(key)
	return started >= max(forgottenAt, c.forgottenFloor) && findable(key)
}

// findable is false for a key that holds a NaN. A map can neither find nor
// delete such a key, so it would grow without bound.
func findable[K comparable](key K) bool {
	same := key
	return key == same
}
