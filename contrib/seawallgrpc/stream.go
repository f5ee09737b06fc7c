package seawallgrpc

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/internal/refusals"
	"github.com/seawall-go/seawall/internal/sent"
	"github.com/seawall-go/seawall/policy"
	"github.com/seawall-go/seawall/timeout"
)

// StreamClientInterceptor sends a connection's streams through p. Errors are
// those of [UnaryClientInterceptor].
//
// A stream with one request is timed, and retried if it is idempotent, until
// the server's headers or first message arrive. A stream of requests is timed
// and retried until it is open; if it has one reply, the wait for that is timed
// like an attempt. Nothing is replayed after that, and the stream keeps its
// permits until it ends. As always in gRPC, read it to its end or cancel it.
func StreamClientInterceptor(p *seawall.Pipeline, opts ...Option) grpc.StreamClientInterceptor {
	defaults := slices.Clone(opts)
	return func(ctx context.Context, desc *grpc.StreamDesc, cc *grpc.ClientConn, method string, streamer grpc.Streamer, opts ...grpc.CallOption) (grpc.ClientStream, error) {
		s := &streamCall{caller: ctx, desc: desc, cc: cc, streamer: streamer}
		if s.prepare(p, method, defaults, opts); s.exempt {
			return streamer(ctx, desc, cc, method, opts...)
		}
		if !desc.ClientStreams {
			return startReplayable(s)
		}
		// The server may say nothing until the client is done, so there is no answer to wait for.
		held, _, err := s.hold(s.open)
		if err != nil {
			return nil, err
		}
		return held, nil
	}
}

type streamCall struct {
	call
	caller   context.Context
	desc     *grpc.StreamDesc
	cc       *grpc.ClientConn
	streamer grpc.Streamer
	end      context.CancelFunc // Set if it has a context of its own.
}

func (c *streamCall) finish(l *leg, err error) {
	if c.report(l, err); c.end != nil {
		c.end()
	}
}

// hold runs attempts until one returns a stream, which then owns the permits.
// With an error comes the last attempt, if any ran.
func (c *streamCall) hold(attempt func(context.Context, *seawall.Attempt) (*stream, error)) (*stream, *leg, error) {
	opts := c.pipelineOptions()
	s, _, err := seawall.Hold(c.caller, c.pipeline, attempt, opts[:]...)
	if err != nil {
		last, err := forCaller(err)
		c.finish(last, err)
		return nil, last, err
	}
	s.endIfDue()
	return s, &s.leg, nil
}

func (c *streamCall) open(ctx context.Context, attempt *seawall.Attempt) (*stream, error) {
	s := &stream{call: c, ctx: ctx, attempt: attempt}
	if deadline, ok := attempt.Deadline(); ok {
		s.allowance = time.Until(deadline)
	}
	// An HTTP handler's deadline is called off once it responds. gRPC would send it
	// on as a fixed one, and the server would cut the stream that the handler relays.
	if c.desc.ServerStreams && ctx.Value(http.ServerContextKey) != nil {
		ctx = undated{ctx}
	}
	var err error
	s.ClientStream, err = c.streamer(c.outgoing(ctx), c.desc, c.cc, c.fullMethod, c.options(&s.leg, s.onFinish)...)
	if err != nil {
		return nil, s.judged(err)
	}
	return s, nil
}

// An undated context ends with its parent, but shows no deadline.
type undated struct{ context.Context }

func (undated) Deadline() (time.Time, bool) { return time.Time{}, false }

// A stream is one attempt, and the caller's stream once that is chosen.
type stream struct {
	grpc.ClientStream
	leg
	call      *streamCall
	ctx       context.Context
	attempt   *seawall.Attempt
	allowance time.Duration // What the timeouts gave the attempt.
	sentAll   atomic.Bool

	finishErr error
	steps     atomic.Int32
	ending    sync.Once
}

func (s *stream) judged(err error) error { return s.call.judged(s.ctx, &s.leg, err) }

// onFinish hears even of an end that no method reports: a cancelled context, a closed connection.
func (s *stream) onFinish(err error) {
	if !s.finished.Swap(true) {
		s.finishErr = err
		s.endIfDue()
	}
}

// endIfDue ends the stream at the second of two steps, which come in either
// order: it was chosen, and gRPC finished it. The Pipeline ends the others.
func (s *stream) endIfDue() {
	if s.steps.Add(1) == 2 {
		s.end(s.finishErr)
	}
}

func (s *stream) end(cause error) {
	s.ending.Do(func() {
		var err error
		if cause != nil {
			_, err = forCaller(s.judged(cause))
		}
		if policy.IsShed(err) {
			refusals.Report(s.call.caller, cause)
		}
		s.attempt.Release(err)
		s.call.finish(&s.leg, err)
	})
}

func (s *stream) SendMsg(m any) error {
	defer s.limit(byStallTimeout, s.call.stall).stop()
	err := s.ClientStream.SendMsg(m)
	if isNilOrEOF(err) { // RecvMsg has the status.
		return err
	}
	return s.fail(err)
}

func (s *stream) CloseSend() error {
	s.sentAll.Store(true)
	return s.ClientStream.CloseSend()
}

func (s *stream) RecvMsg(m any) error {
	setting, limit, hasOneReply := byStallTimeout, s.call.stall, !s.call.desc.ServerStreams
	if hasOneReply && s.allowance > 0 && s.sentAll.Load() {
		setting, limit = byAttemptTimeout, s.allowance
	}
	defer s.limit(setting, limit).stop()
	err := s.ClientStream.RecvMsg(m)
	if !isNilOrEOF(err) {
		return s.fail(err)
	}
	if err != nil || hasOneReply {
		s.end(nil)
	}
	return err
}

func (s *stream) fail(err error) error {
	s.end(err)
	if err = s.judged(err); s.call.safety == atMostOnce {
		err = sent.Mark(err)
	}
	_, err = forCaller(err)
	return err
}

// gRPC returns io.EOF bare, and a wrapped one is a failure.
func isNilOrEOF(err error) bool { return err == nil || err == io.EOF } //nolint:errorlint // See above.

const (
	byStallTimeout   = "the limit of WithStallTimeout"
	byAttemptTimeout = "the limit of Timeout.Attempt or Timeout.Total"
)

type watchdog struct{ timer *time.Timer }

func (s *stream) limit(setting string, d time.Duration) watchdog {
	if d <= 0 {
		return watchdog{}
	}
	return watchdog{time.AfterFunc(d, func() {
		s.attempt.Cancel(fmt.Errorf("the stream stalled for %v, %s: %w", d.Round(time.Millisecond), setting, timeout.ErrExceeded))
	})}
}

func (w watchdog) stop() {
	if w.timer != nil {
		w.timer.Stop()
	}
}
