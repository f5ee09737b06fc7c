package rpc

import (
	"math"
	"strconv"
	"time"

	"github.com/seawall-go/seawall/policy"
)

// The keys that cross hops.
const (
	// ShedKey, in a trailer, says that a policy refused the call, there or further down.
	ShedKey         = "seawall-shed"
	PushbackKey     = "grpc-retry-pushback-ms"
	EnvoyTimeoutKey = "x-envoy-expected-rq-timeout-ms"

	envoyOverloadedKey  = "x-envoy-overloaded"
	envoyRateLimitedKey = "x-envoy-ratelimited"
)

// NoRetry is the pushback that forbids a retry.
const NoRetry = "-1"

// withTrailer adds what a server said beside its status to err.
func withTrailer(err error, status Status, l Leg) error {
	marked := err
	if status.RetryDelay > 0 {
		marked = policy.RetryAfter(marked, status.RetryDelay)
	}
	if values := l.Trailer(err, PushbackKey); len(values) > 0 {
		// In gRPC, anything but one number that is not negative means "do not retry".
		if wait, ok := parseMillis(values[0]); ok && len(values) == 1 {
			marked = policy.RetryAfter(marked, wait)
		} else {
			marked = policy.NoRetry(marked)
		}
	}
	if len(l.Trailer(err, ShedKey))+len(l.Trailer(err, envoyOverloadedKey))+len(l.Trailer(err, envoyRateLimitedKey)) > 0 {
		return policy.Shed(marked)
	}
	return marked
}

// Pushback goes with the shed mark, for clients that know only gRPC's own retries:
// they wait if the refusal says for how long, and otherwise do not retry.
func Pushback(wait time.Duration) string {
	if wait <= 0 {
		return NoRetry
	}
	return RoundUp(wait, time.Millisecond)
}

// RoundUp writes d in whole units, and at least one, so that the other side
// neither comes back too early nor gives up before its caller.
func RoundUp(d, unit time.Duration) string {
	const tenDigits = 9_999_999_999
	return strconv.FormatInt(min(int64((max(d, 1)-1)/unit)+1, tenDigits), 10)
}

// ShortestTimeout reads timeouts in milliseconds. Zero, in them and from it, is no limit.
func ShortestTimeout(values []string) (shortest time.Duration) {
	for _, text := range values {
		if d, _ := parseMillis(text); d > 0 && (shortest == 0 || d < shortest) {
			shortest = d
		}
	}
	return shortest
}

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
