package seawallgrpc

import (
	"context"
	"math"
	"strconv"
	"time"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/seawall-go/seawall/policy"
)

const (
	// shedKey, in a trailer, says that a policy refused the call, there or further down.
	shedKey = "seawall-shed"

	pushbackKey = "grpc-retry-pushback-ms"
	attemptsKey = "grpc-previous-rpc-attempts"

	envoyTimeoutKey     = "x-envoy-expected-rq-timeout-ms"
	envoyOverloadedKey  = "x-envoy-overloaded"
	envoyRateLimitedKey = "x-envoy-ratelimited"
)

// parseMillis reads a whole number of milliseconds that fits a Duration.
func parseMillis(text string) (time.Duration, bool) {
	const mostDigits = 19
	if len(text) > mostDigits {
		return 0, false
	}
	n, err := strconv.ParseUint(text, 10, 64)
	if err != nil || n > math.MaxInt64/uint64(time.Millisecond) {
		return 0, false
	}
	return time.Duration(n) * time.Millisecond, true
}

// formatMillis rounds up, so that nobody comes back too early.
func formatMillis(d time.Duration) string {
	return strconv.FormatInt(int64((d-1)/time.Millisecond)+1, 10)
}

// marked adds what a server said in its trailer to err.
func marked(err error, trailer metadata.MD) error {
	if values := trailer[pushbackKey]; len(values) > 0 {
		// In gRPC, anything but one number that is not negative means "do not retry".
		if wait, ok := parseMillis(values[0]); ok && len(values) == 1 {
			err = policy.RetryAfter(err, wait)
		} else {
			err = policy.NoRetry(err)
		}
	}
	if len(trailer[shedKey])+len(trailer[envoyOverloadedKey])+len(trailer[envoyRateLimitedKey]) > 0 {
		return policy.Shed(err)
	}
	return err
}

// withRetryInfo adds the wait that a status asks for in its details, as Google's APIs do.
func withRetryInfo(err error, st *status.Status) error {
	for _, detail := range st.Details() {
		if info, ok := detail.(*errdetails.RetryInfo); ok {
			return policy.RetryAfter(err, max(info.GetRetryDelay().AsDuration(), 0))
		}
	}
	return err
}

// shedTrailer also speaks to clients that know only gRPC's own retries: they
// wait if the refusal says for how long, and otherwise do not retry.
func shedTrailer(wait time.Duration) metadata.MD {
	if wait <= 0 {
		return finalTrailer
	}
	return metadata.MD{shedKey: {"1"}, pushbackKey: {formatMillis(wait)}}
}

var finalTrailer = metadata.MD{shedKey: {"1"}, pushbackKey: {"-1"}} // gRPC copies it.

// numbered tells the server how many attempts came before. A proxy that forwards
// its caller's metadata may have left that caller's count in ctx.
func numbered(ctx context.Context, previous int64) context.Context {
	if len(metadata.ValueFromOutgoingContext(ctx, attemptsKey)) > 0 {
		md, _ := metadata.FromOutgoingContext(ctx) // A copy.
		delete(md, attemptsKey)
		ctx = metadata.NewOutgoingContext(ctx, md)
	}
	if previous == 0 {
		return ctx
	}
	return metadata.AppendToOutgoingContext(ctx, attemptsKey, strconv.FormatInt(previous, 10))
}

// envoyTimeout returns how long a proxy in front will wait. It sends zero for no limit.
func envoyTimeout(ctx context.Context) (shortest time.Duration, found bool) {
	for _, text := range metadata.ValueFromIncomingContext(ctx, envoyTimeoutKey) {
		if d, ok := parseMillis(text); ok && d > 0 && (!found || d < shortest) {
			shortest, found = d, true
		}
	}
	return shortest, found
}
