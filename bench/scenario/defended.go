package scenario

// Defended returns the overloads of a server that defends itself. Play them with
// [Plain], whose callers send no deadline, hang up after their timeout and try three times.
func Defended() []Case {
	shared := fault(60*second, 50, Conditions{Rate: 160})
	shared.Workers, shared.SharedCores = 8, true
	halfSpeed := fault(60*second, 200, Conditions{Slowdown: 2})
	twice := fault(30*second, 200, Conditions{Rate: 500})
	critical := twice
	critical.Critical, critical.Defended = 0.2, true

	return []Case{
		halfSpeed.defended("A pool at half speed for a minute", 90),
		fault(10*second, 200, Conditions{Slowdown: 2}).defended("A pool at half speed for 10 s", 75),
		halfSpeed.timeouts(defaultTimeout).defended("A pool at half speed, callers wait 10 s", 95),
		shared.defended("Shared cores at twice their capacity", 88),
		shared.timeouts(300*millisecond).defended("Shared cores, callers wait 300 ms", 80),
		shared.warmup(0).defended("Shared cores, overloaded from the start", 70),
		twice.cached(0.02).defended("A pool at twice its capacity, 2% instant answers", 80),
		twice.cached(0.3).defended("A pool at twice its capacity, 30% instant answers", 80),
		critical.named("Twice the capacity, a fifth critical", Check{CriticalSuccess, 90}, Check{Goodput, 85}),
	}
}

// DefendedFleet is a long brownout, to be played with [Seawall] on both sides.
func DefendedFleet() Case {
	return fault(120*second, 200, Conditions{Slowdown: 2}).fleet(1000).defended("Half speed, 1,000 instances", 90)
}

func (s Scenario) defended(name string, goodput float64) Case {
	s.Defended, s.Aftermath = true, 10*second
	return s.named(name, Check{Goodput, goodput}, Check{P50, none}, Check{Recovery, 2})
}
