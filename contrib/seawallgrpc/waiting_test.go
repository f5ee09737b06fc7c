package seawallgrpc_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/policy"
)

func TestAWaitingCallIsSentOnceItIsAdmitted(t *testing.T) {
	inVirtualTime(t, "a write", func(t *testing.T) {
		p, s := pipeline(seawall.Defaults()), (&server{unary: echo}).start(t, inMemory)
		p.Breaker().ForceOpen()
		time.AfterFunc(5*time.Minute, p.Breaker().Reset)
		reply, err := invoke(policy.WithWaiting(t.Context()), s.dial(t, through(p)...), charge, "request")
		require.NoError(t, err)
		assert.Equal(t, "request", reply)
		assert.EqualValues(t, 1, s.runs.Load())
	})
}

func TestAWaitingCallOutlastsUnavailableOnlyIfItMayBeResent(t *testing.T) {
	for method, want := range map[string]codes.Code{put: codes.OK, charge: codes.Unavailable} {
		inVirtualTime(t, method, func(t *testing.T) {
			start := time.Now()
			s := (&server{unary: func(_ context.Context, _ int64, req string) (string, error) {
				if time.Since(start) < 5*time.Minute {
					return "", status.Error(codes.Unavailable, "restarting")
				}
				return req, nil
			}}).start(t, inMemory)
			_, err := invoke(policy.WithWaiting(t.Context()), s.dial(t, through(pipeline(seawall.Defaults()))...), method, "request")
			assert.Equal(t, want, status.Code(err))
			assert.Equal(t, method == charge, s.runs.Load() == 1)
		})
	}
}
