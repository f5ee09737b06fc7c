package steps

import (
	"context"
	"time"

	"github.com/seawall-go/seawall/internal/rules/route"
	"github.com/seawall-go/seawall/policy"
)

// Inbound describes a request that this process is asked to serve.
type Inbound struct {
	Route route.ID
	// Total and Attempt replace the Pipeline's timeouts, where they are set.
	Total, Attempt time.Duration
	// Left is how long its caller waits, if the context does not say. Zero is for ever.
	Left time.Duration
}

// Served is a request that a Pipeline has admitted. It is safe for concurrent use.
type Served interface {
	// Context is that of Admit, with any values that the gates added.
	Context() context.Context
	// Deadline, Progress and Answered are those of a *seawall.Attempt. The deadline is never the caller's.
	Deadline() (time.Time, bool)
	Progress()
	Answered()
	// Usual returns how long requests take on its route, or zero if that is not known.
	Usual() time.Duration
	// Inject acts out a fault, if the Pipeline has Chaos.
	Inject() error
	// End releases the permits, and returns the call's error. What a caller chose
	// must not count against the server, so with callerLeft it counts a cancellation.
	End(err error, callerLeft bool) error
	// Drop releases the permits of a request that did not reach End.
	Drop(outcome policy.Outcome)
}

// RequestKey finds the InboundRequest in a handler's context.
type RequestKey struct{}

// An InboundRequest is a request that this process is serving.
type InboundRequest interface {
	// HurriedDeadline returns the request's deadline if its caller chose it, and
	// allowed too little time for the route. Otherwise it returns the zero time.
	HurriedDeadline() time.Time
}

// IsHurried reports whether ctx's deadline is that of an InboundRequest in a hurry.
func IsHurried(ctx context.Context) bool {
	request, ok := ctx.Value(RequestKey{}).(InboundRequest)
	if !ok {
		return false
	}
	hurried := request.HurriedDeadline()
	// A stream's context ends at a deadline that it does not show.
	deadline, shown := ctx.Deadline()
	return !hurried.IsZero() && (!shown || deadline.Equal(hurried) || deadline.After(hurried) && ctx.Err() != nil)
}
