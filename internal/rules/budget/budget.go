// Package budget bounds retries and hedges.
package budget

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/seawall-go/seawall/internal/base/clock"
)

// What a Bucket may owe, and what a success repays, unless the user says otherwise.
const (
	DefaultBurst = 20
	DefaultRatio = 1
)

const (
	// token is one attempt's worth, in the fixed point that fits an atomic.
	token = 1_000_000
	// Time repays too, or a caller whose first attempts always fail could never get out of debt.
	repayEvery = time.Minute
)

// A Bucket may owe a burst of extra attempts, and one for each of its Borrowers.
type Bucket struct {
	// Borrowers is the calls that have failed and are still in progress. One event,
	// such as a lost connection, can fail any number at once.
	Borrowers atomic.Int64

	debt, burst, yield atomic.Int64

	mu       sync.Mutex
	repaidAt clock.Instant // Time has repaid until then.
}

// Resize sets the burst and what a success repays. The debt stays.
func (b *Bucket) Resize(burst int, ratio float64) {
	b.burst.Store(int64(burst) * token)
	b.yield.Store(int64(min(ratio, float64(burst)) * token))
}

// Earn records a success. With no debt it writes nothing.
func (b *Bucket) Earn() {
	if b.debt.Load() != 0 {
		b.repay(b.yield.Load())
	}
}

func (b *Bucket) repay(amount int64) {
	for {
		if debt := b.debt.Load(); b.debt.CompareAndSwap(debt, max(debt-amount, 0)) {
			return
		}
	}
}

// Spend borrows one attempt, if it may.
func (b *Bucket) Spend() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.room() < token {
		return false
	}
	b.debt.Add(token)
	return true
}

// Tokens returns how many attempts it could borrow now.
func (b *Bucket) Tokens() float64 {
	b.mu.Lock()
	defer b.mu.Unlock()
	return float64(max(b.room(), 0)) / token
}

// room needs mu.
func (b *Bucket) room() int64 {
	now := clock.Now()
	minutes := max(now.Sub(b.repaidAt)/repayEvery, 0)
	if minutes > 0 { // What calls borrowed beyond the burst must not outlast them for long.
		b.repay(int64(minutes)*token + max(b.debt.Load()-b.burst.Load(), 0))
	}
	if b.repaidAt = b.repaidAt.Add(minutes * repayEvery); b.debt.Load() == 0 {
		b.repaidAt = now
	}
	return b.burst.Load() + b.Borrowers.Load()*token - b.debt.Load()
}
