// Package budget bounds extra attempts: over any stretch of time, retries and
// hedges together number at most burst + ratio × successes.
package budget

import "sync/atomic"

// The size of a bucket, and what a success adds, unless the user says otherwise.
const (
	DefaultBurst = 20
	DefaultRatio = 1
)

// token is one attempt's worth, in the fixed point that fits an atomic.
const token = 1_000_000

// A Bucket holds the tokens that extra attempts spend. It starts full.
type Bucket struct {
	// Counting what is missing lets a success, when nothing is, write nothing.
	missing     atomic.Int64
	size, yield atomic.Int64
}

// Resize sets the bucket's size and what a success adds. Spent tokens stay spent.
func (b *Bucket) Resize(burst int, ratio float64) {
	b.size.Store(int64(burst) * token)
	b.yield.Store(int64(min(ratio, float64(burst)) * token))
}

// Earn records a success.
func (b *Bucket) Earn() {
	if b.missing.Load() != 0 {
		b.refill()
	}
}

func (b *Bucket) refill() {
	for {
		missing := b.missing.Load()
		if b.missing.CompareAndSwap(missing, max(min(missing, b.size.Load())-b.yield.Load(), 0)) {
			return
		}
	}
}

// IsFull reports whether nothing is spent.
func (b *Bucket) IsFull() bool { return b.missing.Load() == 0 }

// Spend takes n tokens if the bucket has them.
func (b *Bucket) Spend(n int) bool {
	for {
		missing := b.missing.Load()
		after := missing + int64(n)*token
		if after > b.size.Load() {
			return false
		}
		if b.missing.CompareAndSwap(missing, after) {
			return true
		}
	}
}

// Tokens returns how many tokens are left.
func (b *Bucket) Tokens() float64 { return float64(max(b.size.Load()-b.missing.Load(), 0)) / token }
