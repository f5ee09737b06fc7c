package seawallconnect_test

import (
	"context"
	"errors"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"connectrpc.com/connect"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/breaker"
	"github.com/seawall-go/seawall/contrib/seawallconnect"
	"github.com/seawall-go/seawall/policy"
	"github.com/seawall-go/seawall/ratelimit"
	"github.com/seawall-go/seawall/timeout"
)

func TestOnlyIdempotentCallsAreRepeated(t *testing.T) {
	type options = []seawallconnect.Option
	yes, no := seawallconnect.Idempotent(), seawallconnect.AtMostOnce()
	overEachProtocol(t, func(n network) {
		for i, c := range []struct {
			procedure string
			opts      options
			runs      int64
		}{
			{get, nil, 3}, {put, nil, 3}, {charge, nil, 1}, {list, nil, 3}, {drain, nil, 1}, {upload, nil, 1}, {chat, nil, 1},
			{charge, options{seawallconnect.For("test.Store", yes)}, 3},
			{get, options{seawallconnect.For(get, no), yes}, 1},
			{get, options{seawallconnect.Exempt()}, 1},
			{list, options{seawallconnect.Exempt()}, 1},
			{get, options{seawallconnect.WithPipeline(pipeline(seawall.Config{}))}, 1},
			{charge, options{seawallconnect.WithClassifier(policy.Unsent)}, 1},
			{get, options{seawallconnect.WithClassifier(policy.Permanent)}, 1},
		} {
			s := n.serve(failing(connect.CodeUnavailable))
			n.requireCode(connect.CodeUnavailable, s.try(c.procedure, through(retrying(), c.opts...)), i)
			assert.Equal(n, c.runs, s.runs.Load(), i)
		}
	})
}

func TestUnavailableIsCountedAsAFailure(t *testing.T) {
	overEachProtocol(t, func(n network) {
		for _, procedure := range everyKind {
			s, p := n.serve(failing(connect.CodeUnavailable)), retrying()
			n.requireCode(connect.CodeUnavailable, s.try(procedure, through(p)))
			assert.EqualValues(n, s.runs.Load(), p.Snapshot().Attempts[policy.Failed], procedure)
			assert.Zero(n, p.Snapshot().Attempts[policy.Succeeded], procedure)
		}
		for _, procedure := range []string{charge, drain} {
			s, p := n.serve(failing(connect.CodeUnavailable)), retrying()
			for range 5 {
				require.NotErrorIs(n, s.try(procedure, through(p)), breaker.ErrOpen)
			}
			assert.ErrorIs(n, s.try(procedure, through(p)), breaker.ErrOpen)
			assert.EqualValues(n, 5, s.runs.Load())
		}
	})
}

func TestOutageOpensTheDefaultBreakerForEveryKindOfCall(t *testing.T) {
	overEachProtocol(t, func(n network) {
		for _, procedure := range everyKind {
			s, p := n.serve(failing(connect.CodeUnavailable)), pipeline(seawall.Defaults())
			for start := time.Now(); time.Since(start) < 10*time.Second; time.Sleep(200 * time.Millisecond) {
				require.Error(n, s.try(procedure, through(p)))
			}
			assert.Positive(n, p.Snapshot().Breaker.Trips, procedure)
		}
	})
}

func TestAnswersAreNotRetriedAndLeaveTheBreakerClosed(t *testing.T) {
	overEachProtocol(t, func(n network) {
		s, p := n.serve(failing(connect.CodeNotFound)), retrying()
		for _, procedure := range everyKind {
			for range 6 {
				n.requireCode(connect.CodeNotFound, s.try(procedure, through(p)), procedure)
			}
		}
		assert.EqualValues(n, 24, s.runs.Load())
	})
}

func TestNotModifiedIsAnAnswer(t *testing.T) {
	n, inbound, outbound := network{t, connect.WithHTTPGet()}, retrying(), retrying()
	s := n.serve(func(context.Context, visit) error { return connect.NewNotModifiedError(nil) }, guardedBy(inbound))
	assert.True(t, connect.IsNotModifiedError(s.try(get, through(outbound))))
	assert.EqualValues(t, 1, inbound.Snapshot().Attempts[policy.Denied])
	assert.EqualValues(t, 1, outbound.Snapshot().Attempts[policy.Denied])
}

func TestErrorIsKeptWholeAndItsMessageStaysOutOfThePipeline(t *testing.T) {
	overEachProtocol(t, func(n network) {
		for code := connect.CodeCanceled; code <= connect.CodeUnauthenticated; code++ {
			s := n.serve(func(context.Context, visit) error {
				err := coded(code)
				err.AddDetail(must(connect.NewErrorDetail(wrapperspb.String("detail"))))
				err.Meta().Set("Reason", "stock")
				return err
			}, guardedBy(pipeline(seawall.Config{})))
			for _, procedure := range everyKind {
				err := s.try(procedure, through(retrying()))
				n.requireCode(code, err, procedure)
				got, _ := errors.AsType[*connect.Error](err)
				assert.Equal(n, "secret", got.Message())
				assert.Equal(n, "stock", got.Meta().Get("Reason"))
				assert.Len(n, got.Details(), 1)
				assert.True(n, connect.IsWireError(err))
				assert.ErrorContains(n, err, "secret")
				assert.Equal(n, code == connect.CodeDeadlineExceeded, errors.Is(err, context.DeadlineExceeded))
			}
			assert.NotContains(n, failureOf(n, s.try(get, through(retrying()))).Error(), "secret")
		}
	})
}

func TestClientsRefusalHasACodeAndNamesNoPipeline(t *testing.T) {
	overEachProtocol(t, func(n network) {
		s, limited := n.serve(succeed), pipeline(seawall.Config{RateLimit: &ratelimit.Config{Rate: 0.001}})
		require.NoError(n, s.try(get, through(limited)))
		for _, procedure := range everyKind {
			err := s.try(procedure, through(disabled()))
			n.requireCode(connect.CodeUnavailable, err, procedure)
			assert.ErrorIs(n, err, seawall.ErrDisabled)
			status, _ := errors.AsType[*connect.Error](err)
			assert.NotContains(n, status.Message(), "store")
			n.requireCode(connect.CodeResourceExhausted, s.try(procedure, through(limited)), procedure)
			n.requireCode(connect.CodeInternal, s.try(procedure, through(nil)), procedure)
		}
		assert.EqualValues(n, 1, s.runs.Load())
	})
}

func TestWriteThatNeverLeftIsRetried(t *testing.T) {
	overEachProtocol(t, func(n network) {
		for _, procedure := range []string{charge, drain} {
			s, refusals := n.serve(succeed), 2
			dial := s.transport.DialContext
			s.transport.DialContext = func(ctx context.Context, network, addr string) (net.Conn, error) {
				if refusals--; refusals >= 0 {
					return nil, errors.New("connection refused")
				}
				return dial(ctx, network, addr)
			}
			assert.NoError(n, s.try(procedure, through(retrying())), procedure)
			assert.EqualValues(n, 1, s.runs.Load())
		}
	})
}

type doer func(*http.Request) (*http.Response, error)

func (d doer) Do(r *http.Request) (*http.Response, error) { return d(r) }

func TestWriteIsNotRepeatedThroughAClientThatDoesNotTrace(t *testing.T) {
	client := connect.NewClient[text, text](doer(func(*http.Request) (*http.Response, error) {
		return nil, errors.New("connection reset")
	}), "http://memory"+charge, through(retrying()))
	_, err := client.CallUnary(t.Context(), request())
	assert.Equal(t, 1, failureOf(t, err).Attempts)
	assert.True(t, failureOf(t, err).MaybeSent)
}

func TestWriteTellsTheAttemptsAroundIt(t *testing.T) {
	overEachProtocol(t, func(n network) {
		for procedure, runs := range map[string]int64{charge: 1, drain: 1, upload: 1, chat: 1, get: 3, put: 3} {
			s, inner := n.serve(succeed), through(retrying(), seawallconnect.For(upload, seawallconnect.AtMostOnce()), seawallconnect.For(chat, seawallconnect.AtMostOnce()))
			_ = retrying().Run(n.Context(), func(ctx context.Context) error {
				must(s.call(ctx, procedure, inner))
				return errors.New("a later step failed")
			})
			assert.Equal(n, runs, s.runs.Load(), procedure)
		}
	})
}

func TestResendThatItsFirstCopyMayHaveSpoiledHasAnUnknownOutcome(t *testing.T) {
	overEachProtocol(t, func(n network) {
		s := n.serve(func(_ context.Context, v visit) error {
			return coded(map[bool]connect.Code{true: connect.CodeResourceExhausted, false: connect.CodeAlreadyExists}[v.run == 1])
		})
		err := retrying().Run(n.Context(), func(ctx context.Context) error {
			_, err := s.call(ctx, put, through(retrying()))
			n.requireCode(connect.CodeUnknown, err)
			assert.ErrorIs(n, err, seawallconnect.ErrOutcomeUnknown)
			return errors.New("an error that hides it")
		})
		assert.Equal(n, 1, failureOf(n, err).Attempts)
		n.requireCode(connect.CodeAlreadyExists, s.try(put, through(retrying())))
	})
}

func TestTimeoutsAndCancellationHaveTheirCodes(t *testing.T) {
	overEachProtocol(t, func(n network) {
		for procedure, runs := range map[string]int64{get: 3, list: 3, upload: 1} {
			s, p := n.serve(hang), retrying()
			n.requireCode(connect.CodeDeadlineExceeded, s.try(procedure, through(p)), procedure)
			assert.Equal(n, runs, s.runs.Load(), procedure)
			assert.EqualValues(n, runs, p.Snapshot().Attempts[policy.TimedOut], procedure)

			start := time.Now()
			n.requireCode(connect.CodeDeadlineExceeded, s.try(procedure, through(retrying(), seawallconnect.WithTimeout(timeout.Config{Total: time.Millisecond}))))
			assert.Equal(n, time.Millisecond, time.Since(start))

			ctx, cancel := context.WithCancel(n.Context())
			time.AfterFunc(time.Millisecond, cancel)
			for range 2 { // In flight, then beforehand.
				_, err := s.call(ctx, procedure, through(retrying()))
				n.requireCode(connect.CodeCanceled, err, procedure)
			}
		}
	})
}

func TestCallersOwnDeadlineDoesNotCountThoughConnectRoundsItDown(t *testing.T) {
	overEachProtocol(t, func(n network) {
		s, p := n.serve(hang), retrying()
		for _, procedure := range everyKind {
			ctx, cancel := context.WithTimeout(n.Context(), 30900*time.Microsecond)
			_, err := s.call(ctx, procedure, through(p))
			cancel()
			n.requireCode(connect.CodeDeadlineExceeded, err, procedure)
		}
		assert.EqualValues(n, 4, p.Snapshot().Attempts[policy.Expired], "%v", p.Snapshot().Attempts)
	})
}

func TestWaitThatAServerAsksForIsKept(t *testing.T) {
	overEachProtocol(t, func(n network) {
		pushback, info := coded(connect.CodeUnavailable), coded(connect.CodeResourceExhausted)
		pushback.Meta().Set("Grpc-Retry-Pushback-Ms", "2000")
		info.AddDetail(must(connect.NewErrorDetail(&errdetails.RetryInfo{RetryDelay: durationpb.New(2 * time.Second)})))
		for _, answer := range []error{pushback, info} {
			for _, procedure := range []string{get, list} {
				s, start := n.serve(func(context.Context, visit) error { return answer }), time.Now()
				require.Error(n, s.try(procedure, through(retrying())))
				assert.EqualValues(n, 3, s.runs.Load())
				assert.GreaterOrEqual(n, time.Since(start), 4*time.Second)
			}
		}
	})
}

func TestWaitingCallUsesNoAttemptOnUnavailable(t *testing.T) {
	overEachProtocol(t, func(n network) {
		for procedure, succeeds := range map[string]bool{get: true, list: true, charge: false} {
			start := time.Now()
			s := n.serve(func(context.Context, visit) error {
				if time.Since(start) < 10*time.Minute {
					return coded(connect.CodeUnavailable)
				}
				return nil
			})
			_, err := s.call(policy.WithWaiting(n.Context()), procedure, through(pipeline(seawall.Defaults())))
			assert.Equal(n, succeeds, err == nil, "%s: %v", procedure, err)
			assert.Equal(n, succeeds, s.runs.Load() > 1, procedure)
		}
	})
}

func TestCallInfoHasTheAttemptThatCounted(t *testing.T) {
	overEachProtocol(t, func(n network) {
		for _, procedure := range []string{get, list} {
			s := n.serve(func(ctx context.Context, v visit) error {
				info, _ := connect.CallInfoForHandlerContext(ctx)
				info.ResponseHeader().Set("Run", strings.Repeat("I", int(v.run)))
				info.ResponseTrailer().Set("Tenant", strings.Join(v.header.Values("Tenant"), ","))
				if v.run == 1 {
					return coded(connect.CodeUnavailable)
				}
				return nil
			})
			ctx, info := connect.NewClientContext(n.Context())
			info.RequestHeader().Set("Tenant", "acme")
			must(s.call(ctx, procedure, through(retrying())))
			assert.Equal(n, "II", info.ResponseHeader().Get("Run"), procedure)
			assert.Equal(n, "acme", info.ResponseTrailer().Get("Tenant"), procedure)
			assert.Equal(n, "memory", info.Peer().Addr)
		}
	})
}

// Each of these is known by the words of Connect or of net/http.
func TestBadRequestIsTriedOnceAndNotCounted(t *testing.T) {
	echo := func(opts ...connect.HandlerOption) http.Handler {
		return connect.NewUnaryHandlerSimple(get, func(_ context.Context, m *text) (*text, error) { return m, nil }, append(opts, connect.WithIdempotency(levels[get]))...)
	}
	long, plain := strings.Repeat("x", 200), connect.WithClientOptions()
	for name, c := range map[string]struct {
		handler      http.Handler
		option       connect.ClientOption
		body, header string
	}{
		"too large to read":   {echo(connect.WithReadMaxBytes(100)), plain, long, ""},
		"too large to send":   {echo(), connect.WithSendMaxBytes(100), long, ""},
		"too large a reply":   {echo(), connect.WithReadMaxBytes(100), long, ""},
		"too large a URL":     {echo(), connect.WithClientOptions(connect.WithHTTPGet(), connect.WithHTTPGetMaxURLSize(100, false)), long, ""},
		"too large for HTTP":  {http.MaxBytesHandler(echo(), 100), plain, long, ""},
		"not UTF-8":           {echo(), plain, "\xff", ""},
		"a bad header":        {echo(), plain, "", "a\nb"},
		"too large a header":  {echo(), plain, "", strings.Repeat("x", 2<<20)},
		"too large with gRPC": {echo(connect.WithReadMaxBytes(100)), connect.WithGRPC(), long, ""},
	} {
		t.Run(name, func(t *testing.T) {
			s := httptest.NewUnstartedServer(c.handler)
			s.EnableHTTP2 = true
			s.StartTLS()
			defer s.Close()
			client := connect.NewClient[text, text](s.Client(), s.URL+get, c.option, connect.WithIdempotency(levels[get]),
				through(retrying(), seawallconnect.WithTimeout(timeout.Config{Attempt: time.Minute})))
			must(client.CallUnary(t.Context(), connect.NewRequest(new(text)))) // The client learns the server's limits.
			req := connect.NewRequest(wrapperspb.String(c.body))
			req.Header().Set("Name", c.header)
			_, err := client.CallUnary(t.Context(), req)
			assert.Equal(t, 1, failureOf(t, err).Attempts, err)
			assert.Equal(t, policy.Ignored, policy.Judge(t.Context(), err).Outcome, err)
		})
	}
}

func TestTLSThatCannotWorkIsTriedOnce(t *testing.T) {
	for _, s := range []*httptest.Server{httptest.NewTLSServer(nil), httptest.NewServer(nil)} {
		client := connect.NewClient[text, text](&http.Client{Transport: new(http.Transport)}, "https://"+s.Listener.Addr().String()+get,
			through(retrying(), seawallconnect.WithTimeout(timeout.Config{Attempt: time.Minute})))
		_, err := client.CallUnary(t.Context(), request())
		assert.Equal(t, 1, failureOf(t, err).Attempts, err)
		assert.Equal(t, policy.Failed, policy.Judge(t.Context(), err).Outcome, err)
		s.Close()
	}
}
