package policy

import (
	"context"
	"time"
)

// An Observer receives events. It runs on the goroutine of a call, outside
// every lock, so it may use the policy that it observes; it should be quick,
// and safe for concurrent use. One call's events arrive in order, and so do
// one breaker's.
//
// ctx is the caller's context for an event about one call, and
// [context.Background] for a change of state. A call that succeeds at its first
// attempt, with no wait, makes no event.
type Observer func(ctx context.Context, event Event)

// An Event is something that a policy did. Its Kind says which fields are set.
type Event struct {
	Kind EventKind
	// Name is the name of the Pipeline, or of a breaker that works alone.
	Name string
	// Attempt is an attempt's number, counted from 1.
	Attempt int
	Outcome Outcome
	Refusal Refusal
	Delay   time.Duration
	// Baseline and Target are an adaptive bulkhead's latencies.
	Baseline, Target time.Duration
	// Member is the name of a member of a replica.Set.
	Member string
	// Reason says in a few words why a state changed.
	Reason string
	// Err may hold whatever your function put in its error, secrets included.
	Err error
}

// An EventKind says what an [Event] reports.
type EventKind uint8

// The kinds of event, each with the fields that it sets.
const (
	EventRetry      EventKind = iota // Attempt failed with Outcome and Err; the next starts after Delay.
	EventHedge                       // Attempt starts beside one that has run for Delay.
	EventRefusal                     // Refusal stopped Attempt, with Err.
	EventFailure                     // The call failed for good after Attempt attempts, with Outcome and Err.
	EventFallback                    // A degraded answer, Delay old, was served because of Err.
	EventPanic                       // A hedged attempt panicked after its call returned; Err holds the stack.
	EventOpened                      // The breaker opened for Reason, for Delay (zero if forced).
	EventHalfOpened                  // The breaker admits probes.
	EventClosed                      // The breaker closed for Reason.
	EventDisabled                    // The Pipeline was disabled for Reason.
	EventEnabled                     // The Pipeline was enabled.
	EventUpdated                     // The Pipeline's settings changed.
	EventUnlimited                   // The adaptive bulkhead lifted its limit, for Reason. These three set Baseline and Target.
	EventWatching                    // It began to limit attempts, for Reason.
	EventShedding                    // It began to refuse calls at once, for Reason.
	EventMember                      // Member, of a replica.Set, has a new state, whose name is in Reason.
	EventWait                        // Attempt waited for Delay, because of the policy that Refusal names.
)

var eventNames = [...]string{
	"retry", "hedge", "refusal", "failure", "fallback", "panic",
	"opened", "half_opened", "closed", "disabled", "enabled", "updated",
	"unlimited", "watching", "shedding", "member", "wait",
}

// String returns a lower-case name that is fit for a metric's label.
func (k EventKind) String() string { return nameOf(eventNames[:], k) }

// A Refusal names the policy that refused or delayed an attempt.
type Refusal uint8

// The refusals, in the order that an attempt meets them.
const (
	NotRefused Refusal = iota
	ByKillSwitch
	ByBudget
	ByBreaker
	ByGate
	ByRateLimit
	ByBulkhead
	ByPace // The pace of calls that wait; see [WithWaiting]. It only delays.
)

var refusalNames = [...]string{"none", "kill_switch", "budget", "breaker", "gate", "rate_limit", "bulkhead", "pace"}

// String returns a lower-case name that is fit for a metric's label.
func (r Refusal) String() string { return nameOf(refusalNames[:], r) }
