package breaker

import (
	"errors"
	"fmt"
	"time"

	"github.com/seawall-go/seawall/policy"
)

// A State says what a breaker does with a call.
type State uint8

// The states.
const (
	Closed     State = iota // It admits every call.
	Open                    // It refuses calls until it is time to probe.
	HalfOpen                // It admits a few probes and refuses the rest.
	ForcedOpen              // It refuses calls until Reset.
)

// String returns a lower-case name that is fit for a metric's label.
func (s State) String() string {
	return [...]string{"closed", "open", "half_open", "forced_open"}[s&stateMask]
}

// A phase is a state and, above it, a generation that each change of state
// raises. A permit is the phase that admitted it, and above that the attempt's
// number in a streak, if one was under way. Zero is no permit.
type phase uint32

func (p phase) permit(number uint32) policy.Permit {
	return policy.Permit(number)<<32 | policy.Permit(p)
}

func phaseOf(permit policy.Permit) phase   { return phase(permit) }
func numberOf(permit policy.Permit) uint32 { return uint32(permit >> 32) }

// onlySuccess is the number of an attempt whose failure is not counted.
const onlySuccess = 1<<32 - 1

const stateMask = 3

func (p phase) state() State        { return State(p & stateMask) }
func (p phase) next(to State) phase { return (p | stateMask) + 1 + phase(to) }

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
	// NextProbe is the latest time at which it admits a probe. It has passed when
	// the breaker is half-open, and is zero when forced open.
	NextProbe time.Time
}

func (e *OpenError) Error() string {
	const format = "15:04:05.000 MST"
	name := ""
	if e.Name != "" {
		name = fmt.Sprintf(" %q", e.Name)
	}
	next := "next probe by " + e.NextProbe.Format(format)
	switch e.State {
	case HalfOpen:
		next = "probing now"
	case ForcedOpen:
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
	// Streak is the number of failures since the last success.
	Streak int
	// Calls, Failures and SlowCalls count the window, if there is a rate to watch.
	Calls, Failures, SlowCalls int
	// Trips is how many times the breaker has gone from closed to open.
	Trips uint64
}
