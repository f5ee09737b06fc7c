package timeout

import (
	"sync/atomic"
	"time"

	"github.com/seawall-go/seawall/internal/base/clock"
	"github.com/seawall-go/seawall/internal/rules/latency"
	"github.com/seawall-go/seawall/policy"
)

const (
	// Fewer samples than this have no 99th percentile.
	minSamples = 100
	// The timeout rises by at most half in this time, so a short slow spell cannot raise it far.
	riseEvery = 10 * time.Second
	// After a timeout, one attempt this often gets the full Attempt. Only these
	// probes can show that a dependency is slower but well.
	probeEvery = time.Second
	// This many probes in a row, with no ordinary success between, prove it.
	probesToRelearn = 5
)

// A learner derives the attempt timeout from successes alone. An outage has
// none, so it moves nothing.
type learner struct {
	latencies    atomic.Pointer[latency.Histogram]
	limit        atomic.Int64 // Zero until there are enough samples.
	movedAt      atomic.Int64
	probeAt      atomic.Int64 // When the next probe may go; zero while none is wanted.
	probesPassed atomic.Int32
}

func newLearner() *learner {
	l := new(learner)
	l.latencies.Store(new(latency.Histogram))
	return l
}

func (l *learner) within(cfg *Config) time.Duration {
	if limit := time.Duration(l.limit.Load()); limit > 0 {
		return min(max(limit, cfg.MinAttempt), cfg.Attempt)
	}
	return cfg.Attempt
}

func (l *learner) probeIsDue() bool {
	at := l.probeAt.Load()
	if at == 0 {
		return false
	}
	now := clock.Now()
	return now >= clock.Instant(at) && l.probeAt.CompareAndSwap(at, int64(now.Add(probeEvery)))
}

func (l *learner) record(result policy.Result, cfg *Config) {
	switch {
	case result.Outcome == policy.TimedOut:
		l.probeAt.CompareAndSwap(0, int64(clock.Now()))
	case !result.Outcome.IsSuccess() || result.Latency == 0:
	case result.Latency <= l.within(cfg):
		if l.probeAt.Load() != 0 {
			l.probeAt.Store(0)
			l.probesPassed.Store(0)
		}
		l.learn(result.Latency, cfg)
	case l.probesPassed.Add(1) >= probesToRelearn:
		l.probesPassed.Store(0)
		l.latencies.Store(new(latency.Histogram))
		l.limit.Store(0)
	default:
		l.learn(result.Latency, cfg)
	}
}

func (l *learner) learn(sample time.Duration, cfg *Config) {
	latencies := l.latencies.Load()
	latencies.Record(sample)
	recent := latencies.Cached()
	if recent.Samples < minSamples {
		return
	}
	target, limit := recent.SuggestedTimeout(), time.Duration(l.limit.Load())
	switch {
	case target == limit:
	case limit == 0 || target <= max(limit, cfg.MinAttempt):
		l.limit.Store(int64(target))
		l.movedAt.Store(int64(clock.Now()))
	case clock.Now().Sub(clock.Instant(l.movedAt.Load())) >= riseEvery:
		inForce := l.within(cfg)
		l.limit.Store(int64(min(target, inForce+inForce/2)))
		l.movedAt.Store(int64(clock.Now()))
	}
}
