// Package steps is how a Pipeline calls its policies. The steps are the ones that
// each policy's own Run takes. They are here, and not exported methods of the
// policies, to keep them out of the public API.
package steps

import (
	"context"
	"time"

	"github.com/seawall-go/seawall/internal/base/clock"
	"github.com/seawall-go/seawall/internal/base/deadline"
	"github.com/seawall-go/seawall/internal/rules/route"
	"github.com/seawall-go/seawall/policy"
)

// Attempt is the steps of a *seawall.Attempt.
type Attempt interface {
	// After wakes w on another goroutine after d, unless the attempt's release or
	// another After comes first. It reuses the timer of the timeouts, so call it only
	// once Hold has returned.
	After(d time.Duration, w Waker)
}

// Pipeline is the steps of a *seawall.Pipeline. A *seawall.Error holds those of its Pipeline.
type Pipeline interface {
	// Degraded counts a fallback's answer, with its Cause and Age.
	Degraded(ctx context.Context, cause error, age time.Duration)
	// Admit asks the gates for a request that this process serves, and makes no retry
	// and no context. Its error is a *seawall.Error.
	Admit(ctx context.Context, r Inbound) (Served, error)
	// HasLongQueue reports whether any bulkhead has one.
	HasLongQueue() bool
}

// A Waker is a func() that, unlike a method value, costs no allocation.
type Waker interface{ Wake() }

// Breaker is the steps of a *breaker.Breaker.
type Breaker interface {
	Gate
	// Refusal returns the error that an open breaker has for a route, and counts nothing.
	// It is asked before the wait for a retry, and again after a wait for admission.
	Refusal(slot route.Slot) error
	// IsClosed reports whether the breaker is closed, or is letting traffic return.
	IsClosed() bool
	// ForServer returns the Gate that takes its place for requests which this process serves.
	ForServer() Gate

	// Evidence says how near the breaker is to opening, for a fleet. It is 0 after
	// a success, rises with each failure in a row if such a streak can open the
	// breaker, and is 1 while the breaker is not closed.
	Evidence() float64
	// Recover closes the breaker on a fleet's evidence, as a probe would. Unlike
	// Reset, it leaves a forced breaker open, and keeps what was learned.
	Recover(reason string)
}

// Limiter is the steps of a *ratelimit.Limiter.
type Limiter interface {
	Gate
	// SetLease holds the limiter to its part of a fleet's rate and burst, or to its
	// Config where that is lower. A value that is not positive sets no bound, so two
	// zeros end the sharing. Limits on keys are not affected.
	SetLease(rate float64, burst int)
	// Grant adds n tokens that other processes have given up, as far as the burst in
	// force has room.
	Grant(n int)
}

// Bulkhead is the steps of a *bulkhead.Bulkhead.
type Bulkhead interface {
	Gate
	// Strained reports whether the dependency seems short of capacity, so that
	// retries and hedges should hold back.
	Strained() bool
	// ForServer returns the Gate that takes its place for requests which this process serves.
	ForServer() Gate
	// HasLongQueue reports whether calls are waiting, and a new one may wait long.
	HasLongQueue() bool
}

// Timeout is the steps of an adaptive *timeout.Timeout.
type Timeout interface {
	// Deadline returns the deadline of an attempt that starts now, in a call that has until end.
	Deadline(end deadline.Deadline, now clock.Instant) deadline.Deadline
	// Record reports how an attempt ended.
	Record(result policy.Result)
}

// Hedger is the steps of a *hedge.Hedger.
type Hedger interface {
	// Next returns the delay for a call that starts now, and how many hedges it may have.
	Next() (delay time.Duration, hedges int)
	// Allow reports whether a hedge that is due may start.
	Allow() bool
	// Record measures the time from a call's first attempt to its answer.
	Record(latency time.Duration)
}
