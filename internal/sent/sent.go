// Package sent marks the error of a write that may have taken effect, so that no
// Pipeline further out repeats it or fails it over. A seawall.Error has fields
// that say so; this mark is for the errors that are not one, or do not stay one.
package sent

import (
	"errors"
	"strings"
)

const words = "may have taken effect"

// Mark keeps the text and the chain of err, and returns nil for nil.
func Mark(err error) error {
	if err == nil {
		return nil
	}
	return &marked{err: err}
}

// MarkInWords also says so in the text, since that is all that an http.Client
// keeps of an error once its Timeout has passed.
func MarkInWords(err error) error {
	if err == nil || strings.Contains(err.Error(), words) {
		return Mark(err)
	}
	return &marked{err, " (the request " + words + ")"}
}

// IsMark reports whether link, one error of a chain, is the mark or what an
// http.Client left of it.
//
//nolint:errorlint // The caller walks the chain.
func IsMark(link error) bool {
	switch e := link.(type) {
	case *marked:
		return true
	case interface{ Unwrap() error }, interface{ Unwrap() []error }:
		return false
	case timed:
		return e.Timeout() && strings.Contains(e.Error(), words)
	}
	return false
}

type timed interface {
	error
	Timeout() bool
}

type marked struct {
	err  error
	note string
}

func (e *marked) Error() string { return e.err.Error() + e.note }
func (e *marked) Unwrap() error { return e.err }

// Timeout and Temporary keep a net.Error one, for callers that do not unwrap.
func (e *marked) Timeout() bool {
	inner, ok := errors.AsType[timed](e.err)
	return ok && inner.Timeout()
}

func (e *marked) Temporary() bool { return e.Timeout() }
