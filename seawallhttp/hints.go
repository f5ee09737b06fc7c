package seawallhttp

import (
	"cmp"
	"math"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"time"
)

// This file reads what a response says about when to retry, and whether to.

// In order of precision.
var waitHeaders = [...]struct{ key, unit string }{
	{"Retry-After-Ms", "ms"},
	{"X-Ms-Retry-After-Ms", "ms"},
	{"X-Amz-Retry-After", "ms"},
	{"Retry-After", "s"},
}

var quotaHeaders = [...]struct{ remaining, reset string }{
	{"X-Ratelimit-Remaining", "X-Ratelimit-Reset"},
	{"X-Rate-Limit-Remaining", "X-Rate-Limit-Reset"},
	{"Ratelimit-Remaining", "Ratelimit-Reset"},
	{"X-Ratelimit-Remaining-Requests", "X-Ratelimit-Reset-Requests"},
	{"X-Ratelimit-Remaining-Tokens", "X-Ratelimit-Reset-Tokens"},
}

// In the RateLimit header, a quota's name may hold anything.
var quotedName = regexp.MustCompile(`"(?:[^"\\]|\\.)*"`)

// A quota's reset is a wait or a Unix time, under the same name. No wait is 30 years long.
const earliestUnixTime = 1e9 * time.Second

// retryAdvice returns "true" or "false" if the server says whether to retry.
func retryAdvice(h http.Header) string {
	return cmp.Or(first(h, "X-Should-Retry"), first(h, "Stripe-Should-Retry"))
}

// waitAskedBy returns the wait that a failed response asks for, or zero for none.
func waitAskedBy(resp *http.Response) time.Duration {
	h := resp.Header
	for _, header := range waitHeaders {
		if wait, ok := parseDecimal(first(h, header.key), header.unit); ok {
			return wait
		}
	}
	if date, ok := dateIn(h, "Retry-After"); ok {
		return max(date.Sub(serverTime(h)), 0)
	}
	if resp.StatusCode == http.StatusTooManyRequests || resp.StatusCode == http.StatusForbidden {
		return untilQuotasReset(resp)
	}
	return 0
}

// untilQuotasReset returns the longest wait for a quota that is used up. APIs
// describe theirs in every response, so the others do not count.
func untilQuotasReset(resp *http.Response) (wait time.Duration) {
	consider := func(remaining, reset string) {
		if remaining == "0" || remaining == "" && resp.StatusCode == http.StatusTooManyRequests {
			wait = max(wait, parseReset(reset, resp.Header))
		}
	}
	for _, quota := range quotaHeaders {
		consider(first(resp.Header, quota.remaining), first(resp.Header, quota.reset))
	}
	// As in: "burst";r=0;t=5, "daily";r=70;t=3600
	quotas := quotedName.ReplaceAllLiteralString(strings.Join(resp.Header["Ratelimit"], ","), "")
	for quota := range strings.SplitSeq(quotas, ",") {
		parameters, _ := url.ParseQuery(strings.NewReplacer(";", "&", " ", "").Replace(quota)) // It skips bad ones.
		consider(parameters.Get("r"), parameters.Get("t"))
	}
	return wait
}

// parseReset reads seconds, a Unix time, or a duration such as "6m0s".
func parseReset(text string, h http.Header) time.Duration {
	reset, ok := parseDecimal(text, "s")
	if !ok {
		wait, _ := time.ParseDuration(text) // Zero if malformed.
		return wait
	}
	if reset < earliestUnixTime {
		return reset
	}
	if at, _ := parseDecimal(text, "ms"); at >= earliestUnixTime {
		reset = at
	}
	// A reset that is due this very second is still a request to wait.
	return max(time.Unix(0, 0).Add(reset).Sub(serverTime(h)), time.Second)
}

// serverTime is the time on the server's clock, which may differ from ours.
func serverTime(h http.Header) time.Time {
	if now, ok := dateIn(h, "Date"); ok {
		return now
	}
	return time.Now()
}

var decimal = regexp.MustCompile(`^(\d+\.?\d*|\.\d+)$`)

// parseDecimal reads digits with at most one point. A number too large is the longest Duration.
func parseDecimal(text, unit string) (time.Duration, bool) {
	if !decimal.MatchString(text) {
		return 0, false
	}
	if d, err := time.ParseDuration(text + unit); err == nil {
		return d, true
	}
	return math.MaxInt64, true
}

func dateIn(h http.Header, key string) (time.Time, bool) {
	if len(h[key]) == 0 { // An error would cost allocations.
		return time.Time{}, false
	}
	date, err := http.ParseTime(h[key][0])
	return date, err == nil
}
