package overload

import (
	"math"

	"github.com/seawall-go/seawall/internal/rules/streak"
)

// A mean is exact until it holds memory samples, and moves after that.
type mean struct{ value, samples float64 }

func (m *mean) add(x, weight, memory float64) {
	m.samples = min(m.samples+weight, max(memory, weight))
	m.value += (x - m.value) * weight / m.samples
}

const (
	runMemory, longestRun = 100, 1024
	// leastOdds are those of a bad sample before any has been seen.
	leastOdds = 0.03
	// Chance makes an unusual run about once in this many seconds.
	falseAlarmEvery = 3600
)

// A run counts by how many the bad samples have lately outnumbered the good, so
// that a minority of quick answers cannot hide it.
type run struct {
	excess float64
	usual  mean // The share of bad samples outside a run.
}

func (r *run) add(isBad bool, weight float64) {
	bad, step := 0.0, -weight
	if isBad {
		bad, step = 1, weight
	}
	if r.excess == 0 {
		r.usual.samples = runMemory
		r.usual.add(bad, weight, runMemory)
	}
	r.excess = min(max(r.excess+step, 0), longestRun)
}

// isUnusual needs the usual gap between samples.
func (r *run) isUnusual(gap float64) bool {
	odds := max(r.usual.value/(1-r.usual.value), leastOdds)
	return r.excess >= 2 && r.excess >= float64(streak.Length(odds, gap/falseAlarmEvery))
}

// A trend is a least-squares line through the latency of attempts, against their start.
type trend struct{ n, x, y, xx, xy, yy, newest float64 }

func (t *trend) add(x, y float64) {
	const jump, steepest, latencies, leastMemory = 1.5, 2, 8, 32
	if y > jump*t.y+steepest*max(x-t.x, 0) { // A queue does not jump.
		*t = trend{}
	}
	if t.n > 0 && x > t.newest {
		keep := max(math.Exp((t.newest-x)/(latencies*t.y)), 1-1.0/leastMemory)
		t.n, t.xx, t.xy, t.yy = keep*t.n, keep*t.xx, keep*t.xy, keep*t.yy
	}
	dx, dy := x-t.x, y-t.y
	t.n, t.newest = t.n+1, max(t.newest, x)
	t.x, t.y = t.x+dx/t.n, t.y+dy/t.n
	t.xx, t.xy, t.yy = t.xx+dx*(x-t.x), t.xy+dx*(y-t.y), t.yy+dy*(y-t.y)
}

func (t *trend) slope() float64 { return t.xy / t.xx }

// certainSlope is the part of the slope that chance does not explain.
func (t *trend) certainSlope() float64 {
	freedom := t.n - 2
	if freedom < 1.5 || t.xx == 0 {
		return 0
	}
	slope := t.slope()
	errors := 4 + 60/(freedom*freedom) // Close to Student's t, for a chance of one in thousands.
	return slope - errors*math.Sqrt(max(t.yy-slope*t.xy, 0)/freedom/t.xx)
}
