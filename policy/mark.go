package policy

import (
	"reflect"
	"strings"
	"time"

	"github.com/seawall-go/seawall/internal/base/deadline"
)

// Permanent marks err as an answer: the dependency works, and it said no (not
// found, forbidden). The call is not retried, a breaker counts a success, and
// no fallback runs. Permanent from github.com/cenkalti/backoff, in any version,
// means the same.
//
// Like every mark, it keeps err's text and chain, and returns nil for nil. Of
// Permanent, [Conflict], [Ignore] and [Shed] on one error, the outermost stands.
func Permanent(err error) error { return mark(err, permanent, 0) }

// Conflict marks err as a collision with another caller (a deadlock, a
// serialization failure). The dependency works, so a breaker counts a success,
// and a retry costs the budget nothing.
func Conflict(err error) error { return mark(err, conflict, 0) }

// Ignore marks err as a fault of this call that says nothing about the
// dependency (a request that could not be built). The call is not retried, no
// policy learns from it, and no fallback hides it.
func Ignore(err error) error { return mark(err, ignore, 0) }

// NoRetry marks err as a failure that is useless or unsafe to try again (an
// expired certificate). A breaker counts it, and a fallback runs. For a write that
// may have arrived, use seawall.AtMostOnce, which also stops fallbacks.
func NoRetry(err error) error { return mark(err, noRetry, 0) }

// RetryAfter marks err as a failure to try again no sooner than d from now,
// and only if the call has that long.
func RetryAfter(err error, d time.Duration) error { return mark(err, 0, d) }

// Shed marks err as a refusal to take on load. No Pipeline counts it against its
// breaker, and a fallback runs. It is retried only by a call that may wait, or on
// another replica. It does not say that the request had no effect.
func Shed(err error) error { return mark(err, shed, 0) }

// Unsent marks err as proof that the attempt never reached the dependency, so
// that even a call which may run at most once can be tried again. The mark
// speaks for one attempt only: it is not read through [errors.Join], nor
// through the error of a Pipeline further in.
func Unsent(err error) error { return mark(err, unsent, 0) }

// IsShed reports whether err was marked with [Shed] or is a policy's refusal.
func IsShed(err error) bool { return marksOf(err).has(shed) }

type flag uint16

const (
	permanent flag = 1 << iota
	conflict
	ignore
	shed
	noRetry
	unsent
	timedOut
	ourTimeout // The outermost of our own timeouts was found.
	shortened  // It came from Timeout.Share or Timeout.Reserve.

	// These contradict each other, so an error has at most one.
	exclusive = permanent | conflict | ignore | shed
)

type marks struct {
	flags flag
	after time.Duration
}

func (m marks) has(f flag) bool { return m.flags&f != 0 }

// add merges in marks found further down the chain. Of the exclusive marks, the
// first one found stands.
func (m *marks) add(inner marks) {
	if m.has(exclusive) {
		inner.flags &^= exclusive
	}
	if m.has(ourTimeout) {
		inner.flags &^= shortened
	}
	m.flags |= inner.flags
	m.after = max(m.after, inner.after)
}

type markedError struct {
	err error
	marks
}

func mark(err error, f flag, after time.Duration) error {
	if err == nil {
		return nil
	}
	return &markedError{err, marks{f, after}}
}

func (e *markedError) Error() string { return e.err.Error() }
func (e *markedError) Unwrap() error { return e.err }

// marksOf reads every mark in one walk. errors.As would walk once for each and
// allocate, on the path that is hottest in an outage.
//
//nolint:errorlint // This is the walk, so it looks at one link at a time.
func marksOf(err error) (m marks) {
	for {
		switch e := err.(type) {
		case *markedError:
			m.add(e.marks)
		case *deadline.Error:
			if e.IsShortened() {
				m.add(marks{flags: shortened})
			}
			m.flags |= timedOut | ourTimeout
		case interface{ Timeout() bool }:
			if e.Timeout() {
				m.flags |= timedOut
			}
		case interface{ Unwrap() error }:
			if isBackoffPermanent(err) {
				m.add(marks{flags: permanent})
			}
		}
		switch e := err.(type) {
		case interface{ Unwrap() error }:
			err = e.Unwrap()
		case interface{ Unwrap() []error }:
			for _, branch := range e.Unwrap() {
				inner := marksOf(branch)
				inner.flags &^= unsent // Another branch may have been sent.
				m.add(inner)
			}
			return m
		default:
			return m
		}
	}
}

// isBackoffPermanent goes by the type's name, so that it knows every version of
// backoff and imports none.
func isBackoffPermanent(err error) bool {
	t := reflect.TypeOf(err)
	return t.String() == "*backoff.PermanentError" && strings.HasPrefix(t.Elem().PkgPath(), "github.com/cenkalti/backoff")
}
