// Package server holds what the HTTP middleware and the gRPC interceptors share:
// admission, the deadlines, the shed watch, and what counts as a failure.
//
// One caller must not be able to make a server refuse the others. So what a
// caller chooses, such as its deadline or the pace of its upload, never counts
// against the server, nor against the dependencies that its handler calls.
package server

import (
	"context"
	"errors"
	"time"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/policy"
)

// Terms are what a protocol knows of a request before it is admitted.
type Terms struct {
	// Route is the request's path, or its method's name.
	Route string
	// Timeout comes from a header, and is zero for none. It runs from the end of
	// the request to the start of the response.
	Timeout time.Duration
	// LongBody says that the request may take long to arrive, so that its end is
	// known only by reading it.
	LongBody bool
	// RemoteDeadline says that the deadline of the request's context is the
	// caller's choice, and not that of other middleware.
	RemoteDeadline bool
	// HideDeadline keeps the deadlines that can move out of the handler's Deadline.
	HideDeadline bool
	// Unary says that the request has arrived and that the response begins when
	// the handler returns, so no deadline can move.
	Unary bool
}

// An Admission is the Pipeline's yes to a request, for [Request.Start].
type Admission struct {
	ctx     context.Context
	caller  *caller
	attempt *seawall.Attempt
}

var errRanAlready = policy.NoRetry(errors.New("seawall: the handler has run already"))

// Serve admits a request through p, and calls handle at most once. It returns
// the Pipeline's error, or [context.DeadlineExceeded] if the caller's time ran
// out before admission.
func Serve(ctx context.Context, p *seawall.Pipeline, terms *Terms, option seawall.CallOption, handle func(Admission) error) error {
	guarded, c := ctx, newCaller(ctx, terms)
	if c != nil {
		guarded = c
		defer c.end()
	}
	ran := false
	_, attempt, err := seawall.Hold(guarded, p, func(admitted context.Context, a *seawall.Attempt) (none struct{}, _ error) {
		if ran { // Only a Classify that drops marks leads here.
			return none, errRanAlready
		}
		if ran = true; admitted != guarded {
			ctx = withValues{ctx, admitted}
		}
		return none, handle(Admission{ctx, c, a})
	}, seawall.Inbound(terms.Route), seawall.OwnDeadline(), option)
	attempt.Release(nil)
	if !ran && c != nil && hasPassed(earlier(c.inContext, c.inHeader)) {
		return context.DeadlineExceeded
	}
	return err
}

// withValues adds the values that the Pipeline put in its context, such as the mark of a probe.
type withValues struct {
	context.Context
	values context.Context
}

func (c withValues) Value(key any) any {
	if value := c.Context.Value(key); value != nil {
		return value
	}
	return c.values.Value(key)
}
