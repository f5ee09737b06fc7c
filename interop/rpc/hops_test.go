package rpc_test

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"

	"connectrpc.com/connect"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
	"google.golang.org/grpc/test/bufconn"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/contrib/seawallconnect"
	"github.com/seawall-go/seawall/contrib/seawallgrpc"
	"github.com/seawall-go/seawall/seawallhttp"
)

const procedure, url = "/test.Store/Get", "http://memory" + procedure

type (
	empty = emptypb.Empty
	step  = func(context.Context) error
	dial  = func(context.Context) (net.Conn, error)

	// A server runs work behind p. It passes on nothing of work's error, and sets no header.
	server func(t *testing.T, p *seawall.Pipeline, work step) dial
	// A client calls a server through p.
	client func(t *testing.T, p *seawall.Pipeline, to dial) step
)

type hop struct {
	client
	server
}

var hops = map[string]hop{
	"Connect":               {connectClient(), connectServer},
	"gRPC-Web":              {connectClient(connect.WithGRPCWeb()), connectServer},
	"Connect to grpc-go":    {connectClient(connect.WithGRPC()), grpcServer},
	"grpc-go to Connect":    {grpcClient, connectServer},
	"grpc-go":               {grpcClient, grpcServer},
	"HTTP to Connect":       {httpClient, connectServer},
	"Connect to Middleware": {connectClient(), connectBehindMiddleware},
	"HTTP":                  {httpClient, httpServer},
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func unencryptedHTTP2() *http.Protocols {
	protocols := new(http.Protocols)
	protocols.SetUnencryptedHTTP2(true)
	return protocols
}

func serveHTTP(t *testing.T, handler http.Handler) dial {
	listener, s := bufconn.Listen(1<<16), &http.Server{Handler: handler, Protocols: unencryptedHTTP2()}
	go func() { _ = s.Serve(listener) }()
	t.Cleanup(func() { s.Close() })
	return listener.DialContext
}

func httpServer(t *testing.T, p *seawall.Pipeline, work step) dial {
	return serveHTTP(t, seawallhttp.Middleware(p)(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if work(r.Context()) != nil {
			w.WriteHeader(http.StatusInternalServerError)
		}
	})))
}

func connectHandler(work step, opts ...connect.HandlerOption) http.Handler {
	return connect.NewUnaryHandlerSimple(procedure, func(ctx context.Context, req *empty) (*empty, error) {
		if work(ctx) != nil {
			return nil, connect.NewError(connect.CodeInternal, errors.New("sorry"))
		}
		return req, nil
	}, opts...)
}

func connectServer(t *testing.T, p *seawall.Pipeline, work step) dial {
	return serveHTTP(t, connectHandler(work, connect.WithInterceptors(seawallconnect.ServerInterceptor(p))))
}

func connectBehindMiddleware(t *testing.T, p *seawall.Pipeline, work step) dial {
	return serveHTTP(t, seawallhttp.Middleware(p)(connectHandler(work)))
}

func grpcServer(t *testing.T, p *seawall.Pipeline, work step) dial {
	handle := func(ctx context.Context, req any) (any, error) {
		if work(ctx) != nil {
			return nil, status.Error(codes.Internal, "sorry")
		}
		return req, nil
	}
	listener, s := bufconn.Listen(1<<16), grpc.NewServer(grpc.UnaryInterceptor(seawallgrpc.UnaryServerInterceptor(p)), grpc.WaitForHandlers(true))
	s.RegisterService(&grpc.ServiceDesc{ServiceName: "test.Store", Methods: []grpc.MethodDesc{{MethodName: "Get",
		Handler: func(_ any, ctx context.Context, _ func(any) error, intercept grpc.UnaryServerInterceptor) (any, error) {
			return intercept(ctx, new(empty), &grpc.UnaryServerInfo{FullMethod: procedure}, handle)
		}}}}, nil)
	go func() { _ = s.Serve(listener) }()
	t.Cleanup(s.Stop)
	return listener.DialContext
}

func transport(t *testing.T, to dial) *http.Transport {
	base := &http.Transport{Protocols: unencryptedHTTP2(), DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) { return to(ctx) }}
	t.Cleanup(base.CloseIdleConnections)
	return base
}

func httpClient(t *testing.T, p *seawall.Pipeline, to dial) step {
	c := &http.Client{Transport: seawallhttp.NewTransport(transport(t, to), p)}
	return func(ctx context.Context) error {
		req := must(http.NewRequestWithContext(ctx, http.MethodPost, url, strings.NewReader("{}")))
		req.Header.Set("Content-Type", "application/json")
		resp, err := seawallhttp.Check(c.Do(seawallhttp.Idempotent(req)))
		if err != nil {
			return err
		}
		defer resp.Body.Close()
		_, err = io.ReadAll(resp.Body)
		return err
	}
}

func connectClient(opts ...connect.ClientOption) client {
	return func(t *testing.T, p *seawall.Pipeline, to dial) step {
		c := connect.NewClient[empty, empty](&http.Client{Transport: transport(t, to)}, url, connect.WithClientOptions(opts...),
			connect.WithInterceptors(seawallconnect.ClientInterceptor(p, seawallconnect.Idempotent())))
		return func(ctx context.Context) error {
			_, err := c.CallUnary(ctx, connect.NewRequest(new(empty)))
			return err
		}
	}
}

func grpcClient(t *testing.T, p *seawall.Pipeline, to dial) step {
	conn := must(grpc.NewClient("passthrough:///memory", grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return to(ctx) }),
		grpc.WithUnaryInterceptor(seawallgrpc.UnaryClientInterceptor(p, seawallgrpc.Idempotent()))))
	t.Cleanup(func() { conn.Close() })
	return func(ctx context.Context) error { return conn.Invoke(ctx, procedure, new(empty), new(empty)) }
}
