package policy

import "fmt"

// A PanicError carries a panic from the goroutine where your function ran to
// the one that called. Hedged attempts and shared fetches panic with it;
// everywhere else the function runs on the caller's goroutine, and its panic
// arrives as it is.
type PanicError struct {
	// Value is what was passed to panic, and Stack where.
	Value any
	Stack []byte
}

func (e *PanicError) Error() string { return fmt.Sprintf("%v\n\n%s", e.Value, e.Stack) }

// Unwrap returns Value if that is an error.
func (e *PanicError) Unwrap() error {
	err, _ := e.Value.(error)
	return err
}
