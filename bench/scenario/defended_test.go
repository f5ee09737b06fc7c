package scenario_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/seawall-go/seawall/bench/scenario"
)

func TestDefendedServerMeetsItsFloors(t *testing.T) {
	skipIfSlow(t)
	play := func(c scenario.Case, callers scenario.Library) {
		t.Run(c.Name, func(t *testing.T) {
			t.Parallel()
			c.Seeds = max(c.Seeds, *seeds)
			checkFloors(t, c, c.Run(t, callers, *firstSeed))
			if c.Defended = false; testing.Verbose() {
				t.Log("with no guard: " + figures(c, c.Run(t, callers, *firstSeed)))
			}
		})
	}
	for _, c := range scenario.Defended() {
		play(c, scenario.Plain)
	}
	play(scenario.DefendedFleet(), scenario.Seawall)
}

func TestDefendedServerThatIsHealthyIsNotHarmed(t *testing.T) {
	skipIfSlow(t)
	play := func(name string, c scenario.Case, seed uint64) {
		if c.Defended = true; c.Timeouts[0] > 10*time.Second {
			return // The server's own timeout would end its requests first.
		}
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			t.Log(c.Name)
			checkFloors(t, c, c.Run(t, scenario.Plain, seed))
		})
	}
	for _, c := range scenario.Healthy() {
		play(c.Name, c, *firstSeed)
	}
	for _, v := range scenario.Variations() {
		for seed := *firstSeed; v.Healthy && seed < *firstSeed+*servers; seed++ {
			play(fmt.Sprint(v.Name, "/", seed), v.Case(seed), seed)
		}
	}
}
