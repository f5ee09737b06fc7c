package bench

import (
	"context"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"connectrpc.com/connect"
	"github.com/failsafe-go/failsafe-go"
	"github.com/failsafe-go/failsafe-go/adaptivelimiter"
	"github.com/failsafe-go/failsafe-go/circuitbreaker"
	"github.com/failsafe-go/failsafe-go/retrypolicy"
	fstimeout "github.com/failsafe-go/failsafe-go/timeout"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/contrib/seawallconnect"
)

const procedure = "/shop.Billing/Get"

type (
	empty    = emptypb.Empty
	response = connect.AnyResponse
)

func built[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// failsafe-go has no interceptor for Connect, so this is the one that its user would write.
func failsafeInterceptor(policies ...failsafe.Policy[response]) connect.Interceptor {
	executor := failsafe.With(policies...)
	return connect.UnaryInterceptorFunc(func(next connect.UnaryFunc) connect.UnaryFunc {
		return func(ctx context.Context, req connect.AnyRequest) (response, error) {
			return executor.WithContext(ctx).GetWithExecution(func(e failsafe.Execution[response]) (response, error) {
				return next(e.Context(), req)
			})
		}
	})
}

type contender struct {
	name  string
	build func() connect.Interceptor
}

var (
	bare    = contender{"bare", func() connect.Interceptor { return nil }}
	clients = []contender{
		{"seawall", func() connect.Interceptor {
			return seawallconnect.ClientInterceptor(built(seawall.New("bench", seawall.Defaults())))
		}},
		{"failsafe-go", func() connect.Interceptor {
			return failsafeInterceptor(retrypolicy.NewWithDefaults[response](), circuitbreaker.NewWithDefaults[response](), fstimeout.New[response](10*time.Second))
		}},
		bare,
	}
	servers = []contender{
		{"seawall", func() connect.Interceptor {
			return seawallconnect.ServerInterceptor(built(seawall.New("bench", seawall.Defaults())))
		}},
		{"failsafe-go", func() connect.Interceptor {
			return failsafeInterceptor(adaptivelimiter.NewWithDefaults[response](), fstimeout.New[response](10*time.Second))
		}},
		bare,
	}
)

// watch does nothing but look at its context, as any call to a dependency would.
func watch(ctx context.Context) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	default:
		return nil
	}
}

// A stub answers a client in place of the network.
func stub(connect.UnaryFunc) connect.UnaryFunc {
	reply := connect.NewResponse(new(empty))
	return func(ctx context.Context, _ connect.AnyRequest) (response, error) { return reply, watch(ctx) }
}

func call(b *testing.B, httpClient *http.Client, url string, interceptors ...connect.Interceptor) {
	client := connect.NewClient[empty, empty](httpClient, url+procedure,
		connect.WithIdempotency(connect.IdempotencyNoSideEffects), connect.WithInterceptors(interceptors...))
	b.ReportAllocs()
	for b.Loop() {
		built(client.CallUnary(b.Context(), connect.NewRequest(new(empty))))
	}
}

func BenchmarkConnectClient(b *testing.B) {
	for _, c := range clients {
		b.Run("impl="+c.name, func(b *testing.B) { call(b, nil, "http://stub", c.build(), connect.UnaryInterceptorFunc(stub)) })
	}
}

// Whole calls over a loopback socket, with a guard on one side.
func BenchmarkConnectSocket(b *testing.B) {
	run := func(b *testing.B, onClient, onServer connect.Interceptor) {
		server := httptest.NewServer(connect.NewUnaryHandlerSimple(procedure, func(ctx context.Context, req *empty) (*empty, error) {
			return req, watch(ctx)
		}, connect.WithInterceptors(onServer), connect.WithCompressMinBytes(1024)))
		defer server.Close()
		call(b, server.Client(), server.URL, onClient)
	}
	for _, c := range clients {
		b.Run("client/impl="+c.name, func(b *testing.B) { run(b, c.build(), nil) })
	}
	for _, c := range servers {
		b.Run("server/impl="+c.name, func(b *testing.B) { run(b, nil, c.build()) })
	}
}
