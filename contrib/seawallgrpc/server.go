package seawallgrpc

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/seawall-go/seawall"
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
		defer r.begin(ctx)()
		err := r.pipeline.Run(&r.undated, func(ctx context.Context) (err error) {
			ours, _ := ctx.Deadline()
			reply, err = handler(r.forHandler(ctx), req)
			return r.handled(ctx, ours, err)
		}, seawall.AtMostOnce(), seawall.WithTimeout(r.timeout))
		trailer, err := r.finish(ctx, err)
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
		defer r.begin(ctx)()
		_, held, err := seawall.Hold(&r.undated, r.pipeline, func(ctx context.Context, attempt *seawall.Attempt) (none struct{}, _ error) {
			if info.IsClientStream {
				attempt.Answered()
			}
			err := handler(srv, &serverStream{stream, r.forHandler(ctx), attempt, r})
			// Many handlers return nil when their context ends. If a timeout
			// ended it, the caller must not take the stream for complete.
			if err == nil && errors.Is(context.Cause(ctx), context.DeadlineExceeded) {
				err = timedOut.Err()
			}
			ours, _ := attempt.Deadline()
			return none, r.handled(ctx, ours, err)
		}, seawall.AtMostOnce(), seawall.WithTimeout(r.timeout))
		held.Release(nil)
		trailer, err := r.finish(ctx, err)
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
	request *request
}

func (s *serverStream) Context() context.Context { return s.ctx }

func (s *serverStream) SendHeader(md metadata.MD) error {
	s.attempt.Answered()
	return s.ServerStream.SendHeader(md)
}

// RecvMsg notes if our timeout passed while the caller had yet to send its request.
func (s *serverStream) RecvMsg(m any) error {
	inTime := s.ctx.Err() == nil
	err := s.ServerStream.RecvMsg(m)
	if inTime && s.ctx.Err() != nil {
		s.request.late.Store(true)
	}
	return err
}

func (s *serverStream) SendMsg(m any) error {
	s.attempt.Answered()
	return s.ServerStream.SendMsg(m)
}

// A request is one call's way through a server's Pipeline.
type request struct {
	settings
	watch policy.ShedWatch
	// The Pipeline does not see the caller's deadline. It would judge latency
	// against it, and let callers in a hurry shrink an adaptive bulkhead.
	undated, dated redated
	callers        time.Time // Zero if there is none.

	ran    bool
	late   atomic.Bool   // The caller was slow to send.
	err    error         // The handler's, as the caller will get it.
	result policy.Result // What err means to the caller.
}

func newRequest(p *seawall.Pipeline, method string, opts []Option) *request {
	r := new(request)
	r.start(p, method)
	r.apply(opts)
	return r
}

func (r *request) begin(ctx context.Context) (end context.CancelFunc) {
	end = func() {}
	if d, ok := envoyTimeout(ctx); ok {
		ctx, end = context.WithTimeout(ctx, d)
	}
	r.callers, _ = ctx.Deadline()
	r.watch.Context, r.undated.Context = ctx, &r.watch
	return end
}

// hurried reports whether the caller's deadline comes before ours, which may be zero.
func (r *request) hurried(ours time.Time) bool {
	return !r.callers.IsZero() && (ours.IsZero() || !r.callers.After(ours))
}

// forHandler puts the caller's deadline back.
func (r *request) forHandler(ctx context.Context) context.Context {
	if ours, _ := ctx.Deadline(); !r.hurried(ours) {
		return ctx
	}
	r.dated = redated{ctx, r.callers}
	return &r.dated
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
	err = policy.NoRetry(&attemptError{err: err, status: st})
	if r.watch.Seen() {
		err = policy.Shed(err)
	}
	err = r.classified(err)
	r.result = policy.Judge(context.Background(), err)

	// The caller chose its deadline and its pace. If those made a failure, one
	// caller could open the breaker for all. Policies ignore a shed.
	if r.late.Load() || r.hurried(ours) && (st.Code() == codes.DeadlineExceeded || time.Until(r.callers) <= 0) {
		return policy.Shed(err)
	}
	return err
}

// finish returns what the caller gets, given the Pipeline's error.
func (r *request) finish(ctx context.Context, err error) (trailer metadata.MD, _ error) {
	if !r.ran {
		r.result = policy.Judge(context.Background(), err)
		_, r.err = forCaller(err)
	}
	if r.result.Outcome == policy.Refused {
		policy.ReportShed(ctx) // To an interceptor further out.
		trailer = shedTrailer(r.result.RetryAfter)
	}
	return trailer, r.err
}
