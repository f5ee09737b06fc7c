package steps

import "errors"

// Unavailable marks err as the dependency's word that it takes no calls now, as a
// 503 does. That says nothing of the call, so one that waits uses no attempt on it.
// It keeps err's text and chain, and returns nil for nil.
func Unavailable(err error) error {
	if err == nil {
		return nil
	}
	return unavailableError{err}
}

// IsUnavailable reports whether err was marked with [Unavailable].
func IsUnavailable(err error) bool {
	_, ok := errors.AsType[unavailableError](err)
	return ok
}

type unavailableError struct{ error }

func (e unavailableError) Unwrap() error { return e.error }
