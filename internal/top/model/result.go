package model

import (
	"math"
	"slices"
	"time"
)

// A Result is what one run measured. Unless a field says otherwise, it is about
// the calls that started during the fault, except those that always fail.
type Result struct {
	// Success is the percentage of calls that succeeded, and CriticalSuccess
	// the same for critical calls.
	Success, CriticalSuccess float64
	// Load is the attempts that reached the server during the fault, for each call.
	Load float64
	// Goodput is the successes that ended during the fault, as a percentage of
	// what the server could do then, or of the calls if those were fewer. It leaves
	// out cache hits.
	Goodput float64
	// Throughput is those successes, for each second.
	Throughput float64
	// Recovery is the seconds from the fault's end to the first of five seconds
	// in a row whose calls had 95% success. It is infinite if there were none.
	Recovery float64
	// P50 and P99 are the latency, in milliseconds, of the calls that succeeded.
	P50, P99 float64
	// Wait is the 99th percentile, in milliseconds, of every call, failed or not.
	Wait float64
	// Seconds is the whole run, second by second.
	Seconds []Second
	// Plain is what plain retries made of the same run, if the dependency is healthy.
	Plain *Result
}

// A Second counts what happened in one second of a run.
type Second struct {
	Calls     int // Calls that started.
	Succeeded int // Those of them that went on to succeed.
	Answers   int // Successes that ended.
	Attempts  int // Attempts that reached the server.
}

func measure(s *Scenario, calls []userCall, attempts []time.Duration) Result {
	var all, critical tally
	var latencies, waits []time.Duration
	var answers, load float64
	seconds := make([]Second, (s.end()+time.Second-1)/time.Second)
	for _, call := range calls {
		if call.poison {
			continue
		}
		seconds[call.start/time.Second].Calls++
		if s.inFault(call.start) {
			all.add(call.ok)
			waits = append(waits, call.end-call.start)
			if call.critical {
				critical.add(call.ok)
			}
		}
		if !call.ok {
			continue
		}
		seconds[call.start/time.Second].Succeeded++
		if call.end < s.end() {
			seconds[call.end/time.Second].Answers++
		}
		if s.inFault(call.start) {
			latencies = append(latencies, call.end-call.start)
		}
		if s.inFault(call.end) && !call.cached {
			answers++
		}
	}
	for _, at := range attempts {
		if at < s.end() {
			seconds[at/time.Second].Attempts++
		}
		if s.inFault(at) {
			load++
		}
	}
	slices.Sort(latencies)
	slices.Sort(waits)
	return Result{
		Success:         all.percent(),
		CriticalSuccess: critical.percent(),
		Load:            load / all.calls,
		Goodput:         100 * answers / min(all.calls*(1-s.During.Cached), s.Capacity(&s.During)*s.Fault.Seconds()),
		Throughput:      answers / s.Fault.Seconds(),
		Recovery:        recovery(seconds[s.faultEnd()/time.Second:]),
		P50:             milliseconds(latencies, 0.5),
		P99:             milliseconds(latencies, 0.99),
		Wait:            milliseconds(waits, 0.99),
		Seconds:         seconds,
	}
}

type tally struct{ calls, succeeded float64 }

func (t *tally) add(ok bool) {
	t.calls++
	if ok {
		t.succeeded++
	}
}

func (t *tally) percent() float64 { return 100 * t.succeeded / t.calls }

func recovery(aftermath []Second) float64 {
	const needed = 5
	good, from := 0, 0
	for i, second := range aftermath {
		switch {
		case second.Calls == 0: // It shows nothing.
		case 100*second.Succeeded < 95*second.Calls:
			good, from = 0, i+1
		default:
			if good++; good == needed {
				return float64(from)
			}
		}
	}
	return math.Inf(1)
}

func milliseconds(sorted []time.Duration, quantile float64) float64 {
	if len(sorted) == 0 {
		return math.NaN()
	}
	return sorted[int(quantile*float64(len(sorted)))].Seconds() * 1000
}
