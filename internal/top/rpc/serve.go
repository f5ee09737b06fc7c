package rpc

import (
	"context"
	"errors"

	"github.com/seawall-go/seawall/internal/top/server"
	"github.com/seawall-go/seawall/policy"
)

// Serve runs handle behind the Pipeline, and returns the error for the caller. If
// that goes with the shed mark, it also returns the value for [PushbackKey].
func (s *Settings) Serve(ctx context.Context, terms server.Terms, hasResponded func() bool, handle func(*server.Request) error) (shed string, sent error) {
	// A stream's deadlines can move, and the libraries would impose them on any stream that the handler relays.
	terms.Route, terms.HideDeadline = s.FullMethod, !terms.Unary
	var result policy.Result // What sent means to the caller.
	ran := false
	err := server.Serve(ctx, s.Pipeline, &terms, s.Timeout, func(a server.Admission) (counted error) {
		r := new(server.Request)
		r.Start(a, &terms, hasResponded)
		defer r.End()
		if ran, sent = true, r.Err(); sent == nil {
			if terms.LongBody {
				r.Untime()
			}
			sent = handle(r)
		}
		// Many handlers return nil when their context ends. If a timeout
		// ended it, the caller must not take the stream for complete.
		if sent == nil && !terms.Unary && errors.Is(r.Err(), context.DeadlineExceeded) {
			sent = s.Library.WithStatus(context.DeadlineExceeded, timedOut)
		}
		if sent != nil {
			var status Status
			status, sent = s.withStatus(r, sent)
			result, counted = s.judge(r, sent, status)
		}
		return counted
	})
	switch {
	case ran:
	case err == context.DeadlineExceeded: //nolint:errorlint // Serve returns it bare.
		sent = s.Library.WithStatus(err, timedOut)
	default:
		result = policy.Judge(context.Background(), err)
		_, sent = s.ForCaller(err)
	}
	if result.Outcome == policy.Refused {
		shed = Pushback(result.RetryAfter)
	}
	return shed, sent
}

// withStatus gives a handler's error the code that the caller should see.
func (s *Settings) withStatus(ctx context.Context, err error) (Status, error) {
	status, err := s.explained(ctx, err)
	if status.Origin == nil && policy.IsShed(err) {
		status = Status{Code: Unavailable, Message: err.Error()}
		err = s.Library.WithStatus(err, status)
	}
	return status, err
}

// judge returns what a handler's error means, and that error with the marks that the Pipeline needs.
func (s *Settings) judge(r *server.Request, err error, status Status) (policy.Result, error) {
	if r.Seen() {
		err = policy.Shed(err)
	}
	err = &attemptError{err: [1]error{s.classified(err, status)}, status: status}
	result := policy.Judge(context.Background(), err)
	if result.Outcome == policy.Denied {
		return result, err
	}
	return result, r.Failure(err, server.Status{TimedOut: status.Code == DeadlineExceeded, TooManyRequests: status.Code == ResourceExhausted})
}
