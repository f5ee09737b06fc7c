package scenario_test

import (
	"flag"
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/seawall-go/seawall/bench/scenario"
)

// The defaults were tuned on seeds from 100 up.
var (
	firstSeed = flag.Uint64("seed", 1, "the first seed")
	servers   = flag.Uint64("servers", 10, "how many random servers to draw for each kind of healthy dependency")
)

func TestFloors(t *testing.T) {
	skipIfSlow(t)
	for _, c := range scenario.Suite() {
		t.Run(c.Name, func(t *testing.T) {
			t.Parallel()
			twice(t, func() []string { return missedFloors(c.Checks, c.Run(t, scenario.Seawall, *firstSeed)) })
		})
	}
}

// onceHarmed holds the seeds of servers on which a simpler rule loses calls.
var onceHarmed = map[string][]uint64{
	"Healthy, some calls hang":         {1112, 2023, 6424},         // Two timeouts in a row, by chance.
	"Healthy but slower":               {125, 5215, 6256, 6000115}, // Latency on the slow line.
	"Healthy but slower, some errors":  {166, 237, 1010, 5100, 5135, 6257, 6276},
	"Healthy, more work for each call": {5143},
}

func TestHealthyServersOfEveryShapeKeepTheirCalls(t *testing.T) {
	skipIfSlow(t)
	for _, v := range scenario.Variations() {
		if math.IsNaN(v.Check.Floor) {
			continue
		}
		seeds := slices.Clone(onceHarmed[v.Name])
		for i := range *servers {
			seeds = append(seeds, *firstSeed+i)
		}
		for _, seed := range seeds {
			s := v.Scenario(seed)
			t.Run(v.Name+"/"+s.Name, func(t *testing.T) {
				t.Parallel()
				twice(t, func() []string {
					return missedFloors([]scenario.Check{v.Check}, []scenario.Result{scenario.Run(t, s, scenario.Seawall, seed)})
				})
			})
		}
	}
}

func TestHedgingCutsTheTailTenfold(t *testing.T) {
	skipIfSlow(t)
	plain, hedged := figure(t, "Long tail", scenario.P99), figure(t, "Long tail, hedged", scenario.P99)
	assert.GreaterOrEqual(t, plain/hedged, 10.0)
}

func TestHedgingCostsABrownoutLittleGoodput(t *testing.T) {
	skipIfSlow(t)
	twice(t, func() []string {
		plain, hedged := figure(t, "Brownout", scenario.Goodput), figure(t, "Brownout, hedged", scenario.Goodput)
		if plain-hedged > 5 {
			return []string{fmt.Sprintf("goodput is %.1f%% with hedging and %.1f%% without", hedged, plain)}
		}
		return nil
	})
}

// twice fails the test if two runs in a row find fault. The seeds fix the
// traffic but not the library's jitter, which alone can spoil a rare run.
func twice(t *testing.T, faults func() []string) {
	t.Helper()
	if first := faults(); len(first) > 0 {
		t.Log("first run:", first)
		assert.Empty(t, faults())
	}
}

func missedFloors(checks []scenario.Check, results []scenario.Result) (missed []string) {
	for _, check := range checks {
		if got := check.Of(results); !math.IsNaN(check.Floor) && !check.Meets(got, check.Floor) {
			missed = append(missed, fmt.Sprintf("%s is %s, and the floor %s", check.Name, check.Format(got), check.Format(check.Floor)))
		}
	}
	return missed
}

func figure(t *testing.T, name string, measure scenario.Measure) float64 {
	t.Helper()
	return measure.Of(named(t, name).Run(t, scenario.Seawall, *firstSeed))
}

func named(t *testing.T, name string) scenario.Case {
	t.Helper()
	for _, c := range scenario.Suite() {
		if c.Name == name {
			return c
		}
	}
	t.Fatalf("the suite has no case named %q", name)
	return scenario.Case{}
}

func skipIfSlow(t *testing.T) {
	t.Helper()
	if testing.Short() || raceEnabled {
		t.Skip("plays millions of calls; run it without -short and -race")
	}
}
