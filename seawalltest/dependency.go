package seawalltest

import (
	"cmp"
	"math"
	"time"

	"github.com/seawall-go/seawall/internal/base/check"
	"github.com/seawall-go/seawall/internal/top/model"
)

const (
	lowestRate, highestRatePerInstance = 0.01, 2000
	mostInstances                      = 100_000
	longestLatency                     = 10 * time.Minute

	// Instances beyond these add time, and little else.
	sampledRate, sampledInstances = 100, 1000

	fewestCalls = 600
	mostWorkers = 100_000
)

// A Dependency is what you know of the service behind a Pipeline, on an ordinary day.
type Dependency struct {
	// Rate is the calls a second, from all instances together. It is required.
	Rate float64
	// Latency is the mean time of a call that does not queue. It is required. The
	// model's p99 is 2.8 times this.
	Latency time.Duration
	// Capacity is the most calls a second that it can answer; the rest queue. The
	// default is twice Rate, and three more calls at once.
	Capacity float64
	// Instances is how many processes call it, each with its own Pipeline. The
	// default is 1.
	Instances int
	// Deadline is how long each caller waits. The default is an hour, or 100 times
	// Latency if that is more.
	Deadline time.Duration
}

func (d Dependency) validate() error {
	var p check.Problems
	p.Count("Dependency.Instances", d.Instances, mostInstances)
	p.Duration("Dependency.Deadline", d.Deadline)
	if most := highestRatePerInstance * float64(max(d.Instances, 1)); !(d.Rate >= lowestRate && d.Rate <= most) {
		p.Add("Dependency.Rate", "is %v; give the calls a second, from %v to %d for each of Instances; for more, divide it and the Config's limits by one number", d.Rate, lowestRate, highestRatePerInstance)
	}
	if d.Latency < time.Microsecond || d.Latency > longestLatency {
		p.Add("Dependency.Latency", "is %v; give the mean time of a call, from 1µs to %v", d.Latency, longestLatency)
	}
	if d.Capacity != 0 && !(d.Capacity > d.Rate) {
		p.Add("Dependency.Capacity", "is %v, so it could not keep up with Rate; give the most calls a second that it can answer, or 0 for the default", d.Capacity)
	}
	return p.Err()
}

func (d Dependency) withDefaults() Dependency {
	d.Instances = cmp.Or(d.Instances, 1)
	d.Deadline = cmp.Or(d.Deadline, max(time.Hour, 100*d.Latency))
	return d
}

// sampled returns a part of a large fleet, in which each instance has its true traffic.
func (d Dependency) sampled() Dependency {
	instances := min(d.Instances, sampledInstances, int(math.Ceil(sampledRate/d.Rate*float64(d.Instances))))
	part := max(float64(instances)/float64(d.Instances), lowestRate/d.Rate)
	d.Rate, d.Capacity, d.Instances = part*d.Rate, part*d.Capacity, instances
	return d
}

// workers returns how many calls at once give the dependency a capacity.
func (d Dependency) workers(capacity float64) int {
	return int(math.Ceil(min(capacity*d.Latency.Seconds(), max(mostWorkers, 4*d.Rate*d.Latency.Seconds()))))
}

// troubleLasts is longer for a rare or slow dependency, so that its figures mean something.
func (d Dependency) troubleLasts(rate float64) time.Duration {
	return max(30*time.Second, time.Duration(fewestCalls/rate*float64(time.Second)), 20*d.Latency).Round(3 * time.Second)
}

// scenario returns a run in which nothing goes wrong.
func (d Dependency) scenario() model.Scenario {
	workers := d.workers(d.Capacity)
	if d.Capacity == 0 {
		workers = d.workers(2*d.Rate) + 3 // With only one or two, calls would queue on an ordinary day.
	}
	lasts := d.troubleLasts(d.Rate)
	return model.Scenario{
		Workers: workers, Service: d.Latency, Instances: d.Instances, Deadline: d.Deadline,
		Timeouts: []time.Duration{0}, // One hop, whose timeout is the Config's.
		Warmup:   lasts / 3, Fault: lasts, Aftermath: lasts / 3,
		Normal: model.Conditions{Rate: d.Rate}, During: model.Conditions{Rate: d.Rate},
	}
}

var troubles = []struct {
	name  string
	in    func(*Report) *Result
	cause func(*model.Scenario, Dependency)
}{
	{"healthy", func(r *Report) *Result { return &r.Healthy }, func(*model.Scenario, Dependency) {}},
	{"flaky", func(r *Report) *Result { return &r.Flaky }, func(s *model.Scenario, _ Dependency) { s.During.Fail = 0.2 }},
	{"very flaky", func(r *Report) *Result { return &r.VeryFlaky }, func(s *model.Scenario, _ Dependency) { s.During.Fail = 0.5 }},
	{"outage", func(r *Report) *Result { return &r.Outage }, func(s *model.Scenario, _ Dependency) { s.During.Fail = 1 }},
	{"hang", func(r *Report) *Result { return &r.Hang }, func(s *model.Scenario, _ Dependency) { s.During.Hang = 1 }},
	{"slowdown", func(r *Report) *Result { return &r.Slowdown }, slowdown},
	{"overload", func(r *Report) *Result { return &r.Overload }, overload},
}

// A queue takes time to outgrow a timeout, and until it does, every call succeeds.
const queueingLastsTimes = 3

func slowdown(s *model.Scenario, _ Dependency) {
	s.Fault *= queueingLastsTimes
	s.During.Slowdown = 3
}

// mostOfOneWorker bounds, in calls a second, the time that it takes to overload a quick dependency.
const mostOfOneWorker = 40

func overload(s *model.Scenario, d Dependency) {
	capacity := min(cmp.Or(d.Capacity, math.Inf(1)), 2*d.Rate)
	// A rare caller cannot fill even one worker, so it has to call more than four times as often.
	if least := min(1/d.Latency.Seconds(), mostOfOneWorker); capacity < least {
		capacity, s.Fault = least, d.troubleLasts(max(d.Rate, least/2))
	}
	s.Fault *= queueingLastsTimes
	s.Workers, s.During.Rate = d.workers(capacity), 2*capacity
	// Workers come whole, so a few quick ones may have more capacity than is meant.
	s.During.Slowdown = float64(s.Workers) / d.Latency.Seconds() / capacity
}
