package replica

import (
	"cmp"
	"slices"
	"time"

	"github.com/seawall-go/seawall/internal/rules/balance"
)

// A State says how much of its traffic a member gets, and why.
type State uint8

// The states, the worst last.
const (
	Healthy   = State(balance.Healthy)   // It gets its whole share.
	Returning = State(balance.Returning) // It was out, and its share is growing.
	Slow      = State(balance.Slow)      // It takes over twice as long as most, and gets few calls.
	Failing   = State(balance.Failing)   // Its latest attempts failed, or far more do than of most.
	Out       = State(balance.Out)       // Its breaker is open, and it gets only probes.
)

// String returns a lower-case name that is fit for a metric's label.
func (s State) String() string { return balance.State(s).String() }

// A Snapshot is a Set's state at one moment.
type Snapshot struct {
	// Members are in the order that they were given.
	Members []Member
	// LookupErr is why the latest lookup of [Follow] failed, or nil if it did not.
	LookupErr error `json:"-"`
}

// A Member is the state of one member of a Set.
type Member struct {
	// Name is unique in its Set. It is the member's text or String method if that
	// gives one word or an address, and only the host of a URL. Any other member,
	// since it may hold a password, is numbered: "#1".
	Name  string
	State State
	// Latency is the average of its latest successes, or zero if there was none.
	Latency time.Duration
	// InFlight is how many attempts are waiting for its answer.
	InFlight int
	// Attempts and Failures count from when it joined the Set.
	Attempts, Failures uint64
}

// Snapshot returns the present state.
func (s *Set[M]) Snapshot() Snapshot {
	members := s.made().Members()
	snapshot := Snapshot{Members: make([]Member, len(members)), LookupErr: s.made().LookupErr()}
	for i, m := range members {
		state, latency, attempts, failures := m.Report()
		snapshot.Members[i] = Member{m.Name, State(state), latency, m.InFlight(), attempts, failures}
	}
	return snapshot
}

// Count returns how many members are in a state.
func (s Snapshot) Count(state State) (n int) {
	for i := range s.Members {
		if s.Members[i].State == state {
			n++
		}
	}
	return n
}

// Worst returns at most n members, those in the worst state first.
func (s Snapshot) Worst(n int) []Member {
	members := slices.Clone(s.Members)
	slices.SortStableFunc(members, func(a, b Member) int { return cmp.Compare(b.State, a.State) })
	return members[:min(max(n, 0), len(members))]
}
