package breaker

import (
	"cmp"
	"math"
	"math/rand/v2"
	"time"
)

const (
	shortestStreak, longestStreak = 5, 30

	firstOpenFor, laterOpenFor = 2 * time.Second, 4 * time.Second

	// Under heavy traffic a probe is a tiny share of the load, so with no OpenFor
	// set, enough refusals bring it forward, though never before soonestProbe. Both
	// start low, in case the streak was chance, and double this often.
	firstRefusals, refusalDoublings = 8, 4
	soonestProbe                    = 25 * time.Millisecond
)

// flakiness is a moving average of how often calls fail, as of the last
// success. The streak under way is left out, or an outage would excuse itself.
type flakiness float64

func (f flakiness) afterSuccess(streak int) flakiness {
	// It rises faster than it falls, so that a lucky run does not lower the guard.
	const keep, keepOnSuccess, negligible = 0.9, 0.95, 0.02
	f = keepOnSuccess * (1 - (1-f)*flakiness(math.Pow(keep, float64(streak))))
	if f < negligible {
		return 0
	}
	return f
}

// afterRecovery counts the streak that opened the breaker as flakiness too, if
// one of the first two probes passed: it was more likely chance than an outage.
func (f flakiness) afterRecovery(streak, failedProbes int) flakiness {
	if failedProbes > 1 {
		return f
	}
	return f.afterSuccess(streak)
}

// streakLimit is the streak that chance would bring once in 10⁸ calls.
func (f flakiness) streakLimit() int {
	return int(min(max(math.Ceil(-8/math.Log10(float64(f))), shortestStreak), longestStreak))
}

// earlyProbe returns how many refusals bring a probe forward, and to how soon.
func earlyProbe(reopens int) (refusals int64, soonest time.Duration) {
	doublings := min(reopens, refusalDoublings)
	return firstRefusals << doublings, soonestProbe << doublings
}

// openTime doubles with each failed probe. Unless it was set, it is jittered,
// so that a fleet does not probe in step.
func openTime(cfg *Config, reopens int) time.Duration {
	most := cmp.Or(cfg.MaxOpenFor, cfg.OpenFor, laterOpenFor)
	d := cmp.Or(cfg.OpenFor, firstOpenFor)
	if d > most>>reopens {
		d = most
	} else {
		d <<= reopens
	}
	if cfg.OpenFor > 0 {
		return d
	}
	if cfg.MaxOpenFor > 0 {
		d = min(d, most/3*2+1)
	}
	return d/2 + rand.N(d)
}
