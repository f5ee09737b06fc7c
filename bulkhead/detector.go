package bulkhead

import (
	"math"
	"time"

	"github.com/seawall-go/seawall/internal/clock"
	"github.com/seawall-go/seawall/internal/steps"
)

const (
	// A limit starts once this many calls in a row have timed out, and callsPerShare
	// times the timeouts for each answer that were no sign of a queue.
	leastTimedOutCalls, callsPerShare = 2, 30
	provingTimeouts                   = 3
	provingExcess                     = 16
	// At this many times the usual traffic, proof takes up to silentGaps of the usual gaps between answers.
	extraTraffic, silentGaps = 4, 8

	// A trend remembers this many latencies, or leastMemory samples if those take longer.
	trendLatencies, settledSamples = 8, 16
)

// A detector holds the two signs of overload: latency that keeps rising, and
// attempts that keep timing out.
type detector struct {
	trend   trend
	heardAt clock.Instant

	// The run of timeouts since the last answer.
	runBegan, firstEnded clock.Instant
	timeouts, calls      int
	oneAfterAnother      bool // They were not all in flight together, as in a stall.
	// excused counts the timeouts that a quick answer overtook or followed, outside an overload.
	excused float64
	// excess is how many more timeouts than slow answers there were, since the quick answer at excessFrom.
	excess     int
	excessFrom clock.Instant
}

// noteTimeout reports whether a quick answer has ended a run of timeouts.
func (d *detector) noteTimeout(s sample, base *baseline, isOverloaded bool) (endedQuickly bool) {
	answeredFrom, quickFrom := clock.Instant(base.answeredFrom.Load()), clock.Instant(base.quickFrom.Load())
	if d.timeouts > 0 && d.runBegan <= answeredFrom {
		if endedQuickly = d.runBegan <= quickFrom; endedQuickly && !isOverloaded {
			d.excused += float64(d.timeouts)
		}
		d.timeouts, d.calls, d.oneAfterAnother = 0, 0, false
	}
	if d.excessFrom != quickFrom {
		d.excess, d.excessFrom = 0, quickFrom
	}
	switch {
	case s.answered:
		d.excess = max(d.excess-1, 0)
	case s.start <= quickFrom:
		d.excused++
	default:
		d.excess = min(d.excess+1, 2*provingExcess)
	}
	if s.answered || s.start <= answeredFrom {
		return endedQuickly
	}
	if d.timeouts++; d.timeouts == 1 {
		d.runBegan, d.firstEnded = s.start, s.end
	}
	if d.oneAfterAnother = d.oneAfterAnother || s.start >= d.firstEnded; !s.isRetry {
		d.calls++
	}
	return endedQuickly
}

// keepsTimingOut is false until two answers have shown what is usual.
func (d *detector) keepsTimingOut(s sample, base *baseline) bool {
	usual := d.excused / float64(base.answers.Load()+1)
	return !s.answered && base.gap.Get() > 0 && float64(d.calls) >= leastTimedOutCalls+math.Round(callsPerShare*usual)
}

func (d *detector) timeoutsProveOverload(s sample, gap time.Duration) bool {
	// Calls far beyond the usual traffic may be one tenant's, so the usual ones must have had their turn.
	least := max(noticeable, gap*time.Duration(min(d.calls/extraTraffic, silentGaps)))
	if s.expired { // A short stall outlasts callers' deadlines.
		least = max(least, steps.Blip)
	}
	return d.timeouts >= provingTimeouts && d.oneAfterAnother && s.end.Sub(d.runBegan) >= least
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
