package seawallhttp

import (
	"net/http"
	"strconv"
	"time"
)

// The headers that cross hops. A [Transport] and a [Middleware] set and read
// them; they are exported for services that have neither.
const (
	// TimeoutHeader, on a request, is how many milliseconds the caller will wait
	// for the response to begin: a positive number of at most ten digits.
	TimeoutHeader = "Seawall-Timeout-Ms"
	// ShedHeader, on a 429 or 5xx response, says that a policy refused the work,
	// there or further down. It does not say that the request had no effect.
	ShedHeader = "Seawall-Shed"
)

const (
	envoyTimeoutHeader     = "X-Envoy-Expected-Rq-Timeout-Ms"
	envoyOverloadedHeader  = "X-Envoy-Overloaded"
	envoyRateLimitedHeader = "X-Envoy-Ratelimited"

	mostMilliseconds = 9_999_999_999
)

// first is Header.Get for a key that is already canonical.
func first(h http.Header, key string) string {
	if values := h[key]; len(values) > 0 {
		return values[0]
	}
	return ""
}

// timeoutIn returns the shortest timeout that a request carries, or zero for none.
func timeoutIn(h http.Header) time.Duration {
	ours, envoys := parseTimeout(first(h, TimeoutHeader)), parseTimeout(first(h, envoyTimeoutHeader))
	if ours == 0 {
		ours = parseTimeout(first(h, "Connect-Timeout-Ms"))
	}
	if ours > 0 && envoys > 0 {
		return min(ours, envoys)
	}
	return max(ours, envoys)
}

func parseTimeout(text string) time.Duration {
	if text == "" || len(text) > 10 {
		return 0
	}
	ms, _ := strconv.ParseUint(text, 10, 64) // Zero if malformed.
	return time.Duration(ms) * time.Millisecond
}

// formatTimeout rounds up. A server that gave up before its caller would answer
// with a failure, which counts against it although only the caller was in a hurry.
func formatTimeout(left time.Duration) string {
	return strconv.FormatInt(min(roundUp(left, time.Millisecond), mostMilliseconds), 10)
}

// roundUp returns d in whole units, and at least one.
func roundUp(d, unit time.Duration) int64 { return int64((max(d, 1)-1)/unit) + 1 }

// mayBeShed reports whether the shed mark means anything beside this status.
func mayBeShed(status int) bool {
	return status >= http.StatusInternalServerError || status == http.StatusTooManyRequests
}

func isShed(h http.Header) bool {
	return first(h, ShedHeader) == "1" || first(h, envoyOverloadedHeader) != "" || first(h, envoyRateLimitedHeader) != ""
}
