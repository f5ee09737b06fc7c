package breaker

import (
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/seawall-go/seawall/internal/clock"
	"github.com/seawall-go/seawall/internal/latency"
)

const (
	// No call that ran for less than this shows that a dependency has hung.
	shortestHang = 10 * time.Millisecond
	// With successes closer together than busyGap, one in busySample reads the clock.
	busyGap, busySample = time.Millisecond, 32
	// An idle hour says nothing of the traffic that follows it.
	longestGap = 3 * time.Second
)

// usual is what successes are like: how long they take, and how often they come.
type usual struct {
	latency, deviation, gap latency.Mean
	lastSuccess             atomic.Int64
}

// learnLatency takes in a success, which was not timed if took is zero. Frequent
// writes would contend, so it makes none that cannot change a decision.
func (u *usual) learnLatency(took time.Duration) {
	const memory = 8
	if mean := u.latency.Get(); took > 0 && mean == 0 {
		u.latency.Add(took, memory)
	} else if took > 0 && max(mean, took) >= shortestHang/4 {
		u.latency.Add(took, memory)
		u.deviation.Add((took - mean).Abs(), memory)
	}
}

// learnGap takes in a success, for the default rule.
func (u *usual) learnGap() {
	isBusy := u.gap.Samples() >= busySample && u.gap.Get() < busyGap
	if isBusy && rand.Uint32()%busySample != 0 {
		return
	}
	now := clock.Now()
	switch last := clock.Instant(u.lastSuccess.Swap(int64(now))); {
	case last == 0:
	case !isBusy:
		u.gap.Add(min(now.Sub(last), longestGap), busySample)
	case now.Sub(last) > 8*busySample*busyGap:
		u.gap.Set(min(now.Sub(last)/busySample, longestGap))
	}
}

// succeededSince reports whether an attempt that started after start has probably succeeded.
func (u *usual) succeededSince(start clock.Instant) bool {
	return clock.Instant(u.lastSuccess.Load()) > start.Add(u.longest())
}

// sureGap is zero until the usual gap rests on more than a few successes.
func (u *usual) sureGap() time.Duration {
	if u.gap.Samples() < 8 {
		return 0
	}
	return u.gap.Get()
}

// hang is the latency that tells a hung dependency from a caller who came with too little time.
func (u *usual) hang() time.Duration { return max(shortestHang, u.longest()) }

// longest is the latency that few successes exceed.
func (u *usual) longest() time.Duration {
	mean := u.latency.Get()
	return mean + mean/2 + 2*u.deviation.Get()
}
