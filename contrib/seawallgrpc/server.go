package seawallgrpc

import (
	"context"
	"errors"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/internal/server"
	"github.com/seawall-go/seawall/policy"
)

// UnaryServerInterceptor admits a server's unary calls through p. Health checks
// are exempt, unless [For] gives them [WithPipeline].
//
// A handler runs at most once, on a context with the earlier of the caller's
// deadline and p's, and its status reaches the caller unchanged. A refusal is
// Unavailable, or ResourceExhausted for a rate limit. It carries the shed mark,
// as does the failure of a handler whose own dependency was shed.
func UnaryServerInterceptor(p *seawall.Pipeline, opts ...Option) grpc.UnaryServerInterceptor {
	opts = withHealthExempt(opts)
	return func(ctx context.Context, req any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (reply any, _ error) {
		r := newRequest(p, info.FullMethod, opts)
		if r.exempt {
			return handler(ctx, req)
		}
		caller, end := r.begin(ctx)
		defer end()
		err := r.pipeline.Run(caller, func(ctx context.Context) (err error) {
			ours, _ := ctx.Deadline()
			reply, err = handler(r.forHandler(ctx), req)
			return r.handled(ctx, ours, err)
		}, seawall.AtMostOnce(), seawall.WithTimeout(r.timeout))
		trailer, err := r.finish(err)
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
// not apply to a stream of requests. They cancel the handler's context without
// showing as its deadline, which gRPC would impose on any stream that it relays.
func StreamServerInterceptor(p *seawall.Pipeline, opts ...Option) grpc.StreamServerInterceptor {
	opts = withHealthExempt(opts)
	return func(srv any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handler grpc.StreamHandler) error {
		r := newRequest(p, info.FullMethod, opts)
		if r.exempt {
			return handler(srv, stream)
		}
		ctx := stream.Context()
		caller, end := r.begin(ctx)
		defer end()
		_, held, err := seawall.Hold(caller, r.pipeline, func(ctx context.Context, attempt *seawall.Attempt) (none struct{}, _ error) {
			if info.IsClientStream {
				attempt.Answered()
			}
			watched := &serverStream{ServerStream: stream, ctx: r.forHandler(ctx), attempt: attempt}
			r.Upload = &watched.upload
			err := handler(srv, watched)
			// Many handlers return nil when their context ends. If a timeout
			// ended it, the caller must not take the stream for complete.
			if err == nil && errors.Is(context.Cause(ctx), context.DeadlineExceeded) {
				err = timedOut.Err()
			}
			ours, _ := attempt.Deadline()
			return none, r.handled(ctx, ours, err)
		}, seawall.AtMostOnce(), seawall.WithTimeout(r.timeout))
		held.Release(nil)
		trailer, err := r.finish(err)
		if trailer != nil {
			stream.SetTrailer(trailer)
		}
		return err
	}
}

func withHealthExempt(opts []Option) []Option {
	return append([]Option{For("grpc.health.v1.Health", Exempt())}, opts...)
}

type serverStream struct {
	grpc.ServerStream
	ctx     context.Context
	attempt *seawall.Attempt
	upload  server.Upload
}

func (s *serverStream) Context() context.Context { return s.ctx }

func (s *serverStream) SendHeader(md metadata.MD) error {
	s.attempt.Answered()
	return s.ServerStream.SendHeader(md)
}

func (s *serverStream) RecvMsg(m any) error {
	start := s.upload.BeginRead()
	err := s.ServerStream.RecvMsg(m)
	s.upload.EndRead(start, err)
	return err
}

func (s *serverStream) SendMsg(m any) error {
	s.attempt.Answered()
	return s.ServerStream.SendMsg(m)
}

// A request is one call's way through a server's Pipeline.
type request struct {
	settings
	server.Request
	dated redated

	ran    bool
	err    error         // The handler's, as the caller will get it.
	result policy.Result // What err means to the caller.
}

func newRequest(p *seawall.Pipeline, method string, opts []Option) *request {
	r := new(request)
	r.start(p, method)
	r.apply(opts)
	return r
}

// begin returns the context for the Pipeline. The handler's derives from it, so
// Envoy's timeout needs a context of its own.
func (r *request) begin(ctx context.Context) (_ context.Context, end context.CancelFunc) {
	end = func() {}
	if d, ok := envoyTimeout(ctx); ok {
		ctx, end = context.WithTimeout(ctx, d)
	}
	ctx, r.Caller = server.Begin(ctx, 0)
	return ctx, end
}

// forHandler puts back the caller's deadline, which the Pipeline's context hides.
func (r *request) forHandler(ctx context.Context) context.Context {
	ours, _ := ctx.Deadline()
	if deadline, isCallers := r.Deadline(ours); isCallers {
		r.dated = redated{ctx, deadline}
		ctx = &r.dated
	}
	return r.Watch(ctx)
}

// handled notes what the handler returned, and gives it the marks that the Pipeline needs.
func (r *request) handled(ctx context.Context, ours time.Time, err error) error {
	if r.ran = true; err == nil {
		return nil
	}
	err = explained(ctx, err)
	if _, hasStatus := status.FromError(err); !hasStatus && policy.IsShed(err) {
		err = &statusError{status.New(codes.Unavailable, err.Error()), err, ""}
	}
	r.err = err

	st := statusOf(err)
	err = &attemptError{err: err, status: st}
	if r.SawShed() {
		err = policy.Shed(err)
	}
	err = r.classified(err)
	r.result = policy.Judge(context.Background(), err)

	kind := server.Failed
	switch {
	case r.result.Outcome == policy.Denied:
		return err
	case st.Code() == codes.DeadlineExceeded:
		kind = server.TimedOut
	case st.Code() == codes.ResourceExhausted:
		kind = server.TooManyRequests
	}
	return r.Failure(err, kind, ours)
}

// finish returns what the caller gets, given the Pipeline's error.
func (r *request) finish(err error) (trailer metadata.MD, _ error) {
	switch {
	case r.ran:
	case r.OutOfTime():
		r.err = timedOut.Err()
	default:
		r.result = policy.Judge(context.Background(), err)
		_, r.err = forCaller(err)
	}
	if r.result.Outcome == policy.Refused {
		trailer = shedTrailer(r.result.RetryAfter)
	}
	return trailer, r.err
}
