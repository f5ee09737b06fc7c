package bulkhead

import (
	"time"

	"github.com/seawall-go/seawall/internal/base/check"
	"github.com/seawall-go/seawall/internal/base/clock"
	"github.com/seawall-go/seawall/policy"
)

// A State says what an adaptive bulkhead is doing.
type State uint8

// The states.
const (
	Unlimited State = iota // It has no limit, and only measures.
	Watching               // It has a limit. Calls over it wait.
	Shedding               // Calls have waited too long. Most calls over the limit are refused at once.
)

// String returns a lower-case name that is fit for a metric's label.
func (s State) String() string {
	return [...]string{"unlimited", "watching", "shedding"}[min(s, Shedding)]
}

// enter needs mu, and leaves its event for unlock.
func (b *Bulkhead) enter(state State, reason string) {
	a := &b.adaptive
	if a.state, a.reason, b.changed = state, reason, true; a.sparesRoutes {
		a.reason = "on some routes, " + reason
	}
	event := policy.Event{Kind: policy.EventUnlimited + policy.EventKind(state), Reason: a.reason}
	event.Baseline, event.Target = a.latencies()
	b.outbox.Put(event)
}

// latencies are those of the limit, or else of the route that answered last.
func (a *adaptive) latencies() (baseline, target time.Duration) {
	switch {
	case a.limit != nil:
		return duration(a.limit.Baseline), duration(a.limit.Target)
	case a.latest != nil && a.latest.watch.Baseline() > 0:
		return duration(a.latest.watch.Baseline()), duration(a.latest.watch.Target(a.latest.set))
	}
	return 0, 0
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
	b.mu.Lock()
	defer b.unlock()
	b.review(clock.Now())
	s := Snapshot{Config: *b.config.Load(), InFlight: int(b.running.Load() + b.streams.Load()), Queued: int(b.queued.Load())}
	s.Config.Observer = nil // So that snapshots can be compared.
	a := &b.adaptive
	if s.Limit = s.Config.MaxConcurrent; a.limit != nil {
		s.Limit = int(a.window())
	}
	if s.Config.isAdaptive() {
		s.State, s.Reason = a.state, a.reason
		s.Baseline, s.Target = a.latencies()
	}
	return s
}
