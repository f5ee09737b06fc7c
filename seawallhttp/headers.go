package seawallhttp

import (
	"cmp"
	"net/http"
	"slices"
	"time"

	"github.com/seawall-go/seawall/internal/top/rpc"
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

const envoyTimeoutHeader = "X-Envoy-Expected-Rq-Timeout-Ms"

// first is Header.Get for a key that is already canonical.
func first(h http.Header, key string) string {
	if values := h[key]; len(values) > 0 {
		return values[0]
	}
	return ""
}

// timeoutIn returns the shortest timeout that a request carries, or zero for none.
func timeoutIn(h http.Header) time.Duration {
	values := []string{cmp.Or(first(h, TimeoutHeader), first(h, "Connect-Timeout-Ms")), first(h, envoyTimeoutHeader)}
	return rpc.ShortestTimeout(slices.DeleteFunc(values, func(text string) bool { return text == "" || len(text) > 10 }))
}

// mayBeShed reports whether the shed mark means anything beside this status.
func mayBeShed(status int) bool {
	return status >= http.StatusInternalServerError || status == http.StatusTooManyRequests
}

func isShed(h http.Header) bool {
	return first(h, ShedHeader) == "1" || first(h, "X-Envoy-Overloaded") != "" || first(h, "X-Envoy-Ratelimited") != ""
}
