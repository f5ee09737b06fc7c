package seawallgrpc

import (
	"context"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/internal/top/rpc"
)

// UnaryClientInterceptor sends a connection's unary calls through p.
//
// A failed call's error has the last attempt's status, with its message and
// details, and also matches [*seawall.Error] and the policy's reason. A refused
// call has the code Unavailable, or ResourceExhausted for a rate limit. The
// options Header, Trailer, Peer and OnFinish report the attempt that counted.
func UnaryClientInterceptor(p *seawall.Pipeline, opts ...Option) grpc.UnaryClientInterceptor {
	defaults := shared(opts)
	return func(ctx context.Context, method string, req, reply any, cc *grpc.ClientConn, invoker grpc.UnaryInvoker, opts ...grpc.CallOption) error {
		u := &unary{cc: cc, invoker: invoker}
		u.Settings = settingsFor(p, method)
		if u.prepare(&u.Settings, defaults, opts); u.Exempt {
			return invoker(ctx, method, req, reply, cc, opts...)
		}
		run := u.inTurn
		if u.Hedged && u.Safety >= rpc.SafeToRace && isProto(req) && isProto(reply) {
			run = u.sideBySide
		}
		l, err := run(ctx, req, reply)
		if err != nil {
			var last rpc.Leg
			last, err = u.ForCaller(err)
			l, _ = last.(*leg)
		}
		u.report(l, err)
		return err
	}
}

type unary struct {
	rpc.Call
	callOptions
	cc      *grpc.ClientConn
	invoker grpc.UnaryInvoker
	first   leg // Spares the usual call an allocation.
}

func (u *unary) inTurn(ctx context.Context, req, reply any) (l *leg, err error) {
	opts := u.Options()
	err = u.Pipeline.Run(ctx, func(ctx context.Context) error {
		if l == nil {
			l = &u.first
		} else if l = new(leg); isProto(reply) { // Some codecs add to what an earlier attempt left.
			proto.Reset(reply.(proto.Message))
		}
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
	replyType, opts := target.ProtoReflect().Type(), u.Options()
	winner, err := seawall.DoHedged(ctx, u.Pipeline, func(ctx context.Context) (*answer, error) {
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
	if err := u.invoker(numbered(ctx, u.Begin()), u.FullMethod, req, reply, u.cc, opts...); err != nil {
		return u.Failed(ctx, l, err)
	}
	return nil
}

// isProto reports whether message can be copied and written to.
func isProto(message any) bool {
	m, ok := message.(proto.Message)
	return ok && m.ProtoReflect().IsValid()
}
