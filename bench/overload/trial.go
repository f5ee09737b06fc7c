package main

import (
	"errors"
	"slices"
	"time"
)

// A trial is calm traffic, then the load, then calm traffic again.
type trial struct {
	server
	load         float64 // New calls, as a multiple of the capacity.
	tries        int
	length, calm time.Duration
}

const calmLoad = 0.5

// A result describes the time under load.
type result struct {
	offered  float64       // New calls, as a multiple of the capacity.
	goodput  float64       // Answers that came in time, as a percentage of the capacity.
	success  float64       // The percentage of calls that got one.
	p50, p99 time.Duration // Of the tries that succeeded.
	// recovery is how long after the load a call last began and failed, or was slow.
	recovery time.Duration
	memory   uint64
}

// with runs use against a fresh process.
func (s server) with(use func(client)) (memory uint64, _ error) {
	address, stop, err := s.start()
	if err != nil {
		return 0, err
	}
	c, hangUp, err := dial(s.Protocol, address)
	if err == nil {
		use(c)
		hangUp()
	}
	memory, stopErr := stop()
	return memory, errors.Join(err, stopErr)
}

// capacity measures the server with no guard and no other work.
func (s server) capacity(d time.Duration) (perSecond float64, err error) {
	s.Guard, s.Background = "none", 0
	_, err = s.with(func(c client) { perSecond = c.capacity(max(4*s.Procs, 2*s.Pool), d) })
	return perSecond, err
}

func (t trial) run(capacity float64) (r result, err error) {
	var calls []*call
	calm := phase{min(calmLoad, t.load) * capacity, t.calm}
	r.memory, err = t.with(func(c client) { calls = c.play(t.tries, calm, phase{t.load * capacity, t.length}, calm) })

	from, until := t.calm, t.calm+t.length
	var began, succeeded float64
	var latencies []time.Duration
	for _, c := range calls {
		if c.ok && c.end >= from && c.end < until {
			latencies = append(latencies, c.end-c.lastTry)
		}
		switch {
		case c.start < from:
		case c.start < until:
			if began++; c.ok {
				succeeded++
			}
		case !c.ok || c.end-c.start > patience/2:
			r.recovery = c.start - until
		}
	}
	possible := capacity * t.length.Seconds()
	r.offered, r.goodput, r.success = began/possible, 100*float64(len(latencies))/possible, 100*succeeded/began
	if slices.Sort(latencies); len(latencies) > 0 {
		r.p50, r.p99 = latencies[len(latencies)/2], latencies[len(latencies)*99/100]
	}
	return r, err
}
