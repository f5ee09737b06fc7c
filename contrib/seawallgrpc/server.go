package seawallgrpc

import (
	"context"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/internal/base/stack"
	"github.com/seawall-go/seawall/internal/top/rpc"
	"github.com/seawall-go/seawall/internal/top/server"
)

// UnaryServerInterceptor admits a server's unary calls through p. On
// [seawall.Defaults] it holds an overloaded server at its capacity, and leaves a
// healthy one alone; see [seawall.Inbound]. Health checks are exempt, unless
// [For] gives them [WithPipeline].
//
// A handler runs at most once, on a context with the earlier of the caller's
// deadline and p's, and its status reaches the caller unchanged. A refusal is
// Unavailable, or ResourceExhausted for a rate limit. It carries the shed mark,
// as does the failure of a handler whose own dependency was shed.
func UnaryServerInterceptor(p *seawall.Pipeline, opts ...Option) grpc.UnaryServerInterceptor {
	defaults := rpc.ForServer(shared(opts))
	return func(ctx context.Context, req any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (reply any, _ error) {
		s := settingsFor(p, info.FullMethod).With(defaults)
		if s.Exempt {
			return handler(ctx, req)
		}
		terms := server.Terms{Timeout: envoyTimeout(ctx), RemoteDeadline: true, Unary: true}
		shed, err := s.Serve(ctx, terms, nil, func(r *server.Request) (err error) {
			reply, err = handler(r, req)
			return err
		})
		if shed != "" {
			_ = grpc.SetTrailer(ctx, shedTrailer(shed)) // It fails only if the caller has gone.
		}
		return reply, err
	}
}

// StreamServerInterceptor is [UnaryServerInterceptor] for streams. A stream
// keeps its permits until the handler returns.
//
// p's timeouts end when the handler sends its headers or first message, and do
// not apply to a stream of requests. They end the handler's context without
// showing as its deadline, which gRPC would impose on any stream that it relays.
func StreamServerInterceptor(p *seawall.Pipeline, opts ...Option) grpc.StreamServerInterceptor {
	defaults := rpc.ForServer(shared(opts))
	return func(srv any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handler grpc.StreamHandler) error {
		s, ctx := settingsFor(p, info.FullMethod).With(defaults), stream.Context()
		if s.Exempt {
			return handler(srv, stream)
		}
		stack.Grow() // gRPC starts each handler on a new goroutine.
		terms := server.Terms{Timeout: envoyTimeout(ctx), RemoteDeadline: true, LongBody: info.IsClientStream}
		shed, err := s.Serve(ctx, terms, func() bool { return hasSentHeader(ctx) }, func(r *server.Request) error {
			return handler(srv, &serverStream{stream, r})
		})
		if shed != "" {
			stream.SetTrailer(shedTrailer(shed))
		}
		return err
	}
}

func envoyTimeout(ctx context.Context) time.Duration {
	return rpc.ShortestTimeout(metadata.ValueFromIncomingContext(ctx, rpc.EnvoyTimeoutKey))
}

func shedTrailer(pushback string) metadata.MD {
	if pushback == rpc.NoRetry {
		return finalTrailer
	}
	return metadata.MD{rpc.ShedKey: {"1"}, rpc.PushbackKey: {pushback}}
}

var finalTrailer = metadata.MD{rpc.ShedKey: {"1"}, rpc.PushbackKey: {rpc.NoRetry}} // gRPC copies it.

// hasSentHeader finds out about [grpc.SendHeader], which goes around a wrapped
// stream. To wrap the stream that it uses would break [grpc.SetSendCompressor].
// A key with no values adds nothing to the headers, and fails once they are sent.
func hasSentHeader(ctx context.Context) bool {
	stream := grpc.ServerTransportStreamFromContext(ctx)
	return stream != nil && stream.SetHeader(metadata.MD{rpc.ShedKey: nil}) != nil
}

type serverStream struct {
	grpc.ServerStream
	request *server.Request
}

func (s *serverStream) Context() context.Context { return s.request }

func (s *serverStream) SendHeader(md metadata.MD) error {
	s.request.Respond(true)
	return s.ServerStream.SendHeader(md)
}

func (s *serverStream) RecvMsg(m any) error {
	start := s.request.BeginRead()
	err := s.ServerStream.RecvMsg(m)
	s.request.EndRead(start, 0, err)
	return err
}

func (s *serverStream) SendMsg(m any) error {
	s.request.Respond(true)
	return s.ServerStream.SendMsg(m)
}
