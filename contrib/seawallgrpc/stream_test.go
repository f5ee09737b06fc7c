package seawallgrpc_test

import (
	"context"
	"io"
	"math/rand/v2"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/breaker"
	"github.com/seawall-go/seawall/bulkhead"
	"github.com/seawall-go/seawall/contrib/seawallgrpc"
	"github.com/seawall-go/seawall/policy"
	"github.com/seawall-go/seawall/timeout"
)

func hangStream(stream grpc.ServerStream, _ int64) error {
	<-stream.Context().Done()
	return stream.Context().Err()
}

// ticking sends count messages, with a pause after each.
func ticking(count int, pause time.Duration) func(grpc.ServerStream, int64) error {
	return func(stream grpc.ServerStream, _ int64) error {
		for i := range count {
			if err := stream.SendMsg(wrapperspb.String(strconv.Itoa(i))); err != nil {
				return err
			}
			select {
			case <-stream.Context().Done():
				return stream.Context().Err()
			case <-time.After(max(pause, 1)):
			}
		}
		return nil
	}
}

// counting replies, once the requests end, with their number.
func counting(stream grpc.ServerStream, _ int64) error {
	requests, err := readAll(stream)
	if err != nil {
		return err
	}
	if err := stream.Context().Err(); err != nil {
		return err
	}
	return stream.SendMsg(wrapperspb.String(strconv.Itoa(len(requests))))
}

func oneSecond() *seawall.Pipeline {
	cfg := retrying()
	cfg.Timeout = &timeout.Config{Attempt: time.Second, Total: 5 * time.Second}
	return pipeline(cfg)
}

func oneAtATime() *seawall.Pipeline {
	cfg := retrying()
	cfg.Bulkhead = &bulkhead.Config{MaxConcurrent: 1}
	return pipeline(cfg)
}

func requireFree(t *testing.T, p *seawall.Pipeline) {
	t.Helper()
	time.Sleep(100 * time.Millisecond) // A new handler hears of a hang-up a little late.
	require.NoError(t, p.Run(t.Context(), func(context.Context) error { return nil }))
}

func TestHealthyStreamOutlivesTheTimeouts(t *testing.T) {
	lives := func(t *testing.T, n network, messages int, pause time.Duration) {
		s := (&server{stream: ticking(messages, pause)}).guardedBy(oneSecond()).start(t, n)
		stream, err := subscribe(t.Context(), s.dial(t, through(oneSecond())...), list)
		require.NoError(t, err)
		values, err := readAll(stream)
		require.NoError(t, err)
		assert.Len(t, values, messages)
	}
	inVirtualTime(t, "replies", func(t *testing.T) { lives(t, inMemory, 5, 2*time.Second) })
	onLoopback(t, func(t *testing.T, n network) {
		t.Parallel()
		lives(t, n, 3, 500*time.Millisecond)
	})
	for _, method := range []string{upload, chat} {
		inVirtualTime(t, method, func(t *testing.T) {
			s := (&server{stream: counting}).guardedBy(oneSecond()).start(t, inMemory)
			stream, err := s.dial(t, through(oneSecond())...).NewStream(t.Context(), streamDescs[method], method)
			require.NoError(t, err)
			for range 5 {
				time.Sleep(2 * time.Second)
				require.NoError(t, stream.SendMsg(new(text)))
			}
			require.NoError(t, stream.CloseSend())
			reply := new(text)
			require.NoError(t, stream.RecvMsg(reply))
			assert.Equal(t, "5", reply.GetValue())
		})
	}
}

func TestQuietSubscriptionLivesOnceItsHeadersAreSent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := (&server{stream: func(stream grpc.ServerStream, run int64) error {
			_ = stream.SendHeader(metadata.Pairs("ready", "yes"))
			time.Sleep(time.Hour)
			return ticking(1, 0)(stream, run)
		}}).guardedBy(oneSecond()).start(t, inMemory)
		stream := must(subscribe(t.Context(), s.dial(t, through(oneSecond())...), list))
		assert.Equal(t, []string{"yes"}, must(stream.Header())["ready"])
		assert.Equal(t, []string{"0"}, must(readAll(stream)))
	})
}

func TestOpeningAStreamDoesNotWaitAndASlowReaderDoesNotTimeOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		published := make(chan struct{})
		s := (&server{stream: func(stream grpc.ServerStream, run int64) error {
			<-published
			return ticking(2, 0)(stream, run)
		}}).start(t, inMemory)
		stream := must(subscribe(t.Context(), s.dial(t, through(oneSecond())...), list))
		early := stream.Context()
		assert.Empty(t, stream.Trailer())
		close(published)
		time.Sleep(time.Minute)
		assert.NoError(t, early.Err())
		assert.Equal(t, []string{"0", "1"}, must(readAll(stream)))
		assert.Error(t, early.Err())
		assert.EqualValues(t, 1, s.runs.Load())
	})
}

func TestRetriedStreamSendsTheRequestAsItWas(t *testing.T) {
	onLoopback(t, func(t *testing.T, n network) {
		reused := make(chan struct{})
		s := (&server{stream: func(stream grpc.ServerStream, run int64) error {
			req := new(text)
			if err := stream.RecvMsg(req); err != nil {
				return err
			}
			<-reused
			stream.SetTrailer(metadata.Pairs("run", strconv.FormatInt(run, 10)))
			if run < 3 {
				return errDown
			}
			return stream.SendMsg(req)
		}}).start(t, n)
		stream := must(s.dial(t, through(pipeline(retrying()))...).NewStream(t.Context(), streamDescs[list], list))
		req := wrapperspb.String("first")
		require.NoError(t, stream.SendMsg(req))
		req.Value = "second"
		close(reused)
		assert.Equal(t, []string{"first"}, must(readAll(stream)))
		assert.Equal(t, []string{"3"}, stream.Trailer()["run"])
		requireCode(t, codes.Internal, stream.SendMsg(req))
	})
}

func TestStreamIsNotReplayedAfterItsFirstMessage(t *testing.T) {
	onLoopback(t, func(t *testing.T, n network) {
		for _, method := range []string{list, chat} {
			s := (&server{stream: func(stream grpc.ServerStream, run int64) error {
				_ = ticking(1, 0)(stream, run)
				return errDown
			}}).start(t, n)
			conn := s.dial(t, through(pipeline(retrying()))...)
			for range 5 {
				values, err := readAll(must(subscribe(t.Context(), conn, method)))
				requireCode(t, codes.Unavailable, err)
				assert.Equal(t, []string{"0"}, values)
			}
			assert.ErrorIs(t, exchange(t.Context(), conn, method), breaker.ErrOpen, "a cut stream is a failure")
			assert.EqualValues(t, 5, s.runs.Load())
		}
	})
}

func TestFailedStreamHasItsTrailerAndNoHeader(t *testing.T) {
	s := answering(metadata.Pairs("why", "disk"), errDown).start(t, plain)
	stream := must(subscribe(t.Context(), s.dial(t, through(pipeline(retrying()))...), list))
	assert.Nil(t, must(stream.Header()))
	requireCode(t, codes.Unavailable, stream.RecvMsg(new(text)))
	assert.Equal(t, []string{"disk"}, stream.Trailer()["why"])
}

func TestStreamHoldsItsPermitUntilItEnds(t *testing.T) {
	ends := map[string]func(grpc.ClientStream, *grpc.ClientConn, context.CancelFunc){
		"read":      func(stream grpc.ClientStream, _ *grpc.ClientConn, _ context.CancelFunc) { must(readAll(stream)) },
		"cancelled": func(_ grpc.ClientStream, _ *grpc.ClientConn, cancel context.CancelFunc) { cancel() },
		"closed":    func(_ grpc.ClientStream, conn *grpc.ClientConn, _ context.CancelFunc) { _ = conn.Close() },
	}
	for name, end := range ends {
		for _, method := range []string{list, chat, upload} {
			inVirtualTime(t, name+method, func(t *testing.T) {
				onClient, onServer := oneAtATime(), oneAtATime()
				s := (&server{stream: ticking(1, time.Second)}).guardedBy(onServer).start(t, inMemory)
				conn := s.dial(t, through(onClient)...)
				ctx, cancel := context.WithCancel(t.Context())
				defer cancel()
				stream := must(subscribe(ctx, conn, method))
				synctest.Wait()
				assert.ErrorIs(t, exchange(ctx, conn, method), bulkhead.ErrFull)
				requireCode(t, codes.Unavailable, exchange(ctx, s.dial(t), method))
				if name == "read" && method == upload { // Generated code reads once.
					require.NoError(t, stream.RecvMsg(new(text)))
				} else {
					end(stream, conn, cancel)
				}
				requireFree(t, onClient)
				requireFree(t, onServer)
			})
		}
	}
}

func TestEmptyStreamAndBadRequestFreeThePermit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := oneAtATime()
		s := (&server{stream: func(stream grpc.ServerStream, _ int64) error { return stream.RecvMsg(new(text)) }}).start(t, inMemory)
		conn := s.dial(t, through(p)...)
		assert.Empty(t, must(readAll(must(subscribe(t.Context(), conn, list)))))
		for range 6 {
			for _, method := range []string{list, chat} {
				requireFree(t, p)
				stream := must(conn.NewStream(t.Context(), streamDescs[method], method))
				requireCode(t, codes.Internal, stream.SendMsg(wrapperspb.String("\xff")))
			}
		}
		requireFree(t, p)
	})
}

func TestStalls(t *testing.T) {
	stall := seawallgrpc.WithStallTimeout(time.Minute)
	stalls := func(name string, handler func(grpc.ServerStream, int64) error, after time.Duration, use func(context.Context, *grpc.ClientConn) error) {
		inVirtualTime(t, name, func(t *testing.T) {
			p := oneSecond()
			conn := (&server{stream: handler}).start(t, inMemory).dial(t, through(p)...)
			for range 5 {
				start := time.Now()
				err := use(t.Context(), conn)
				requireCode(t, codes.DeadlineExceeded, err)
				assert.ErrorIs(t, err, timeout.ErrExceeded)
				assert.Equal(t, after, time.Since(start))
			}
			synctest.Wait()
			assert.EqualValues(t, 5, p.Snapshot().Attempts[policy.TimedOut])
		})
	}
	stalls("receiving", ticking(2, time.Hour), time.Minute, func(ctx context.Context, conn *grpc.ClientConn) error {
		return exchange(ctx, conn, list, stall)
	})
	stalls("the reply to an upload", hangStream, time.Second, func(ctx context.Context, conn *grpc.ClientConn) error {
		return exchange(ctx, conn, upload)
	})
	stalls("sending", hangStream, time.Minute, func(ctx context.Context, conn *grpc.ClientConn) error {
		stream, err := conn.NewStream(ctx, streamDescs[upload], upload, stall)
		for chunk := wrapperspb.String(strings.Repeat("x", 1<<16)); err == nil; {
			err = stream.SendMsg(chunk)
		}
		if err == io.EOF { //nolint:errorlint // Callers compare it so.
			err = stream.RecvMsg(new(text))
		}
		return err
	})
}

// A stream of requests counts as answered as soon as it is open.
func TestStreamsThatOpenAtOnceDoNotMakeOtherCallsLookSlow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := (&server{stream: counting, unary: func(context.Context, int64, string) (string, error) {
			time.Sleep(100 * time.Millisecond)
			return "", nil
		}}).guardedBy(pipeline(seawall.Defaults())).start(t, inMemory)
		conn := s.dial(t, through(pipeline(seawall.Defaults()))...)
		dice := rand.New(rand.NewPCG(3, 3))
		var failures atomic.Int64
		var calls sync.WaitGroup
		for i := range 1000 {
			method := get
			if i < 50 || dice.IntN(10) == 0 {
				method = upload
			}
			calls.Go(func() {
				if exchange(t.Context(), conn, method) != nil {
					failures.Add(1)
				}
			})
			time.Sleep(5 * time.Millisecond)
		}
		calls.Wait()
		assert.Zero(t, failures.Load())
	})
}

func TestPanicInAStreamsAttemptReachesTheCaller(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := oneAtATime()
		conn := failing(errDown).start(t, inMemory).dial(t, through(p, seawallgrpc.WithClassifier(func(error) error { panic("bug") }))...)
		assert.PanicsWithValue(t, "bug", func() { _ = exchange(t.Context(), conn, list) })
		requireFree(t, p)
	})
}

func TestNoMixOfFaultsRepeatsAWriteOrLosesAPermit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cfg := retrying()
		cfg.Timeout, cfg.Breaker, cfg.Bulkhead = &timeout.Config{Attempt: 3 * time.Millisecond}, &breaker.Config{Disabled: true}, &bulkhead.Config{MaxConcurrent: 1}
		onClient, onServer := pipeline(cfg), pipeline(cfg)
		fault := func(run int64) error {
			dice := rand.New(rand.NewPCG(1, uint64(run)))
			time.Sleep(time.Duration(dice.IntN(5)) * time.Millisecond)
			return []error{nil, nil, errDown, io.ErrUnexpectedEOF}[dice.IntN(4)]
		}
		s := (&server{
			unary: func(_ context.Context, run int64, _ string) (string, error) { return "", fault(run) },
			stream: func(stream grpc.ServerStream, run int64) error {
				if err := fault(run); err != nil {
					return err
				}
				_ = stream.SendMsg(new(text))
				return fault(-run)
			},
		}).guardedBy(onServer).start(t, inMemory)
		conn := s.dial(t, through(onClient)...)
		dice := rand.New(rand.NewPCG(2, 2))
		for range 1000 {
			method, before := []string{get, charge, list, drain, upload, chat}[dice.IntN(6)], s.runs.Load()
			ctx, cancel := context.WithCancel(t.Context())
			time.AfterFunc(max(time.Duration(dice.IntN(10))*time.Millisecond, 1), cancel)
			_ = exchange(ctx, conn, method)
			time.Sleep(20 * time.Millisecond)
			if method != get && method != list {
				require.LessOrEqual(t, s.runs.Load()-before, int64(1), method)
			}
			requireFree(t, onClient)
			requireFree(t, onServer)
		}
		assert.Greater(t, s.runs.Load(), int64(800))
	})
}
