// Package latency keeps a histogram of fixed size, and its recent quantiles.
package latency

import (
	"math/bits"
	"sync"
	"sync/atomic"
	"time"

	"github.com/seawall-go/seawall/internal/base/clock"
)

const (
	// Longest is the last bucket's bound. Anything longer is counted there.
	Longest = time.Millisecond << 20

	// The unit is 1/1024 ms, so that every doubling of a millisecond is a bound.
	// Eight buckets for each doubling make a bound at most 12.5% too high.
	unitsPerMillisecond = 1024
	perDoubling         = 8
	buckets             = 224

	// "Recent" is the last one to two windows. A window needs both time and
	// samples, so that a rare caller still has a 99th percentile.
	windowTime    = 10 * time.Second
	windowSamples = 500
	refreshEvery  = 100 * time.Millisecond
)

// A Histogram counts latencies. The zero value is ready to use.
type Histogram struct {
	counts [buckets]atomic.Uint64
	micros atomic.Uint64
	cached atomic.Pointer[Quantiles]

	mu                 sync.Mutex
	previous, current  [buckets]uint64 // The counts when each window began.
	rotated, refreshed clock.Instant
}

// Quantiles describes recent latency. Each is the upper bound of its bucket.
type Quantiles struct {
	Samples       uint64
	P50, P95, P99 time.Duration
}

// SuggestedTimeout leaves the slowest ordinary calls half as much time again.
func (q Quantiles) SuggestedTimeout() time.Duration { return q.P99 + q.P99/2 }

// Record counts one latency. It never waits for a lock.
func (h *Histogram) Record(d time.Duration) {
	h.micros.Add(uint64(max(d, 0).Round(time.Microsecond).Microseconds()))
	n := h.counts[bucketOf(d)].Add(1)
	if (n <= 32 || n%32 == 0) && h.mu.TryLock() {
		defer h.mu.Unlock()
		if now := clock.Now(); now.Sub(h.refreshed).Abs() >= refreshEvery || h.Cached().Samples < windowSamples {
			h.refresh(now)
		}
	}
}

// Cached returns the quantiles as of a few samples ago, for the cost of a load.
func (h *Histogram) Cached() Quantiles {
	if q := h.cached.Load(); q != nil {
		return *q
	}
	return Quantiles{}
}

// Recent returns the quantiles as of now.
func (h *Histogram) Recent() Quantiles {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.refresh(clock.Now())
	return h.Cached()
}

// AtMost returns how many latencies ever recorded were no longer than each
// bound, given in rising order, then how many there were, and their sum. It is
// exact for a millisecond times a power of two.
func (h *Histogram) AtMost(bounds []time.Duration) (counts []uint64, total uint64, seconds float64) {
	counts = make([]uint64, len(bounds))
	next := 0
	for i := range h.counts {
		total += h.counts[i].Load()
		if next < len(bounds) && i == bucketOf(bounds[next]) {
			counts[next] = total
			next++
		}
	}
	return counts, total, float64(h.micros.Load()) / 1e6
}

func (h *Histogram) refresh(now clock.Instant) {
	var counts [buckets]uint64
	var inCurrent uint64
	for i := range counts {
		counts[i] = h.counts[i].Load()
		inCurrent += counts[i] - h.current[i]
	}
	if h.rotated == 0 {
		h.rotated = now
	}
	if inCurrent >= windowSamples && now.Sub(h.rotated).Abs() >= windowTime {
		h.previous, h.current, h.rotated = h.current, counts, now
	}
	var q Quantiles
	for i := range counts {
		counts[i] -= h.previous[i]
		q.Samples += counts[i]
	}
	q.P50, q.P95, q.P99 = quantile(&counts, q.Samples, 50), quantile(&counts, q.Samples, 95), quantile(&counts, q.Samples, 99)
	if q != h.Cached() {
		h.cached.Store(new(q))
	}
	h.refreshed = now
}

func quantile(counts *[buckets]uint64, total, percent uint64) time.Duration {
	var seen uint64
	for i, n := range counts {
		if seen += n; n > 0 && seen*100 >= total*percent {
			return upperBound(i)
		}
	}
	return 0
}

func bucketOf(d time.Duration) int {
	units := uint64(min(max(d, 1), Longest)-1) * unitsPerMillisecond / uint64(time.Millisecond)
	shift := max(bits.Len64(units)-bits.Len(perDoubling), 0)
	return shift*perDoubling + int(units>>shift)
}

func upperBound(bucket int) time.Duration {
	shift := max(bucket/perDoubling-1, 0)
	units := time.Duration(bucket-shift*perDoubling+1) << shift
	return (units*time.Millisecond + unitsPerMillisecond - 1) / unitsPerMillisecond
}
