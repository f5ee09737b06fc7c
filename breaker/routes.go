package breaker

import (
	"time"

	"github.com/seawall-go/seawall/internal/base/clock"
	"github.com/seawall-go/seawall/internal/rules/route"
)

const (
	// A route is doing well until this many of its calls have failed in a row.
	routeFailures = 3
	// After that it gets a probe of its own this often, or busier routes could take them all.
	routeProbeEvery = 10 * time.Second
)

// routes are those that have failed in a streak or an outage. Nil is none.
type routes map[route.Slot]routeStreak

type routeStreak struct {
	calls   int
	probeAt clock.Instant
}

func (r *routes) fail(slot route.Slot, now clock.Instant, asked time.Duration) {
	if *r == nil {
		*r = make(routes)
	}
	(*r)[slot] = routeStreak{(*r)[slot].calls + 1, now.Add(max(routeProbeEvery, min(asked, longestAsked)))}
}

func (r routes) isWell(slot route.Slot) bool { return r[slot].calls < routeFailures }

func (r routes) isDue(slot route.Slot, now clock.Instant) bool { return now >= r[slot].probeAt }

func (r routes) probe(slot route.Slot, now clock.Instant) {
	if s, failed := r[slot]; failed {
		r[slot] = routeStreak{s.calls, now.Add(routeProbeEvery)}
	}
}
