package breaker

import (
	"time"

	"github.com/seawall-go/seawall/internal/base/clock"
)

const (
	// Failures that begin this soon after all traffic is back, or before, are a relapse.
	relapseWithin = 5 * time.Second
	// After a relapse traffic returns over this time, which doubles with each further one.
	firstReturn, longestReturn = 10 * time.Second, 40 * time.Second
)

// A recovery brings traffic back by degrees to a dependency that could not take it all at once.
type recovery struct {
	length time.Duration // Zero unless the latest outage was a relapse.
	until  clock.Instant // When all traffic is back.
	routes routes        // Those that it holds back, while it is under way.
}

func (r *recovery) isUnderWay() bool { return r.routes != nil }

// noteOutage takes in an outage whose first failure started at began.
func (r *recovery) noteOutage(began clock.Instant) {
	if began.Sub(r.until) < relapseWithin {
		r.length = min(max(2*r.length, firstReturn), longestReturn)
	} else {
		r.length = 0
	}
}

func (r *recovery) share(now clock.Instant) float64 {
	return 1 - float64(r.until.Sub(now))/float64(r.length)
}
