package scenario

import (
	"math"
	"time"
)

const (
	second = time.Second
	// defaultTimeout is the attempt timeout of seawall.Defaults, left as it is.
	defaultTimeout = 10 * second
)

var none = math.NaN()

// Suite returns every Case.
func Suite() []Case {
	var (
		outage    = fault(30*second, 200, Conditions{Fail: 1}).thenRecovery()
		veryFlaky = fault(60*second, 100, Conditions{Fail: 0.5})
		brownout  = fault(10*second, 200, Conditions{Slowdown: 2}).thenRecovery()
		overload  = fault(60*second, 200, Conditions{Rate: 500})
		slower    = fault(60*second, 100, Conditions{Late: 1, LateBy: 600 * time.Millisecond})
		longTail  = fault(60*second, 100, Conditions{Late: 0.02, LateTimes: 50}).always().timeouts(defaultTimeout)
		chain     = func(fail float64) Scenario {
			return fault(30*second, 50, Conditions{Fail: fail}).timeouts(9*second, 3*second, second)
		}
	)
	longBrownout := fault(60*second, 200, Conditions{Slowdown: 2}).thenRecovery().timeouts(defaultTimeout)
	critical := overload
	critical.Critical = 0.2

	return []Case{
		outage.named("Outage", Check{Load, 0.05, 0.01}, Check{Recovery, 2, 1}),
		outage.fleet(200).named("Outage, 200 instances", Check{Load, 0.4, 0.2}, Check{Recovery, 6, 3}),

		fault(60*second, 100, Conditions{Fail: 0.2}).named("Flaky", Check{Success, 99, none}),
		veryFlaky.named("Very flaky", Check{Success, 85, 87}),
		veryFlaky.fleet(100).warmup(10*second).named("Very flaky, 100 instances", Check{Success, 85, 87}),
		fault(10_000*second, 0.2, Conditions{Fail: 0.2}).warmup(0).named("Rare caller", Check{Success, 98.5, none}),
		fault(60*second, 200, Conditions{FailLate: 0.3}).named("Costly errors", Check{Success, 85, 88}),

		brownout.named("Brownout", Check{Goodput, 95, none}, Check{Recovery, 2, none}),
		brownout.fleet(20).named("Brownout, 20 instances", Check{Goodput, 95, none}),
		brownout.fleet(200).named("Brownout, 200 instances", Check{Goodput, 80, 98}, Check{Recovery, 3, 1}),
		brownout.fleet(1000).named("Brownout, 1,000 instances", Check{Goodput, 20, 75}, Check{Recovery, 15, 3}),

		overload.named("Overload", Check{Goodput, 95, none}, Check{P50, none, none}),
		overload.fleet(200).named("Overload, 200 instances", Check{Goodput, 90, 99.5}, Check{P50, none, none}),
		fault(30*second, 200, Conditions{Rate: 500, MaxQueueWait: 200 * time.Millisecond}).
			named("Overload, server sheds", Check{Goodput, 95, 99}, Check{Load, 1.55, 0.7}),
		critical.named("Overload, a fifth critical", Check{CriticalSuccess, 99, none}, Check{Goodput, 95, none}),

		chain(1).named("Chain, last hop dead", Check{Load, 0.1, 0.02}),
		chain(0.5).named("Chain, 50% fail", Check{Success, 95, 99.5}, Check{WorstSuccess, 80, none}).seeds(20),
		chain(0.75).named("Chain, 75% fail", Check{Load, 1.5, none}, Check{Success, none, none}),

		slower.named("Healthy but slower", Check{Success, 95, 99.9}, Check{P99, none, none}),
		slower.fleet(100).named("Healthy but slower, 100 instances", Check{Success, 95, 99.9}, Check{P99, none, none}),
		fault(60*second, 100, Conditions{Hang: 0.02, Late: 0.1, LateBy: 600 * time.Millisecond}).fleet(100).warmup(10*second).
			named("Healthy tail, 100 instances", Check{Success, 99, 99.9}, Check{P99, none, none}),
		fault(10*second, 20, Conditions{Rate: 200}).named("Healthy burst", Check{Success, 99.9, none}),
		fault(60*second, 200, Conditions{Rate: 240}).named("Healthy near capacity", Check{Success, 99.5, none}),

		longTail.named("Long tail", Check{P99, none, none}),
		longTail.hedged().named("Long tail, hedged", Check{P99, 400, none}, Check{Load, 1.06, none}),
		brownout.hedged().named("Brownout, hedged", Check{Goodput, 95, none}, Check{Recovery, 2, none}),

		outage.timeouts(defaultTimeout).named("Outage, 10 s timeout", Check{Load, 0.05, none}, Check{Recovery, 2, none}),
		longBrownout.named("Long brownout, 10 s timeout", Check{Goodput, 95, none}, Check{Recovery, 2, none}),
		longBrownout.fleet(200).named("Long brownout, 10 s timeout, 200 instances", Check{Goodput, none, none}, Check{P50, none, none}),
		overload.timeouts(defaultTimeout).named("Overload, 10 s timeout", Check{Goodput, 95, none}, Check{P50, none, none}),

		fault(30*second, 200, Conditions{Hang: 1}).thenRecovery().named("Hang", Check{Load, 0.1, none}, Check{Recovery, 3, none}),
		fault(60*second, 200, Conditions{Paused: true}).thenRecovery().named("Paused for a minute", Check{Recovery, 3, none}),
	}
}

// fault returns the standard server, which can do 250 calls a second, with one
// client that sends it rate.
func fault(lasts time.Duration, rate float64, during Conditions) Scenario {
	if during.Rate == 0 {
		during.Rate = rate
	}
	return Scenario{
		Workers: 25, Service: 100 * time.Millisecond,
		Instances: 1, Timeouts: []time.Duration{second},
		Warmup: 30 * second, Fault: lasts,
		Normal: Conditions{Rate: rate}, During: during,
	}
}

func (s Scenario) thenRecovery() Scenario               { s.Aftermath = 65 * second; return s }
func (s Scenario) fleet(instances int) Scenario         { s.Instances = instances; return s }
func (s Scenario) warmup(d time.Duration) Scenario      { s.Warmup = d; return s }
func (s Scenario) timeouts(d ...time.Duration) Scenario { s.Timeouts = d; return s }
func (s Scenario) hedged() Scenario                     { s.Hedged = true; return s }
func (s Scenario) always() Scenario                     { s.Normal = s.During; return s }

func (s Scenario) named(name string, checks ...Check) Case {
	s.Name = name
	return Case{Scenario: s, Seeds: 5, Checks: checks}
}

func (c Case) seeds(n int) Case { c.Seeds = n; return c }
