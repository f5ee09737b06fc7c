package seawallgrpc

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/descriptorpb"

	"github.com/seawall-go/seawall/internal/top/rpc"
)

// callOptions are the options that a caller gave one call.
type callOptions struct {
	// Every attempt gets passed. outputs are those that gRPC would write to or call
	// for each attempt; we do that once.
	passed, outputs []grpc.CallOption
	room            [2]grpc.CallOption // Spares the usual call an allocation.
}

// prepare sorts opts, and applies ours to s, after the defaults.
func (c *callOptions) prepare(s *rpc.Settings, defaults []rpc.Option, opts []grpc.CallOption) {
	c.passed = c.room[:0]
	s.Apply(defaults...)
	for _, opt := range opts {
		switch o := opt.(type) {
		case Option:
			s.Apply(o.option)
		case grpc.HeaderCallOption, grpc.TrailerCallOption, grpc.PeerCallOption, grpc.OnFinishCallOption:
			c.outputs = append(c.outputs, opt)
		default:
			c.passed = append(c.passed, opt)
		}
	}
	if s.Safety == rpc.AskSchema {
		s.Safety = describedSafety(s.FullMethod)
	}
}

func describedSafety(fullMethod string) rpc.Safety {
	serviceName, methodName, _ := strings.Cut(strings.TrimPrefix(fullMethod, "/"), "/")
	found, _ := protoregistry.GlobalFiles.FindDescriptorByName(protoreflect.FullName(serviceName))
	var options *descriptorpb.MethodOptions
	if service, ok := found.(protoreflect.ServiceDescriptor); ok {
		if method := service.Methods().ByName(protoreflect.Name(methodName)); method != nil {
			options, _ = method.Options().(*descriptorpb.MethodOptions)
		}
	}
	return rpc.SafetyOf(options.GetIdempotencyLevel())
}

// A leg is what gRPC reports of one attempt.
type leg struct {
	header, trailer metadata.MD
	peer            peer.Peer
	finished        atomic.Bool
	room            [6]grpc.CallOption // Spares the usual call an allocation.
}

// Unsent goes by an empty peer, which is proof only if gRPC got our options. An
// interceptor further in could have dropped them.
func (l *leg) Unsent(error) bool { return l.finished.Load() && l.peer.Addr == nil && l.trailer == nil }

func (l *leg) Trailer(_ error, key string) []string { return l.trailer[key] }

// options returns the options for the attempt l. onFinish must set l.finished.
func (c *callOptions) options(l *leg, onFinish func(error)) []grpc.CallOption {
	opts := append(l.room[:0], c.passed...)
	if len(c.outputs) > 0 {
		opts = append(opts, grpc.Header(&l.header))
	}
	return slices.Clip(append(opts, grpc.Trailer(&l.trailer), grpc.Peer(&l.peer), grpc.OnFinish(onFinish)))
}

// report gives the caller's options the outcome. l is nil if no attempt ran.
func (c *callOptions) report(l *leg, err error) {
	for _, opt := range c.outputs {
		if l == nil || l.Unsent(err) {
			break
		}
		switch o := opt.(type) {
		case grpc.HeaderCallOption:
			*o.HeaderAddr = l.header
		case grpc.TrailerCallOption:
			*o.TrailerAddr = l.trailer
		case grpc.PeerCallOption:
			*o.PeerAddr = l.peer
		}
	}
	for _, opt := range c.outputs {
		if o, ok := opt.(grpc.OnFinishCallOption); ok {
			o.OnFinish(err)
		}
	}
}

// numbered tells the server how many attempts came before. A proxy that forwards
// its caller's metadata may have left that caller's count in ctx.
func numbered(ctx context.Context, previous int64) context.Context {
	const key = "grpc-previous-rpc-attempts"
	if len(metadata.ValueFromOutgoingContext(ctx, key)) > 0 {
		md, _ := metadata.FromOutgoingContext(ctx) // A copy.
		delete(md, key)
		ctx = metadata.NewOutgoingContext(ctx, md)
	}
	if previous == 0 {
		return ctx
	}
	return metadata.AppendToOutgoingContext(ctx, key, strconv.FormatInt(previous, 10))
}
