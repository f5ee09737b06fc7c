package bulkhead

import (
	"math"
	"sync/atomic"
	"time"

	"github.com/seawall-go/seawall/policy"
)

const (
	// Averages are over about this many attempts.
	memory = 16

	// However generous the timeout, a crowd is slow once it waits this many
	// times the usual latency, provided that a caller could notice.
	generous   = 10
	noticeable = 250 * time.Millisecond
	// assumedTimeout stands in where attempts have no deadline.
	assumedTimeout = 10 * time.Second

	// A dependency is sluggish after this many answers in a row that each took
	// over twice the usual latency, beyond what a scheduler can add.
	sluggishStreak = 8
	schedulerNoise = 5 * time.Millisecond
	// It is buckling once it then fails more than one attempt in errorWeight, by a
	// margin of bucklingErrors.
	errorWeight, bucklingErrors = 8, 4

	// A timeout is tight under this many times the usual latency.
	tight = 5
)

// A baseline is what a dependency is like when it is well. Racing updates may
// lose a sample, which an average can spare.
type baseline struct {
	recent atomic.Int64 // The average latency of answers that were not slow.
	// usual is the least that recent has been. If it followed recent upwards, a
	// queue that grew slowly enough would pass for normal; see accept.
	usual     atomic.Int64
	timeout   atomic.Int64
	answers   atomic.Int64 // Counted up to memory.
	sluggish  atomic.Int64
	lastError atomic.Int64 // What sluggish was at the last error.
	errors    atomic.Int64 // Each adds errorWeight, and each answer takes away one.
}

func (b *baseline) isKnown() bool               { return b.answers.Load() > 0 }
func (b *baseline) usualLatency() time.Duration { return time.Duration(b.usual.Load()) }

func (b *baseline) isQuick(latency time.Duration) bool {
	return latency <= 2*b.usualLatency()+schedulerNoise
}

// hasTightTimeout reports that even a healthy dependency would miss it now and then.
func (b *baseline) hasTightTimeout() bool { return b.allowed() <= tight*b.usualLatency() }

// isBuckling counts an error, and reports whether errors come often while answers are sluggish.
func (b *baseline) isBuckling() bool {
	const enough = errorWeight * bucklingErrors
	// Errors with no answer between them count once: they may only have overtaken the answers.
	if streak := b.sluggish.Load(); streak < sluggishStreak || b.lastError.Swap(streak) == streak {
		return false
	}
	errors := min(b.errors.Load()+errorWeight, 2*enough)
	b.errors.Store(errors)
	return errors >= enough
}

// sluggishLine is a slow line that keeps a queue too short to be sluggish for long.
func (b *baseline) sluggishLine() time.Duration { return b.usualLatency()*5/2 + schedulerNoise }

// line returns the latency that is share of the way from usual to the timeout.
func (b *baseline) line(share float64, crowded bool) time.Duration {
	usual := b.usualLatency()
	headroom := time.Duration(share * float64(max(b.allowed()-usual, usual/4)))
	if crowded {
		headroom = min(headroom, max(generous*usual, noticeable))
	}
	return usual + headroom
}

// allowed returns how long an attempt may take.
func (b *baseline) allowed() time.Duration {
	if timeout := b.timeout.Load(); timeout > 0 {
		return time.Duration(timeout)
	}
	return max(assumedTimeout, generous*b.usualLatency())
}

// noteTimeout follows a longer timeout at once and a shorter one slowly, so that
// a few callers in a hurry do not make everyone else look slow.
func (b *baseline) noteTimeout(timeout time.Duration) {
	const longest = 24 * time.Hour // Multiples of it cannot overflow.
	latest, known := int64(min(timeout, longest)), b.timeout.Load()
	if next := max(latest, known-(known-latest)/memory); latest > 0 && next != known {
		b.timeout.Store(next)
	}
}

func (b *baseline) learn(latency time.Duration, slow bool) {
	if !b.isQuick(latency) {
		b.sluggish.Add(1)
	} else if b.sluggish.Load() != 0 {
		b.sluggish.Store(0)
	}
	if b.errors.Load() > 0 {
		b.errors.Add(-1)
	}
	if slow || latency <= 0 {
		return
	}
	n := b.answers.Load()
	if n < memory {
		n = min(b.answers.Add(1), memory)
	}
	recent := b.recent.Load()
	recent += (int64(latency) - recent) / n
	b.recent.Store(recent)
	if n < memory || recent < b.usual.Load() {
		b.usual.Store(recent)
	}
}

// accept makes latency the usual one.
func (b *baseline) accept(latency time.Duration) {
	b.recent.Store(int64(latency))
	b.usual.Store(int64(latency))
}

// A tail remembers how often attempts are slow while nothing is wrong, so that a
// dependency with a long tail does not raise an alarm for each.
type tail struct {
	share  float64 // A moving average, over all attempts.
	before float64 // What share was before the streak, which must not excuse itself.
	streak int
	last   policy.Permit
}

// isSurprising counts a slow attempt, and reports whether its streak is too long to be chance.
func (t *tail) isSurprising(permit, lastFast policy.Permit) bool {
	const keep, mostShare, chance = 1 - 0.5/memory, 0.6, 0.02
	if permit > t.last {
		t.share *= math.Pow(keep, float64(permit-t.last))
	}
	if lastFast > t.last {
		t.streak, t.before = 0, t.share
	}
	t.streak++
	t.last = max(t.last, permit)
	t.share = min(t.share+1-keep, mostShare)
	return math.Pow(t.before, float64(t.streak)) < chance
}
