package seawalltest

import (
	"fmt"
	"math"
	"strings"
	"text/tabwriter"
	"time"
)

// Never is a recovery that did not come, or the latency of successes when there
// were none. It is longer than any other duration, so it fails an upper bound.
const Never = time.Duration(math.MaxInt64)

// A Report has a Result for each trouble. Slowdown and Overload last 90 s, and the
// others 30 s. All times stretch if 30 s holds fewer than 600 calls, or 20 latencies.
type Report struct {
	Healthy   Result // Nothing goes wrong.
	Flaky     Result // A fifth of the attempts fail.
	VeryFlaky Result // Half of them fail.
	Outage    Result // All of them fail.
	Hang      Result // None gets an answer.
	Slowdown  Result // Each takes three times as long, which leaves a third of the capacity.
	// Overload sends twice the capacity. Capacity beyond twice the usual rate is
	// taken to be used by other callers. They leave at least one call at a time, or 40
	// a second if that is less, so a rare caller sends more than four times its rate.
	Overload Result
}

// A Result is how your Config did in one trouble, and how the defaults did.
type Result struct {
	Figures
	Defaults Figures
}

// Figures describe the calls that started during a trouble.
type Figures struct {
	// Success is the fraction that succeeded, from 0 to 1.
	Success float64
	// Load is the attempts that reached the dependency, for each call.
	Load float64
	// P50 and P99 are the latency of those that succeeded.
	P50, P99 time.Duration
	// Wait is the 99th percentile of all of them, so it shows how long a failure takes.
	Wait time.Duration
	// Recovery is the whole seconds from the trouble's end until 95% of calls succeed
	// again. It is [Never] after two minutes, which stretch as the troubles do.
	Recovery time.Duration
}

// String returns a table, which starts on a new line so that t.Log keeps it straight.
func (r Report) String() string {
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "\ntrouble\tsettings\tsuccess\tload\tp50\tp99\twait\trecovery")
	row := func(trouble, settings string, f Figures) {
		// Success is rounded down, so that 100% means all.
		fmt.Fprintf(table, "%s\t%s\t%5.1f%%\t%.2f\t%s\t%s\t%s\t%s\n", trouble, settings, math.Floor(1000*f.Success)/10, f.Load,
			brief(f.P50, "-"), brief(f.P99, "-"), brief(f.Wait, "-"), brief(f.Recovery, "never"))
	}
	for _, trouble := range troubles {
		row(trouble.name, "yours", trouble.in(&r).Figures)
		row("", "Defaults()", trouble.in(&r).Defaults)
	}
	_ = table.Flush() // A Builder takes every write.
	return text.String()
}

// brief keeps three digits.
func brief(d time.Duration, never string) string {
	if d == Never {
		return never
	}
	unit := time.Duration(1)
	for d/unit >= 1000 {
		unit *= 10
	}
	return d.Round(unit).String()
}
