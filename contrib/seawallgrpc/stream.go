package seawallgrpc

import (
	"context"
	"io"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/internal/top/rpc"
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
	defaults := shared(opts)
	return func(ctx context.Context, desc *grpc.StreamDesc, cc *grpc.ClientConn, method string, streamer grpc.Streamer, opts ...grpc.CallOption) (grpc.ClientStream, error) {
		s := &stream{desc: desc, cc: cc, streamer: streamer}
		s.Settings, s.ManyRequests, s.ManyReplies = settingsFor(p, method), desc.ClientStreams, desc.ServerStreams
		if s.prepare(&s.Settings, defaults, opts); s.Exempt {
			return streamer(ctx, desc, cc, method, opts...)
		}
		if err := s.Start(ctx, s); err != nil {
			return nil, err
		}
		return s, nil
	}
}

// A stream is the caller's, and outlasts its attempts.
type stream struct {
	rpc.Stream
	callOptions
	desc     *grpc.StreamDesc
	cc       *grpc.ClientConn
	streamer grpc.Streamer
}

func (s *stream) Open(ctx context.Context, a *rpc.Attempt) (_ rpc.Conn, err error) {
	c := new(conn)
	c.stream, err = s.streamer(numbered(ctx, s.Begin()), s.desc, s.cc, s.FullMethod, s.options(&c.leg, func(err error) {
		if !c.finished.Swap(true) {
			a.Finished(err)
		}
	})...)
	return c, err
}

func (s *stream) Finish(last rpc.Leg, err error) {
	var l *leg
	if c, ran := last.(*conn); ran {
		l = &c.leg
	}
	s.report(l, err)
}

// SendMsg and RecvMsg end the stream wherever gRPC does, since an interceptor
// further in may have dropped the option that tells us.
func (s *stream) SendMsg(m any) error {
	var again any
	if !s.ManyRequests && s.Safety != rpc.AtMostOnce && isProto(m) {
		again = proto.Clone(m.(proto.Message))
	}
	err := s.Send(m, again)
	if err != nil && err != io.EOF && s.ManyRequests { //nolint:errorlint // gRPC returns it bare.
		s.End(err)
	}
	return err
}

func (s *stream) RecvMsg(m any) error {
	err := s.Receive(m)
	if err == nil && !s.ManyReplies {
		s.End(nil)
	}
	return err
}

// Header leaves a failure for RecvMsg to report, as gRPC does.
func (s *stream) Header() (metadata.MD, error) {
	if last, err := s.Wait(); err == nil {
		return last.(*conn).stream.Header()
	}
	return nil, nil
}

func (s *stream) Trailer() metadata.MD {
	if s.IsSettled() {
		if last, err := s.Wait(); err == nil {
			return last.(*conn).stream.Trailer()
		} else if last != nil {
			return last.(*conn).trailer
		}
	}
	return nil
}

func (s *stream) Context() context.Context {
	if s.IsSettled() {
		if last, err := s.Wait(); err == nil {
			return last.(*conn).stream.Context()
		}
	}
	return s.Stream.Context
}

// A conn is one attempt of a stream.
type conn struct {
	leg
	stream grpc.ClientStream
}

func (c *conn) Send(m any) error    { return c.stream.SendMsg(m) }
func (c *conn) CloseSend() error    { return c.stream.CloseSend() }
func (c *conn) Receive(m any) error { return c.stream.RecvMsg(m) }

func (c *conn) Await(ctx context.Context) error {
	// Without headers the stream is over, unless an interceptor further in hides them.
	header, err := c.stream.Header()
	if err == nil && header == nil && (c.finished.Load() || ctx.Err() != nil) {
		err = c.stream.RecvMsg(new(emptypb.Empty))
	}
	if err == io.EOF { //nolint:errorlint // gRPC returns it bare.
		return nil
	}
	return err
}
