package seawallgrpc_test

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"net"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"
	"google.golang.org/grpc/test/bufconn"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/descriptorpb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/breaker"
	"github.com/seawall-go/seawall/contrib/seawallgrpc"
	"github.com/seawall-go/seawall/retry"
)

type text = wrapperspb.StringValue

const (
	get    = "/test.Store/Get"    // NO_SIDE_EFFECTS
	put    = "/test.Store/Put"    // IDEMPOTENT
	charge = "/test.Store/Charge" // Neither.
	list   = "/test.Store/List"   // A stream of replies, NO_SIDE_EFFECTS.
	drain  = "/test.Store/Drain"  // A stream of replies.
	upload = "/test.Store/Upload" // A stream of requests, IDEMPOTENT.
	chat   = "/test.Store/Chat"   // Both, IDEMPOTENT.
)

var (
	errDown = status.Error(codes.Unavailable, "down")

	streamDescs = map[string]*grpc.StreamDesc{
		list:   {StreamName: "List", ServerStreams: true},
		drain:  {StreamName: "Drain", ServerStreams: true},
		upload: {StreamName: "Upload", ClientStreams: true},
		chat:   {StreamName: "Chat", ServerStreams: true, ClientStreams: true},
	}
)

// init registers the service's descriptor, as generated code would.
func init() {
	service := &descriptorpb.ServiceDescriptorProto{Name: new("Store")}
	for name, level := range map[string]descriptorpb.MethodOptions_IdempotencyLevel{
		"Get": descriptorpb.MethodOptions_NO_SIDE_EFFECTS, "List": descriptorpb.MethodOptions_NO_SIDE_EFFECTS,
		"Put": descriptorpb.MethodOptions_IDEMPOTENT, "Upload": descriptorpb.MethodOptions_IDEMPOTENT, "Chat": descriptorpb.MethodOptions_IDEMPOTENT,
		"Charge": 0, "Drain": 0,
	} {
		message := "." + string(proto.MessageName(new(text)))
		method := &descriptorpb.MethodDescriptorProto{Name: &name, InputType: &message, OutputType: &message}
		if level != 0 {
			method.Options = &descriptorpb.MethodOptions{IdempotencyLevel: &level}
		}
		service.Method = append(service.Method, method)
	}
	file := must(protodesc.NewFile(&descriptorpb.FileDescriptorProto{
		Name: new("test.proto"), Package: new("test"), Dependency: []string{"google/protobuf/wrappers.proto"},
		Service: []*descriptorpb.ServiceDescriptorProto{service},
	}, protoregistry.GlobalFiles))
	if err := protoregistry.GlobalFiles.RegisterFile(file); err != nil {
		panic(err)
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

type network string

const (
	plain    network = "plain"
	secure   network = "TLS"
	inMemory network = "memory" // For virtual time.
)

func onLoopback(t *testing.T, test func(*testing.T, network)) {
	for _, n := range []network{plain, secure} {
		t.Run(string(n), func(t *testing.T) { test(t, n) })
	}
}

func inVirtualTime(t *testing.T, name string, test func(*testing.T)) {
	t.Run(name, func(t *testing.T) { synctest.Test(t, test) })
}

// A server runs one handler for every unary method, and one for every stream.
// Each gets the number of its run, from 1.
type server struct {
	unary  func(ctx context.Context, run int64, req string) (string, error)
	stream func(stream grpc.ServerStream, run int64) error
	opts   []grpc.ServerOption

	runs     atomic.Int64
	grpc     *grpc.Server
	listener net.Listener
	creds    credentials.TransportCredentials
}

func failing(err error) *server {
	return &server{
		unary:  func(context.Context, int64, string) (string, error) { return "", err },
		stream: func(grpc.ServerStream, int64) error { return err },
	}
}

func echo(_ context.Context, _ int64, req string) (string, error) { return req, nil }

func hang(ctx context.Context, _ int64, _ string) (string, error) {
	<-ctx.Done()
	return "", ctx.Err()
}

func (s *server) guardedBy(p *seawall.Pipeline, opts ...seawallgrpc.Option) *server {
	s.opts = append(s.opts,
		grpc.ChainUnaryInterceptor(seawallgrpc.UnaryServerInterceptor(p, opts...)),
		grpc.ChainStreamInterceptor(seawallgrpc.StreamServerInterceptor(p, opts...)))
	return s
}

func (s *server) start(t *testing.T, n network) *server {
	s.creds = insecure.NewCredentials()
	if n == inMemory {
		s.listener = bufconn.Listen(1 << 16)
	} else {
		s.listener = must(net.Listen("tcp", "127.0.0.1:0"))
	}
	if n == secure {
		cert, roots := selfSigned(), x509.NewCertPool()
		roots.AddCert(cert.Leaf)
		s.opts, s.creds = append(s.opts, grpc.Creds(credentials.NewServerTLSFromCert(cert))), credentials.NewClientTLSFromCert(roots, "")
	}
	s.grpc = grpc.NewServer(append(s.opts, grpc.WaitForHandlers(true))...)
	s.grpc.RegisterService(s.describe(), nil)
	grpc_health_v1.RegisterHealthServer(s.grpc, health.NewServer())
	go func() { _ = s.grpc.Serve(s.listener) }()
	t.Cleanup(s.grpc.Stop)
	return s
}

func (s *server) describe() *grpc.ServiceDesc {
	desc := &grpc.ServiceDesc{ServiceName: "test.Store"}
	handle := func(ctx context.Context, req any) (any, error) {
		reply, err := s.unary(ctx, s.runs.Add(1), req.(*text).GetValue())
		return wrapperspb.String(reply), err
	}
	for _, name := range []string{"Get", "Put", "Charge", "Unlisted"} {
		desc.Methods = append(desc.Methods, grpc.MethodDesc{MethodName: name,
			Handler: func(_ any, ctx context.Context, decode func(any) error, intercept grpc.UnaryServerInterceptor) (any, error) {
				req := new(text)
				if err := decode(req); err != nil {
					return nil, err
				}
				if intercept == nil {
					return handle(ctx, req)
				}
				return intercept(ctx, req, &grpc.UnaryServerInfo{FullMethod: "/test.Store/" + name}, handle)
			}})
	}
	for _, d := range streamDescs {
		served := *d
		served.Handler = func(_ any, stream grpc.ServerStream) error { return s.stream(stream, s.runs.Add(1)) }
		desc.Streams = append(desc.Streams, served)
	}
	return desc
}

func selfSigned() *tls.Certificate {
	key := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}
	der := must(x509.CreateCertificate(rand.Reader, template, template, key.Public(), key))
	return &tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key, Leaf: must(x509.ParseCertificate(der))}
}

func (s *server) dial(t *testing.T, opts ...grpc.DialOption) *grpc.ClientConn {
	base := []grpc.DialOption{grpc.WithTransportCredentials(s.creds), grpc.WithNoProxy()}
	if pipe, ok := s.listener.(*bufconn.Listener); ok {
		base = append(base, grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return pipe.DialContext(ctx) }))
	}
	conn := must(grpc.NewClient("passthrough:///"+s.listener.Addr().String(), append(base, opts...)...))
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

func through(p *seawall.Pipeline, opts ...seawallgrpc.Option) []grpc.DialOption {
	return []grpc.DialOption{
		grpc.WithChainUnaryInterceptor(seawallgrpc.UnaryClientInterceptor(p, opts...)),
		grpc.WithChainStreamInterceptor(seawallgrpc.StreamClientInterceptor(p, opts...)),
	}
}

// refusingConnections stands for a server that is not there.
var refusingConnections = grpc.WithContextDialer(func(context.Context, string) (net.Conn, error) {
	return nil, errors.New("connection refused")
})

func pipeline(cfg seawall.Config) *seawall.Pipeline { return must(seawall.New("store", cfg)) }

// retrying makes three quick attempts, and opens its breaker at the fifth failure.
func retrying() seawall.Config {
	return seawall.Config{
		Retry:   &retry.Config{MaxAttempts: 3, BaseDelay: time.Millisecond},
		Breaker: &breaker.Config{ConsecutiveFailures: 5, OpenFor: time.Hour},
	}
}

func invoke(ctx context.Context, conn *grpc.ClientConn, method, req string, opts ...grpc.CallOption) (string, error) {
	reply := new(text)
	err := conn.Invoke(ctx, method, wrapperspb.String(req), reply, opts...)
	return reply.GetValue(), err
}

// subscribe does what generated code does for a stream of replies.
func subscribe(ctx context.Context, conn *grpc.ClientConn, method string, opts ...grpc.CallOption) (grpc.ClientStream, error) {
	stream, err := conn.NewStream(ctx, streamDescs[method], method, opts...)
	if err != nil {
		return nil, err
	}
	if err := stream.SendMsg(wrapperspb.String("request")); err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	return stream, stream.CloseSend()
}

func readAll(stream interface{ RecvMsg(any) error }) (values []string, _ error) {
	for {
		m := new(text)
		if err := stream.RecvMsg(m); err == io.EOF { //nolint:errorlint // Callers compare it so.
			return values, nil
		} else if err != nil {
			return values, err
		}
		values = append(values, m.GetValue())
	}
}

// exchange makes a whole call of any kind, and returns its error.
func exchange(ctx context.Context, conn *grpc.ClientConn, method string, opts ...grpc.CallOption) error {
	if streamDescs[method] == nil {
		_, err := invoke(ctx, conn, method, "request", opts...)
		return err
	}
	stream, err := subscribe(ctx, conn, method, opts...)
	if err == nil {
		_, err = readAll(stream)
	}
	return err
}

func failureOf(t *testing.T, err error) *seawall.Error {
	t.Helper()
	var failure *seawall.Error
	require.ErrorAs(t, err, &failure)
	return failure
}

func requireCode(t *testing.T, want codes.Code, err error) {
	t.Helper()
	require.Equal(t, want.String(), status.Code(err).String(), "the error is: %v", err)
}
