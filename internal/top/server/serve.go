// Package server holds what the HTTP middleware and the gRPC interceptors share:
// admission, the deadlines, the shed watch, and what counts as a failure.
//
// One caller must not be able to make a server refuse the others. So what a
// caller chooses, such as its deadline or the pace of its upload, never counts
// against the server, nor against the dependencies that its handler calls.
package server

import (
	"context"
	"time"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/internal/base/check"
	"github.com/seawall-go/seawall/internal/rules/route"
	"github.com/seawall-go/seawall/internal/steps"
	"github.com/seawall-go/seawall/policy"
	"github.com/seawall-go/seawall/timeout"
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
	served steps.Served
	caller caller
}

// A caller is what is known of the deadlines that a request came with. A zero time is none.
type caller struct {
	// inContext is the deadline of the request's context, and inHeader the end of a header's timeout.
	inContext, inHeader time.Time
	allowed             time.Duration // By inContext, when it arrived.
}

var errNilPipeline = check.NotMade("Pipeline", "seawall.New")

// Serve admits a request through p, and calls handle at most once. own replaces p's
// timeouts. It returns the Pipeline's error, or [context.DeadlineExceeded] if the
// caller's time ran out before admission.
func Serve(ctx context.Context, p *seawall.Pipeline, terms *Terms, own timeout.Config, handle func(Admission) error) error {
	if p == nil || steps.Of(p) == nil {
		return errNilPipeline
	}
	var c caller
	inbound := steps.Inbound{Route: route.IDOf(terms.Route), Total: own.Total, Attempt: own.Attempt}
	if c.inContext, _ = ctx.Deadline(); !c.inContext.IsZero() {
		c.allowed = time.Until(c.inContext)
	}
	if terms.Timeout > 0 && !terms.LongBody {
		c.inHeader, inbound.Left = time.Now().Add(terms.Timeout), terms.Timeout
	}
	served, err := steps.Of(p).Admit(ctx, inbound)
	if err != nil {
		if hasPassed(earlier(c.inContext, c.inHeader)) {
			return context.DeadlineExceeded
		}
		return err
	}
	returned := false
	defer func() {
		if !returned {
			served.Drop(policy.Panicked)
		}
	}()
	if err = served.Inject(); err == nil {
		err = handle(Admission{served, c})
	}
	left, hasLeft := err.(callerLeftError) //nolint:errorlint // Failure returns it bare.
	if hasLeft {
		err = left.error
	}
	err = served.End(err, hasLeft)
	returned = true
	return err
}

// A callerLeftError is the failure of a request whose caller's own deadline had passed.
type callerLeftError struct{ error }

func hasPassed(deadline time.Time) bool { return !deadline.IsZero() && time.Until(deadline) <= 0 }

func earlier(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}
