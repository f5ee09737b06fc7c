package bench

import (
	"context"
	"net"
	"sync/atomic"
	"testing"
	"time"

	"github.com/failsafe-go/failsafe-go/adaptivelimiter"
	"github.com/failsafe-go/failsafe-go/circuitbreaker"
	"github.com/failsafe-go/failsafe-go/failsafegrpc"
	fstimeout "github.com/failsafe-go/failsafe-go/timeout"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/contrib/seawallgrpc"
)

// These time whole calls over a loopback socket, with each guard on its defaults.
// A guard costs less than the socket's noise, so they also report own-ns/op: the
// time from its start to its end, less that of what it calls.

const getMethod = "/shop.Billing/Get"

// A stopwatch adds up the time outside a guard, and takes off the time inside it.
type stopwatch struct{ own atomic.Int64 }

func (w *stopwatch) add(sign time.Duration, start time.Time) {
	w.own.Add(int64(sign * time.Since(start)))
}

func (w *stopwatch) onClient(sign time.Duration) grpc.UnaryClientInterceptor {
	return func(ctx context.Context, method string, req, reply any, cc *grpc.ClientConn, invoker grpc.UnaryInvoker, opts ...grpc.CallOption) error {
		defer w.add(sign, time.Now())
		return invoker(ctx, method, req, reply, cc, opts...)
	}
}

func (w *stopwatch) onServer(ctx context.Context, req any, _ *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
	defer w.add(1, time.Now())
	return handler(ctx, req)
}

// watch does nothing but look at its context. Its time counts as the guard's, who made that context.
func watch(ctx context.Context, req any) (any, error) {
	select {
	case <-ctx.Done():
		return nil, ctx.Err()
	default:
		return req, nil
	}
}

func overSocket(b *testing.B, w *stopwatch, onClient []grpc.UnaryClientInterceptor, onServer []grpc.UnaryServerInterceptor) {
	listener, server := built(net.Listen("tcp", "127.0.0.1:0")), grpc.NewServer(grpc.ChainUnaryInterceptor(onServer...))
	server.RegisterService(&grpc.ServiceDesc{ServiceName: "shop.Billing", Methods: []grpc.MethodDesc{{MethodName: "Get",
		Handler: func(_ any, ctx context.Context, decode func(any) error, intercept grpc.UnaryServerInterceptor) (any, error) {
			req := new(healthpb.HealthCheckRequest)
			if err := decode(req); err != nil {
				return nil, err
			} else if intercept == nil {
				return watch(ctx, req)
			}
			return intercept(ctx, req, &grpc.UnaryServerInfo{FullMethod: getMethod}, watch)
		}}}}, nil)
	go func() { _ = server.Serve(listener) }()
	defer server.Stop()
	conn := built(grpc.NewClient(listener.Addr().String(), grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithChainUnaryInterceptor(onClient...)))
	defer conn.Close()

	ctx, cancel := context.WithTimeout(b.Context(), time.Hour) // So that every contender sends a deadline.
	defer cancel()
	req, reply := new(healthpb.HealthCheckRequest), new(healthpb.HealthCheckRequest)
	b.ReportAllocs()
	for b.Loop() {
		if err := conn.Invoke(ctx, getMethod, req, reply, grpc.StaticMethod()); err != nil {
			b.Fatal(err)
		}
	}
	b.ReportMetric(float64(w.own.Load())/float64(b.N), "own-ns/op")
}

func BenchmarkGRPCSocketClient(b *testing.B) {
	type guards = []grpc.UnaryClientInterceptor
	for _, c := range []contender[guards]{
		{"seawall", func() guards {
			return guards{seawallgrpc.UnaryClientInterceptor(built(seawall.New("bench", seawall.Defaults())), seawallgrpc.Idempotent())}
		}},
		{"failsafe-go", func() guards {
			return guards{failsafegrpc.NewUnaryClientInterceptor[any](
				failsafegrpc.NewRetryPolicyBuilder[any]().Build(), circuitbreaker.NewWithDefaults[any](), fstimeout.New[any](attempt))}
		}},
		{"bare", func() guards { return nil }},
	} {
		b.Run("impl="+c.name, func(b *testing.B) {
			w := new(stopwatch)
			overSocket(b, w, append(append(guards{w.onClient(1)}, c.build()...), w.onClient(-1)), nil)
		})
	}
}

func BenchmarkGRPCSocketServer(b *testing.B) {
	type guards = []grpc.UnaryServerInterceptor
	for _, c := range []contender[guards]{
		{"seawall", func() guards {
			return guards{seawallgrpc.UnaryServerInterceptor(built(seawall.New("bench", seawall.Defaults())))}
		}},
		{"failsafe-go", func() guards {
			return guards{failsafegrpc.NewUnaryServerInterceptor[any](adaptivelimiter.NewWithDefaults[any](), fstimeout.New[any](attempt))}
		}},
		{"bare", func() guards { return nil }},
	} {
		b.Run("impl="+c.name, func(b *testing.B) {
			w := new(stopwatch)
			overSocket(b, w, nil, append(guards{w.onServer}, c.build()...))
		})
	}
}
