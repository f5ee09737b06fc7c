package bench

import (
	"context"
	"net"
	"testing"
	"time"

	"github.com/cenkalti/backoff/v4"
	"github.com/failsafe-go/failsafe-go"
	fsbulkhead "github.com/failsafe-go/failsafe-go/bulkhead"
	"github.com/failsafe-go/failsafe-go/circuitbreaker"
	"github.com/failsafe-go/failsafe-go/failsafegrpc"
	fstimeout "github.com/failsafe-go/failsafe-go/timeout"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/grpc/test/bufconn"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/breaker"
	"github.com/seawall-go/seawall/bulkhead"
	"github.com/seawall-go/seawall/contrib/seawallgrpc"
	"github.com/seawall-go/seawall/retry"
	"github.com/seawall-go/seawall/timeout"
)

// A client has two timeouts, three attempts with no wait, a breaker and a
// bulkhead. A server has a timeout, a breaker and a bulkhead.
const (
	total       = 20 * time.Second
	attempt     = 5 * time.Second
	attempts    = 3
	streak      = 50
	openFor     = time.Hour
	concurrency = 64
)

var errUnavailable = status.Error(codes.Unavailable, "unavailable")

func built[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func serverConfig() seawall.Config {
	return seawall.Config{
		Timeout:  &timeout.Config{Total: total},
		Breaker:  &breaker.Config{ConsecutiveFailures: streak, OpenFor: openFor},
		Bulkhead: &bulkhead.Config{MaxConcurrent: concurrency, MaxWait: time.Second},
	}
}

func failsafeGates() (failsafe.Policy[any], failsafe.Policy[any]) {
	return circuitbreaker.NewBuilder[any]().WithFailureThreshold(streak).WithDelay(openFor).Build(),
		fsbulkhead.NewBuilder[any](concurrency).WithMaxWaitTime(time.Second).Build()
}

type contender[I any] struct {
	name  string
	build func() I
}

var clients = []contender[grpc.UnaryClientInterceptor]{
	{"seawall", func() grpc.UnaryClientInterceptor {
		cfg := serverConfig()
		cfg.Timeout.Attempt = attempt
		cfg.Retry = &retry.Config{
			MaxAttempts: attempts, Budget: retry.Budget{Burst: 1000, Ratio: 2},
			Backoff: func() backoff.BackOff { return &backoff.ZeroBackOff{} },
		}
		return seawallgrpc.UnaryClientInterceptor(built(seawall.New("bench", cfg)), seawallgrpc.Idempotent())
	}},
	{"failsafe-go", func() grpc.UnaryClientInterceptor {
		breaks, limits := failsafeGates()
		retries := failsafegrpc.NewRetryPolicyBuilder[any]().WithMaxAttempts(attempts).Build()
		return failsafegrpc.NewUnaryClientInterceptor[any](fstimeout.New[any](total), retries, breaks, limits, fstimeout.New[any](attempt))
	}},
}

var servers = []contender[grpc.UnaryServerInterceptor]{
	{"seawall", func() grpc.UnaryServerInterceptor {
		return seawallgrpc.UnaryServerInterceptor(built(seawall.New("bench", serverConfig())))
	}},
	{"failsafe-go", func() grpc.UnaryServerInterceptor {
		breaks, limits := failsafeGates()
		return failsafegrpc.NewUnaryServerInterceptor[any](fstimeout.New[any](total), breaks, limits)
	}},
}

// A work is the dependency or the handler, made afresh for each goroutine.
type work func() func(context.Context) error

// derive makes a child context, as gRPC does for each call.
func derive(ctx context.Context) error {
	child, cancel := context.WithCancel(ctx)
	defer cancel()
	return child.Err()
}

func succeeding() func(context.Context) error { return derive }

func failing() func(context.Context) error {
	return func(context.Context) error { return errUnavailable }
}

func failingEveryOther() func(context.Context) error {
	failed := false
	return func(ctx context.Context) error {
		if failed = !failed; failed {
			return errUnavailable
		}
		return derive(ctx)
	}
}

// serving returns a context like the one that gRPC gives a handler.
func serving(ctx context.Context) context.Context {
	md := metadata.Pairs(":authority", "shop", "content-type", "application/grpc", "user-agent", "grpc-go")
	return grpc.NewContextWithServerTransportStream(metadata.NewIncomingContext(ctx, md), transportStream{})
}

type transportStream struct{ grpc.ServerTransportStream }

func (transportStream) SetTrailer(metadata.MD) error { return nil }

type load struct {
	name              string
	work              work
	parallel, refused bool
}

func contest[I any](b *testing.B, contenders []contender[I], bind func(I, func(context.Context) error) func(context.Context) error, loads ...load) {
	for _, l := range loads {
		for _, c := range contenders {
			b.Run(l.name+"/impl="+c.name, func(b *testing.B) {
				interceptor := c.build()
				for i := 0; l.refused && i < 2*streak; i++ {
					_ = bind(interceptor, failing())(b.Context())
				}
				loop := func(more func() bool) {
					ctx, cancel := context.WithCancel(serving(b.Context()))
					defer cancel()
					for call := bind(interceptor, l.work()); more(); {
						if err := call(ctx); (err != nil) != l.refused {
							b.Errorf("the call returned %v", err)
						}
					}
				}
				b.ReportAllocs()
				if !l.parallel {
					loop(func() bool { return b.Loop() })
					return
				}
				b.SetParallelism(8)
				b.RunParallel(func(pb *testing.PB) { loop(pb.Next) })
			})
		}
	}
}

var (
	success  = load{name: "success", work: succeeding}
	parallel = load{name: "parallel", work: succeeding, parallel: true}
	refusal  = load{name: "refusal", work: succeeding, refused: true}
)

func BenchmarkGRPCClient(b *testing.B) {
	contest(b, clients, func(intercept grpc.UnaryClientInterceptor, fn func(context.Context) error) func(context.Context) error {
		req, reply := new(healthpb.HealthCheckRequest), new(healthpb.HealthCheckResponse)
		opts := []grpc.CallOption{grpc.StaticMethod()} // Generated code passes it.
		invoker := func(ctx context.Context, _ string, _, _ any, _ *grpc.ClientConn, _ ...grpc.CallOption) error {
			return fn(ctx)
		}
		return func(ctx context.Context) error {
			return intercept(ctx, "/shop.Billing/Get", req, reply, nil, invoker, opts...)
		}
	}, success, parallel, load{name: "retry", work: failingEveryOther}, refusal)
}

func BenchmarkGRPCServer(b *testing.B) {
	contest(b, servers, func(intercept grpc.UnaryServerInterceptor, fn func(context.Context) error) func(context.Context) error {
		info := &grpc.UnaryServerInfo{FullMethod: "/shop.Billing/Get"}
		handler := func(ctx context.Context, req any) (any, error) { return req, fn(ctx) }
		return func(ctx context.Context) error {
			_, err := intercept(ctx, nil, info, handler)
			return err
		}
	}, success, parallel, refusal)
}

func inMemory(b *testing.B, server *grpc.Server, interceptor grpc.DialOption) *grpc.ClientConn {
	pipe := bufconn.Listen(1 << 16)
	go func() { _ = server.Serve(pipe) }()
	b.Cleanup(server.Stop)
	conn := built(grpc.NewClient("passthrough:///memory", grpc.WithTransportCredentials(insecure.NewCredentials()), interceptor,
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return pipe.DialContext(ctx) })))
	b.Cleanup(func() { conn.Close() })
	return conn
}

// A stub hides what gRPC does with the deadline and the options that an
// interceptor hands it, so this times a whole call to a server in memory.
func BenchmarkGRPCWholeCall(b *testing.B) {
	bare := contender[grpc.UnaryClientInterceptor]{"bare", func() grpc.UnaryClientInterceptor { return nil }}
	for _, c := range append([]contender[grpc.UnaryClientInterceptor]{bare}, clients...) {
		b.Run("impl="+c.name, func(b *testing.B) {
			server := grpc.NewServer()
			healthpb.RegisterHealthServer(server, health.NewServer())
			conn := inMemory(b, server, grpc.WithUnaryInterceptor(c.build()))
			client, req := healthpb.NewHealthClient(conn), new(healthpb.HealthCheckRequest)
			ctx, cancel := context.WithTimeout(b.Context(), time.Hour) // So that every contender sends a deadline.
			defer cancel()
			b.ReportAllocs()
			for b.Loop() {
				built(client.Check(ctx, req))
			}
		})
	}
}
