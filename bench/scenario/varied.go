package scenario

import (
	"fmt"
	"hash/crc32"
	"math"
	"math/rand/v2"
	"strings"
	"time"
)

// A Variation is one kind of trouble, played on servers drawn at random: 5 to
// 200 workers, 2 to 500 ms of service time of any [Shape], an attempt timeout of
// 2.5 to 100 times that, and one client or up to 200. Half of the healthy ones
// have no queue, and their traffic is awkward in ways that are drawn too.
type Variation struct {
	Name    string
	Healthy bool

	trouble func(*draft)
}

// Variations returns every Variation.
func Variations() []Variation {
	return []Variation{
		{"Steady", true, func(*draft) {}},
		{"Some attempts hang", true, func(d *draft) { d.During.Hang = d.share("hang", 0.005, 0.05) }},
		{"Two kinds of call", true, (*draft).twoKinds},
		{"Later answers", true, (*draft).later},
		{"Later answers, and some errors", true, func(d *draft) {
			d.later()
			d.During.Fail = d.share("fail", 0.005, 0.05)
		}},
		{"More work for each call", true, (*draft).moreWork},
		{"Drift", true, func(d *draft) {
			[]func(){d.later, d.moreWork}[d.IntN(2)]()
			d.rampShare = d.between(0.1, 1)
		}},
		{"Stalls", true, func(d *draft) {
			d.During.StallFor = scale(d.spare(), d.between(0.1, 0.9))
			d.During.StallEvery = d.Service + scale(d.During.StallFor, d.between(3, 30))
			d.note("stalls of %v", d.During.StallFor.Round(millisecond))
		}},
		{"Ten times the calls", true, func(d *draft) { d.Normal.Rate /= 10 }},
		{"Some calls always fail", true, func(d *draft) { d.During.Poison = d.share("always fail", 0.05, 0.3) }},

		{"Brownout", false, func(d *draft) {
			// Once the mean service time passes the timeout, it is an outage.
			d.During.Slowdown = d.between(2, min(10, float64(d.Timeouts[0])/float64(d.Service)))
			d.Normal.Rate = 0.7 * d.capacity(&d.Normal)
			d.During.Rate = d.Normal.Rate
			d.note("%.1f× slower", d.During.Slowdown)
		}},
		{"Overload", false, (*draft).overloaded},
		{"Overload, two kinds of call", false, func(d *draft) {
			d.twoKinds()
			d.overloaded()
		}},
	}
}

// Case draws a server and its trouble. The Case's Name describes them.
func (v Variation) Case(seed uint64) Case {
	d := &draft{Rand: rand.New(rand.NewPCG(seed, uint64(crc32.ChecksumIEEE([]byte(v.Name)))))}
	d.Service = scale(millisecond, d.between(2, 500))
	service, timeout := d.Service, scale(d.Service, d.between(2.5, 100))
	d.Workers, d.Instances, d.Timeouts = int(d.between(5, 201)), 1, []time.Duration{timeout}
	d.Shape = []Shape{{}, {Lognormal: d.between(0.1, 1)}, {Pareto: d.between(1.8, 4)}}[d.IntN(3)]
	if d.oneIn(2) {
		d.Instances = int(d.between(2, 201))
	}
	d.Normal.Rate = d.between(0.2, 0.6) * d.capacity(&d.Normal)
	d.During = d.Normal
	d.note("clients: %d, timeout %v, service %v (%v)", d.Instances, timeout.Round(millisecond), service.Round(millisecond/10), d.Shape)
	v.trouble(d)

	// Long enough for a queue to outgrow the timeout many times, and for 1% to be
	// many calls. The busiest servers get less, or one would take minutes to play.
	const leastCalls, manyCalls = 3000, 20_000
	timeFor := func(calls float64) time.Duration { return scale(second, calls/d.During.Rate) }
	d.Fault = max(min(15*timeout, timeFor(manyCalls)), 4*timeout, 100*service, timeFor(leastCalls))
	d.Warmup = d.Fault / 4
	if d.rampShare > 0 {
		// A rise of over a tenth of a second in each second looks like a queue; see [Faults].
		d.Ramp = max(scale(d.Fault, d.rampShare), 10*(service+d.During.LateBy))
		d.Fault = max(d.Fault, d.Ramp)
		d.note("over %v", d.Ramp.Round(millisecond))
	}
	if v.Healthy {
		d.awkward(service)
	}
	if d.Workers > 0 {
		d.note("%d workers", d.Workers)
	}
	if d.Loops == 0 {
		d.note("%.0f calls a second", d.During.Rate)
	}

	name := strings.Join(d.notes, ", ")
	if v.Healthy {
		return d.healthy(name).seeds(1)
	}
	return d.named(name, Check{Goodput, none}).seeds(1)
}

// A draft is a Scenario that is being drawn.
type draft struct {
	Scenario
	*rand.Rand
	rampShare float64 // Of the fault.
	notes     []string
}

func (d *draft) note(format string, args ...any) {
	d.notes = append(d.notes, fmt.Sprintf(format, args...))
}

// awkward varies the callers, and what traffic came first.
func (d *draft) awkward(service time.Duration) {
	if d.oneIn(2) {
		d.Workers = 0
	}
	if d.During.Poison == 0 && d.oneIn(4) {
		d.During.Poison = d.share("always fail", 0.002, 0.1)
		d.Normal.Poison = d.During.Poison
	}
	if d.oneIn(4) {
		d.Deadline = d.During.LateBy + scale(service, d.between(1.5, 30))
		if d.During.StallFor > second { // A long stall that fails every caller is an outage.
			d.Deadline += d.During.StallFor
		}
		d.note("callers have %v", d.Deadline.Round(millisecond))
	}
	switch d.IntN(6) {
	case 0:
		d.Warmup = 0
		d.note("no warm-up")
	case 1:
		d.Normal = Conditions{Rate: 10 * float64(d.Instances) / d.Warmup.Seconds(), Heavy: 1, HeavyTimes: 0.01}
		d.note("quick probes first")
	case 2:
		d.Loops = max(int(d.During.Rate*service.Seconds()), d.Instances)
		d.note("%d callers in loops", d.Loops)
		// Loops run as fast as the answers come, so they need less time for as many calls.
		d.Warmup = min(d.Warmup, 100*d.Service)
		d.Fault = min(d.Fault, max(100*(service+d.During.LateBy), scale(service, 10_000/float64(d.Loops))))
		if d.Workers > 0 {
			d.Workers = max(d.Workers, d.Loops)
		}
	}
}

// spare is what the timeout leaves once it has covered the server's own variation.
func (d *draft) spare() time.Duration {
	return max(d.Timeouts[0]-scale(d.Service, d.Shape.Quantile(0.995)), 0)
}

// later delays every answer, without taking up the server.
func (d *draft) later() {
	d.During.Late, d.During.LateBy = 1, scale(d.spare(), d.between(0.2, 0.9))
	d.note("%v slower", d.During.LateBy.Round(millisecond))
}

// moreWork keeps the drawn service time, and so the timeout and the rate, for the slowdown.
func (d *draft) moreWork() {
	d.During.Slowdown = d.between(2, 100)
	d.Service = scale(d.Service, 1/d.During.Slowdown)
	d.note("after a %.1f× slowdown", d.During.Slowdown)
}

// twoKinds keeps the drawn service time, and so the timeout, for the slower kind.
func (d *draft) twoKinds() {
	share, times, use := d.between(0.02, 0.9), d.between(5, 100), d.Normal.Rate/d.capacity(&d.Normal)
	d.Service = scale(d.Service, 1/times)
	d.Normal.Heavy, d.Normal.HeavyTimes = share, times
	d.Normal.Rate = use * d.capacity(&d.Normal)
	d.During = d.Normal
	d.note("%.0f%% of calls are %.0f× quicker", 100-100*share, times)
}

func (d *draft) overloaded() {
	times := d.between(1.2, 3)
	d.During.Rate = times * d.capacity(&d.During)
	d.note("%.1f× its capacity", times)
}

// share draws the share of calls or attempts that do something.
func (d *draft) share(does string, least, most float64) float64 {
	share := d.between(least, most)
	d.note("%.1f%% %s", 100*share, does)
	return share
}

// between draws evenly on a logarithmic scale.
func (d *draft) between(least, most float64) float64 {
	return least * math.Pow(most/least, d.Float64())
}

func (d *draft) oneIn(n int) bool { return d.IntN(n) == 0 }
