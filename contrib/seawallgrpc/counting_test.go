package seawallgrpc_test

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/breaker"
	"github.com/seawall-go/seawall/bulkhead"
	"github.com/seawall-go/seawall/policy"
	"github.com/seawall-go/seawall/seawallhttp"
	"github.com/seawall-go/seawall/timeout"
)

// A visit is one request, in words that both servers understand.
type visit struct {
	upload  time.Duration // How long the request takes to arrive.
	hurry   bool          // The caller allows 50 ms.
	work    step
	tooMany bool // The handler fails with 429 or ResourceExhausted, and not with 500 or Internal.
}

const envoyTimeout = "x-envoy-expected-rq-timeout-ms"

var servers = map[string]func(*testing.T, *seawall.Pipeline, visit){
	"HTTP": func(_ *testing.T, p *seawall.Pipeline, v visit) {
		body, sender := io.Pipe()
		time.AfterFunc(v.upload+1, func() { sender.Close() })
		r := httptest.NewRequest(http.MethodPut, "/", body)
		if v.upload == 0 {
			r.Body = http.NoBody
		}
		if v.hurry {
			r.Header.Set(envoyTimeout, "50")
		}
		seawallhttp.Middleware(p)(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if _, _ = io.ReadAll(r.Body); v.work(r.Context()) != nil {
				w.WriteHeader(map[bool]int{false: 500, true: 429}[v.tooMany])
			}
		})).ServeHTTP(httptest.NewRecorder(), r)
	},
	"gRPC": func(t *testing.T, p *seawall.Pipeline, v visit) {
		conn := (&server{stream: func(stream grpc.ServerStream, _ int64) error {
			if _ = stream.RecvMsg(new(text)); v.work(stream.Context()) != nil {
				return status.Error(map[bool]codes.Code{false: codes.Internal, true: codes.ResourceExhausted}[v.tooMany], "sorry")
			}
			return nil
		}}).guardedBy(p).start(t, inMemory).dial(t)
		ctx := t.Context()
		if v.hurry {
			ctx = metadata.AppendToOutgoingContext(ctx, envoyTimeout, "50")
		}
		stream := must(conn.NewStream(ctx, streamDescs[chat], list))
		time.Sleep(v.upload)
		_, _ = stream.SendMsg(new(text)), stream.CloseSend()
		_, _ = readAll(stream)
	},
}

func TestBothServersCountARequestAlike(t *testing.T) {
	fail := func(context.Context) error { return errDown }
	wait := func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() }
	shed := func(ctx context.Context) error { return disabled().Run(ctx, succeed) }
	for name, c := range map[string]struct {
		visit
		want policy.Outcome
	}{
		"a success":           {visit{work: succeed}, policy.Succeeded},
		"a failure":           {visit{work: fail}, policy.Failed},
		"our timeout":         {visit{work: wait}, policy.TimedOut},
		"a slow upload":       {visit{upload: time.Minute, work: wait}, policy.Ignored},
		"a handler's 429":     {visit{work: fail, tooMany: true}, policy.Ignored},
		"a caller in a hurry": {visit{hurry: true, work: wait}, policy.Canceled},
		"a shed call":         {visit{work: shed}, policy.Refused},
		"a 429 for that":      {visit{work: shed, tooMany: true}, policy.Refused},
	} {
		for protocol, serve := range servers {
			inVirtualTime(t, name+"/"+protocol, func(t *testing.T) {
				p := oneSecond()
				serve(t, p, c.visit)
				synctest.Wait()
				got := p.Snapshot()
				assert.Equal(t, []uint64{1, 1}, []uint64{got.Attempts[c.want], got.Calls[c.want]}, "%v", got.Attempts)
			})
		}
	}
}

func TestCallerWhoRunsOutOfTimeInTheQueueWasNotRefused(t *testing.T) {
	for protocol, serve := range servers {
		inVirtualTime(t, protocol, func(t *testing.T) {
			p := pipeline(seawall.Config{Bulkhead: &bulkhead.Config{MaxConcurrent: 1, MaxWait: time.Hour}})
			_, busy, err := seawall.Hold(t.Context(), p, func(context.Context, *seawall.Attempt) (int, error) { return 0, nil })
			require.NoError(t, err)
			defer busy.Release(nil)
			serve(t, p, visit{hurry: true})
			assert.EqualValues(t, 1, p.Snapshot().Calls[policy.Canceled], "%v", p.Snapshot().Calls)
		})
	}
}

func TestHandlerThatCallsItsServersPipelineClosesTheBreaker(t *testing.T) {
	for protocol, serve := range servers {
		inVirtualTime(t, protocol, func(t *testing.T) {
			p := pipeline(seawall.Config{Timeout: &timeout.Config{}, Breaker: &breaker.Config{}})
			p.Breaker().OpenFor(0, "test")
			serve(t, p, visit{hurry: true, work: func(ctx context.Context) error { return p.Run(ctx, succeed) }})
			assert.Equal(t, breaker.Closed, p.Breaker().State())
		})
	}
}
