package breaker

import (
	"cmp"
	"time"

	"github.com/seawall-go/seawall/internal/base/clock"
)

const (
	// With no OpenFor set, probes are about probeEvery apart. Under heavy traffic a probe
	// is a tiny share of the load, so manyRefusals bring it forward, as far as soonestProbe.
	probeEvery, soonestProbe, manyRefusals = 4 * time.Second, 400 * time.Millisecond, 128
	// A longer wait that the dependency asks for is checked by a probe this often.
	longestAsked = time.Minute
)

// An outage is a breaker's refusal, and when the next probe is due. Each change of
// state makes a new one.
type outage struct {
	err     *OpenError
	until   clock.Instant
	isFixed bool // Nothing but until ends it, so a refusal needs no lock.

	// These need the lock.
	early   clock.Instant // From then on, manyRefusals bring the probe forward.
	refused int
}

func (o *outage) refusal(cfg *Config) error {
	if (cfg.ObserveOnly || cfg.Disabled) && o.err.State != ForcedOpen {
		return nil
	}
	return o.err
}

func (o *outage) isOver(now clock.Instant) bool {
	return now >= o.until || now >= o.early && o.refused >= manyRefusals
}

// schedule says when the probe after at is due. asked is the wait that the dependency asked for.
func (b *Breaker) schedule(cfg *Config, at clock.Instant, asked time.Duration) *outage {
	first := cmp.Or(cfg.OpenFor, probeEvery)
	wait := cmp.Or(cfg.MaxOpenFor, first)
	if first <= wait>>b.probes.failed {
		wait = first << b.probes.failed
	}
	switch {
	case cfg.OpenFor > 0:
		return &outage{until: at.Add(wait), early: clock.Never, isFixed: true}
	case asked > 0:
		return &outage{until: at.Add(min(asked, cmp.Or(cfg.MaxOpenFor, longestAsked))), early: clock.Never}
	case cfg.MaxOpenFor > 0:
		wait = min(wait, cfg.MaxOpenFor/3*2+1)
		return &outage{until: at.Add(wait/2 + b.jitter.Below(wait)), early: clock.Never}
	}
	// Jitter keeps a fleet from probing in step.
	return &outage{until: at.Add(wait/2 + b.jitter.Below(wait)), early: at.Add(soonestProbe)}
}
