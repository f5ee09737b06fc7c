package latency

import (
	"sync/atomic"
	"time"

	"github.com/seawall-go/seawall/internal/base/clock"
	"github.com/seawall-go/seawall/policy"
)

const (
	// Usual remembers this long, and at least so many answers.
	usualMemory, leastUsualMemory, firstAnswers = time.Minute, 32, 16
	// SampleGap is how close answers can be for a mean to pass over the second, so
	// that busy cores share no writes.
	SampleGap = time.Millisecond
	// No attempt that ran for less than this shows that a dependency has hung.
	shortestHang = 10 * time.Millisecond
)

// Usual is how long answers usually take. It is safe for concurrent use.
type Usual struct {
	mean      Mean
	sampledAt atomic.Int64
}

// Get returns zero if there was no answer.
func (u *Usual) Get() time.Duration { return u.mean.Get() }

// Record takes in an answer that came at end.
func (u *Usual) Record(end clock.Instant, took time.Duration) {
	if since := end.Sub(clock.Instant(u.sampledAt.Load())).Abs(); since >= SampleGap {
		u.sampledAt.Store(int64(end))
		memory := max(leastUsualMemory, int64(usualMemory/since))
		if u.mean.Samples() >= firstAnswers { // A queue that forms at the start must not be learned at once.
			u.mean.samples.Store(max(u.mean.Samples(), memory/firstAnswers))
		}
		u.mean.Add(took, memory)
	}
}

// IsOverdue tells a dependency that hangs from a caller who came with too little time.
func (u *Usual) IsOverdue(took time.Duration) bool {
	return took >= max(2*u.Get(), shortestHang)
}

// Judge learns from an attempt that has just ended, and sets its Overdue. It is
// for a policy that works alone.
func (u *Usual) Judge(result *policy.Result) {
	switch {
	case result.Latency == 0 || result.Answered:
	case result.Outcome.IsSuccess():
		u.Record(clock.Now(), result.Latency)
	case result.Outcome == policy.Expired:
		result.Overdue = u.IsOverdue(result.Latency)
	}
}
