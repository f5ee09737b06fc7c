package seawallhttp

import (
	"cmp"
	"math"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// This file reads what a response says about when to retry, and whether to.

// In order of precision.
var waitHeaders = [...]struct {
	key  string
	unit time.Duration
}{
	{"Retry-After-Ms", time.Millisecond},
	{"X-Ms-Retry-After-Ms", time.Millisecond},
	{"X-Amz-Retry-After", time.Millisecond},
	{"Retry-After", time.Second},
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

const (
	longestDate = len("Wednesday, 09-Nov-94 08:49:37 GMT")
	// A quota's reset is a wait or a Unix time, under the same name. No wait is 30 years long.
	earliestUnixTime = 1e9
)

// retryAdvice returns "true" or "false" if the server says whether to retry.
func retryAdvice(h http.Header) string {
	return cmp.Or(first(h, "X-Should-Retry"), first(h, "Stripe-Should-Retry"))
}

// waitAskedBy returns the wait that a failed response asks for, or zero for none.
func waitAskedBy(resp *http.Response) time.Duration {
	h := resp.Header
	for _, header := range waitHeaders {
		if n, ok := parseDecimal(first(h, header.key)); ok {
			return durationOf(n, header.unit)
		}
	}
	if date, ok := parseDate(first(h, "Retry-After")); ok {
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
		consider(parameter(quota, "r="), parameter(quota, "t="))
	}
	return wait
}

func parameter(item, prefix string) string {
	for part := range strings.SplitSeq(item, ";") {
		if value, ok := strings.CutPrefix(strings.TrimSpace(part), prefix); ok {
			return value
		}
	}
	return ""
}

// parseReset reads seconds, a Unix time, or a duration such as "6m0s".
func parseReset(text string, h http.Header) time.Duration {
	reset, ok := parseDecimal(text)
	if !ok {
		wait, _ := time.ParseDuration(text) // Zero if malformed.
		return wait
	}
	if reset < earliestUnixTime {
		return durationOf(reset, time.Second)
	}
	unit := time.Second
	if reset >= 1000*earliestUnixTime {
		unit = time.Millisecond
	}
	// A reset that is due this very second is still a request to wait.
	return max(time.Unix(0, 0).Add(durationOf(reset, unit)).Sub(serverTime(h)), time.Second)
}

// serverTime is the time on the server's clock, which may differ from ours.
func serverTime(h http.Header) time.Time {
	if now, ok := parseDate(first(h, "Date")); ok {
		return now
	}
	return time.Now()
}

// parseDecimal reads digits with at most one point. A number too large is infinite.
func parseDecimal(text string) (float64, bool) {
	if text == "" || strings.TrimLeft(text, "0123456789.") != "" {
		return 0, false
	}
	n, err := strconv.ParseFloat(text, 64)
	return n, err == nil || math.IsInf(n, 1)
}

func durationOf(n float64, unit time.Duration) time.Duration {
	if n >= float64(math.MaxInt64/unit) {
		return math.MaxInt64
	}
	whole, part := math.Modf(n)
	return time.Duration(whole)*unit + time.Duration(math.Round(part*float64(unit)))
}

func parseDate(text string) (time.Time, bool) {
	if text == "" || len(text) > longestDate {
		return time.Time{}, false
	}
	date, err := http.ParseTime(text)
	return date, err == nil
}
