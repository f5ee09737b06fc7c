package seawallgrpc

import (
	"context"
	"slices"
	"sync/atomic"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"github.com/seawall-go/seawall"
)

// UnaryClientInterceptor sends a connection's unary calls through p.
//
// A failed call's error has the last attempt's status, with its message and
// details, and also matches [*seawall.Error] and the policy's reason. A refused
// call has the code Unavailable, or ResourceExhausted for a rate limit. The
// options Header, Trailer, Peer and OnFinish report the attempt that counted.
func UnaryClientInterceptor(p *seawall.Pipeline, opts ...Option) grpc.UnaryClientInterceptor {
	defaults := slices.Clone(opts)
	return func(ctx context.Context, method string, req, reply any, cc *grpc.ClientConn, invoker grpc.UnaryInvoker, opts ...grpc.CallOption) error {
		u := &unary{cc: cc, invoker: invoker}
		if u.prepare(p, method, defaults, opts); u.exempt {
			return invoker(ctx, method, req, reply, cc, opts...)
		}
		run := u.inTurn
		if u.hedged && u.safety >= safeToRace && isProto(req) && isProto(reply) {
			run = u.sideBySide
		}
		l, err := run(ctx, req, reply)
		if err != nil {
			l, err = forCaller(err)
		}
		u.report(l, err)
		return err
	}
}

type unary struct {
	call
	cc       *grpc.ClientConn
	invoker  grpc.UnaryInvoker
	harmless atomic.Int64 // The attempts that are known to have had no effect.
}

func (u *unary) inTurn(ctx context.Context, req, reply any) (l *leg, err error) {
	opts := u.pipelineOptions()
	err = u.pipeline.Run(ctx, func(ctx context.Context) error {
		if l != nil && isProto(reply) { // Some codecs add to what an earlier attempt left.
			proto.Reset(reply.(proto.Message))
		}
		l = new(leg)
		return u.attempt(ctx, l, req, reply)
	}, opts[:]...)
	return l, err
}

// sideBySide hedges. A loser may outlive the call, so no attempt touches the
// caller's messages.
func (u *unary) sideBySide(ctx context.Context, req, reply any) (*leg, error) {
	type answer struct {
		leg
		reply proto.Message
	}
	request, target := proto.Clone(req.(proto.Message)), reply.(proto.Message)
	replyType, opts := target.ProtoReflect().Type(), u.pipelineOptions()
	winner, err := seawall.DoHedged(ctx, u.pipeline, func(ctx context.Context) (*answer, error) {
		a := &answer{reply: replyType.New().Interface()}
		return a, u.attempt(ctx, &a.leg, request, a.reply)
	}, opts[:]...)
	if err != nil {
		return nil, err
	}
	proto.Reset(target)
	proto.Merge(target, winner.reply)
	return &winner.leg, nil
}

func (u *unary) attempt(ctx context.Context, l *leg, req, reply any) error {
	opts := u.options(l, func(error) { l.finished.Store(true) })
	if err := u.invoker(u.outgoing(ctx), u.fullMethod, req, reply, u.cc, opts...); err != nil {
		return u.unlessUnknown(l, u.judged(ctx, l, err))
	}
	return nil
}

// isProto reports whether message can be copied and written to.
func isProto(message any) bool {
	m, ok := message.(proto.Message)
	return ok && m.ProtoReflect().IsValid()
}
