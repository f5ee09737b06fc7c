package seawallgrpc_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/breaker"
	"github.com/seawall-go/seawall/contrib/seawallgrpc"
	"github.com/seawall-go/seawall/policy"
	"github.com/seawall-go/seawall/ratelimit"
	"github.com/seawall-go/seawall/timeout"
)

func disabled() *seawall.Pipeline {
	p := pipeline(seawall.Config{})
	p.Disable("secret incident")
	return p
}

// handling runs handle for calls of every kind.
func handling(handle func(context.Context) error) *server {
	return &server{
		unary:  func(ctx context.Context, _ int64, _ string) (string, error) { return "", handle(ctx) },
		stream: func(stream grpc.ServerStream, _ int64) error { return handle(stream.Context()) },
	}
}

func TestServersRefusalIsMarkedAndHasACode(t *testing.T) {
	onLoopback(t, func(t *testing.T, n network) {
		for _, method := range []string{get, list, chat} {
			var trailer metadata.MD
			off := failing(nil).guardedBy(disabled()).start(t, n)
			err := exchange(t.Context(), off.dial(t), method, grpc.Trailer(&trailer))
			requireCode(t, codes.Unavailable, err)
			assert.NotContains(t, err.Error(), "secret")
			assert.Equal(t, []string{"1"}, trailer["seawall-shed"])
			assert.Equal(t, []string{"-1"}, trailer["grpc-retry-pushback-ms"])
			assert.Zero(t, off.runs.Load())

			limited := failing(nil).guardedBy(pipeline(seawall.Config{RateLimit: &ratelimit.Config{Rate: 0.001}})).start(t, n)
			conn := limited.dial(t, through(pipeline(retrying()))...)
			require.NoError(t, exchange(t.Context(), conn, method))
			err = exchange(t.Context(), conn, method)
			requireCode(t, codes.ResourceExhausted, err)
			result := policy.Judge(t.Context(), err)
			assert.Equal(t, policy.Refused, result.Outcome)
			assert.InDelta(t, 1000, result.RetryAfter.Seconds(), 200)
		}
	})
}

func TestHandlerNeverRunsTwice(t *testing.T) {
	for _, failure := range []error{errDown, errors.New("plain"), policy.Unsent(errDown)} {
		for _, method := range []string{get, list} {
			s := failing(failure).guardedBy(pipeline(retrying()), seawallgrpc.Idempotent()).start(t, plain)
			var trailer metadata.MD
			err := exchange(t.Context(), s.dial(t), method, grpc.Trailer(&trailer))
			assert.Equal(t, status.Convert(failure).String(), status.Convert(err).String())
			assert.Empty(t, trailer["seawall-shed"], "only a refusal is marked")
			assert.EqualValues(t, 1, s.runs.Load())
		}
	}
}

func TestServersBreakerCountsFailuresButNotAnswers(t *testing.T) {
	for failure, runs := range map[error]int64{errDown: 5, errors.New("plain"): 5, status.Error(codes.NotFound, ""): 10} {
		for _, method := range []string{get, list} {
			s := failing(failure).guardedBy(pipeline(retrying())).start(t, plain)
			conn := s.dial(t)
			for range 10 {
				require.Error(t, exchange(t.Context(), conn, method))
			}
			assert.Equal(t, runs, s.runs.Load(), failure)
		}
	}
}

func TestHealthChecks(t *testing.T) {
	const service = "grpc.health.v1.Health"
	check := func(t *testing.T, want codes.Code, conn *grpc.ClientConn) {
		t.Helper()
		client := grpc_health_v1.NewHealthClient(conn)
		_, err := client.Check(t.Context(), new(grpc_health_v1.HealthCheckRequest))
		requireCode(t, want, err)
		watch, err := client.Watch(t.Context(), new(grpc_health_v1.HealthCheckRequest))
		if err == nil {
			_, err = watch.Recv()
		}
		requireCode(t, want, err)
	}
	onLoopback(t, func(t *testing.T, n network) {
		s := new(server).guardedBy(disabled()).start(t, n)
		check(t, codes.OK, s.dial(t))
		check(t, codes.OK, s.dial(t, through(pipeline(seawall.Defaults()))...))
		check(t, codes.Unavailable, s.dial(t, through(disabled())...))
		check(t, codes.OK, s.dial(t, through(disabled(), seawallgrpc.For(service, seawallgrpc.Exempt()))...))

		guarded := seawallgrpc.For(service, seawallgrpc.WithPipeline(disabled()))
		check(t, codes.Unavailable, new(server).guardedBy(pipeline(seawall.Config{}), guarded).start(t, n).dial(t))
	})
}

func TestCallerCanOnlyShortenTheDeadline(t *testing.T) {
	const ours = 10 * time.Second
	cases := map[string]struct {
		callers time.Duration
		envoy   []string
		want    time.Duration
	}{
		"shorter":          {callers: time.Second, want: time.Second},
		"longer":           {callers: time.Hour, want: ours},
		"Envoy's shorter":  {callers: time.Hour, envoy: []string{"2000", "1500", "x"}, want: 1500 * time.Millisecond},
		"Envoy's longer":   {callers: time.Hour, envoy: []string{"60000"}, want: ours},
		"Envoy's unusable": {callers: time.Hour, envoy: []string{"0", "-5", "1.5", "", "18446744073710", strings.Repeat("9", 4000)}, want: ours},
	}
	for name, c := range cases {
		for _, method := range []string{get, list} {
			inVirtualTime(t, name+method, func(t *testing.T) {
				s := (&server{unary: hang, stream: hangStream}).guardedBy(pipeline(seawall.Config{Timeout: &timeout.Config{Total: ours}})).start(t, inMemory)
				ctx, cancel := context.WithTimeout(metadata.NewOutgoingContext(t.Context(), metadata.MD{"x-envoy-expected-rq-timeout-ms": c.envoy}), c.callers)
				defer cancel()
				start := time.Now()
				requireCode(t, codes.DeadlineExceeded, exchange(ctx, s.dial(t), method))
				assert.Equal(t, c.want, time.Since(start))
			})
		}
	}
}

func TestTinyDeadlinesDoNotMakeTheServerRefuseOthers(t *testing.T) {
	for _, method := range []string{get, list} {
		for _, byEnvoy := range []bool{false, true} {
			inVirtualTime(t, fmt.Sprint(method, byEnvoy), func(t *testing.T) {
				cfg := seawall.Defaults()
				cfg.Breaker = &breaker.Config{ConsecutiveFailures: 2}
				p := pipeline(cfg)
				conn := handling(func(ctx context.Context) error {
					select {
					case <-ctx.Done():
						return errors.New("the query was interrupted")
					case <-time.After(time.Second):
						return nil
					}
				}).guardedBy(p).start(t, inMemory).dial(t)
				for range 50 {
					ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
					if byEnvoy {
						ctx = metadata.AppendToOutgoingContext(t.Context(), "x-envoy-expected-rq-timeout-ms", "50")
					}
					require.Error(t, exchange(ctx, conn, method))
					cancel()
				}
				assert.NoError(t, exchange(t.Context(), conn, method), "attempts: %v, refusals: %v", p.Snapshot().Attempts, p.Snapshot().Refusals)
			})
		}
	}
}

func TestLateOrMalformedRequestDoesNotMakeTheServerRefuseOthers(t *testing.T) {
	for name, send := range map[string]func(grpc.ClientStream) error{
		"late":      func(s grpc.ClientStream) error { time.Sleep(time.Minute); return s.SendMsg(new(text)) },
		"malformed": func(s grpc.ClientStream) error { return s.SendMsg(wrapperspb.Bytes([]byte{0xff})) },
		"missing":   func(grpc.ClientStream) error { return nil },
	} {
		inVirtualTime(t, name, func(t *testing.T) {
			cfg := seawall.Config{Timeout: &timeout.Config{Total: time.Second}, Breaker: &breaker.Config{ConsecutiveFailures: 1}}
			conn := (&server{stream: func(stream grpc.ServerStream, _ int64) error {
				return cmp.Or(stream.RecvMsg(new(text)), stream.Context().Err())
			}}).guardedBy(pipeline(cfg)).start(t, inMemory).dial(t)
			stream := must(conn.NewStream(t.Context(), streamDescs[chat], list))
			require.NoError(t, errors.Join(send(stream), stream.CloseSend()))
			_, err := readAll(stream)
			require.Error(t, err)
			synctest.Wait()
			assert.NoError(t, exchange(t.Context(), conn, list))
		})
	}
}

func TestStreamThatOurTimeoutEndedDoesNotLookComplete(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := handling(func(ctx context.Context) error {
			<-ctx.Done()
			return nil
		}).guardedBy(oneSecond()).start(t, inMemory)
		requireCode(t, codes.DeadlineExceeded, exchange(t.Context(), s.dial(t), list))
	})
}

func TestRelayedStreamOutlivesTheServersTimeouts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		source := (&server{stream: ticking(5, 2*time.Second)}).start(t, inMemory).dial(t)
		relay := (&server{stream: func(out grpc.ServerStream, _ int64) error {
			in := must(subscribe(out.Context(), source, list))
			for m := new(text); in.RecvMsg(m) == nil; {
				_ = out.SendMsg(m)
			}
			return nil
		}}).guardedBy(oneSecond()).start(t, inMemory)
		assert.Len(t, must(readAll(must(subscribe(t.Context(), relay.dial(t), list)))), 5)
	})
}

func TestShedMarkPassesThroughAHandler(t *testing.T) {
	cases := map[string]struct {
		then func(error) error
		code codes.Code
		shed bool
	}{
		"returns it":   {func(err error) error { return err }, codes.Unavailable, true},
		"simply fails": {func(error) error { return status.Error(codes.Internal, "sorry") }, codes.Internal, true},
		"answers no":   {func(error) error { return status.Error(codes.NotFound, "") }, codes.NotFound, false},
		"does without": {func(error) error { return nil }, codes.OK, false},
	}
	for name, c := range cases {
		for _, method := range []string{get, list} {
			// Of two interceptors, the outer one must not count the failure either.
			s := handling(func(ctx context.Context) error {
				return c.then(disabled().Run(ctx, func(context.Context) error { return nil }))
			}).guardedBy(pipeline(retrying())).guardedBy(pipeline(retrying())).start(t, plain)
			conn := s.dial(t, through(pipeline(retrying()))...)
			for range 10 {
				err := exchange(t.Context(), conn, method)
				requireCode(t, c.code, err)
				assert.Equal(t, c.shed, policy.IsShed(err), name)
			}
			assert.EqualValues(t, 10, s.runs.Load(), name)
		}
	}
}

func TestPanickingHandlerGivesItsPermitBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		recovered := func(err *error) {
			if value := recover(); value != nil {
				*err = status.Error(codes.Internal, fmt.Sprint(value))
			}
		}
		p, s := oneAtATime(), handling(func(context.Context) error { panic("bug") })
		s.opts = []grpc.ServerOption{
			grpc.UnaryInterceptor(func(ctx context.Context, req any, _ *grpc.UnaryServerInfo, next grpc.UnaryHandler) (_ any, err error) {
				defer recovered(&err)
				return next(ctx, req)
			}),
			grpc.StreamInterceptor(func(srv any, stream grpc.ServerStream, _ *grpc.StreamServerInfo, next grpc.StreamHandler) (err error) {
				defer recovered(&err)
				return next(srv, stream)
			}),
		}
		conn := s.guardedBy(p).start(t, inMemory).dial(t)
		for _, method := range []string{get, list, chat} {
			assert.ErrorContains(t, exchange(t.Context(), conn, method), "bug")
			requireFree(t, p)
		}
	})
}
