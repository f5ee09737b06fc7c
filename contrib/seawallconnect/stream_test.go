package seawallconnect_test

import (
	"context"
	"io"
	"math/rand/v2"
	"net"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"connectrpc.com/connect"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/bulkhead"
	"github.com/seawall-go/seawall/contrib/seawallconnect"
	"github.com/seawall-go/seawall/policy"
	"github.com/seawall-go/seawall/retry"
	"github.com/seawall-go/seawall/timeout"
)

// ticking sends its headers at once, and then a message each minute.
func ticking(messages int, end handler) handler {
	return func(ctx context.Context, v visit) error {
		_ = v.send(nil)
		for i := range messages {
			time.Sleep(time.Minute)
			if err := v.send(wrapperspb.String(strconv.Itoa(i))); err != nil {
				return err
			}
		}
		return end(ctx, v)
	}
}

func oneAtATime() *seawall.Pipeline {
	return pipeline(seawall.Config{Bulkhead: &bulkhead.Config{MaxConcurrent: 1}})
}

func inFlight(p *seawall.Pipeline) int {
	synctest.Wait()
	return p.Snapshot().Bulkhead.InFlight
}

func TestQuietStreamOutlivesTheTimeouts(t *testing.T) {
	overEachProtocol(t, func(n network) {
		s := n.serve(ticking(3, succeed), guardedBy(retrying()))
		for _, procedure := range []string{list, chat} {
			assert.Equal(n, []string{"0", "1", "2"}, must(s.call(n.Context(), procedure, through(retrying()))))
		}
	})
}

func TestCallerThatIsSlowToReadOrToSendDoesNotTimeOut(t *testing.T) {
	overEachProtocol(t, func(n network) {
		s := n.serve(func(_ context.Context, v visit) error {
			if v.send == nil {
				return nil
			}
			return v.send(request().Msg)
		}, guardedBy(retrying()))
		replies := must(s.client(list, through(retrying())).CallServerStream(n.Context(), request()))
		requests := s.client(upload, through(retrying())).CallClientStream(n.Context())
		for range 3 {
			time.Sleep(time.Minute)
			require.NoError(n, requests.Send(request().Msg))
		}
		assert.Equal(n, []string{"request"}, must(readAll(replies)))
		assert.Equal(n, "stored", must(requests.CloseAndReceive()).Msg.GetValue())
		assert.EqualValues(n, 2, s.runs.Load())
	})
}

// An inner interceptor sees each attempt, and gives it a token of its own.
type tokens struct {
	connect.Interceptor
	opened, closed atomic.Int64
}

type closing struct {
	connect.StreamingClientConn
	closed *atomic.Int64
}

func (c closing) CloseResponse() error {
	c.closed.Add(1)
	return c.StreamingClientConn.CloseResponse()
}

func (k *tokens) WrapStreamingClient(next connect.StreamingClientFunc) connect.StreamingClientFunc {
	return func(ctx context.Context, spec connect.Spec) connect.StreamingClientConn {
		conn := next(ctx, spec)
		conn.RequestHeader().Set("Token", strconv.FormatInt(k.opened.Add(1), 10))
		return closing{conn, &k.closed}
	}
}

func TestRetriedStreamSendsTheRequestAsItWas(t *testing.T) {
	overEachProtocol(t, func(n network) {
		s := n.serve(func(_ context.Context, v visit) error {
			if v.run < 3 {
				return coded(connect.CodeUnavailable)
			}
			assert.Equal(n, []string{"acme"}, v.header["Tenant"])
			assert.Equal(n, []string{"3"}, v.header["Token"])
			return v.send(wrapperspb.String(v.requests[0]))
		})
		req, inner := request(), &tokens{Interceptor: connect.UnaryInterceptorFunc(func(next connect.UnaryFunc) connect.UnaryFunc { return next })}
		req.Header().Set("Tenant", "acme")
		stream := must(s.client(list, through(retrying()), connect.WithInterceptors(inner)).CallServerStream(n.Context(), req))
		req.Msg.Value = "reused"
		assert.Equal(n, []string{"request"}, must(readAll(stream)))
		assert.EqualValues(n, 3, inner.closed.Load())
	})
}

func TestStreamIsNotReplayedAfterItsFirstMessageOrItsHeadersWereRead(t *testing.T) {
	overEachProtocol(t, func(n network) {
		s, p := n.serve(ticking(1, failing(connect.CodeUnavailable))), retrying()
		replies, err := s.call(n.Context(), list, through(p))
		n.requireCode(connect.CodeUnavailable, err)
		assert.Equal(n, []string{"0"}, replies)
		assert.EqualValues(n, 1, s.runs.Load())
		assert.EqualValues(n, 1, p.Snapshot().Attempts[policy.Failed])

		s = n.serve(ticking(0, failing(connect.CodeUnavailable)))
		stream := must(s.client(list, through(p)).CallServerStream(n.Context(), request()))
		assert.NotEmpty(n, stream.ResponseHeader())
		_, err = readAll(stream)
		n.requireCode(connect.CodeUnavailable, err)
		assert.EqualValues(n, 1, s.runs.Load())
	})
}

func TestFailedStreamHasTheTrailerOfItsLastAttempt(t *testing.T) {
	overEachProtocol(t, func(n network) {
		s := n.serve(func(ctx context.Context, v visit) error {
			info, _ := connect.CallInfoForHandlerContext(ctx)
			info.ResponseTrailer().Set("Run", strconv.FormatInt(v.run, 10))
			return coded(connect.CodeUnavailable)
		})
		stream := must(s.client(list, through(retrying())).CallServerStream(n.Context(), request()))
		assert.False(n, stream.Receive())
		assert.Equal(n, "3", stream.ResponseTrailer().Get("Run"))
	})
}

func TestStreamsOverHTTP1ReuseTheirConnection(t *testing.T) {
	overEachProtocol(t, func(n network) {
		s, dials := n.serve(func(_ context.Context, v visit) error {
			if v.run == 1 {
				return coded(connect.CodeUnavailable)
			}
			return nil
		}, guardedBy(retrying())), 0
		dial := s.transport.DialContext
		s.transport.Protocols, s.transport.DialContext = nil, func(ctx context.Context, network, addr string) (net.Conn, error) {
			dials++
			return dial(ctx, network, addr)
		}
		for _, procedure := range []string{list, upload, get, list} {
			require.NoError(n, s.try(procedure, through(retrying())), procedure)
			synctest.Wait()
		}
		assert.Equal(n, 1, dials)
	})
}

func TestStreamHoldsItsPermitUntilItEnds(t *testing.T) {
	overEachProtocol(t, func(n network) {
		for _, reads := range []bool{false, true} {
			for _, closes := range []bool{false, true} {
				inbound, outbound := oneAtATime(), oneAtATime()
				s := n.serve(func(ctx context.Context, v visit) error {
					_ = v.send(new(text))
					return hang(ctx, v)
				}, guardedBy(inbound))
				ctx, cancel := context.WithCancel(n.Context())
				stream := must(s.client(list, through(outbound)).CallServerStream(ctx, request()))
				require.True(n, !reads || stream.Receive())
				assert.Equal(n, [2]int{1, 1}, [2]int{inFlight(inbound), inFlight(outbound)})
				if closes {
					assert.NoError(n, stream.Close())
				} else {
					cancel()
				}
				assert.Equal(n, [2]int{0, 0}, [2]int{inFlight(inbound), inFlight(outbound)}, "reads %v, closes %v", reads, closes)
				cancel()
			}
		}
	})
}

func TestStreamThatHasEndedKeepsSayingSo(t *testing.T) {
	overEachProtocol(t, func(n network) {
		for _, end := range []handler{succeed, failing(connect.CodeNotFound)} {
			stream := n.serve(end).client(chat, through(retrying())).CallBidiStream(n.Context())
			require.NoError(n, stream.Send(new(text)))
			_, first := stream.Receive()
			_, second := stream.Receive()
			assert.Error(n, first)
			assert.Equal(n, first, second)
			assert.ErrorIs(n, stream.Send(new(text)), io.EOF)
			assert.NoError(n, stream.CloseRequest())
			assert.NoError(n, stream.CloseResponse())
		}
	})
}

func TestRequestThatCannotBeEncodedFreesThePermit(t *testing.T) {
	overEachProtocol(t, func(n network) {
		p := oneAtATime()
		_, err := n.serve(succeed).client(list, through(p)).CallServerStream(n.Context(), connect.NewRequest(wrapperspb.String("\xff")))
		n.requireCode(connect.CodeInternal, err)
		assert.Zero(n, inFlight(p))
		assert.Zero(n, p.Snapshot().Attempts[policy.Failed])
	})
}

func TestStalls(t *testing.T) {
	overEachProtocol(t, func(n network) {
		stall := seawallconnect.WithStallTimeout(90 * time.Second)
		for messages := range 3 {
			for _, procedure := range []string{drain, chat} {
				s, start := n.serve(ticking(messages, hang)), time.Now()
				replies, err := s.call(n.Context(), procedure, through(retrying(), stall))
				n.requireCode(connect.CodeDeadlineExceeded, err, procedure)
				assert.ErrorIs(n, err, timeout.ErrExceeded)
				assert.Len(n, replies, messages)
				assert.Equal(n, time.Duration(messages)*time.Minute+90*time.Second, time.Since(start))
			}
		}

		stream := n.serve(ticking(0, hang)).client(chat, through(retrying(), stall)).CallBidiStream(n.Context())
		require.NoError(n, stream.Send(new(text)))
		_, err := stream.Receive()
		n.requireCode(connect.CodeDeadlineExceeded, err, "while its requests are open")
	})
}

func TestNoMixOfFaultsRepeatsAWriteOrLosesAPermit(t *testing.T) {
	overEachProtocol(t, func(n network) {
		cfg := seawall.Config{
			Timeout:  &timeout.Config{Attempt: 50 * time.Millisecond},
			Retry:    &retry.Config{BaseDelay: time.Millisecond},
			Bulkhead: &bulkhead.Config{MaxConcurrent: 10, MaxWait: 20 * time.Millisecond},
		}
		inbound, outbound := pipeline(cfg), pipeline(cfg)
		var writes sync.Map
		s := n.serve(func(ctx context.Context, v visit) error {
			if id := v.header.Get("Write"); id != "" {
				_, again := writes.LoadOrStore(id, true)
				assert.False(n, again, "write %s ran twice", id)
			}
			dice := rand.New(rand.NewPCG(1, uint64(v.run)))
			if time.Sleep(time.Duration(dice.IntN(70)) * time.Millisecond); v.send != nil && dice.IntN(2) == 0 {
				_ = v.send(new(text))
			}
			return []handler{succeed, succeed, hang, failing(connect.CodeUnavailable), failing(connect.CodeInternal)}[dice.IntN(5)](ctx, v)
		}, guardedBy(inbound))

		dice := rand.New(rand.NewPCG(2, 2))
		var calls sync.WaitGroup
		for i := range 300 {
			procedure := []string{get, charge, list, drain, upload, chat}[dice.IntN(6)]
			ctx, cancel := context.WithCancel(n.Context())
			ctx, info := connect.NewClientContext(ctx)
			if levels[procedure] != connect.IdempotencyNoSideEffects {
				info.RequestHeader().Set("Write", strconv.Itoa(i))
			}
			time.AfterFunc(time.Duration(1+dice.IntN(200))*time.Millisecond, cancel)
			calls.Go(func() { _, _ = s.call(ctx, procedure, through(outbound)) })
			time.Sleep(10 * time.Millisecond)
		}
		calls.Wait()
		time.Sleep(time.Second)
		assert.Equal(n, [2]int{0, 0}, [2]int{inFlight(inbound), inFlight(outbound)})
		assert.Positive(n, outbound.Snapshot().Retries)
		assert.Positive(n, outbound.Snapshot().Attempts[policy.Succeeded])
	})
}
