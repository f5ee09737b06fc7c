package steps

import (
	"context"
	"time"
)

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
