package seawallgrpc_test

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/mem"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/breaker"
	"github.com/seawall-go/seawall/chaos"
	"github.com/seawall-go/seawall/contrib/seawallgrpc"
	"github.com/seawall-go/seawall/policy"
	"github.com/seawall-go/seawall/ratelimit"
	"github.com/seawall-go/seawall/retry"
	"github.com/seawall-go/seawall/timeout"
)

func TestAnswersAreNotRetriedAndLeaveTheBreakerClosed(t *testing.T) {
	onLoopback(t, func(t *testing.T, n network) {
		for _, code := range []codes.Code{codes.NotFound, codes.InvalidArgument, codes.Aborted, codes.Unauthenticated, codes.Unimplemented} {
			s := failing(status.Error(code, "no")).start(t, n)
			conn := s.dial(t, through(pipeline(retrying()))...)
			for range 10 {
				requireCode(t, code, exchange(t.Context(), conn, get))
				requireCode(t, code, exchange(t.Context(), conn, list))
			}
			assert.EqualValues(t, 20, s.runs.Load(), code)
		}
	})
}

func TestOnlyIdempotentCallsAreRepeated(t *testing.T) {
	type options = []seawallgrpc.Option
	yes, no := seawallgrpc.Idempotent(), seawallgrpc.AtMostOnce()
	cases := map[string]struct {
		method   string
		defaults options
		call     seawallgrpc.Option
		runs     int64
	}{
		"NO_SIDE_EFFECTS":      {method: get, runs: 3},
		"IDEMPOTENT":           {method: put, runs: 3},
		"no level":             {method: charge, runs: 1},
		"no descriptor":        {method: "/test.Store/Unlisted", runs: 1},
		"idempotent stream":    {method: list, runs: 3},
		"other stream":         {method: drain, runs: 1},
		"stream of requests":   {method: chat, runs: 1},
		"call says yes":        {method: charge, call: yes, runs: 3},
		"call says no":         {method: get, defaults: options{seawallgrpc.For(get, yes)}, call: no, runs: 1},
		"method named":         {method: charge, defaults: options{seawallgrpc.For(charge, yes)}, runs: 3},
		"named with a dot":     {method: get, defaults: options{seawallgrpc.For("test.Store.Get", no)}, runs: 1},
		"service named":        {method: charge, defaults: options{seawallgrpc.For("/test.Store/", yes)}, runs: 3},
		"method beats service": {method: charge, defaults: options{seawallgrpc.For(charge, no), seawallgrpc.For("test.Store", yes), yes}, runs: 1},
		"names that only begin so": {method: charge, runs: 1, defaults: options{
			seawallgrpc.For("test.StoreV2", yes), seawallgrpc.For("test", yes), seawallgrpc.For(charge+"Back", yes), seawallgrpc.For("", yes),
		}},
		"a classifier says unsent": {method: charge, defaults: options{seawallgrpc.WithClassifier(policy.Unsent)}, runs: 1},
		"exempt":                   {method: get, call: seawallgrpc.Exempt(), runs: 1},
	}
	onLoopback(t, func(t *testing.T, n network) {
		for name, c := range cases {
			s := failing(errDown).start(t, n)
			requireCode(t, codes.Unavailable, exchange(t.Context(), s.dial(t, through(pipeline(retrying()), c.defaults...)...), c.method, c.call))
			assert.Equal(t, c.runs, s.runs.Load(), name)
		}
	})
}

func TestWriteWhoseConnectionBreaksIsNotRepeated(t *testing.T) {
	onLoopback(t, func(t *testing.T, n network) {
		s := new(server)
		s.unary = func(ctx context.Context, run int64, req string) (string, error) {
			go s.grpc.Stop()
			return hang(ctx, run, req)
		}
		// gRPC's own retry finds no connection, which must not pass for "never sent".
		ownRetries := grpc.WithDefaultServiceConfig(`{"methodConfig": [{"name": [{}], "retryPolicy": {"maxAttempts": 2,
			"initialBackoff": "0.02s", "maxBackoff": "0.02s", "backoffMultiplier": 1, "retryableStatusCodes": ["UNAVAILABLE"]}}]}`)
		err := exchange(t.Context(), s.start(t, n).dial(t, append(through(pipeline(retrying())), ownRetries)...), charge)
		requireCode(t, codes.Unavailable, err)
		assert.Equal(t, 1, failureOf(t, err).Attempts)
		assert.True(t, failureOf(t, err).MaybeSent)
	})
}

func TestWriteIsNotRepeatedByAnOuterPipeline(t *testing.T) {
	for _, method := range []string{charge, drain, chat} {
		s := failing(errDown).start(t, plain)
		conn := s.dial(t, through(pipeline(retrying()))...)
		err := pipeline(retrying()).Run(t.Context(), func(ctx context.Context) error { return exchange(ctx, conn, method, seawallgrpc.AtMostOnce()) })
		requireCode(t, codes.Unavailable, err)
		assert.EqualValues(t, 1, s.runs.Load(), method)
	}
}

func TestWriteIsNotRepeatedWhenAnotherInterceptorDropsOurOptions(t *testing.T) {
	s := failing(errDown).start(t, plain)
	dropping := grpc.WithChainUnaryInterceptor(func(ctx context.Context, method string, req, reply any, cc *grpc.ClientConn, invoker grpc.UnaryInvoker, _ ...grpc.CallOption) error {
		return invoker(ctx, method, req, reply, cc)
	})
	requireCode(t, codes.Unavailable, exchange(t.Context(), s.dial(t, append(through(pipeline(retrying())), dropping)...), charge))
	assert.EqualValues(t, 1, s.runs.Load())
}

func TestCallThatNeverLeftIsRetried(t *testing.T) {
	s := new(server).start(t, plain)
	for _, method := range []string{charge, drain, upload} {
		err := exchange(t.Context(), s.dial(t, append(through(pipeline(retrying())), refusingConnections)...), method)
		requireCode(t, codes.Unavailable, err)
		assert.Equal(t, 3, failureOf(t, err).Attempts, method)
		assert.False(t, failureOf(t, err).MaybeSent, method)
		assert.ErrorContains(t, err, "connection refused")
	}
}

func TestCertificateThatCannotWorkIsTriedOnce(t *testing.T) {
	onLoopback(t, func(t *testing.T, n network) {
		distrust := grpc.WithTransportCredentials(credentials.NewTLS(nil))
		err := exchange(t.Context(), new(server).start(t, n).dial(t, append(through(pipeline(retrying())), distrust)...), get)
		requireCode(t, codes.Unavailable, err)
		assert.Equal(t, 1, failureOf(t, err).Attempts, err)
	})
}

type failingCredentials string

func (failingCredentials) RequireTransportSecurity() bool { return false }
func (c failingCredentials) GetRequestMetadata(context.Context, ...string) (map[string]string, error) {
	return nil, errors.New(string(c))
}

func TestOwnCredentialsThatFailAreNoAnswer(t *testing.T) {
	conn := new(server).start(t, plain).dial(t, append(through(pipeline(retrying())), grpc.WithPerRPCCredentials(failingCredentials("the token service is down")))...)
	err := exchange(t.Context(), conn, get)
	requireCode(t, codes.Unauthenticated, err)
	assert.Equal(t, 1, failureOf(t, err).Attempts)
	assert.Equal(t, policy.Failed, policy.Judge(t.Context(), err).Outcome)
}

// A hugeCodec makes each message larger than gRPC can frame, from one small buffer.
type hugeCodec struct{ encoding.CodecV2 }

func (hugeCodec) Marshal(any) (mem.BufferSlice, error) {
	return slices.Repeat(mem.BufferSlice{make(mem.SliceBuffer, 1<<20)}, 1<<12), nil
}

// Each of these is known by gRPC's words.
func TestBadRequestIsTriedOnceAndOpensNoBreaker(t *testing.T) {
	s := (&server{unary: echo, opts: []grpc.ServerOption{grpc.MaxRecvMsgSize(100), grpc.MaxHeaderListSize(1000)}}).start(t, plain)
	conn := s.dial(t, through(pipeline(retrying()))...)
	require.NoError(t, exchange(t.Context(), conn, get))
	with := func(key, value string) context.Context {
		return metadata.AppendToOutgoingContext(t.Context(), key, value)
	}
	for _, method := range []string{get, charge} {
		for words, c := range map[string]struct {
			ctx     context.Context
			request string
			option  grpc.CallOption
		}{
			"received message larger than max": {request: strings.Repeat("x", 200)},
			"send message larger than max":     {request: "four", option: grpc.MaxCallSendMsgSize(1)},
			"larger than max (6 vs. 1)":        {request: "four", option: grpc.MaxCallRecvMsgSize(1)},
			"message too large":                {option: grpc.ForceCodecV2(hugeCodec{encoding.GetCodecV2("proto")})},
			"error while marshaling":           {request: "\xff"},
			"non-printable":                    {ctx: with("name", "Zoë")},
			"illegal characters":               {ctx: with("a name", "")},
			"empty key":                        {ctx: with("", "")},
			"header list size":                 {ctx: with("name", strings.Repeat("x", 2000))},
			"invalid_grant":                    {option: grpc.PerRPCCredentials(failingCredentials(`oauth2: "invalid_grant"`))},
		} {
			_, err := invoke(cmp.Or(c.ctx, t.Context()), conn, method, c.request, cmp.Or[grpc.CallOption](c.option, grpc.EmptyCallOption{}))
			assert.ErrorContains(t, err, words)
			assert.Equal(t, 1, failureOf(t, err).Attempts, err)
			assert.Equal(t, policy.Ignored, policy.Judge(t.Context(), err).Outcome, err)
		}
	}
	assert.NoError(t, exchange(t.Context(), conn, get))
}

// A client that has not yet heard of a server's limit sends the metadata, and gRPC resets its stream.
func TestMetadataTooLargeForANewConnectionIsNotCounted(t *testing.T) {
	s := (&server{unary: echo, opts: []grpc.ServerOption{grpc.MaxHeaderListSize(1000)}}).start(t, plain)
	conn := s.dial(t, append(through(pipeline(retrying())), grpc.WithContextDialer(func(_ context.Context, addr string) (net.Conn, error) {
		c, err := net.Dial("tcp", addr)
		return &hidingLimit{Conn: c}, err
	}))...)
	_, err := invoke(metadata.AppendToOutgoingContext(t.Context(), "name", strings.Repeat("x", 900)), conn, get, "")
	assert.ErrorContains(t, err, "FRAME_SIZE_ERROR")
	assert.Equal(t, policy.Ignored, policy.Judge(t.Context(), err).Outcome, err)
}

// hidingLimit turns a server's SETTINGS_MAX_HEADER_LIST_SIZE of 1000 into a setting that nobody knows.
type hidingLimit struct{ net.Conn }

func (c *hidingLimit) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if i := bytes.Index(p[:n], []byte{0, 6, 0, 0, 1000 >> 8, 1000 & 0xff}); i >= 0 {
		p[i] = 0xff
	}
	return n, err
}

func TestStatusIsKeptWhole(t *testing.T) {
	onLoopback(t, func(t *testing.T, n network) {
		for code := codes.Canceled; code <= codes.Unauthenticated; code++ {
			sent := must(status.New(code, "as the server put it").WithDetails(wrapperspb.String("detail")))
			s := failing(sent.Err()).guardedBy(pipeline(seawall.Config{})).start(t, n)
			for _, method := range []string{get, charge, list, chat} {
				err := exchange(t.Context(), s.dial(t, through(pipeline(retrying()))...), method)
				assert.True(t, proto.Equal(sent.Proto(), status.Convert(err).Proto()), "%s: %v", method, err)
				assert.ErrorIs(t, err, sent.Err())
				assert.Equal(t, code == codes.DeadlineExceeded, errors.Is(err, context.DeadlineExceeded))
				requireCode(t, code, fmt.Errorf("wrapped: %w", err))
			}
		}
	})
}

func TestClientsRefusalHasACode(t *testing.T) {
	s := failing(errDown).start(t, plain)
	for _, method := range []string{charge, drain, chat} {
		open := s.dial(t, through(pipeline(retrying()))...)
		for range 5 {
			require.Error(t, exchange(t.Context(), open, method))
		}
		err := exchange(t.Context(), open, method)
		requireCode(t, codes.Unavailable, err)
		assert.ErrorIs(t, err, breaker.ErrOpen)

		limited := s.dial(t, through(pipeline(seawall.Config{RateLimit: &ratelimit.Config{Rate: 0.001}}))...)
		require.Error(t, exchange(t.Context(), limited, method))
		err = exchange(t.Context(), limited, method)
		requireCode(t, codes.ResourceExhausted, err)
		assert.ErrorIs(t, err, ratelimit.ErrLimited)

		err = exchange(t.Context(), s.dial(t, through(nil)...), method)
		requireCode(t, codes.Internal, err)
		assert.ErrorContains(t, err, "Pipeline is nil")
	}
}

func TestChaosHasACode(t *testing.T) {
	s := failing(nil).start(t, plain)
	conn := s.dial(t, through(pipeline(seawall.Config{Chaos: &chaos.Config{ErrorRate: 1}}))...)
	for _, method := range []string{get, list, chat} {
		requireCode(t, codes.Unavailable, exchange(t.Context(), conn, method))
	}
	assert.Zero(t, s.runs.Load())
}

func TestTimeoutsAndCancellationHaveTheirCodes(t *testing.T) {
	for _, method := range []string{get, list} {
		inVirtualTime(t, method, func(t *testing.T) {
			s := (&server{unary: hang, stream: hangStream}).start(t, inMemory)
			cfg := retrying()
			cfg.Timeout = &timeout.Config{Attempt: time.Second}
			conn := s.dial(t, through(pipeline(cfg))...)

			err := exchange(t.Context(), conn, method)
			requireCode(t, codes.DeadlineExceeded, err)
			assert.ErrorIs(t, err, timeout.ErrExceeded)
			assert.EqualValues(t, 3, s.runs.Load())

			start := time.Now()
			requireCode(t, codes.DeadlineExceeded, exchange(t.Context(), conn, method, seawallgrpc.WithTimeout(timeout.Config{Total: time.Millisecond})))
			assert.Equal(t, time.Millisecond, time.Since(start))

			ctx, cancel := context.WithCancel(t.Context())
			time.AfterFunc(time.Millisecond, cancel)
			for range 2 { // In flight, then beforehand.
				err = exchange(ctx, conn, method)
				requireCode(t, codes.Canceled, err)
				assert.ErrorIs(t, err, context.Canceled)
			}
		})
	}
}

func TestCancellingDuringBackoffIsCanceled(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancelCause(t.Context())
		time.AfterFunc(time.Second, func() { cancel(breaker.ErrOpen) }) // As an errgroup would.
		s := answering(metadata.Pairs("grpc-retry-pushback-ms", "2000"), errDown).start(t, inMemory)
		err := exchange(ctx, s.dial(t, through(pipeline(retrying()))...), get)
		requireCode(t, codes.Canceled, err)
		assert.ErrorIs(t, err, errDown)
	})
}

// answering fails each call with a trailer.
func answering(trailer metadata.MD, err error) *server {
	return &server{
		unary: func(ctx context.Context, _ int64, _ string) (string, error) {
			_ = grpc.SetTrailer(ctx, trailer)
			return "", err
		},
		stream: func(stream grpc.ServerStream, _ int64) error {
			stream.SetTrailer(trailer)
			return err
		},
	}
}

func TestPushback(t *testing.T) {
	cases := map[string]struct {
		values []string
		err    error
		runs   int64
		waited time.Duration
	}{
		"is waited for":      {[]string{"2000"}, errDown, 3, 4 * time.Second},
		"zero":               {[]string{"0"}, errDown, 3, 0},
		"negative":           {[]string{"-1"}, errDown, 1, 0},
		"malformed":          {[]string{"soon"}, errDown, 1, 0},
		"repeated":           {[]string{"1", "1"}, errDown, 1, 0},
		"longer than a call": {[]string{"86400000"}, errDown, 1, 0},
		"overflowing":        {[]string{"18446744073710"}, errDown, 1, 0},
		"on an answer":       {[]string{"1"}, status.Error(codes.NotFound, ""), 1, 0},
	}
	for name, c := range cases {
		for _, method := range []string{get, list} {
			inVirtualTime(t, name+method, func(t *testing.T) {
				s := answering(metadata.MD{"grpc-retry-pushback-ms": c.values}, c.err).start(t, inMemory)
				start := time.Now()
				requireCode(t, status.Code(c.err), exchange(t.Context(), s.dial(t, through(pipeline(retrying()))...), method))
				assert.Equal(t, c.runs, s.runs.Load())
				assert.WithinRange(t, time.Now(), start.Add(c.waited), start.Add(c.waited+100*time.Millisecond))
			})
		}
	}
}

func TestShedIsNeitherRetriedNorCounted(t *testing.T) {
	for _, key := range []string{"seawall-shed", "x-envoy-overloaded", "x-envoy-ratelimited"} {
		for _, method := range []string{get, list, chat} {
			s := answering(metadata.Pairs(key, "true"), errDown).start(t, plain)
			conn := s.dial(t, through(pipeline(retrying()))...)
			for range 10 {
				watch := policy.WatchShed(t.Context())
				assert.True(t, policy.IsShed(exchange(watch, conn, method)))
				assert.True(t, watch.Seen(), method)
			}
			assert.EqualValues(t, 10, s.runs.Load(), "%s %s", key, method)
		}
	}
}

func TestShedMarkDoesNotProveThatAWriteHadNoEffect(t *testing.T) {
	s := answering(metadata.Pairs("seawall-shed", "1"), errDown).start(t, plain)
	assert.True(t, failureOf(t, exchange(t.Context(), s.dial(t, through(pipeline(retrying()))...), charge)).MaybeSent)
}

func TestClassifierReplacesTheDefault(t *testing.T) {
	s := failing(status.Error(codes.Aborted, "conflict")).start(t, plain)
	retryAborted := seawallgrpc.WithClassifier(func(err error) error {
		if status.Code(err) == codes.Aborted {
			return nil
		}
		return seawallgrpc.Classify(err)
	})
	requireCode(t, codes.Aborted, exchange(t.Context(), s.dial(t, through(pipeline(retrying()), retryAborted)...), get))
	assert.EqualValues(t, 3, s.runs.Load())
}

func TestOptionsReportOnlyTheAttemptThatCounted(t *testing.T) {
	for _, method := range []string{get, list} {
		for _, succeedsAt := range []int64{2, 4} {
			answer := func(ctx context.Context, run int64) error {
				_ = grpc.SetTrailer(ctx, metadata.Pairs("run", strconv.FormatInt(run, 10)))
				if run < succeedsAt {
					return errDown
				}
				return grpc.SetHeader(ctx, metadata.Pairs("ok", "yes"))
			}
			s := (&server{
				unary:  func(ctx context.Context, run int64, _ string) (string, error) { return "", answer(ctx, run) },
				stream: func(stream grpc.ServerStream, run int64) error { return answer(stream.Context(), run) },
			}).start(t, plain)
			var header, trailer metadata.MD
			var from peer.Peer
			var finishes []codes.Code
			err := exchange(t.Context(), s.dial(t, through(pipeline(retrying()))...), method, grpc.Header(&header), grpc.Trailer(&trailer), grpc.Peer(&from),
				grpc.OnFinish(func(err error) { finishes = append(finishes, status.Code(err)) }))
			assert.Equal(t, succeedsAt == 2, err == nil)
			assert.Equal(t, succeedsAt == 2, len(header["ok"]) == 1)
			assert.Equal(t, []string{strconv.FormatInt(min(succeedsAt, 3), 10)}, trailer["run"])
			assert.Equal(t, s.listener.Addr().String(), from.Addr.String())
			assert.Equal(t, []codes.Code{status.Code(err)}, finishes)
		}
	}
}

func TestMetadataStaysWithItsCall(t *testing.T) {
	onLoopback(t, func(t *testing.T, n network) {
		s := (&server{unary: func(ctx context.Context, _ int64, _ string) (string, error) {
			md, _ := metadata.FromIncomingContext(ctx)
			if len(md["grpc-previous-rpc-attempts"]) == 0 {
				return "", errDown
			}
			return fmt.Sprint(md["user"], md["grpc-previous-rpc-attempts"]), nil
		}}).start(t, n)
		conn := s.dial(t, through(pipeline(seawall.Config{
			Retry: &retry.Config{BaseDelay: time.Millisecond, Budget: retry.Budget{Burst: 100}}, Breaker: &breaker.Config{Disabled: true},
		}))...)
		forwarded := metadata.Pairs("grpc-previous-rpc-attempts", "7")
		var calls sync.WaitGroup
		for user := range 50 {
			calls.Go(func() {
				ctx := metadata.AppendToOutgoingContext(metadata.NewOutgoingContext(t.Context(), forwarded), "user", strconv.Itoa(user))
				reply, err := invoke(ctx, conn, get, "")
				assert.NoError(t, err)
				assert.Equal(t, fmt.Sprintf("[%d] [1]", user), reply)
			})
		}
		calls.Wait()
		assert.Equal(t, metadata.Pairs("grpc-previous-rpc-attempts", "7"), forwarded)
	})
}

func TestNoMetadataOrMessageReachesEventsOrLogs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var heard bytes.Buffer
		var mu sync.Mutex
		toLog := seawall.LogTo(slog.New(slog.NewTextHandler(&heard, &slog.HandlerOptions{Level: slog.LevelDebug})))
		cfg := retrying()
		cfg.Observer = func(ctx context.Context, event policy.Event) {
			mu.Lock()
			defer mu.Unlock()
			toLog(ctx, event)
			fmt.Fprintf(&heard, "%+v\n", event)
		}
		trailer := metadata.Pairs("set-cookie", "secret", "grpc-retry-pushback-ms", "secret")
		s := answering(trailer, status.Error(codes.Internal, "the token is secret")).guardedBy(pipeline(cfg)).start(t, inMemory)
		conn := s.dial(t, through(pipeline(cfg))...)
		ctx := metadata.AppendToOutgoingContext(t.Context(), "authorization", "secret", "x-envoy-expected-rq-timeout-ms", "secret")
		for _, method := range []string{get, list} {
			assert.NotContains(t, failureOf(t, exchange(ctx, conn, method)).Error(), "secret")
		}
		synctest.Wait()
		assert.Contains(t, heard.String(), "/test.Store/List: Internal")
		assert.NotContains(t, heard.String(), "secret")
	})
}
