// Package rpc holds the rules that the interceptors for grpc-go and for Connect
// share: what is resent, what a status means, and how a stream is timed. It
// imports neither library.
package rpc

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/seawall-go/seawall/policy"
)

// A Code is a status code. gRPC and Connect number them alike.
type Code uint32

// The codes.
const (
	OK Code = iota
	Canceled
	Unknown
	InvalidArgument
	DeadlineExceeded
	NotFound
	AlreadyExists
	PermissionDenied
	ResourceExhausted
	FailedPrecondition
	Aborted
	OutOfRange
	Unimplemented
	Internal
	Unavailable
	DataLoss
	Unauthenticated
)

var codeNames = strings.Fields(`OK Canceled Unknown InvalidArgument DeadlineExceeded NotFound AlreadyExists PermissionDenied
	ResourceExhausted FailedPrecondition Aborted OutOfRange Unimplemented Internal Unavailable DataLoss Unauthenticated`)

func (c Code) String() string {
	if c > Unauthenticated {
		return "Code(" + strconv.FormatUint(uint64(c), 10) + ")"
	}
	return codeNames[c]
}

// A Status is what a failed call tells its caller.
type Status struct {
	Code    Code
	Message string
	// RetryDelay is the wait that its details ask for, as those of Google's APIs do.
	RetryDelay time.Duration
	// Origin is the error that carries it, with its details. It is nil for a status that we made.
	Origin error
}

// A status travels to other services, so ours name no Pipeline and give no
// reason. The error's text does.
var (
	unavailable = Status{Code: Unavailable, Message: "the call cannot be taken now"}
	limited     = Status{Code: ResourceExhausted, Message: "rate limit exceeded"}
	timedOut    = Status{Code: DeadlineExceeded, Message: context.DeadlineExceeded.Error()}
	canceled    = Status{Code: Canceled, Message: context.Canceled.Error()}
)

// A Library converts between a Status and the errors of grpc-go or of Connect.
type Library interface {
	// StatusOf returns the status that a server would send for err.
	StatusOf(err error) Status
	// WithStatus returns an error with the text and the chain of err, in which the library finds s.
	WithStatus(err error, s Status) error
}

// The libraries tell these from overload and outage only in words. A client of
// either may talk to a server of the other, so there is one list.
var (
	badCall = map[Code][]string{
		ResourceExhausted: {"larger than max", "message too large", "larger than configured max", "exceeds sendMaxBytes", "exceeds getURLMaxBytes", "http.MaxBytesReader limit"},
		Internal:          {"grpc: error while marshaling", "marshal message", `header key "`, "empty key in the header", "header list size", "FRAME_SIZE_ERROR"},
		Unavailable:       {"net/http: invalid header", "request header list larger"},
	}
	badTLS = []string{"tls: failed to verify certificate", "does not look like a TLS handshake", "server gave HTTP response to HTTPS client"}
)

// Classify marks err, whose status is s.
func (s Status) Classify(err error) error {
	switch s.Code {
	case OK, InvalidArgument, NotFound, AlreadyExists, PermissionDenied, FailedPrecondition, Aborted, OutOfRange, Unimplemented, Unauthenticated:
		return policy.Permanent(err)
	case Canceled, DataLoss:
		return policy.NoRetry(err)
	}
	switch {
	case s.says(badCall[s.Code]):
		return policy.Ignore(err)
	case s.Code == Unavailable && s.says(badTLS):
		return policy.NoRetry(err)
	}
	return err
}

func (s Status) says(phrases []string) bool {
	return slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(s.Message, phrase) })
}
