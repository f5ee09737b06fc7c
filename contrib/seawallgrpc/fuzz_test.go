package seawallgrpc_test

import (
	"context"
	"math/big"
	"regexp"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/contrib/seawallgrpc"
	"github.com/seawall-go/seawall/policy"
)

var digits = regexp.MustCompile(`^[0-9]{1,19}$`)

// millis is the parser's specification, in arithmetic that cannot overflow.
func millis(value string) (time.Duration, bool) {
	if !digits.MatchString(value) {
		return 0, false
	}
	n, _ := new(big.Int).SetString(value, 10)
	n.Mul(n, big.NewInt(int64(time.Millisecond)))
	return time.Duration(n.Int64()), n.IsInt64()
}

func addMillis(f *testing.F) {
	for _, seed := range []string{"", "0", "250", "-1", "+1", "1e3", "1_0", " 5", "9223372036854", "9223372036855", "18446744073709551616"} {
		f.Add(seed)
	}
}

func FuzzPushback(f *testing.F) {
	addMillis(f)
	intercept := seawallgrpc.UnaryClientInterceptor(pipeline(seawall.Config{}))
	f.Fuzz(func(t *testing.T, value string) {
		err := intercept(t.Context(), get, nil, nil, nil, func(_ context.Context, _ string, _, _ any, _ *grpc.ClientConn, opts ...grpc.CallOption) error {
			for _, opt := range opts {
				if o, ok := opt.(grpc.TrailerCallOption); ok {
					*o.TrailerAddr = metadata.MD{"grpc-retry-pushback-ms": {value}}
				}
			}
			return errDown
		})
		requireCode(t, codes.Unavailable, err)
		want, valid := millis(value)
		if result := policy.Judge(t.Context(), err); valid {
			require.Equal(t, policy.Result{Outcome: policy.Failed, RetryAfter: want}, result)
		} else {
			require.Equal(t, policy.Result{Outcome: policy.Failed, NoRetry: true}, result)
		}
	})
}

func FuzzEnvoyTimeout(f *testing.F) {
	addMillis(f)
	intercept := seawallgrpc.UnaryServerInterceptor(pipeline(seawall.Config{}))
	f.Fuzz(func(t *testing.T, value string) {
		want, valid := millis(value)
		ctx, start := metadata.NewIncomingContext(t.Context(), metadata.MD{"x-envoy-expected-rq-timeout-ms": {value}}), time.Now()
		_, err := intercept(ctx, nil, &grpc.UnaryServerInfo{FullMethod: value}, func(ctx context.Context, _ any) (any, error) {
			deadline, limited := ctx.Deadline()
			if require.Equal(t, valid && want > 0, limited); limited {
				require.WithinRange(t, deadline.Round(0), start.Add(want-time.Second), time.Now().Add(want).Add(time.Second))
			}
			return nil, nil
		})
		if err != nil && valid && want > 0 && want <= time.Since(start) {
			requireCode(t, codes.DeadlineExceeded, err)
		} else {
			require.NoError(t, err)
		}
	})
}
