package breaker

import (
	"errors"
	"fmt"
	"time"

	"github.com/seawall-go/seawall/internal/rules/route"
	"github.com/seawall-go/seawall/policy"
)

// A State says what a breaker does with a call.
type State uint8

// The states.
const (
	Closed     State = iota // It admits every call.
	Open                    // It refuses calls until it is time to probe.
	HalfOpen                // It admits a few probes, or a growing share of the calls.
	ForcedOpen              // It refuses calls until Reset.
)

// String returns a lower-case name that is fit for a metric's label.
func (s State) String() string {
	return [...]string{"closed", "open", "half_open", "forced_open"}[s&stateMask]
}

// A phase is a state and, above it, a generation that each change of state raises.
type phase uint32

const stateMask = 3

func (p phase) state() State        { return State(p & stateMask) }
func (p phase) next(to State) phase { return (p | stateMask) + 1 + phase(to) }

// A ticket is what a permit holds. The zero ticket is that of an attempt which is not counted.
type ticket struct {
	phase phase
	route route.Slot
	kind  kind
	round uint16 // Of a probe.
}

type kind uint8

const (
	ordinary kind = iota
	tracked       // It started during a streak, which counts it as running.
	unproven      // It has answered, but see Breaker.owed.
	probe
	spared // Its route is doing well, although the breaker is not closed.
)

func (t ticket) permit() policy.Permit {
	return policy.Permit(t.round)<<48 | policy.Permit(t.kind)<<40 | policy.Permit(t.route)<<32 | policy.Permit(t.phase)
}

func ticketOf(p policy.Permit) ticket {
	return ticket{phase(p), route.Slot(p >> 32), kind(p >> 40), uint16(p >> 48)}
}

// ErrOpen matches every refusal by a breaker. It is marked shed.
var ErrOpen = policy.Shed(errors.New("breaker is open"))

// An OpenError is a breaker's refusal. It matches [ErrOpen]. Calls share it, so
// do not change it.
type OpenError struct {
	// Name is the breaker's.
	Name  string
	State State
	// Since is when the breaker ceased to be closed.
	Since time.Time
	// NextProbe is the latest time at which it admits a probe. It has passed while
	// a probe runs, and is zero when forced open. While traffic returns by degrees,
	// it is when all calls will be admitted.
	NextProbe time.Time

	isRecovering bool
}

func (e *OpenError) Error() string {
	const format = "15:04:05.000 MST"
	name := ""
	if e.Name != "" {
		name = fmt.Sprintf(" %q", e.Name)
	}
	next := "next probe by " + e.NextProbe.Format(format)
	switch {
	case e.isRecovering:
		next = "it had to open again soon after closing, so traffic returns by degrees until " + e.NextProbe.Format(format)
	case e.State == HalfOpen:
		next = "probing now"
	case e.State == ForcedOpen:
		next = "forced, until it is reset"
	}
	return fmt.Sprintf("breaker%s is open since %s (%s)", name, e.Since.Format("2006-01-02 "+format), next)
}

// Unwrap returns [ErrOpen].
func (e *OpenError) Unwrap() error { return ErrOpen }

// A Snapshot is a breaker's state at one moment.
type Snapshot struct {
	// Config holds the settings, with defaults filled in, except those that adapt.
	Config Config
	State  State
	// Since is when the breaker last closed or, if it is not closed, ceased to be.
	Since time.Time
	// Reason says why it ceased to be closed, and is empty while it is closed.
	Reason string
	// NextProbe is as in [OpenError], and zero when closed.
	NextProbe time.Time
	// Admitting is the share of calls that it admits while traffic returns by
	// degrees, and otherwise zero.
	Admitting float64
	// Streak is the number of failures since the last success.
	Streak int
	// Calls, Failures and SlowCalls count the window, if there is a rate to watch.
	Calls, Failures, SlowCalls int
	// Trips is how many times the breaker has gone from closed to open.
	Trips uint64
}
