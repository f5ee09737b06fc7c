package seawallgrpc_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/contrib/seawallgrpc"
)

func TestRetryInfoIsWaitedFor(t *testing.T) {
	for delay, want := range map[time.Duration]struct {
		runs   int64
		waited time.Duration
	}{2 * time.Second: {3, 4 * time.Second}, -time.Second: {3, 0}, 24 * time.Hour: {1, 0}} {
		for _, method := range []string{get, list} {
			inVirtualTime(t, delay.String()+method, func(t *testing.T) {
				quota := must(status.New(codes.ResourceExhausted, "quota").WithDetails(&errdetails.RetryInfo{RetryDelay: durationpb.New(delay)}))
				s, start := failing(quota.Err()).start(t, inMemory), time.Now()
				requireCode(t, codes.ResourceExhausted, exchange(t.Context(), s.dial(t, through(pipeline(retrying()))...), method))
				assert.Equal(t, want.runs, s.runs.Load())
				assert.WithinRange(t, time.Now(), start.Add(want.waited), start.Add(want.waited*5/4+100*time.Millisecond))
			})
		}
	}
}

func TestRefusalOfAResendIsFinalOnlyIfNoFirstCopyCanExplainIt(t *testing.T) {
	for _, c := range []struct {
		method            string
		first, then, want codes.Code
	}{
		{put, codes.Unavailable, codes.AlreadyExists, codes.Unknown},
		{put, codes.DeadlineExceeded, codes.NotFound, codes.Unknown},
		{charge, codes.Unavailable, codes.Aborted, codes.Unknown},
		{charge, codes.Unavailable, codes.NotFound, codes.NotFound},
		{put, codes.Unavailable, codes.InvalidArgument, codes.InvalidArgument},
		{put, codes.ResourceExhausted, codes.AlreadyExists, codes.Unknown},
		{put, codes.AlreadyExists, codes.OK, codes.AlreadyExists},
		{get, codes.Unavailable, codes.Aborted, codes.Aborted},
	} {
		inVirtualTime(t, fmt.Sprint(c), func(t *testing.T) {
			s := (&server{unary: func(_ context.Context, run int64, _ string) (string, error) {
				return "", status.Error([]codes.Code{c.first, c.then}[run-1], "")
			}}).start(t, inMemory)
			conn := s.dial(t, through(pipeline(retrying()), seawallgrpc.For(charge, seawallgrpc.Idempotent()))...)
			err := exchange(t.Context(), conn, c.method)
			requireCode(t, c.want, err)
			assert.Equal(t, c.want == codes.Unknown, errors.Is(err, seawallgrpc.ErrOutcomeUnknown))
		})
	}
}

const retryingServiceConfig = `{"methodConfig": [{"name": [{}], "retryPolicy": {
	"maxAttempts": 4, "initialBackoff": "0.01s", "maxBackoff": "0.01s", "backoffMultiplier": 1, "retryableStatusCodes": ["UNAVAILABLE"]}}]}`

func TestWithDisableRetryLeavesRetriesToThePipeline(t *testing.T) {
	for method, runs := range map[string]struct{ both, ours int64 }{get: {12, 3}, list: {12, 3}, charge: {4, 1}} {
		inVirtualTime(t, method, func(t *testing.T) {
			s := failing(errDown).start(t, inMemory)
			configured := func() []grpc.DialOption {
				return append(through(pipeline(retrying())), grpc.WithDefaultServiceConfig(retryingServiceConfig))
			}
			requireCode(t, codes.Unavailable, exchange(t.Context(), s.dial(t, configured()...), method))
			assert.Equal(t, runs.both, s.runs.Swap(0))
			requireCode(t, codes.Unavailable, exchange(t.Context(), s.dial(t, append(configured(), grpc.WithDisableRetry())...), method))
			assert.Equal(t, runs.ours, s.runs.Load())
		})
	}
}

func TestWriteThatMayHaveTakenEffectIsNotFailedOver(t *testing.T) {
	for method, runs := range map[string]int64{put: 2, list: 1} {
		inVirtualTime(t, method, func(t *testing.T) {
			s := (&server{
				unary: func(_ context.Context, run int64, _ string) (string, error) {
					return "", status.Error([]codes.Code{codes.Unavailable, codes.AlreadyExists}[run-1], "")
				},
				stream: func(stream grpc.ServerStream, _ int64) error {
					_ = stream.SendMsg(new(text))
					return errDown
				},
			}).start(t, inMemory)
			conn := s.dial(t, through(pipeline(retrying()), seawallgrpc.For(list, seawallgrpc.AtMostOnce()))...)
			_, err := seawall.DoOr(t.Context(), pipeline(retrying()),
				func(ctx context.Context) (int, error) { return 0, exchange(ctx, conn, method) },
				seawall.Failover(pipeline(retrying()), func(context.Context) (int, error) { return 0, nil }))
			assert.ErrorIs(t, err, seawall.ErrMaybeSent)
			assert.Equal(t, runs, s.runs.Load())
		})
	}
}

func TestWriteTellsTheAttemptsAroundIt(t *testing.T) {
	for method, runs := range map[string]int64{charge: 1, drain: 1, chat: 1, get: 3, put: 3, list: 3} {
		inVirtualTime(t, method, func(t *testing.T) {
			s := failing(nil).start(t, inMemory)
			conn := s.dial(t, through(pipeline(retrying()), seawallgrpc.For(chat, seawallgrpc.AtMostOnce()))...)
			_ = pipeline(retrying()).Run(t.Context(), func(ctx context.Context) error {
				assert.NoError(t, exchange(ctx, conn, method))
				return errors.New("a later step failed")
			})
			assert.Equal(t, runs, s.runs.Load())
		})
	}
}

func TestWriteThatNeverLeftLetsTheAttemptsAroundItGoOn(t *testing.T) {
	for _, method := range []string{charge, drain} {
		inVirtualTime(t, method, func(t *testing.T) {
			conn := new(server).start(t, inMemory).dial(t, append(through(pipeline(seawall.Config{})), refusingConnections)...)
			err := pipeline(retrying()).Run(t.Context(), func(ctx context.Context) error { return exchange(ctx, conn, method) })
			assert.Equal(t, 3, failureOf(t, err).Attempts)
		})
	}
}
