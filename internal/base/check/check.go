// Package check words the errors for bad settings and bad arguments, so that
// they read alike in every package.
package check

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/seawall-go/seawall/policy"
)

// Misuse returns the error for a bad argument. Repeating such a call cannot help,
// it says nothing of the dependency, and a fallback would hide the mistake for good.
func Misuse(format string, args ...any) error {
	return policy.Ignore(fmt.Errorf("seawall: "+format, args...))
}

// NotMade returns the error for a nil or zero value of a type that needs its constructor.
func NotMade(name, constructor string) error {
	return Misuse("the %s is nil or was not made by %s; call that, and check its error", name, constructor)
}

// Made returns the settings that a constructor stored, or panics with notMade.
func Made[T any](settings *atomic.Pointer[T], notMade error) *T {
	s := settings.Load()
	if s == nil {
		panic(notMade)
	}
	return s
}

// The commonest bad arguments.
var (
	ErrNilContext = Misuse("the context is nil; pass the request's context, or context.Background()")
	ErrNilFunc    = Misuse("the function is nil; pass the work to run")
)

// Call returns why a call must not start: a nil argument, or a context that
// has ended.
func Call(ctx context.Context, fnIsNil bool) error {
	switch {
	case ctx == nil:
		return ErrNilContext
	case fnIsNil:
		return ErrNilFunc
	case ctx.Err() != nil:
		return Ended(ctx)
	}
	return nil
}

// Ended returns an error that matches both ctx.Err() and its cause, or nil
// while ctx is live.
func Ended(ctx context.Context) error {
	err, cause := ctx.Err(), context.Cause(ctx)
	if err == nil {
		return nil
	}
	if errors.Is(cause, err) {
		return cause
	}
	return fmt.Errorf("%w: %w", err, cause)
}

// Parting sorts out the errors of a call whose latest attempt ended after its
// caller had left: the reason that it stopped, and its last real error. An
// error that only repeats the reason gives way to the earlier one, if any.
func Parting(ctx context.Context, earlier, latest error) (reason, last error) {
	switch reason = Ended(ctx); {
	case earlier != nil && errors.Is(reason, latest):
		return reason, earlier
	case errors.Is(latest, reason):
		return nil, latest
	}
	return reason, latest
}

// Problems collects bad settings. The zero value is ready to use.
type Problems struct{ errs []error }

// Add records that field, a path such as "Breaker.OpenFor", is wrong. The text
// continues a sentence that starts with the field, and ends with the fix.
func (p *Problems) Add(field, format string, args ...any) {
	p.errs = append(p.errs, &policy.ConfigError{Field: field, Problem: fmt.Sprintf(format, args...)})
}

// Include records the problems in err, which another Problems returned.
func (p *Problems) Include(err error) {
	if joined, ok := err.(interface{ Unwrap() []error }); ok { // Only the top level is flattened.
		p.errs = append(p.errs, joined.Unwrap()...)
	}
}

// Count checks a number of things.
func (p *Problems) Count(field string, n, most int) {
	if n < 0 || n > most {
		p.Add(field, "is %d; use 1 to %d, or 0 for the default", n, most)
	}
}

// Duration checks a length of time.
func (p *Problems) Duration(field string, d time.Duration) {
	if d < 0 {
		p.Add(field, "is %v; use a positive duration, or 0 for the default", d)
	}
}

// Fraction checks a share of a whole.
func (p *Problems) Fraction(field string, f float64) {
	if !(f >= 0 && f <= 1) { // Written so that NaN fails.
		p.Add(field, "is %v; use a fraction from 0 to 1, such as 0.5 for 50%%", f)
	}
}

// Err returns every problem, joined, or nil.
func (p *Problems) Err() error { return errors.Join(p.errs...) }
