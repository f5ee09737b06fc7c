// Package stripe has a counter that many cores can raise at once.
package stripe

import (
	"sync/atomic"
	"unsafe"
)

const stripeBits, cacheLine = 3, 64

// A Counter is a sum kept in several cache lines. The zero Counter is ready to use.
type Counter struct {
	stripes [1 << stripeBits]struct {
		_ [cacheLine - 8]byte
		n atomic.Uint64
	}
}

// Add picks a stripe by the address of the goroutine's stack, which costs nothing
// to learn, and mostly stays with one core.
func (c *Counter) Add(n uint64) {
	const goldenRatio = 0x9e3779b97f4a7c15
	var onStack byte
	address := uint64(uintptr(unsafe.Pointer(&onStack))) //nolint:gosec // It is only a number to hash.
	c.stripes[address*goldenRatio>>(64-stripeBits)].n.Add(n)
}

// Load returns the sum, which never falls from one call to the next.
func (c *Counter) Load() (sum uint64) {
	for i := range c.stripes {
		sum += c.stripes[i].n.Load()
	}
	return sum
}
