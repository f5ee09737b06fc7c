package server

import (
	"io"
	"sync"
	"time"

	"github.com/seawall-go/seawall/internal/base/clock"
	"github.com/seawall-go/seawall/internal/steps"
	"github.com/seawall-go/seawall/internal/top/disarm"
	"github.com/seawall-go/seawall/policy"
)

// A Request is an admitted request, and its handler's context. That context has
// the earlier of our deadline and the caller's until the response begins, and
// watches for shed calls. It is safe for concurrent use.
type Request struct {
	policy.ShedWatch
	served steps.Served
	caller caller         // Its inHeader can move, under mu.
	timed  disarm.Context // Started only if a deadline of ours or of a header can come first.
	upload Upload

	// These are from its Terms.
	timeout                      time.Duration
	remoteDeadline, hideDeadline bool

	mu         sync.Mutex
	ours       time.Time
	allowance  time.Duration // The length of our timeout, for a long body.
	received   int64
	arriving   bool // A long body has not ended yet.
	responding bool
	answered   bool
}

// Start begins the timeouts. Call End when the handler returns. hasResponded, if
// set, is asked when one passes, for a response that can begin without notice.
func (r *Request) Start(a Admission, terms *Terms, hasResponded func() bool) {
	r.Context, r.caller, r.served = a.served.Context(), a.caller, a.served
	r.timeout, r.arriving, r.remoteDeadline, r.hideDeadline = terms.Timeout, terms.LongBody, terms.RemoteDeadline, terms.HideDeadline
	if r.ours, _ = a.served.Deadline(); r.arriving && !r.ours.IsZero() {
		r.allowance = time.Until(r.ours)
	}
	first := earlier(r.ours, r.caller.inHeader)
	if first.IsZero() && r.timeout == 0 || terms.Unary && earlier(r.caller.inContext, first).Equal(r.caller.inContext) {
		return
	}
	if hasResponded != nil {
		r.timed.BeforeExpiry = func() {
			if hasResponded() {
				r.Respond(true)
			}
		}
	}
	r.timed.Start(r.Context, first)
	r.Context = &r.timed
}

// End ends the handler's context.
func (r *Request) End() {
	if r.timed.Context != nil {
		r.timed.Cancel()
	}
}

// move needs mu.
func (r *Request) move(deadline time.Time) {
	if r.timed.Context != nil && !r.responding {
		r.timed.Move(deadline)
	}
}

// Respond says that the response begins, which ends the timeouts. If it is a good
// answer, the Pipeline counts a success now.
func (r *Request) Respond(isAnswer bool) {
	r.mu.Lock()
	first := !r.responding
	r.move(time.Time{})
	r.responding, r.answered = true, r.answered || isAnswer
	r.mu.Unlock()
	if first && isAnswer {
		r.served.Answered()
	}
}

// Untime ends our timeouts, and leaves the caller's, for a stream of requests.
func (r *Request) Untime() {
	r.mu.Lock()
	r.ours, r.allowance = time.Time{}, 0
	r.move(r.caller.inHeader)
	r.mu.Unlock()
	r.served.Answered()
}

// Abandon says that the caller left, whatever the handler does now.
func (r *Request) Abandon() { r.served.Drop(policy.Canceled) }

// Deadline implements [context.Context]. It shows none of ours while a long body
// arrives, because a call that the handler began with it could not follow it.
func (r *Request) Deadline() (time.Time, bool) {
	deadline, _ := r.Context.Deadline()
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.responding && !r.arriving && !r.hideDeadline {
		deadline = earlier(deadline, earlier(r.ours, r.caller.inHeader))
	}
	return deadline, !deadline.IsZero()
}

// Value implements [context.Context].
func (r *Request) Value(key any) any {
	if key == (steps.RequestKey{}) {
		return r
	}
	return r.ShedWatch.Value(key)
}

// A caller is in a hurry if it allows less than this many times what its route
// usually takes, or less than leastPatience.
const patientTimes, leastPatience = 3, 500 * time.Millisecond

// HurriedDeadline implements [steps.InboundRequest].
func (r *Request) HurriedDeadline() time.Time {
	deadline := r.callersDeadline(r.remoteDeadline)
	if deadline.IsZero() {
		return deadline
	}
	allowed := r.timeout
	if deadline.Equal(r.caller.inContext) {
		allowed = r.caller.allowed
	}
	if usual := r.served.Usual(); usual > 0 && allowed >= max(patientTimes*usual, leastPatience) {
		return time.Time{}
	}
	return deadline
}

// callersDeadline returns the caller's deadline, unless ours comes before it.
func (r *Request) callersDeadline(withContext bool) (deadline time.Time) {
	if withContext {
		deadline = r.caller.inContext
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.answered {
		return deadline
	}
	if deadline = earlier(deadline, r.caller.inHeader); !r.ours.IsZero() && r.ours.Before(deadline) {
		return time.Time{}
	}
	return deadline
}

// ShortBody is the most bytes that a body can have, and be taken to arrive with its headers.
const ShortBody = 64 << 10

// BeginRead comes before each read of the request, and returns its start for
// EndRead. The caller's timeout does not run while the request is awaited. Ours
// does, and so ends an upload that stalls.
func (r *Request) BeginRead() clock.Instant {
	if r.timeout > 0 {
		r.mu.Lock()
		r.move(r.ours)
		r.mu.Unlock()
	}
	return r.upload.BeginRead()
}

// EndRead records a read of n bytes. err is [io.EOF] if the request has ended.
// A read of a short body adds its wait to the deadlines. A read of a long one
// starts our timeout again, and the last one starts the caller's.
func (r *Request) EndRead(start clock.Instant, n int, err error) {
	waited := r.upload.EndRead(start, err)
	r.mu.Lock()
	switch {
	case r.responding:
	case r.arriving:
		if r.allowance > 0 {
			r.ours = time.Now().Add(r.allowance)
		}
		if r.arriving = err != io.EOF; !r.arriving && r.timeout > 0 { //nolint:errorlint // A reader returns it bare.
			r.caller.inHeader = time.Now().Add(r.timeout)
		}
	case r.Err() == nil:
		r.ours, r.caller.inHeader = later(r.ours, waited), later(r.caller.inHeader, waited)
	}
	r.move(earlier(r.ours, r.caller.inHeader))
	r.received += int64(n)
	isLong := r.received > ShortBody
	r.mu.Unlock()
	if isLong || r.upload.Faulty() { // The time so far is the sender's, and not latency.
		r.served.Progress()
	}
}

func later(deadline time.Time, by time.Duration) time.Time {
	if deadline.IsZero() {
		return deadline
	}
	return deadline.Add(by)
}

// A Status is what a failed response says, in words that HTTP and gRPC share.
type Status struct {
	TimedOut        bool // 504, or DeadlineExceeded.
	TooManyRequests bool // 429, or ResourceExhausted.
}

// Failure returns the error to give to the Pipeline for a handler that failed with err.
func (r *Request) Failure(err error, status Status) error {
	switch deadline := r.callersDeadline(true); {
	case !deadline.IsZero() && (status.TimedOut || hasPassed(deadline)):
		return callerLeftError{policy.NoRetry(err)}
	case r.upload.Faulty(), status.TooManyRequests && !policy.IsShed(err):
		err = policy.Ignore(err)
	}
	return policy.NoRetry(err)
}
