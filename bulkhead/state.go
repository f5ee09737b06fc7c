package bulkhead

import (
	"time"

	"github.com/seawall-go/seawall/internal/check"
	"github.com/seawall-go/seawall/policy"
)

// A State says what an adaptive bulkhead is doing.
type State uint8

// The states.
const (
	Unlimited State = iota // It has no limit, and only measures.
	Watching               // It has a limit, and watches what that does to latency. Calls over it wait.
	Shedding               // The overload lasts. Most calls over the limit are refused at once.
)

// String returns a lower-case name that is fit for a metric's label.
func (s State) String() string {
	return [...]string{"unlimited", "watching", "shedding"}[min(s, Shedding)]
}

const (
	reasonRising     = "latency kept rising"
	reasonProcessors = "requests waited for a processor"
	reasonTimeouts   = "attempts kept timing out"
)

// enter needs mu, and leaves its event for unlock.
func (b *Bulkhead) enter(state State, reason string) {
	b.limiter.state, b.limiter.reason = state, reason
	b.noteRouteState()
	if state == Unlimited {
		b.detector.trend, b.detector.calls = trend{}, 0
		b.baseline.patience.Store(0)
	}
	b.changed = true
	b.outbox.Put(policy.Event{
		Kind: policy.EventUnlimited + policy.EventKind(state), Reason: b.describe(reason), Baseline: b.baseline.mean.Get(), Target: b.baseline.target(),
	})
}

func (b *Bulkhead) unlock() {
	changed := b.changed
	b.changed = false
	if b.mu.Unlock(); changed {
		b.outbox.Deliver(b.config.Load().Observer)
	}
}

// A Snapshot is a Bulkhead's state at one moment.
type Snapshot struct {
	// Config holds the settings, with defaults filled in, except those that adapt
	// and the Observer.
	Config Config
	// Limit is the limit in force. It is zero while an adaptive bulkhead has none.
	Limit int
	// InFlight is how many calls hold a permit, and Queued how many wait for one.
	InFlight, Queued int

	// The rest is zero for a fixed limit. Reason says why State last changed.
	State  State
	Reason string
	// Baseline is the latency of the dependency when it is well, and Target the
	// latency that a limit steers to. Both are zero until the first answer.
	Baseline, Target time.Duration
}

// Snapshot returns the present state.
func (b *Bulkhead) Snapshot() Snapshot {
	check.Made(&b.config, errNotMade)
	return b.addRoutes(b.snapshot())
}

func (b *Bulkhead) snapshot() Snapshot {
	b.mu.Lock()
	defer b.unlock()
	b.liftIfStale()
	s := Snapshot{Config: *b.config.Load(), InFlight: int(b.running.Load() + b.streams.Load()), Queued: int(b.queued.Load())}
	s.Config.Observer = nil // So that snapshots can be compared.
	if limit := b.limit.Load(); limit != unlimited {
		s.Limit = int(max(limit, 1))
	}
	if mean := b.baseline.mean.Get(); s.Config.isAdaptive() && mean > 0 {
		s.State, s.Reason, s.Baseline, s.Target = b.limiter.state, b.describe(b.limiter.reason), mean, b.baseline.target()
	}
	return s
}
