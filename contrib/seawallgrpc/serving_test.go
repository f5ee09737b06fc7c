package seawallgrpc_test

import (
	"context"
	"errors"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/grpc/test/bufconn"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/policy"
	"github.com/seawall-go/seawall/ratelimit"
	"github.com/seawall-go/seawall/seawallhttp"
)

func TestFailingMethodDoesNotShutOutTheOthers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := failing(errDown)
		s.unary = echo
		conn := s.guardedBy(pipeline(seawall.Defaults())).start(t, inMemory).dial(t)
		for range 10 {
			for range 50 {
				require.Error(t, exchange(t.Context(), conn, list))
				time.Sleep(100 * time.Millisecond)
			}
			require.NoError(t, exchange(t.Context(), conn, get))
		}
	})
}

func TestCallersDeadlineDoesNotCountAgainstTheHandlersDependency(t *testing.T) {
	for _, method := range []string{get, list} {
		for name, hurry := range map[string]func(context.Context) (context.Context, context.CancelFunc){
			"grpc-timeout": func(ctx context.Context) (context.Context, context.CancelFunc) {
				return context.WithTimeout(ctx, 150*time.Millisecond)
			},
			"Envoy": func(ctx context.Context) (context.Context, context.CancelFunc) {
				return context.WithCancel(metadata.AppendToOutgoingContext(ctx, envoyTimeout, "150"))
			},
		} {
			inVirtualTime(t, name+method, func(t *testing.T) {
				backend := pipeline(retrying())
				require.NoError(t, backend.Run(t.Context(), succeed))
				conn := handling(func(ctx context.Context) error {
					return backend.Run(ctx, func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() })
				}).guardedBy(pipeline(seawall.Defaults())).start(t, inMemory).dial(t)
				for range 50 {
					ctx, cancel := hurry(t.Context())
					requireCode(t, codes.DeadlineExceeded, exchange(ctx, conn, method))
					cancel()
				}
				assert.Zero(t, backend.Snapshot().Breaker.Trips)
			})
		}
	}
}

func TestEnvoysTimeoutEndsWhenTheResponseBegins(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		conn := (&server{stream: ticking(5, time.Second)}).guardedBy(pipeline(seawall.Defaults())).start(t, inMemory).dial(t)
		ctx := metadata.AppendToOutgoingContext(t.Context(), envoyTimeout, "1500")
		assert.Len(t, must(readAll(must(subscribe(ctx, conn, list)))), 5)
	})
}

func TestEnvoysTimeoutBeginsWhenTheRequestsEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		conn := (&server{stream: func(stream grpc.ServerStream, _ int64) error {
			_, _ = readAll(stream)
			<-stream.Context().Done()
			return nil
		}}).guardedBy(pipeline(seawall.Defaults())).start(t, inMemory).dial(t)
		start := time.Now()
		stream := must(conn.NewStream(metadata.AppendToOutgoingContext(t.Context(), envoyTimeout, "500"), streamDescs[upload], upload))
		for range 60 {
			time.Sleep(time.Second)
			require.NoError(t, stream.SendMsg(new(text)))
		}
		require.NoError(t, stream.CloseSend())
		requireCode(t, codes.DeadlineExceeded, stream.RecvMsg(new(text)))
		assert.Equal(t, time.Minute+500*time.Millisecond, time.Since(start))
	})
}

func TestPackageLevelSendHeaderEndsAStreamsTimeouts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := oneSecond()
		conn := handling(func(ctx context.Context) error {
			err := errors.Join(grpc.SetSendCompressor(ctx, "identity"), grpc.SendHeader(ctx, nil))
			time.Sleep(time.Hour)
			return errors.Join(err, ctx.Err())
		}).guardedBy(p).start(t, inMemory).dial(t)
		require.NoError(t, exchange(t.Context(), conn, list))
		assert.EqualValues(t, 1, p.Snapshot().Attempts[policy.Succeeded])
	})
}

func TestStreamThatTimesOutHasNoShedMark(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var header, trailer metadata.MD
		conn := (&server{stream: hangStream}).guardedBy(oneSecond()).start(t, inMemory).dial(t)
		requireCode(t, codes.DeadlineExceeded, exchange(t.Context(), conn, list, grpc.Header(&header), grpc.Trailer(&trailer)))
		assert.NotContains(t, metadata.Join(header, trailer), "seawall-shed")
	})
}

// behindMiddleware serves s through net/http, with no interceptor.
func (s *server) behindMiddleware(t *testing.T, p *seawall.Pipeline) *server {
	s.grpc, s.listener, s.creds = grpc.NewServer(), bufconn.Listen(1<<16), insecure.NewCredentials()
	s.grpc.RegisterService(s.describe(), nil)
	outer := &http.Server{Handler: seawallhttp.Middleware(p)(s.grpc), Protocols: new(http.Protocols)}
	outer.Protocols.SetUnencryptedHTTP2(true)
	go func() { _ = outer.Serve(s.listener) }()
	t.Cleanup(func() { outer.Close() })
	return s
}

func TestShedMarkCrossesTheHTTPMiddleware(t *testing.T) {
	after := func(then error) *server {
		return handling(func(ctx context.Context) error { _ = disabled().Run(ctx, succeed); return then })
	}
	for _, method := range []string{get, list} {
		inVirtualTime(t, method, func(t *testing.T) {
			check := func(s *server, p *seawall.Pipeline, code codes.Code, shed bool) policy.Result {
				err := exchange(t.Context(), s.behindMiddleware(t, p).dial(t, through(pipeline(seawall.Config{}))...), method)
				requireCode(t, code, err)
				assert.Equal(t, shed, policy.IsShed(err), code)
				return policy.Judge(t.Context(), err)
			}
			limited := pipeline(seawall.Config{RateLimit: &ratelimit.Config{Rate: 0.1}})
			check(failing(nil), limited, codes.OK, false)
			assert.Equal(t, 10*time.Second, check(failing(nil), limited, codes.ResourceExhausted, true).RetryAfter)
			check(failing(nil), disabled(), codes.Unavailable, true)
			check(failing(errDown), oneSecond(), codes.Unavailable, false)
			check(after(status.Error(codes.Internal, "sorry")), oneSecond(), codes.Internal, true)
			check(after(status.Error(codes.NotFound, "")), oneSecond(), codes.NotFound, false)
		})
	}
}
