package policy

import (
	"context"
	"errors"
	"strconv"
	"time"
)

// An Outcome is how an attempt ended.
type Outcome uint8

// The outcomes. [Judge] decides all but Panicked.
const (
	Succeeded  Outcome = iota // The function returned nil, however late.
	Denied                    // The dependency answered no; see [Permanent].
	Failed                    // Any other error.
	TimedOut                  // A timeout ended it while the caller still had time.
	Refused                   // A policy, here or further down, shed it.
	Canceled                  // The caller cancelled.
	Expired                   // The caller's own deadline passed.
	Panicked                  // The function panicked or called runtime.Goexit.
	Conflicted                // It collided with another caller; see [Conflict].
	Ignored                   // It says nothing about the dependency; see [Ignore].
)

var outcomeNames = [...]string{
	"succeeded", "denied", "failed", "timed_out", "refused", "canceled", "expired", "panicked", "conflicted", "ignored",
}

// String returns a lower-case name that is fit for a metric's label.
func (o Outcome) String() string { return nameOf(outcomeNames[:], o) }

func nameOf[T ~uint8](names []string, value T) string {
	if int(value) < len(names) {
		return names[value]
	}
	return strconv.Itoa(int(value))
}

// IsSuccess reports whether the outcome shows that the dependency works.
func (o Outcome) IsSuccess() bool { return o == Succeeded || o == Denied || o == Conflicted }

// IsFailure reports whether the outcome shows that the dependency does not.
// Refused, Canceled, Expired and Ignored show neither.
func (o Outcome) IsFailure() bool { return o == Failed || o == TimedOut || o == Panicked }

// A Result is all that the policies know about a finished attempt. The zero
// Result is a success that was not timed.
type Result struct {
	Outcome Outcome
	// NoRetry and Unsent report the marks of those names.
	NoRetry, Unsent bool
	// Unavailable is set in a Pipeline if the dependency said that it takes no calls
	// now, as with a 429 or a 503.
	Unavailable bool
	// Answered is set for work that outlived its function, such as a stream, if it
	// had begun well. Outcome is then how that work ended, and Latency how long it
	// took to begin.
	Answered bool
	// Overdue is set if the caller's own deadline ended the attempt, long after an
	// answer was due. The policies then count it as a timeout. On a server, it is
	// also set for a caller who hung up that late.
	Overdue bool
	// RetryAfter reports the mark of that name.
	RetryAfter time.Duration
	// Attempt is the attempt's number in its call, from 1. Zero means unknown.
	Attempt int
	// Latency is how long the attempt ran. Zero means that it was not timed.
	Latency time.Duration
	// Timeout is how long its deadline, whoever set that, would have let it run.
	// Zero means no limit.
	Timeout time.Duration
	// Lasted is how long an Answered attempt had run when its work failed.
	Lasted time.Duration
}

// Retryable reports whether another attempt could help and is allowed.
func (r Result) Retryable() bool {
	return (r.Outcome == Failed || r.Outcome == TimedOut || r.Outcome == Conflicted) && !r.NoRetry
}

// Judge decides what the error of an attempt means. ctx is the caller's
// context, not the attempt's; marks on the cause that ended it are ignored.
// It fills in the Outcome and the marks, and leaves the rest to the caller.
func Judge(ctx context.Context, err error) Result {
	if err == nil {
		return Result{}
	}
	return judgeError(ctx, err)
}

func judgeError(ctx context.Context, err error) Result {
	m := marksOf(err)
	ended := ctx.Err()
	if ended != nil {
		// An errgroup cancels with another call's error as the cause, and clients
		// return that cause. Its marks say nothing of this attempt.
		if cause := context.Cause(ctx); errors.Is(err, cause) {
			m.flags &^= marksOf(cause).flags
		}
	}
	r := Result{NoRetry: m.has(noRetry), Unsent: m.has(unsent), RetryAfter: m.after}
	switch {
	case m.has(permanent):
		r.Outcome = Denied
	case ended != nil && !endedByTimer(ctx, ended):
		r.Outcome = Canceled
	case m.has(shed):
		r.Outcome = Refused
	case m.has(ignore):
		r.Outcome = Ignored
	case ended != nil || isOutOfTime(ctx, m):
		r.Outcome = Expired
	case m.has(conflict):
		r.Outcome = Conflicted
	case m.has(timedOut):
		r.Outcome = TimedOut
	default:
		r.Outcome = Failed
	}
	return r
}

// A timeout that can be disarmed ends its context by cancelling it, and shows
// only in the cause.
func endedByTimer(ctx context.Context, err error) bool {
	return errors.Is(err, context.DeadlineExceeded) || errors.Is(context.Cause(ctx), context.DeadlineExceeded)
}

// isOutOfTime reports whether the caller's time is used up although ctx is live.
// A socket's copy of the deadline can fire before the context's own timer, and
// Timeout.Share and Timeout.Reserve end a call before it on purpose.
func isOutOfTime(ctx context.Context, m marks) bool {
	deadline, ok := ctx.Deadline()
	return ok && (m.has(shortened) || time.Until(deadline) <= 0)
}
