// Package server holds what the HTTP middleware and the gRPC interceptors share:
// the caller's deadline, the shed watch, and what counts as a failure.
//
// One caller must not be able to make a server refuse the others. So what a
// caller chooses, such as its deadline or the pace of its upload, never counts
// against the server.
package server

import (
	"context"
	"time"

	"github.com/seawall-go/seawall/policy"
)

// A Request is one request's way through a server's Pipeline.
type Request struct {
	// Caller is what Begin returned.
	Caller *Caller
	// Upload times the reads of the request's body or messages, if it has any.
	Upload *Upload

	watch policy.ShedWatch
}

// Deadline returns the earlier of the caller's deadline and ours, and whether it
// is the caller's. A zero time is no deadline.
func (r *Request) Deadline(ours time.Time) (deadline time.Time, isCallers bool) {
	if r.Caller != nil && (ours.IsZero() || !r.Caller.deadline.After(ours)) {
		return r.Caller.deadline, true
	}
	return ours, false
}

// OutOfTime reports whether the caller's deadline has passed.
func (r *Request) OutOfTime() bool { return r.Caller != nil && r.Caller.outOfTime() }

// Responding says that the response has begun, so a timeout in a header no longer applies.
func (r *Request) Responding() {
	if r.Caller != nil {
		r.Caller.responding.Store(true)
	}
}

// Watch returns the handler's context: a child of ctx that watches for shed calls.
func (r *Request) Watch(ctx context.Context) context.Context {
	r.watch.Context = ctx
	return &r.watch
}

// SawShed reports whether a call made with the handler's context was shed.
func (r *Request) SawShed() bool { return r.watch.Seen() }

// A Status is what a failed response says, in words that HTTP and gRPC share.
type Status uint8

// The statuses.
const (
	Failed          Status = iota
	TimedOut               // 504, or DeadlineExceeded.
	TooManyRequests        // 429, or ResourceExhausted.
)

// Failure returns the error to give to the Pipeline for a handler that failed with
// err. ours is the Pipeline's deadline.
func (r *Request) Failure(err error, status Status, ours time.Time) error {
	_, hurried := r.Deadline(ours)
	switch {
	case hurried && (status == TimedOut || r.OutOfTime()):
		r.Caller.gaveUp.Store(true)
	case r.Upload != nil && r.Upload.Faulty(), status == TooManyRequests && !policy.IsShed(err):
		err = policy.Ignore(err)
	}
	return policy.NoRetry(err)
}
