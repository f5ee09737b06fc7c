package deadline

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/seawall-go/seawall/internal/base/clock"
)

// ErrExceeded is timeout.ErrExceeded.
var ErrExceeded error = &Error{}

// An Error says which of our deadlines passed, and wraps what the function returned.
type Error struct {
	deadline Deadline
	err      error
}

var errorFormats = [...]string{
	Share:    "Timeout.Share (%v of the caller's time) exceeded",
	Reserve:  "Timeout.Reserve (%v before the caller's deadline) reached",
	Total:    "Timeout.Total (%v) exceeded",
	Attempt:  "Timeout.Attempt (%v) exceeded",
	Adaptive: "Timeout.Attempt (%v, lowered by Timeout.Adaptive) exceeded",
}

func (e *Error) Error() string {
	if !e.deadline.IsOurs() {
		return "timeout exceeded"
	}
	length := e.deadline.length
	if source := e.deadline.source; length > time.Millisecond && (source == Share || source == Adaptive) {
		length = length.Round(time.Millisecond)
	}
	text := fmt.Sprintf(errorFormats[e.deadline.source], length)
	if e.err == nil || e.err == ErrExceeded || e.err == context.DeadlineExceeded { //nolint:errorlint // These add nothing to the text.
		return text
	}
	return text + ": " + e.err.Error()
}

// Is matches ErrExceeded and [context.DeadlineExceeded].
func (e *Error) Is(target error) bool {
	return target == ErrExceeded || target == context.DeadlineExceeded
}

func (e *Error) Unwrap() error { return e.err }

// Timeout is true, as for a net.Error.
func (e *Error) Timeout() bool { return true }

// IsShortened reports whether a share or a reserve ended the call. Such a call has
// used up its caller's time, although the caller's deadline has not passed.
func (e *Error) IsShortened() bool { return e.deadline.IsShortened() }

// Explain wraps err in an Error if d is ours and has passed. It asks the clock,
// since a socket's copy of the deadline can fire before our timer.
func (d Deadline) Explain(err error) error {
	if err == nil || !d.IsOurs() {
		return err
	}
	if clock.Now() >= d.At {
		return &Error{d, err}
	}
	// A call further in took a share of our timeout, and not of the caller's time.
	if inner, ok := errors.AsType[*Error](err); ok && inner.IsShortened() && !d.IsShortened() {
		return &Error{d, err}
	}
	return err
}
