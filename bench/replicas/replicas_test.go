package replicas

import (
	"flag"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

var (
	firstSeed = flag.Uint64("seed", 1, "the first seed")
	seeds     = flag.Uint64("seeds", 1, "how many seeds each figure is the mean of")
	peers     = flag.Bool("peers", false, "also log the figures of round robin and of Envoy's defaults")
)

type fault = func(member int, since time.Duration) Health

func first(n int, h Health) fault {
	return func(member int, _ time.Duration) Health {
		if member < n {
			return h
		}
		return Health{}
	}
}

func all(h Health) fault { return func(int, time.Duration) Health { return h } }

// inBursts has h hold for length in every ten seconds.
func inBursts(length time.Duration, h Health) fault {
	return func(_ int, since time.Duration) Health {
		if since%(10*time.Second) < length {
			return h
		}
		return Health{}
	}
}

var dead, hung, slow = Health{Fail: 1}, Health{Hang: 1}, Health{Times: 10}

// usual has 150 calls a second from one instance, and twice that from a fleet.
func usual(members, instances int, f fault) Scenario {
	return Scenario{
		Members: members, Instances: instances, Rate: 150 * float64(min(instances, 2)),
		Timeout: time.Second, Service: 20 * time.Millisecond, Fault: f,
	}
}

func with(s Scenario, change func(*Scenario)) Scenario {
	change(&s)
	return s
}

func mean(t *testing.T, s Scenario, b Balancer) (m Result) {
	t.Helper()
	n := float64(*seeds)
	for seed := range *seeds {
		r := Run(t, s, b, *firstSeed+seed)
		m = Result{
			m.Success + r.Success/n, m.Load + r.Load/n, m.Mean + r.Mean/n, m.P50 + r.P50/n, m.P99 + r.P99/n,
			m.Least + r.Least/n, m.Most + r.Most/n, m.Healed + r.Healed/n, m.Alarms + r.Alarms/n,
		}
	}
	t.Logf("%-16s %6.2f%%  load %.3f  mean %.0f ms  p50 %.0f ms  p99 %.0f ms  shares %.2f to %.2f  healed %.2f  alarms %.1f",
		b.Name, m.Success, m.Load, m.Mean, m.P50, m.P99, m.Least, m.Most, m.Healed, m.Alarms)
	return m
}

// play checks seawall's figures for s in a subtest.
func play(t *testing.T, name string, s Scenario, check func(*testing.T, Result)) {
	skipIfSlow(t)
	t.Run(fmt.Sprintf("%s, %d members, %d instances", name, s.Members, s.Instances), func(t *testing.T) {
		t.Parallel()
		if *peers {
			mean(t, s, RoundRobin)
			mean(t, s, Envoy)
		}
		check(t, mean(t, s, Seawall))
	})
}

func TestOneClientHardlyNoticesBadMembers(t *testing.T) {
	for _, n := range []int{2, 3, 10, 100} {
		for name, s := range map[string]Scenario{
			"one dead":                  usual(n, 1, first(1, dead)),
			"one hung":                  usual(n, 1, first(1, hung)),
			"one hung, default timeout": with(usual(n, 1, first(1, hung)), func(s *Scenario) { s.Timeout = 10 * time.Second }),
			"one hung, 200 ms deadline": with(usual(n, 1, first(1, hung)), func(s *Scenario) { s.Deadline = 200 * time.Millisecond }),
			"one hung, hedged":          with(usual(n, 1, first(1, hung)), func(s *Scenario) { s.Hedged = true }),
			"one slow":                  usual(n, 1, first(1, slow)),
			"one slow, 100 ms answers":  with(usual(n, 1, first(1, slow)), func(s *Scenario) { s.Service, s.Timeout = 100*time.Millisecond, 10*time.Second }),
			"one fails half":            usual(n, 1, first(1, Health{Fail: 0.5})),
			"one overloaded":            with(usual(n, 1, first(1, slow)), func(s *Scenario) { s.Workers = 8 }),
			"all but one dead":          usual(n, 1, first(n-1, dead)),
		} {
			s.Heals = true
			play(t, name, s, func(t *testing.T, r Result) {
				healthy := Run(t, with(s, func(s *Scenario) { s.Fault, s.Heals, s.Hedged = nil, false, false }), RoundRobin, *firstSeed)
				success, load := 99.8, 1.05
				if s.Deadline > 0 {
					success = 99 // An attempt that hangs takes all of its call's time.
				}
				if name == "all but one dead" && n == 100 {
					success = 99.5 // The budget runs out before the one good member is found.
				}
				if s.Hedged {
					load = 1.08 // A healthy dependency gets one hedge in twenty calls.
				}
				assert.GreaterOrEqual(t, r.Success, success)
				assert.Less(t, r.Load, load)
				assert.LessOrEqual(t, r.P99/healthy.P99, 1.5)
				assert.GreaterOrEqual(t, r.Healed, 0.85)
				assert.Zero(t, r.Alarms)
			})
		}
	}
}

func TestFleetsDoAtLeastAsWellAsRoundRobin(t *testing.T) {
	for _, instances := range []int{20, 200} {
		for _, n := range []int{3, 100} {
			for name, f := range map[string]fault{
				"one dead": first(1, dead), "one hung": first(1, hung), "one slow": first(1, slow), "all but one dead": first(n-1, dead),
			} {
				s := usual(n, instances, f)
				s.Heals = true
				play(t, name, s, func(t *testing.T, r Result) {
					// One bad member in 100 lies right at p99, so that would compare by chance.
					plain := mean(t, with(s, func(s *Scenario) { s.Heals = false }), RoundRobin)
					assert.GreaterOrEqual(t, r.Success, plain.Success)
					assert.LessOrEqual(t, r.Load, plain.Load+0.002)
					assert.LessOrEqual(t, r.Mean/plain.Mean, 1.05)
					assert.GreaterOrEqual(t, r.Healed, 0.8)
					assert.Zero(t, r.Alarms)
				})
			}
		}
	}
}

func assertNoHarm(t *testing.T, s Scenario, r Result) {
	t.Helper()
	plain := mean(t, s, RoundRobin)
	assert.GreaterOrEqual(t, r.Success, plain.Success-0.2)
	assert.LessOrEqual(t, r.P50/plain.P50, 1.1)
	assert.LessOrEqual(t, r.P99/plain.P99, 1.5)
}

func TestAwkwardTrafficOnHealthyMembersIsNotHarmed(t *testing.T) {
	for _, size := range [][2]int{{3, 1}, {3, 50}, {30, 1}, {30, 50}} {
		n := size[0]
		// Members with a queue, at 75% of their capacity, punish any imbalance.
		busy := func(f fault) Scenario {
			s := usual(n, size[1], f)
			s.Workers, s.Timeout = 4, 10*time.Second
			s.Service = time.Duration(0.75 * float64(n*s.Workers) / s.Rate * float64(time.Second))
			return s
		}
		poisoned := func(rate float64, burst time.Duration) Scenario {
			s := busy(nil)
			s.Poison = func(since time.Duration) float64 {
				if since%(10*time.Second) < burst {
					return rate
				}
				return 0
			}
			return s
		}
		for name, s := range map[string]Scenario{
			"poison calls":           poisoned(0.05, time.Minute),
			"a failing tenant":       poisoned(0.5, time.Minute),
			"bursts of poison":       poisoned(4, time.Second),
			"flaky":                  busy(all(Health{Fail: 0.2})),
			"short outages":          busy(inBursts(100*time.Millisecond, dead)),
			"a long tail":            with(busy(nil), func(s *Scenario) { s.Sigma = 1.2 }),
			"cache misses":           with(usual(n, size[1], all(Health{Heavy: 0.2})), func(s *Scenario) { s.Service, s.Timeout = 2*time.Millisecond, 10*time.Second }),
			"some calls hang":        usual(n, size[1], all(Health{Hang: 0.02})),
			"hurried callers":        with(usual(n, size[1], nil), func(s *Scenario) { s.Deadline = 35 * time.Millisecond }),
			"all become slower":      usual(n, size[1], all(slow)),
			"unequal speeds":         busy(func(member int, _ time.Duration) Health { return Health{Times: []float64{0.3, 0.7, 1.2}[member%3]} }),
			"a cold start":           with(busy(nil), func(s *Scenario) { s.Cold = true }),
			"slow first connections": with(usual(n, size[1], inBursts(300*time.Millisecond, slow)), func(s *Scenario) { s.Cold = true }),
		} {
			play(t, name, s, func(t *testing.T, r Result) { assertNoHarm(t, s, r) })
		}
	}
}

func TestEqualMembersGetEqualShares(t *testing.T) {
	for _, s := range []Scenario{usual(3, 1, nil), usual(100, 1, nil), usual(3, 200, nil), usual(100, 200, nil)} {
		s.Sigma = 1
		play(t, "a long tail", s, func(t *testing.T, r Result) {
			assert.Greater(t, r.Least, 0.8)
			assert.Less(t, r.Most, 1.2)
		})
	}
}

func TestAFleetDoesNotStampedeOntoAQuickMember(t *testing.T) {
	for _, s := range []Scenario{usual(3, 200, nil), usual(10, 20, nil), usual(100, 200, nil)} {
		s.Fault = first(1, Health{Times: 0.1})
		play(t, "one quick", s, func(t *testing.T, r Result) { assert.Less(t, r.Most, 1.25) })
	}
}

func TestWithAllDownLittleIsSent(t *testing.T) {
	for _, n := range []int{3, 10, 100} {
		s := usual(n, 1, all(dead))
		s.Heals = true
		play(t, "all dead", s, func(t *testing.T, r Result) {
			assert.LessOrEqual(t, r.Load, 0.07)
			assert.GreaterOrEqual(t, r.Healed, 0.85)
		})
	}
	for _, s := range []Scenario{usual(3, 20, all(dead)), usual(100, 20, all(dead)), usual(3, 200, all(dead)), usual(100, 200, all(dead))} {
		play(t, "all dead", s, func(t *testing.T, r Result) { assert.Less(t, r.Load, 1.3) })
	}
}

func TestAnOverloadOfAllMembersIsStillShed(t *testing.T) {
	for _, n := range []int{3, 30} {
		s := usual(n, 1, all(Health{Times: 2}))
		s.Workers = 4
		s.Service = time.Duration(0.75 * float64(n*s.Workers) / s.Rate * float64(time.Second))
		s.Timeout = 20 * s.Service
		// The members can serve two thirds of the calls.
		play(t, "half speed", s, func(t *testing.T, r Result) { assert.GreaterOrEqual(t, r.Success, 0.85*100*2/3) })
	}
}

func skipIfSlow(t *testing.T) {
	t.Helper()
	if testing.Short() || raceEnabled {
		t.Skip("takes a minute; run it without -short and -race")
	}
}
