package scenario

import (
	"fmt"
	"hash/crc32"
	"math"
	"math/rand/v2"
	"time"
)

// A Variation is one kind of trouble, played on servers drawn at random: 5 to
// 200 workers, 2 to 500 ms of service time, an attempt timeout of 2.5 to 100
// times that, and one client or up to 200.
type Variation struct {
	Name string
	// Check applies to each server on its own.
	Check Check

	trouble func(*Scenario, dice) string
}

// Variations returns every Variation. Those with a floor are healthy dependencies.
func Variations() []Variation {
	healthy, struggling := Check{Success, 99, none}, Check{Goodput, none, none}
	return []Variation{
		{"Healthy", healthy, func(*Scenario, dice) string { return "" }},
		{"Healthy, some calls hang", healthy, func(s *Scenario, d dice) string {
			s.During.Hang = d.between(0.005, 0.05)
			return fmt.Sprintf(", %.1f%% hang", 100*s.During.Hang)
		}},
		{"Healthy, two kinds of call", healthy, twoKinds},
		{"Healthy but slower", healthy, later},
		{"Healthy but slower, some errors", healthy, func(s *Scenario, d dice) string {
			s.During.Fail = d.between(0.005, 0.05)
			return later(s, d) + fmt.Sprintf(", %.1f%% fail", 100*s.During.Fail)
		}},
		{"Healthy, more work for each call", healthy, func(s *Scenario, d dice) string {
			// The drawn service time, and so the timeout and the rate, are those of the slowdown.
			s.During.Slowdown = d.between(2, 10)
			s.Service = scale(s.Service, 1/s.During.Slowdown)
			return fmt.Sprintf(", after a %.1f× slowdown", s.During.Slowdown)
		}},
		{"Healthy burst", healthy, func(s *Scenario, _ dice) string {
			s.Normal.Rate /= 10
			return ""
		}},
		{"Brownout", struggling, func(s *Scenario, d dice) string {
			// Once the mean service time passes the timeout, it is an outage.
			s.During.Slowdown = d.between(2, min(10, float64(s.Timeouts[0])/float64(s.Service)))
			s.Normal.Rate = 0.7 * s.capacity(&s.Normal)
			s.During.Rate = s.Normal.Rate
			return fmt.Sprintf(", %.1f× slower", s.During.Slowdown)
		}},
		{"Overload", struggling, overloaded},
		{"Overload, two kinds of call", struggling, func(s *Scenario, d dice) string {
			return twoKinds(s, d) + overloaded(s, d)
		}},
	}
}

// later delays every answer, without taking up the server.
func later(s *Scenario, d dice) string {
	// What is left of the timeout still covers the server's own variation.
	spare := max(s.Timeouts[0]-4*s.Service, 0)
	s.During.Late, s.During.LateBy = 1, scale(spare, d.between(0.2, 0.9))
	return fmt.Sprintf(", %v slower", s.During.LateBy.Round(time.Millisecond))
}

// twoKinds keeps the drawn service time, and so the timeout, for the slower kind.
func twoKinds(s *Scenario, d dice) string {
	share, times, use := d.between(0.02, 0.9), d.between(5, 100), s.Normal.Rate/s.capacity(&s.Normal)
	s.Service = scale(s.Service, 1/times)
	s.Normal.Heavy, s.Normal.HeavyTimes = share, times
	s.Normal.Rate = use * s.capacity(&s.Normal)
	s.During = s.Normal
	return fmt.Sprintf(", %.0f%% of calls; the rest %.0f× quicker", 100*share, times)
}

func overloaded(s *Scenario, d dice) string {
	times := d.between(1.2, 3)
	s.During.Rate = times * s.capacity(&s.During)
	return fmt.Sprintf(", %.1f× its capacity", times)
}

// Scenario draws a server and its trouble. The Scenario's Name describes them.
func (v Variation) Scenario(seed uint64) Scenario {
	d := dice{rand.New(rand.NewPCG(seed, uint64(crc32.ChecksumIEEE([]byte(v.Name)))))}
	service := scale(time.Millisecond, d.between(2, 500))
	timeout := scale(service, d.between(2.5, 100))
	s := Scenario{Workers: int(d.between(5, 201)), Service: service, Instances: 1, Timeouts: []time.Duration{timeout}}
	if d.IntN(2) == 0 {
		s.Instances = int(d.between(2, 201))
	}
	s.Normal.Rate = d.between(0.2, 0.6) * s.capacity(&s.Normal)
	s.During = s.Normal
	detail := v.trouble(&s, d)
	clients := "1 client"
	if s.Instances > 1 {
		clients = fmt.Sprint(s.Instances, " clients")
	}
	s.Name = fmt.Sprintf("%s, %d workers, %v timeout, %v service%s",
		clients, s.Workers, timeout.Round(time.Millisecond), service.Round(time.Millisecond/10), detail)

	// Long enough for a queue to outgrow the timeout many times, and for 1% to be
	// many calls. The busiest servers get less, or one would take minutes to play.
	const leastCalls, manyCalls = 3000, 50_000
	timeFor := func(calls float64) time.Duration { return scale(second, calls/s.During.Rate) }
	s.Fault = max(min(15*timeout, timeFor(manyCalls)), 4*timeout, 100*service, timeFor(leastCalls))
	s.Warmup = s.Fault / 4
	return s
}

type dice struct{ *rand.Rand }

// between draws evenly on a logarithmic scale.
func (d dice) between(least, most float64) float64 { return least * math.Pow(most/least, d.Float64()) }

func scale(d time.Duration, by float64) time.Duration { return time.Duration(float64(d) * by) }
