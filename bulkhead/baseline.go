package bulkhead

import (
	"sync/atomic"
	"time"

	"github.com/seawall-go/seawall/internal/clock"
	"github.com/seawall-go/seawall/internal/latency"
	"github.com/seawall-go/seawall/policy"
)

const (
	// The baseline remembers this long, or this many answers if those take longer.
	// With a shorter memory, a queue that grew slowly would pass for normal.
	memory, leastMemory = 2 * time.Minute, 32
	// A process may start into an overload, so even its first baseline remembers this long.
	firstMemory = 10 * time.Second

	// The target is the baseline plus this share of the way to the timeout, or plus
	// targetBaselines of it if that is less, but enough that a caller could notice.
	targetShare, targetBaselines, noticeable = 0.45, 10, 250 * time.Millisecond
	// assumedTimeout stands in where attempts have no deadline.
	assumedTimeout = 10 * time.Second

	schedulerNoise = 5 * time.Millisecond
	// Quick answers closer together than this are passed over, so that a busy Pipeline's cores share no writes.
	leastGap = 100 * time.Microsecond
)

// A baseline is what a dependency is like when it is well. It needs no lock.
type baseline struct {
	mean, gap  latency.Mean // Of answers, and of the time between them.
	answers    atomic.Int64
	lastAnswer atomic.Int64
	// When the newest attempt that was answered, and answered quickly, started. A
	// queue delays everyone behind it, so an attempt that these overtook met none.
	answeredFrom, quickFrom atomic.Int64
	allowed                 atomic.Int64

	isServer atomic.Bool
	patience atomic.Int64 // How long a server's callers wait, if they have shown that in this overload.
}

// A sample is an attempt that was answered or ran out of time.
type sample struct {
	start, end clock.Instant
	latency    time.Duration
	inFlight   float64 // This attempt included.
	answered   bool
	expired    bool // The deadline was the caller's.
	isRetry    bool
}

// learn takes in an attempt that started at start. A healthy one takes no lock.
func (b *Bulkhead) learn(start clock.Instant, result policy.Result) {
	base := &b.baseline
	base.noteTimeout(result.Timeout)
	switch outcome := result.Outcome; {
	case start == 0 || result.Latency == 0:
		return
	case outcome.IsSuccess():
		if result.Overdue && b.queued.Load() > 0 {
			b.noteHangUp(0)
		}
		if base.noteAnswer(start, result.Latency, b.limit.Load() != unlimited) {
			return
		}
	case base.isServer.Load():
		if !b.noteUnanswered(start, result) {
			return
		}
	case outcome == policy.TimedOut:
	// A caller in a hurry is no sign of a queue.
	case outcome != policy.Expired || result.Latency <= min(3*base.mean.Get()+schedulerNoise, base.timeout()*9/10):
		return
	}
	b.mu.Lock()
	defer b.unlock()
	now := clock.Now()
	b.observe(sample{
		start: now.Add(-result.Latency), end: now, latency: result.Latency, inFlight: float64(b.running.Load()),
		answered: result.Outcome.IsSuccess(), expired: b.mayBeStall(result.Outcome), isRetry: result.Attempt > 1,
	})
	b.applyLimit()
}

// noteAnswer reports whether an answer was ordinary, and so needs nothing more.
func (b *baseline) noteAnswer(start clock.Instant, took time.Duration, isLimited bool) (isOrdinary bool) {
	mean, end, last := b.mean.Get(), start.Add(took), clock.Instant(b.lastAnswer.Load())
	isQuick := mean == 0 || b.isQuick(took)
	if isQuick && !isLimited && end.Sub(last).Abs() < leastGap {
		return true
	}
	if b.answers.Add(1); last != 0 && !isLimited {
		b.gap.Add(max(end.Sub(last), 1), leastMemory)
	}
	b.lastAnswer.Store(int64(max(end, last)))
	raise(&b.answeredFrom, start)
	if isQuick {
		raise(&b.quickFrom, start)
	}

	isOrdinary = !isLimited && (isQuick || int64(start) < b.quickFrom.Load())
	switch {
	case mean == 0:
		b.mean.Add(took, 1)
	case isOrdinary:
		gap := max(b.gap.Get(), 1)
		b.mean.Settle(min(took, 3*mean), int64(firstMemory/gap), max(leastMemory, int64(memory/gap)))
	case isLimited && took < mean/2: // The baseline was learned from a queue.
		b.mean.Set(mean + (took-mean)/4)
	}
	return isOrdinary
}

func raise[T ~int64](value *atomic.Int64, to T) {
	if int64(to) > value.Load() {
		value.Store(int64(to))
	}
}

func (b *baseline) isQuick(took time.Duration) bool {
	mean := b.mean.Get()
	return took <= mean+mean/4 || took <= min(2*mean+schedulerNoise, b.target())
}

// target is the latency that a limit steers to.
func (b *baseline) target() time.Duration {
	mean := b.mean.Get()
	share, most := targetShare, max(targetBaselines*mean, noticeable)
	if b.isServer.Load() {
		share, most = serverShare, max(serverBaselines*mean, serverNoticeable)
	}
	return mean + min(max(scale(b.timeout()-mean, share), mean/4), most)
}

// timeout is how long an attempt may take.
func (b *baseline) timeout() time.Duration {
	if patience := b.patience.Load(); patience > 0 {
		return time.Duration(patience)
	}
	if allowed := b.allowed.Load(); allowed > 0 {
		return time.Duration(allowed)
	}
	return max(assumedTimeout, targetBaselines*b.mean.Get())
}

// noteTimeout follows a longer timeout at once and a shorter one slowly, so that
// a few callers in a hurry do not make everyone else look slow. Callers'
// deadlines all differ a little, and to follow that would be a shared write for each.
func (b *baseline) noteTimeout(timeout time.Duration) {
	const longest = 24 * time.Hour // Multiples of it cannot overflow.
	latest, known := int64(min(timeout, longest)), b.allowed.Load()
	if latest > 0 && time.Duration(latest-known).Abs() > time.Duration(known/100) {
		b.allowed.Store(max(latest, known-(known-latest)/leastMemory))
	}
}
