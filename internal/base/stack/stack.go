// Package stack makes a new goroutine cheaper.
package stack

// Grow gives the calling goroutine a stack of at least 8 KiB. Call it first in a
// goroutine that will need that much: growing takes time for each frame on the
// stack, and would otherwise happen twice, under many frames.
func Grow() { reserve(0) }

//go:noinline
func reserve(i int) byte {
	if i == 0 {
		return 0
	}
	var frame [5 << 10]byte // Never reached, but the frame is made on entry.
	frame[i] = 1
	return frame[i-1]
}
