package fallback

import (
	"cmp"
	"context"
	"hash/maphash"
	"math"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/seawall-go/seawall/internal/base/check"
	"github.com/seawall-go/seawall/internal/base/clock"
	"github.com/seawall-go/seawall/internal/steps"
)

// CacheConfig bounds a [Cache].
type CacheConfig struct {
	// MaxEntries is how many keys have a value. Past it, a key that was not
	// used lately is dropped. The default is 10,000, and the most 100 million.
	MaxEntries int
	// MaxAge is the age past which a value is not served. The default is 1 hour.
	MaxAge time.Duration
	// FreshFor is the age under which a value is returned with no call, and is not
	// degraded. It cannot exceed MaxAge. The default is none: every call is made.
	FreshFor time.Duration
}

const (
	defaultMaxEntries = 10_000
	mostEntries       = 100_000_000
	defaultMaxAge     = time.Hour
	// How many forgotten keys are told apart; see Cache.forgottenFloor.
	forgottenKeys = 10_000
)

// A Cache holds the last good value for each key, to serve when a call fails.
// With [CacheConfig.FreshFor], it also saves calls.
//
// Values are not copied, so treat a slice, a map or a pointer as read-only. If
// the answer depends on who asks, make that part of the key.
//
// Make one with [NewCache]. It is safe for concurrent use.
type Cache[K comparable, V any] struct {
	maxEntries int
	maxAge     time.Duration
	freshFor   time.Duration
	values     table[K, V]

	mu sync.Mutex // Guards the fields below, and the set of keys in values.
	// forgotten says when keys were forgotten, so that a call which started
	// earlier cannot bring one back. It is apart from values, so that a flood of
	// "not found" answers pushes no good value out.
	forgotten *simplelru.LRU[K, ticket]
	// The latest tickets that values and forgotten have dropped. A call older than
	// these may add no key, since nothing is left to compare it with.
	valuesFloor, forgottenFloor ticket
}

// NewCache returns an empty Cache, or an error that names each bad setting.
func NewCache[K comparable, V any](cfg CacheConfig) (*Cache[K, V], error) {
	var problems check.Problems
	problems.Count("Cache.MaxEntries", cfg.MaxEntries, mostEntries)
	problems.Duration("Cache.MaxAge", cfg.MaxAge)
	problems.Duration("Cache.FreshFor", cfg.FreshFor)
	maxAge := cmp.Or(cfg.MaxAge, defaultMaxAge)
	if maxAge > 0 && cfg.FreshFor > maxAge {
		problems.Add("Cache.FreshFor", "is %v, longer than Cache.MaxAge (%v); lower it or raise Cache.MaxAge", cfg.FreshFor, maxAge)
	}
	if err := problems.Err(); err != nil {
		return nil, err
	}
	c := &Cache[K, V]{maxEntries: cmp.Or(cfg.MaxEntries, defaultMaxEntries), maxAge: maxAge, freshFor: cfg.FreshFor}
	c.values.seed = maphash.MakeSeed()
	// NewLRU fails only for a size below 1.
	c.forgotten, _ = simplelru.NewLRU(forgottenKeys, func(_ K, at ticket) { c.forgottenFloor = at })
	return c, nil
}

// For returns the fallback for a call that fetches key. If key has a value younger
// than FreshFor, the call is not made. If the call succeeds,
// its value is kept, unless a call that started later has already finished. If
// it fails, the kept value is served. If the dependency answers no, the key is
// forgotten, as by [Cache.Forget], unless a later call has already kept a value.
func (c *Cache[K, V]) For(key K) Fallback[V] {
	if c == nil || c.forgotten == nil {
		return Fallback[V]{}
	}
	return Fallback[V]{gate: steps.Ungated(false), caches: true, handle: func(_ context.Context, req request[V]) (result Result[V]) {
		switch req.op {
		case answer:
			return c.answer(key, c.maxAge, req.cause)
		case lookUp:
			if c.freshFor > 0 {
				return c.answer(key, c.freshFor-1, nil)
			}
		case remember:
			c.remember(key, req.value, req.started)
		case forget:
			c.forget(key, req.started)
		}
		return result
	}}
}

// Forget drops key's value, and no call that has already started can bring it
// back. Use it when you know that the value is wrong, as after a delete.
func (c *Cache[K, V]) Forget(key K) { c.forget(key, math.MaxUint64) }

// forget keeps a value from a call that started later than the one that said no.
func (c *Cache[K, V]) forget(key K, started ticket) {
	if !findable(key) || c.forgotten == nil {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.values.removeIfOlder(key, started) {
		c.forgotten.Add(key, nextTicket())
	}
}

// Len returns how many values are held, counting any that are too old to serve.
func (c *Cache[K, V]) Len() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.values.ring)
}

func (c *Cache[K, V]) answer(key K, maxAge time.Duration, cause error) Result[V] {
	if kept, found := c.values.get(key); found {
		if age := clock.Now().Sub(kept.fetchedAt); age <= maxAge {
			return Result[V]{Value: kept.value, Degraded: true, Cause: cause, Age: age}
		}
	}
	return Result[V]{Cause: cause}
}

func (c *Cache[K, V]) remember(key K, value V, started ticket) {
	fresh := cached[V]{value, started, clock.Now()}
	if c.values.replace(key, fresh) {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.values.replace(key, fresh): // Another call added it meanwhile.
	case started < c.valuesFloor || !c.mayAdd(key, started):
	case len(c.values.ring) < c.maxEntries:
		c.values.add(key, fresh)
	default:
		c.valuesFloor = max(c.valuesFloor, c.values.displace(key, fresh))
	}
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
