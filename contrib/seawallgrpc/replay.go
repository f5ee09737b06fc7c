package seawallgrpc

import (
	"context"
	"sync"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/internal/stack"
	"github.com/seawall-go/seawall/policy"
)

// A replayable is a stream with one request. Its attempts run on a goroutine
// that ends when the answer begins: opening a stream must not wait for the
// server, and a caller that is slow to read must not time out.
type replayable struct {
	*streamCall
	lifetime context.Context

	opened chan struct{} // Closed once first is set.
	first  *stream       // The caller sends on it, and so learns at once of a bad message.

	requested chan struct{} // Closed once request is set, or never will be.
	sendOnce  sync.Once
	request   proto.Message // A copy, since the caller may reuse its own. Nil if it cannot be replayed.

	settled  chan struct{} // Closed once the rest are set.
	chosen   *stream
	last     *leg
	err      error
	panicked any
}

var (
	errSentTwice = status.Error(codes.Internal, "SendMsg called after CloseSend")
	errGoexit    = status.Error(codes.Internal, "seawallgrpc: an interceptor or a hook called runtime.Goexit")
)

func startReplayable(c *streamCall) (grpc.ClientStream, error) {
	r := &replayable{streamCall: c, opened: make(chan struct{}), requested: make(chan struct{}), settled: make(chan struct{})}
	r.lifetime, c.end = context.WithCancel(c.caller)
	go func() {
		stack.Grow()
		defer close(r.settled)
		defer func() { r.panicked = recover() }()
		r.err = errGoexit
		r.chosen, r.last, r.err = c.hold(r.attempt)
	}()
	select {
	case <-r.opened:
	case <-r.settled:
		if err := r.wait(); r.first == nil {
			return nil, err
		}
	}
	return r, nil
}

func (r *replayable) attempt(ctx context.Context, attempt *seawall.Attempt) (*stream, error) {
	s, err := r.open(ctx, attempt)
	if err != nil {
		return nil, err
	}
	if r.first == nil {
		r.first = s
		close(r.opened)
	}
	canReplay := false
	select {
	case <-r.requested:
		if canReplay = r.request != nil; s != r.first {
			// A failure here ends the stream, and shows below.
			_ = s.ClientStream.SendMsg(r.request)
			_ = s.ClientStream.CloseSend()
		}
	case <-ctx.Done():
	}

	// Without headers the stream is over, unless an interceptor further in hides them.
	header, err := s.Header()
	if err == nil && header == nil && (s.finished.Load() || ctx.Err() != nil) {
		err = s.ClientStream.RecvMsg(new(emptypb.Empty))
	}
	switch {
	case isNilOrEOF(err):
		return s, nil
	case canReplay:
		return nil, s.judged(err)
	}
	return nil, policy.NoRetry(s.judged(err))
}

// wait blocks until an attempt is chosen or the call has failed.
func (r *replayable) wait() error {
	<-r.settled
	if r.panicked != nil {
		panic(r.panicked)
	}
	return r.err
}

func (r *replayable) isSettled() bool {
	select {
	case <-r.settled:
		return true
	default:
		return false
	}
}

func (r *replayable) SendMsg(m any) error {
	err := errSentTwice
	r.sendOnce.Do(func() {
		defer close(r.requested)
		if r.safety != atMostOnce && isProto(m) {
			r.request = proto.Clone(m.(proto.Message))
		}
		if err = r.first.ClientStream.SendMsg(m); isNilOrEOF(err) { // RecvMsg has the status.
			err = r.first.ClientStream.CloseSend()
		}
	})
	return err
}

func (r *replayable) CloseSend() (err error) {
	r.sendOnce.Do(func() {
		defer close(r.requested)
		err = r.first.ClientStream.CloseSend()
	})
	return err
}

func (r *replayable) RecvMsg(m any) error {
	if err := r.wait(); err != nil {
		return err
	}
	return r.chosen.RecvMsg(m)
}

// Header leaves a failure for RecvMsg to report, as gRPC does.
func (r *replayable) Header() (metadata.MD, error) {
	if r.wait() != nil {
		return nil, nil
	}
	return r.chosen.Header()
}

func (r *replayable) Trailer() metadata.MD {
	switch {
	case !r.isSettled() || r.last == nil:
		return nil
	case r.chosen != nil:
		return r.chosen.Trailer()
	}
	return r.last.trailer
}

func (r *replayable) Context() context.Context {
	if r.isSettled() && r.chosen != nil {
		return r.chosen.Context()
	}
	return r.lifetime
}
