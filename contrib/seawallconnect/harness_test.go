package seawallconnect_test

import (
	"context"
	"errors"
	"io"
	"net/http"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"connectrpc.com/connect"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/breaker"
	"github.com/seawall-go/seawall/contrib/seawallconnect"
	"github.com/seawall-go/seawall/internal/fake/pipenet"
	"github.com/seawall-go/seawall/retry"
	"github.com/seawall-go/seawall/timeout"
)

type text = wrapperspb.StringValue

const (
	get    = "/test.Store/Get"
	put    = "/test.Store/Put"
	charge = "/test.Store/Charge"
	list   = "/test.Store/List"   // A stream of replies.
	drain  = "/test.Store/Drain"  // A stream of replies.
	upload = "/test.Store/Upload" // A stream of requests.
	chat   = "/test.Store/Chat"   // Both.
	health = "/grpc.health.v1.Health/Check"
)

var (
	everyKind = []string{get, list, upload, chat}
	levels    = map[string]connect.IdempotencyLevel{
		get: connect.IdempotencyNoSideEffects, list: connect.IdempotencyNoSideEffects,
		put: connect.IdempotencyIdempotent, upload: connect.IdempotencyIdempotent, chat: connect.IdempotencyIdempotent,
	}
	protocols = map[string]connect.ClientOption{
		"Connect": connect.WithClientOptions(), "Connect with JSON": connect.WithProtoJSON(),
		"gRPC": connect.WithGRPC(), "gRPC-Web": connect.WithGRPCWeb(),
	}
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func coded(code connect.Code) *connect.Error { return connect.NewError(code, errors.New("secret")) }

// A visit is one run of a handler, of any kind of procedure.
type visit struct {
	run      int64 // From 1.
	requests []string
	header   http.Header
	send     func(*text) error // In a stream of replies. With nil it sends the headers.
}

type handler func(context.Context, visit) error

func succeed(context.Context, visit) error { return nil }

func failing(code connect.Code) handler {
	return func(context.Context, visit) error { return coded(code) }
}

func hang(ctx context.Context, _ visit) error {
	<-ctx.Done()
	return ctx.Err()
}

// A network reaches servers over one protocol, in virtual time.
type network struct {
	*testing.T
	protocol connect.ClientOption
}

func overEachProtocol(t *testing.T, test func(network)) {
	for name, protocol := range protocols {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				test(network{t, protocol})
				time.Sleep(time.Second) // Lets handlers end.
			})
		})
	}
}

type server struct {
	network
	transport *http.Transport
	runs      atomic.Int64
}

func (n network) serve(h handler, opts ...connect.HandlerOption) *server {
	s, mux := &server{network: n}, http.NewServeMux()
	run := func(ctx context.Context, v visit) error {
		v.run = s.runs.Add(1)
		return h(ctx, v)
	}
	for _, name := range []string{get, put, charge, health} {
		mux.Handle(name, connect.NewUnaryHandler(name, func(ctx context.Context, req *connect.Request[text]) (*connect.Response[text], error) {
			return connect.NewResponse(req.Msg), run(ctx, visit{requests: []string{req.Msg.GetValue()}, header: req.Header()})
		}, append(opts, connect.WithIdempotency(levels[name]))...))
	}
	for _, name := range []string{list, drain} {
		mux.Handle(name, connect.NewServerStreamHandler(name, func(ctx context.Context, req *connect.Request[text], out *connect.ServerStream[text]) error {
			return run(ctx, visit{requests: []string{req.Msg.GetValue()}, header: req.Header(), send: out.Send})
		}, opts...))
	}
	mux.Handle(upload, connect.NewClientStreamHandler(upload, func(ctx context.Context, in *connect.ClientStream[text]) (*connect.Response[text], error) {
		v := visit{header: in.RequestHeader()}
		for in.Receive() {
			v.requests = append(v.requests, in.Msg().GetValue())
		}
		if err := in.Err(); err != nil {
			return nil, err
		}
		return connect.NewResponse(wrapperspb.String("stored")), run(ctx, v)
	}, opts...))
	mux.Handle(chat, connect.NewBidiStreamHandler(chat, func(ctx context.Context, both *connect.BidiStream[text, text]) error {
		first, err := both.Receive()
		if err != nil {
			return err
		}
		return run(ctx, visit{requests: []string{first.GetValue()}, header: both.RequestHeader(), send: both.Send})
	}, opts...))

	var stop func()
	s.transport, stop = pipenet.Serve(mux)
	s.transport.Protocols = new(http.Protocols)
	s.transport.Protocols.SetUnencryptedHTTP2(true)
	n.Cleanup(stop)
	return s
}

func guardedBy(p *seawall.Pipeline, opts ...seawallconnect.Option) connect.Option {
	return connect.WithInterceptors(seawallconnect.ServerInterceptor(p, opts...))
}

func through(p *seawall.Pipeline, opts ...seawallconnect.Option) connect.Option {
	return connect.WithInterceptors(seawallconnect.ClientInterceptor(p, opts...))
}

func (s *server) client(procedure string, opts ...connect.ClientOption) *connect.Client[text, text] {
	return connect.NewClient[text, text](&http.Client{Transport: s.transport}, "http://memory"+procedure,
		append(opts, s.protocol, connect.WithIdempotency(levels[procedure]))...)
}

func request() *connect.Request[text] { return connect.NewRequest(wrapperspb.String("request")) }

// call makes a whole call of any kind.
func (s *server) call(ctx context.Context, procedure string, opts ...connect.ClientOption) (replies []string, _ error) {
	client := s.client(procedure, opts...)
	var reply *connect.Response[text]
	var err error
	switch procedure {
	case list, drain:
		stream, err := client.CallServerStream(ctx, request())
		if err != nil {
			return nil, err
		}
		return readAll(stream)
	case chat:
		stream := client.CallBidiStream(ctx)
		defer func() { _ = stream.CloseResponse() }()
		_, _ = stream.Send(request().Msg), stream.CloseRequest()
		for {
			m, err := stream.Receive()
			if errors.Is(err, io.EOF) {
				return replies, nil
			} else if err != nil {
				return replies, err
			}
			replies = append(replies, m.GetValue())
		}
	case upload:
		stream := client.CallClientStream(ctx)
		_ = stream.Send(request().Msg)
		reply, err = stream.CloseAndReceive()
	default:
		reply, err = client.CallUnary(ctx, request())
	}
	if err != nil {
		return nil, err
	}
	return []string{reply.Msg.GetValue()}, nil
}

func (s *server) try(procedure string, opts ...connect.ClientOption) error {
	_, err := s.call(s.Context(), procedure, opts...)
	return err
}

func readAll(stream *connect.ServerStreamForClient[text]) (replies []string, _ error) {
	for stream.Receive() {
		replies = append(replies, stream.Msg().GetValue())
	}
	return replies, errors.Join(stream.Err(), stream.Close())
}

func pipeline(cfg seawall.Config) *seawall.Pipeline { return must(seawall.New("store", cfg)) }

// retrying makes three quick attempts of a second at most, and opens its breaker at the fifth failure.
func retrying() *seawall.Pipeline {
	return pipeline(seawall.Config{
		Timeout: &timeout.Config{Attempt: time.Second},
		Retry:   &retry.Config{MaxAttempts: 3, BaseDelay: time.Millisecond},
		Breaker: &breaker.Config{ConsecutiveFailures: 5, OpenFor: time.Hour},
	})
}

func disabled() *seawall.Pipeline {
	p := pipeline(seawall.Config{})
	p.Disable("incident")
	return p
}

func failureOf(t require.TestingT, err error) *seawall.Error {
	var failure *seawall.Error
	require.ErrorAs(t, err, &failure)
	return failure
}

func (n network) requireCode(want connect.Code, err error, about ...any) {
	n.Helper()
	require.Error(n, err, about...)
	require.Equal(n, want.String(), connect.CodeOf(err).String(), "%v: %v", about, err)
}
