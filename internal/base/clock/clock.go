// Package clock reads the monotonic clock as one integer, which is cheaper to
// read than a time.Time and fits in an atomic.
package clock

import (
	"context"
	"math"
	"math/rand/v2"
	"sync/atomic"
	"time"
)

// An Instant is the Unix time, in nanoseconds, at which the process started,
// plus the monotonic time since. Jumps of the wall clock do not move it. Inside
// a testing/synctest bubble it is the bubble's time, and still positive.
type Instant int64

// Never is later than every other Instant, and Forever longer than every wait.
const (
	Never   Instant       = math.MaxInt64
	Forever time.Duration = math.MaxInt64
)

var (
	origin   = time.Now()
	originAt = Instant(origin.UnixNano())
)

// Now returns the present.
func Now() Instant { return originAt + Instant(time.Since(origin)) }

// At converts a time that came from time.Now.
func At(t time.Time) Instant { return originAt.Add(t.Sub(origin)) }

// Add returns the Instant d later, and Never where that would overflow.
func (i Instant) Add(d time.Duration) Instant {
	if d > 0 && i > Never-Instant(d) {
		return Never
	}
	return i + Instant(d)
}

// Sub returns the time from earlier to i.
func (i Instant) Sub(earlier Instant) time.Duration { return time.Duration(i - earlier) }

// Latency returns the time since start, and at least a nanosecond, because a
// zero latency means "not timed".
func Latency(start Instant) time.Duration { return max(Now().Sub(start), 1) }

// Left returns the time until ctx's deadline, or Forever.
func Left(ctx context.Context) time.Duration {
	if deadline, ok := ctx.Deadline(); ok {
		return time.Until(deadline)
	}
	return Forever
}

// Sleep waits for d, and reports whether ctx is still live.
func Sleep(ctx context.Context, d time.Duration) bool {
	if d > 0 {
		timer := time.NewTimer(d)
		defer timer.Stop()
		select {
		case <-timer.C:
		case <-ctx.Done():
		}
	}
	return ctx.Err() == nil
}

// A Sampler picks the attempts to time where a rough idea of latency is
// enough: the first 32, then one in 32, at random so that callers share no counter.
type Sampler struct{ seen atomic.Uint32 }

// Due reports whether to time this attempt.
func (s *Sampler) Due() bool { return s.isNew() || rand.Uint32()%samplePeriod == 0 }

// DueAt is Due for a caller who has read the clock, whose hash is cheaper than a random number.
func (s *Sampler) DueAt(now Instant) bool {
	const goldenRatio = 0x9e3779b97f4a7c15
	return s.isNew() || uint64(now)*goldenRatio < math.MaxUint64/samplePeriod
}

const samplePeriod = 32

func (s *Sampler) isNew() bool { return s.seen.Load() < samplePeriod && s.seen.Add(1) > 0 }

// IsVirtual reports whether the caller is in a testing/synctest bubble, whose
// times have no monotonic reading.
func IsVirtual() bool {
	now := time.Now()
	return now == now.Round(0) //nolint:staticcheck // Equal would pass over the reading.
}
