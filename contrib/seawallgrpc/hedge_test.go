package seawallgrpc_test

import (
	"context"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/contrib/seawallgrpc"
	"github.com/seawall-go/seawall/hedge"
	"github.com/seawall-go/seawall/retry"
)

func hedging(delay time.Duration) *seawall.Pipeline {
	return pipeline(seawall.Config{Hedge: &hedge.Config{Delay: delay}, Retry: &retry.Config{Budget: retry.Budget{Burst: 1000}}})
}

func TestOnlyIdempotentCallsThatAskAreHedged(t *testing.T) {
	cases := map[string]struct {
		method string
		opts   []seawallgrpc.Option
		took   time.Duration
		runs   int64
	}{
		"asked":                        {get, []seawallgrpc.Option{seawallgrpc.Hedged()}, 10 * time.Millisecond, 2},
		"not asked":                    {get, nil, time.Second, 1},
		"a write":                      {charge, []seawallgrpc.Option{seawallgrpc.Hedged()}, time.Second, 1},
		"a write that may be repeated": {put, []seawallgrpc.Option{seawallgrpc.Hedged()}, time.Second, 1},
		"vouched for":                  {put, []seawallgrpc.Option{seawallgrpc.Hedged(), seawallgrpc.Idempotent()}, 10 * time.Millisecond, 2},
		"at most once":                 {get, []seawallgrpc.Option{seawallgrpc.Hedged(), seawallgrpc.AtMostOnce()}, time.Second, 1},
	}
	for name, c := range cases {
		inVirtualTime(t, name, func(t *testing.T) {
			firstEnded := make(chan struct{})
			s := (&server{unary: func(ctx context.Context, run int64, req string) (string, error) {
				if run == 1 {
					defer close(firstEnded)
					select {
					case <-ctx.Done():
					case <-time.After(time.Second):
					}
				}
				return req, nil
			}}).start(t, inMemory)
			start := time.Now()
			reply, err := invoke(t.Context(), s.dial(t, through(hedging(10*time.Millisecond), c.opts...)...), c.method, "request")
			require.NoError(t, err)
			<-firstEnded
			assert.Equal(t, "request", reply)
			assert.Equal(t, c.took, time.Since(start))
			assert.Equal(t, c.runs, s.runs.Load())
		})
	}
}

func TestHedgedAttemptsShareNothing(t *testing.T) {
	onLoopback(t, func(t *testing.T, n network) {
		s := (&server{unary: func(ctx context.Context, run int64, req string) (string, error) {
			id := req + "/" + strconv.FormatInt(run, 10)
			_ = grpc.SendHeader(ctx, metadata.Pairs("id", id))
			_ = grpc.SetTrailer(ctx, metadata.Pairs("id", id))
			time.Sleep(time.Duration(run%3) * time.Millisecond)
			return id, nil
		}}).start(t, n)
		conn := s.dial(t, through(hedging(50*time.Microsecond), seawallgrpc.Hedged())...)
		const callers, each = 4, 30
		var calls sync.WaitGroup
		for range callers {
			calls.Go(func() {
				// Reused at once, so that the race detector sees a loser that still holds one.
				req, reply := wrapperspb.String(""), new(text)
				var header, trailer metadata.MD
				var from peer.Peer
				finishes := 0
				for i := range each {
					req.Value = strconv.Itoa(i)
					assert.NoError(t, conn.Invoke(t.Context(), get, req, reply,
						grpc.Header(&header), grpc.Trailer(&trailer), grpc.Peer(&from), grpc.OnFinish(func(error) { finishes++ })))
					assert.Regexp(t, "^"+req.GetValue()+"/", reply.GetValue())
					assert.Equal(t, []string{reply.GetValue()}, header["id"])
					assert.Equal(t, []string{reply.GetValue()}, trailer["id"])
					assert.NotNil(t, from.Addr)
				}
				assert.Equal(t, each, finishes)
			})
		}
		calls.Wait()
		assert.Greater(t, s.runs.Load(), int64(callers*each))
	})
}

func TestFailedHedgedCallKeepsItsStatusAndTrailer(t *testing.T) {
	s := answering(metadata.Pairs("why", "disk"), errDown).start(t, plain)
	var trailer metadata.MD
	requireCode(t, codes.Unavailable, exchange(t.Context(), s.dial(t, through(hedging(time.Microsecond))...), get, seawallgrpc.Hedged(), grpc.Trailer(&trailer)))
	assert.Equal(t, []string{"disk"}, trailer["why"])
}
