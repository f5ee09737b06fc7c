package seawallgrpc

import (
	"context"
	"errors"
	"slices"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/internal/server"
	"github.com/seawall-go/seawall/internal/stack"
	"github.com/seawall-go/seawall/policy"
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
	opts = withHealthExempt(opts)
	return func(ctx context.Context, req any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (reply any, _ error) {
		var s settings
		if s.forMethod(p, info.FullMethod, opts); s.exempt {
			return handler(ctx, req)
		}
		trailer, err := s.serve(ctx, server.Terms{Route: info.FullMethod, Unary: true}, nil, func(r *server.Request) (err error) {
			reply, err = handler(r, req)
			return err
		})
		if trailer != nil {
			_ = grpc.SetTrailer(ctx, trailer) // It fails only if the caller has gone.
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
	opts = withHealthExempt(opts)
	return func(srv any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handler grpc.StreamHandler) error {
		var s settings
		if s.forMethod(p, info.FullMethod, opts); s.exempt {
			return handler(srv, stream)
		}
		stack.Grow() // gRPC starts each handler on a new goroutine.
		ctx, terms := stream.Context(), server.Terms{Route: info.FullMethod, LongBody: info.IsClientStream, HideDeadline: true}
		trailer, err := s.serve(ctx, terms, func() bool { return hasSentHeader(ctx) }, func(r *server.Request) error {
			if info.IsClientStream {
				r.Untime()
			}
			err := handler(srv, &serverStream{stream, r})
			// Many handlers return nil when their context ends. If a timeout
			// ended it, the caller must not take the stream for complete.
			if err == nil && errors.Is(r.Err(), context.DeadlineExceeded) {
				err = timedOut.Err()
			}
			return err
		})
		if trailer != nil {
			stream.SetTrailer(trailer)
		}
		return err
	}
}

func withHealthExempt(opts []Option) []Option {
	return append([]Option{For("grpc.health.v1.Health", Exempt())}, opts...)
}

// hasSentHeader finds out about [grpc.SendHeader], which goes around a wrapped
// stream. To wrap the stream that it uses would break [grpc.SetSendCompressor].
// A key with no values adds nothing to the headers, and fails once they are sent.
func hasSentHeader(ctx context.Context) bool {
	stream := grpc.ServerTransportStreamFromContext(ctx)
	return stream != nil && stream.SetHeader(metadata.MD{shedKey: nil}) != nil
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

// forMethod spares an allocation where no Option applies, since one moves what it changes to the heap.
func (s *settings) forMethod(p *seawall.Pipeline, method string, opts []Option) {
	s.start(p, method)
	if slices.ContainsFunc(opts, func(o Option) bool { return s.reachOf(o) != otherMethods }) {
		changed := new(*s)
		changed.apply(opts)
		*s = *changed
	}
}

// serve runs handle behind the Pipeline, and returns what the caller gets.
func (s *settings) serve(ctx context.Context, terms server.Terms, hasResponded func() bool, handle func(*server.Request) error) (trailer metadata.MD, sent error) {
	terms.Timeout, _ = envoyTimeout(ctx)
	terms.RemoteDeadline = true
	var result policy.Result // What sent means to the caller.
	ran := false
	err := server.Serve(ctx, s.pipeline, &terms, seawall.WithTimeout(s.timeout), func(a server.Admission) (counted error) {
		r := new(server.Request)
		r.Start(a, &terms, hasResponded)
		defer r.End()
		if ran, sent = true, r.Err(); sent == nil {
			sent = handle(r)
		}
		if sent != nil {
			sent = withStatus(r, sent)
			result, counted = s.judge(r, sent)
		}
		return counted
	})
	switch {
	case ran:
	case err == context.DeadlineExceeded: //nolint:errorlint // Serve returns it bare.
		sent = timedOut.Err()
	default:
		result = policy.Judge(context.Background(), err)
		_, sent = forCaller(err)
	}
	if result.Outcome == policy.Refused {
		trailer = shedTrailer(result.RetryAfter)
	}
	return trailer, sent
}

// withStatus gives a handler's error the code that the caller should see.
func withStatus(ctx context.Context, err error) error {
	err = explained(ctx, err)
	if _, hasStatus := status.FromError(err); !hasStatus && policy.IsShed(err) {
		return &statusError{status.New(codes.Unavailable, err.Error()), err, ""}
	}
	return err
}

// judge returns what a handler's error means, and that error with the marks that the Pipeline needs.
func (s *settings) judge(r *server.Request, err error) (policy.Result, error) {
	st := statusOf(err)
	err = &attemptError{err: err, status: st}
	if r.Seen() {
		err = policy.Shed(err)
	}
	err = s.classified(err)
	result, kind := policy.Judge(context.Background(), err), server.Failed
	switch {
	case result.Outcome == policy.Denied:
		return result, err
	case st.Code() == codes.DeadlineExceeded:
		kind = server.TimedOut
	case st.Code() == codes.ResourceExhausted:
		kind = server.TooManyRequests
	}
	return result, r.Failure(err, kind)
}
