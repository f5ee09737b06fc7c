package scenario

import (
	"fmt"
	"math"
	"slices"
	"testing"
)

// A Measure turns the Results of several seeds into one figure.
type Measure struct {
	Name string
	// LessIsBetter says which side of a floor or a goal meets it.
	LessIsBetter bool

	format  string
	of      func(*Result) float64
	combine func([]float64) float64
}

// The measures; see [Result].
var (
	Success         = Measure{"success", false, "%.1f%%", func(r *Result) float64 { return r.Success }, mean}
	WorstSuccess    = Measure{"success, worst seed", false, "%.1f%%", func(r *Result) float64 { return r.Success }, slices.Min[[]float64]}
	CriticalSuccess = Measure{"critical success", false, "%.1f%%", func(r *Result) float64 { return r.CriticalSuccess }, mean}
	Goodput         = Measure{"goodput", false, "%.1f%%", func(r *Result) float64 { return r.Goodput }, mean}
	Load            = Measure{"load", true, "%.3f", func(r *Result) float64 { return r.Load }, mean}
	Recovery        = Measure{"recovery", true, "%.0f s", func(r *Result) float64 { return r.Recovery }, median}
	P50             = Measure{"p50", true, "%.0f ms", func(r *Result) float64 { return r.P50 }, mean}
	P99             = Measure{"p99", true, "%.0f ms", func(r *Result) float64 { return r.P99 }, mean}
)

// The measures of harm, each beside [Plain] on the same run.
var (
	Lost            = Measure{"points lost", true, "%.2f", func(r *Result) float64 { return r.Plain.Success - r.Success }, mean}
	P50Ratio        = Measure{"p50", true, "%.2f×", func(r *Result) float64 { return r.P50 / r.Plain.P50 }, mean}
	P99Ratio        = Measure{"p99", true, "%.2f×", func(r *Result) float64 { return r.P99 / r.Plain.P99 }, mean}
	ThroughputRatio = Measure{"throughput", false, "%.2f×", func(r *Result) float64 { return r.Throughput / r.Plain.Throughput }, mean}
)

// Of returns the figure for results.
func (m Measure) Of(results []Result) float64 {
	values := make([]float64, len(results))
	for i := range results {
		values[i] = m.of(&results[i])
	}
	return m.combine(values)
}

// Format writes a figure with its unit.
func (m Measure) Format(figure float64) string {
	switch {
	case math.IsNaN(figure):
		return ""
	case math.IsInf(figure, 1):
		return "never"
	}
	return fmt.Sprintf(m.format, figure)
}

func mean(values []float64) (sum float64) {
	for _, value := range values {
		sum += value
	}
	return sum / float64(len(values))
}

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }

// A Check is a Measure and the floor that seawall must meet on it, or NaN for none.
type Check struct {
	Measure
	Floor float64
}

// IsMissed reports whether results fall short of the floor.
func (c Check) IsMissed(results []Result) bool {
	figure := c.Of(results)
	meets := c.LessIsBetter && figure <= c.Floor || !c.LessIsBetter && figure >= c.Floor
	return !meets && !math.IsNaN(c.Floor)
}

// A Case is a Scenario and how it is judged.
type Case struct {
	Scenario
	Seeds int
	// Healthy cases are played with [Plain] too, as the reference.
	Healthy bool
	Checks  []Check
}

// Run plays the Case once for each of its seeds, counting from first.
func (c Case) Run(t *testing.T, lib Library, first uint64) []Result {
	t.Helper()
	results := make([]Result, c.Seeds)
	for i := range results {
		seed := first + uint64(i)
		if results[i] = Run(t, c.Scenario, lib, seed); c.Healthy {
			bare := c.Scenario
			bare.Defended = false
			results[i].Plain = new(Run(t, bare, Plain, seed))
		}
	}
	return results
}
