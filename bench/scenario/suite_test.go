package scenario_test

import (
	"cmp"
	"flag"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/seawall-go/seawall/bench/scenario"
)

// The defaults were tuned on seeds under 1,000, and on random servers from 3001, 5001, 11001 and 22001.
var (
	firstSeed = flag.Uint64("seed", 1, "the first seed")
	seeds     = flag.Int("seeds", 0, "play each case with at least this many seeds")
	servers   = flag.Uint64("servers", 10, "how many random servers to draw for each kind of healthy dependency")
)

func TestFloors(t *testing.T) {
	skipIfSlow(t)
	for _, c := range scenario.Suite() {
		t.Run(c.Name, func(t *testing.T) {
			t.Parallel()
			c.Seeds = max(c.Seeds, *seeds)
			checkFloors(t, c, c.Run(t, scenario.Seawall, *firstSeed))
		})
	}
}

func TestHealthyServersOfEveryShapeAreNotHarmed(t *testing.T) {
	skipIfSlow(t)
	type server struct {
		harm float64
		text string
	}
	var mu sync.Mutex
	var played []server
	t.Cleanup(func() {
		slices.SortFunc(played, func(a, b server) int { return cmp.Compare(b.harm, a.harm) })
		for _, s := range played[:min(len(played), 5)] {
			t.Logf("among the worst five of %d: %s", len(played), s.text)
		}
	})
	for _, v := range scenario.Variations() {
		for seed := *firstSeed; v.Healthy && seed < *firstSeed+*servers; seed++ {
			t.Run(fmt.Sprint(v.Name, "/", seed), func(t *testing.T) {
				t.Parallel()
				c := v.Case(seed)
				results := c.Run(t, scenario.Seawall, seed)
				t.Log(c.Name)
				checkFloors(t, c, results)

				mu.Lock()
				defer mu.Unlock()
				played = append(played, server{harm(c, results), fmt.Sprintf("%s %d: %s: %s", v.Name, seed, c.Name, figures(c, results))})
			})
		}
	}
}

// harm is how much of the way from plain retries to a floor the results have gone.
func harm(c scenario.Case, results []scenario.Result) (worst float64) {
	same := *results[0].Plain
	same.Plain = &same
	for _, check := range c.Checks {
		harmless := check.Of([]scenario.Result{same})
		worst = max(worst, (check.Of(results)-harmless)/(check.Floor-harmless))
	}
	return worst
}

func TestRunsRepeatExactly(t *testing.T) {
	skipIfSlow(t)
	for _, name := range []string{"Outage, 200 instances", "Very flaky", "Brownout", "Brownout, 20 instances"} {
		s := named(t, name).Scenario
		assert.Equal(t, scenario.Run(t, s, scenario.Seawall, *firstSeed).Seconds, scenario.Run(t, s, scenario.Seawall, *firstSeed).Seconds, name)
	}
}

func TestHedgingCutsTheTailTenfold(t *testing.T) {
	skipIfSlow(t)
	plain, hedged := figure(t, "Long tail", scenario.P99), figure(t, "Long tail, hedged", scenario.P99)
	assert.GreaterOrEqual(t, plain/hedged, 10.0)
}

func TestHedgingCostsABrownoutLittleGoodput(t *testing.T) {
	skipIfSlow(t)
	goodput := func(name string) float64 {
		c := named(t, name)
		c.Seeds = 12 // One seed differs from the next by ten points.
		return scenario.Goodput.Of(c.Run(t, scenario.Seawall, *firstSeed))
	}
	assert.LessOrEqual(t, goodput("Brownout")-goodput("Brownout, hedged"), 5.0)
}

func checkFloors(t *testing.T, c scenario.Case, results []scenario.Result) {
	t.Helper()
	t.Log(figures(c, results))
	for _, check := range c.Checks {
		if check.IsMissed(results) {
			t.Errorf("%s is %s, and the floor %s", check.Name, check.Format(check.Of(results)), check.Format(check.Floor))
		}
	}
}

func figures(c scenario.Case, results []scenario.Result) string {
	texts := make([]string, len(c.Checks))
	for i, check := range c.Checks {
		texts[i] = check.Name + " " + check.Format(check.Of(results))
	}
	return strings.Join(texts, ", ")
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
