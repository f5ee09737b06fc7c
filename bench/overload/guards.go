package main

import (
	"context"
	"net/http"
	"time"

	"github.com/failsafe-go/failsafe-go/adaptivelimiter"
	"github.com/failsafe-go/failsafe-go/failsafegrpc"
	"github.com/failsafe-go/failsafe-go/failsafehttp"
	"github.com/go-kratos/aegis/ratelimit"
	"github.com/go-kratos/aegis/ratelimit/bbr"
	"github.com/zeromicro/go-zero/core/load"
	"github.com/zeromicro/go-zero/core/logx"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/contrib/seawallgrpc"
	"github.com/seawall-go/seawall/seawallhttp"
)

// A guard is one library's defence of a server. All but seawall-1s have their default settings.
type guard struct {
	overHTTP func(http.Handler) http.Handler
	overGRPC func() grpc.UnaryServerInterceptor
}

var guards = map[string]guard{
	"none": {
		func(next http.Handler) http.Handler { return next },
		func() grpc.UnaryServerInterceptor { return nil },
	},
	"seawall":    seawallWith(seawall.Defaults().Timeout.Attempt),
	"seawall-1s": seawallWith(patience),
	"failsafe-go": {
		func(next http.Handler) http.Handler {
			return failsafehttp.NewHandler(next, adaptivelimiter.NewWithDefaults[*http.Response]())
		},
		func() grpc.UnaryServerInterceptor {
			return failsafegrpc.NewUnaryServerInterceptor(adaptivelimiter.NewWithDefaults[any]())
		},
	},
	"go-zero": {shedderOverHTTP, shedderOverGRPC},
	"kratos":  {bbrOverHTTP, bbrOverGRPC},
}

func seawallWith(timeout time.Duration) guard {
	inbound := func() *seawall.Pipeline {
		config := seawall.Defaults()
		config.Timeout.Attempt = timeout
		p, err := seawall.New("inbound", config)
		if err != nil {
			panic(err)
		}
		return p
	}
	return guard{
		func(next http.Handler) http.Handler { return seawallhttp.Middleware(inbound())(next) },
		func() grpc.UnaryServerInterceptor { return seawallgrpc.UnaryServerInterceptor(inbound()) },
	}
}

func bbrOverHTTP(next http.Handler) http.Handler {
	limiter := bbr.NewLimiter()
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		done, err := limiter.Allow()
		if err != nil {
			w.WriteHeader(http.StatusTooManyRequests)
			return
		}
		next.ServeHTTP(w, r)
		done(ratelimit.DoneInfo{})
	})
}

func bbrOverGRPC() grpc.UnaryServerInterceptor {
	limiter := bbr.NewLimiter()
	return func(ctx context.Context, req any, _ *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
		done, err := limiter.Allow()
		if err != nil {
			return nil, status.Error(codes.ResourceExhausted, "overloaded")
		}
		reply, err := next(ctx, req)
		done(ratelimit.DoneInfo{Err: err})
		return reply, err
	}
}

func newShedder() load.Shedder {
	logx.Disable() // It would write to the output that the trial reads.
	return load.NewAdaptiveShedder()
}

func shedderOverHTTP(next http.Handler) http.Handler {
	shedder := newShedder()
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		promise, err := shedder.Allow()
		if err != nil {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		next.ServeHTTP(w, r)
		promise.Pass()
	})
}

func shedderOverGRPC() grpc.UnaryServerInterceptor {
	shedder := newShedder()
	return func(ctx context.Context, req any, _ *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
		promise, err := shedder.Allow()
		if err != nil {
			return nil, status.Error(codes.ResourceExhausted, "overloaded")
		}
		defer promise.Pass()
		return next(ctx, req)
	}
}
