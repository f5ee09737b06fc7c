package bulkhead

import (
	"math"
	"time"

	"github.com/seawall-go/seawall/internal/clock"
	"github.com/seawall-go/seawall/internal/steps"
)

const (
	// A limit starts once this many calls in a row have timed out, and callsPerShare
	// times the share of answers that usually follow a timeout.
	leastTimedOutCalls, callsPerShare = 2, 30
	provingTimeouts                   = 3

	// A trend remembers this many latencies, or leastMemory samples if those take longer.
	trendLatencies, settledSamples = 8, 16
)

// A detector holds the two signs of overload: latency that keeps rising, and
// attempts that keep timing out.
type detector struct {
	trend   trend
	heardAt clock.Instant

	// The timeouts since the last answer, and how often an answer has ended such a run.
	runBegan, firstEnded clock.Instant
	timeouts, calls      int
	oneAfterAnother      bool // They were not all in flight together, as in a stall.
	runs                 float64
}

func (d *detector) noteTimeout(s sample, base *baseline) {
	answeredFrom := clock.Instant(base.answeredFrom.Load())
	if d.timeouts > 0 && d.runBegan <= answeredFrom {
		d.timeouts, d.calls, d.oneAfterAnother, d.runs = 0, 0, false, d.runs+1
	}
	if s.answered || s.start <= answeredFrom {
		return
	}
	if d.timeouts++; d.timeouts == 1 {
		d.runBegan, d.firstEnded = s.start, s.end
	}
	if d.oneAfterAnother = d.oneAfterAnother || s.start >= d.firstEnded; !s.isRetry {
		d.calls++
	}
}

// keepsTimingOut is false until two answers have shown what is usual.
func (d *detector) keepsTimingOut(s sample, base *baseline) bool {
	usual := d.runs / float64(base.answers.Load()+1)
	return !s.answered && base.gap.Get() > 0 && float64(d.calls) >= leastTimedOutCalls+math.Round(callsPerShare*usual)
}

// timeoutsProveOverload asks more of callers' deadlines, which a short stall can outlast.
func (d *detector) timeoutsProveOverload(s sample) bool {
	lasted := s.end.Sub(d.runBegan)
	return d.timeouts >= provingTimeouts && d.oneAfterAnother && lasted >= noticeable && (!s.expired || lasted >= steps.Blip)
}

// noteSlow adds to the trend, which starts over whenever a quick answer overtakes it.
func (d *detector) noteSlow(s sample, base *baseline) {
	quickFrom := clock.Instant(base.quickFrom.Load())
	if d.trend.origin < quickFrom {
		d.trend = trend{}
	}
	if s.start >= quickFrom {
		d.trend.add(s.start, s.latency)
	}
}

// A trend is a straight line, fitted to the latency of attempts against their
// start. In a growing queue, each attempt waits longer than those before it.
// After a mere slowdown the line is flat, or falls, since quick answers come first.
type trend struct {
	origin     clock.Instant
	n          float64 // The samples, of which older ones weigh less.
	x, y       float64 // The means of start and latency, in seconds.
	xx, xy, yy float64 // The sums of products of the deviations from those.
	newest     float64
}

func (t *trend) add(start clock.Instant, latency time.Duration) {
	if t.n == 0 {
		t.origin = start
	}
	x, y := start.Sub(t.origin).Seconds(), latency.Seconds()
	if x > t.newest {
		keep := max(math.Exp((t.newest-x)/(trendLatencies*t.y)), 1-1.0/leastMemory)
		t.n, t.xx, t.xy, t.yy, t.newest = keep*t.n, keep*t.xx, keep*t.xy, keep*t.yy, x
	}
	dx, dy := x-t.x, y-t.y
	t.n++
	t.x, t.y = t.x+dx/t.n, t.y+dy/t.n
	t.xx, t.xy, t.yy = t.xx+dx*(x-t.x), t.xy+dx*(y-t.y), t.yy+dy*(y-t.y)
}

// slope is the growth of latency, in seconds for each second.
func (t *trend) slope() float64 { return t.xy / t.xx }

// leastSlope is the part of the slope that chance does not explain. The fewer the
// samples, the closer to the line they must lie.
func (t *trend) leastSlope() float64 {
	spare := t.n - 2 // Any two points lie on a line.
	if spare < 1.5 || t.xx == 0 {
		return 0
	}
	standardError := math.Sqrt(max(t.yy-t.slope()*t.xy, 0) / spare / t.xx)
	return t.slope() - standardError*(4+60/(spare*spare))
}

// at is the latency that the line gives an attempt which starts then.
func (t *trend) at(start clock.Instant) time.Duration {
	return scale(time.Second, t.y+t.slope()*(start.Sub(t.origin).Seconds()-t.x))
}

func (t *trend) mean() time.Duration { return scale(time.Second, t.y) }
func (t *trend) isSettled() bool     { return t.n > settledSamples && t.newest > trendLatencies*t.y }
