package scenario

import (
	"math"
	"slices"
	"time"
)

const (
	millisecond, second = time.Millisecond, time.Second
	// defaultTimeout is the attempt timeout of seawall.Defaults, left as it is.
	defaultTimeout = 10 * second
)

var none = math.NaN()

// Suite returns every Case.
func Suite() []Case { return slices.Concat(Healthy(), Overloads(), Faults()) }

// Healthy returns the cases in which the dependency works, however awkwardly.
func Healthy() []Case {
	slower := ramp(0)
	workers := fault(60*second, 0, Conditions{Late: 1, LateBy: 500 * millisecond})
	workers.Loops = 8
	probes := noQueue(millisecond, 0.4, 40, 850*millisecond).warmup(10 * second)
	probes.Normal.Rate = 1
	hurried := noQueue(57*millisecond, 0.5, 100, 0)
	hurried.Deadline = 100 * millisecond
	cacheMisses := noQueue(2*millisecond, 0.3, 200, 0)
	cacheMisses.During.Heavy, cacheMisses.During.HeavyTimes = 0.5, 200
	stalls := noQueue(20*millisecond, 0.3, 200, 0)
	stalls.During.StallFor, stalls.During.StallEvery = 2*second, 15*second
	slowAPI := noQueue(20*second, 0.6, 2, 0).timeouts(120 * second)
	slowAPI.Fault = 1500 * second

	return []Case{
		noQueue(12*millisecond, 0.5, 100, 660*millisecond).healthy("12 ms becomes 660 ms"),
		noQueue(30*millisecond, 0.8, 100, 750*millisecond).fleet(20).healthy("30 ms becomes 750 ms, 20 instances"),
		noQueue(20*millisecond, 0.02, 300, 3*second).fleet(10).healthy("20 ms becomes 3 s, 10 instances"),
		probes.healthy("Quick probes, then slow calls"),
		hurried.healthy("Every caller has 100 ms"),
		slower.healthy("600 ms slower"),
		slower.fleet(20).healthy("600 ms slower, 20 instances"),
		slower.fleet(100).healthy("600 ms slower, 100 instances"),
		ramp(30 * second).healthy("600 ms slower, gradually"),
		workers.healthy("500 ms slower, eight workers"),
		longTail().healthy("Long tail"),
		fault(60*second, 100, Conditions{Hang: 0.02, Late: 0.1, LateBy: 600 * millisecond}).fleet(100).warmup(10 * second).
			healthy("Slow and hung calls, 100 instances"),
		stalls.healthy("Stalls of 2 s"),
		cacheMisses.healthy("Half of the calls miss the cache"),
		slowAPI.healthy("Answers take 20 s"),
		fault(10*second, 20, Conditions{Rate: 200}).healthy("Ten times the calls"),
		fault(3*second, 100, Conditions{Rate: 500}).timeouts(defaultTimeout).thenRecovery().healthy("A burst that drains"),
		fault(60*second, 200, Conditions{Rate: 240}).healthy("Near capacity"),
	}
}

// Overloads returns the cases in which there are too many calls for two minutes.
func Overloads() []Case {
	halfSpeed := fault(120*second, 200, Conditions{Slowdown: 2})
	over := func(share float64) Scenario {
		return fault(120*second, 200, Conditions{Rate: 250 * (1 + share)}).timeouts(defaultTimeout)
	}
	shared := fault(120*second, 50, Conditions{Rate: 160})
	shared.Workers, shared.SharedCores = 8, true

	return []Case{
		halfSpeed.overload("Half speed", 95),
		halfSpeed.fleet(20).overload("Half speed, 20 instances", 95),
		halfSpeed.fleet(200).overload("Half speed, 200 instances", 83),
		halfSpeed.fleet(1000).overload("Half speed, 1,000 instances", 40),
		fault(120*second, 200, Conditions{Slowdown: 4}).fleet(20).overload("Quarter speed, 20 instances", 70).seeds(20),
		halfSpeed.timeouts(defaultTimeout).fleet(20).overload("Half speed, 10 s timeout, 20 instances", 95),
		halfSpeed.timeouts(defaultTimeout).fleet(200).overload("Half speed, 10 s timeout, 200 instances", 95),
		over(0.04).overload("4% over capacity, 10 s timeout", 90),
		over(0.1).overload("10% over capacity, 10 s timeout", 90),
		over(0.2).overload("20% over capacity, 10 s timeout", 90),
		shared.fleet(30).overload("Shared cores at twice their capacity, 30 instances", 90),
		halfSpeed.cached(0.05).named("Half speed, 5% cache hits", Check{Success, 50}),
		halfSpeed.cached(0.2).named("Half speed, 20% cache hits", Check{Success, 50}),
		halfSpeed.cached(0.4).named("Half speed, 40% cache hits", Check{Success, 50}),
		halfSpeed.cached(0.8).besidePlain("Half speed, 80% cache hits", 0.2),
	}
}

// Faults returns the outages, the flaky spells and the shorter overloads.
func Faults() []Case {
	var (
		outage    = fault(30*second, 200, Conditions{Fail: 1}).thenRecovery()
		veryFlaky = fault(60*second, 100, Conditions{Fail: 0.5})
		brownout  = fault(10*second, 200, Conditions{Slowdown: 2}).thenRecovery()
		overload  = fault(60*second, 200, Conditions{Rate: 500})
		chain     = func(fail float64) Scenario {
			return fault(30*second, 50, Conditions{Fail: fail}).timeouts(9*second, 3*second, second)
		}
	)
	longBrownout := fault(60*second, 200, Conditions{Slowdown: 2}).thenRecovery().timeouts(defaultTimeout)
	critical := overload
	critical.Critical = 0.2

	return []Case{
		outage.named("Outage", Check{Load, 0.12}, Check{Recovery, 2}),
		outage.fleet(200).named("Outage, 200 instances", Check{Load, 0.75}, Check{Recovery, 6}),
		outage.timeouts(defaultTimeout).named("Outage, 10 s timeout", Check{Load, 0.12}, Check{Recovery, 2}),
		fault(30*second, 200, Conditions{Hang: 1}).thenRecovery().named("Hang", Check{Load, 0.1}, Check{Recovery, 3}),
		fault(60*second, 200, Conditions{Paused: true}).thenRecovery().named("Paused for a minute", Check{Recovery, 3}),

		fault(60*second, 100, Conditions{Fail: 0.2}).named("Flaky", Check{Success, 99}),
		veryFlaky.named("Very flaky", Check{Success, 85}),
		veryFlaky.fleet(100).warmup(10*second).named("Very flaky, 100 instances", Check{Success, 85}),
		fault(10_000*second, 0.2, Conditions{Fail: 0.2}).warmup(0).named("Rare caller", Check{Success, 98.5}),
		fault(60*second, 200, Conditions{FailLate: 0.3}).named("Costly errors", Check{Success, 80}),

		brownout.named("Brownout", Check{Goodput, 85}, Check{Recovery, 2}),
		brownout.fleet(20).named("Brownout, 20 instances", Check{Goodput, 75}),
		brownout.fleet(200).named("Brownout, 200 instances", Check{Goodput, none}, Check{Recovery, 8}),
		// To recover sooner, each instance would have to refuse calls on the timeouts of a single call.
		brownout.fleet(1000).named("Brownout, 1,000 instances", Check{Goodput, none}, Check{Recovery, 35}),
		brownout.hedged().named("Brownout, hedged", Check{Goodput, 80}, Check{Recovery, 2}),
		longBrownout.named("Long brownout, 10 s timeout", Check{Goodput, 95}, Check{Recovery, 2}),

		overload.named("Overload", Check{Goodput, 95}),
		overload.fleet(200).named("Overload, 200 instances", Check{Goodput, 83}),
		overload.timeouts(defaultTimeout).named("Overload, 10 s timeout", Check{Goodput, 95}),
		fault(30*second, 200, Conditions{Rate: 500, MaxQueueWait: 200 * millisecond}).
			named("Overload, server sheds", Check{Goodput, 95}, Check{Load, 1.55}),
		critical.named("Overload, a fifth critical", Check{CriticalSuccess, 99}, Check{Goodput, 95}),

		chain(1).named("Chain, last hop dead", Check{Load, 0.15}),
		chain(0.5).named("Chain, 50% fail", Check{Success, 95}, Check{WorstSuccess, 80}).seeds(20),
		chain(0.75).named("Chain, 75% fail", Check{Load, 1.6}, Check{Success, none}),

		// These are healthy, but for a round or two they cannot be told from a brownout.
		ramp(3*second).besidePlain("600 ms slower within 3 s", none),
		ramp(1500*millisecond).fleet(20).besidePlain("600 ms slower within 1.5 s, 20 instances", none),

		longTail().hedged().named("Long tail, hedged", Check{Load, 1.06}, Check{P99, 400}),
	}
}

// fault returns the standard server, which can do 250 calls a second, with one
// client that sends it rate.
func fault(lasts time.Duration, rate float64, during Conditions) Scenario {
	if during.Rate == 0 {
		during.Rate = rate
	}
	return Scenario{
		Workers: 25, Service: 100 * millisecond,
		Instances: 1, Timeouts: []time.Duration{second},
		Warmup: 30 * second, Fault: lasts,
		Normal: Conditions{Rate: rate}, During: during,
	}
}

// noQueue returns a server with no limit, whose lognormal latency changes its mean, or stays.
func noQueue(mean time.Duration, spread, rate float64, becomes time.Duration) Scenario {
	s := fault(60*second, rate, Conditions{Slowdown: float64(becomes) / float64(mean)}).timeouts(defaultTimeout)
	s.Workers, s.Service, s.Shape.Lognormal = 0, mean, spread
	return s
}

func ramp(lasts time.Duration) Scenario {
	s := fault(60*second, 100, Conditions{Late: 1, LateBy: 600 * millisecond})
	s.Ramp = lasts
	return s
}

func longTail() Scenario {
	s := fault(60*second, 100, Conditions{Late: 0.02, LateTimes: 50}).timeouts(defaultTimeout)
	s.Normal = s.During
	return s
}

func (s Scenario) thenRecovery() Scenario               { s.Aftermath = 65 * second; return s }
func (s Scenario) fleet(instances int) Scenario         { s.Instances = instances; return s }
func (s Scenario) warmup(d time.Duration) Scenario      { s.Warmup = d; return s }
func (s Scenario) timeouts(d ...time.Duration) Scenario { s.Timeouts = d; return s }
func (s Scenario) hedged() Scenario                     { s.Hedged = true; return s }

// cached adds calls that a cache answers, until they are that share of all.
func (s Scenario) cached(share float64) Scenario {
	s.Normal.Cached, s.Normal.Rate = share, s.Normal.Rate/(1-share)
	s.During.Cached, s.During.Rate = share, s.During.Rate/(1-share)
	return s
}

// named scores latency too, whether or not it has a floor.
func (s Scenario) named(name string, checks ...Check) Case {
	s.Name = name
	if !slices.ContainsFunc(checks, func(c Check) bool { return c.Name == P99.Name }) {
		checks = append(checks, Check{P99, none})
	}
	return Case{Scenario: s, Seeds: 3, Checks: checks}
}

func (s Scenario) healthy(name string) Case {
	c := s.named(name, Check{Lost, 0.2}, Check{P50Ratio, 1.1}, Check{P99Ratio, 1.5}, Check{ThroughputRatio, 0.95})
	c.Healthy = true
	return c
}

// besidePlain measures harm, with a floor only for the points lost.
func (s Scenario) besidePlain(name string, mostLost float64) Case {
	c := s.named(name, Check{Lost, mostLost}, Check{P99Ratio, none})
	c.Healthy = true
	return c
}

func (s Scenario) overload(name string, goodput float64) Case {
	timeout := float64(s.Timeouts[0].Milliseconds())
	return s.named(name, Check{Goodput, goodput}, Check{P50, timeout}, Check{P99, 3.5 * timeout})
}

func (c Case) seeds(n int) Case { c.Seeds = n; return c }
