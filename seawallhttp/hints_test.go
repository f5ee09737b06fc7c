package seawallhttp_test

import (
	"fmt"
	"math"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seawall-go/seawall/policy"
	"github.com/seawall-go/seawall/seawallhttp"
)

func TestHintsOfWidelyUsedAPIsAreHonoured(t *testing.T) {
	const never, atOnce = -1, 0
	const serverNow = "Tue, 14 Nov 2023 22:13:20 GMT" // 1700000000
	for name, c := range map[string]struct {
		status int
		header string
		wait   time.Duration
	}{
		"a fraction":             {429, "Retry-After 2.5", 2500 * time.Millisecond},
		"milliseconds first":     {429, "Retry-After 3 Retry-After-Ms 2100", 2100 * time.Millisecond},
		"bad milliseconds":       {429, "Retry-After 3 Retry-After-Ms soon", 3 * time.Second},
		"Azure":                  {503, "X-Ms-Retry-After-Ms 700", 700 * time.Millisecond},
		"AWS":                    {503, "X-Amz-Retry-After 1500", 1500 * time.Millisecond},
		"403 with a wait":        {403, "Retry-After 4", 4 * time.Second},
		"403 with no quota left": {403, "X-RateLimit-Remaining 0 X-RateLimit-Reset 1700000009", 9 * time.Second},
		"403 with quota left":    {403, "X-RateLimit-Remaining 12 X-RateLimit-Reset 1700000009", never},
		"429 with quota left":    {429, "X-RateLimit-Remaining 12 X-RateLimit-Reset 1700003600", atOnce},
		"500 with no quota left": {500, "X-RateLimit-Remaining 0 X-RateLimit-Reset 1700003600", atOnce},
		"a reset that is due":    {403, "X-RateLimit-Remaining 0 X-RateLimit-Reset 1700000000", time.Second},
		"a reset an hour away":   {429, "X-RateLimit-Remaining 0 X-RateLimit-Reset 1700003600", never},
		"a reset in Unix ms":     {429, "X-Rate-Limit-Remaining 0 X-Rate-Limit-Reset 1700000002500", 2500 * time.Millisecond},
		"a reset as a wait":      {429, "RateLimit-Remaining 0 RateLimit-Reset 6", 6 * time.Second},
		"RateLimit":              {429, `RateLimit "default";r=0;t=50`, 50 * time.Second},
		"RateLimit, several":     {429, `RateLimit "a";r=0;t=5,"b";t=20;r=0;pk=:YQ==:,"day";r=7;t=3600`, 20 * time.Second},
		"RateLimit, quota left":  {403, `RateLimit "default";r=3;t=50`, never},
		"RateLimit, an odd name": {429, `RateLimit "a;r=0;t=40,\"";r=0;t=2`, 2 * time.Second},
		"Retry-After first":      {429, `RateLimit "default";r=0;t=50 Retry-After 3`, 3 * time.Second},
		"a duration alone":       {429, "x-ratelimit-reset-requests 50s", 50 * time.Second},
		"403 with only a reset":  {403, "x-ratelimit-reset-requests 50s", never},
		"tokens used up":         {429, "x-ratelimit-remaining-requests 9 x-ratelimit-reset-requests 6m0s x-ratelimit-remaining-tokens 0 x-ratelimit-reset-tokens 7.66s", 7660 * time.Millisecond},
		"a negative duration":    {429, "x-ratelimit-reset-tokens -5s", atOnce},
		"404 with a wait":        {404, "Retry-After 4", never},
		"told not to":            {500, "X-Should-Retry false", never},
		"told not to by Stripe":  {429, "Stripe-Should-Retry false Retry-After 1", never},
		"told to":                {409, "Stripe-Should-Retry true", atOnce},
		"told to, later":         {400, "X-Should-Retry true Retry-After 2", 2 * time.Second},
	} {
		synctest.Test(t, func(t *testing.T) {
			s := inMemory(t, inTurn(answering(c.status, append(strings.Fields(c.header), "Date", serverNow)...), answering(200)))
			start := time.Now()
			assert.Equal(t, c.wait == never, statusOf(t, s.through(patient(t)), get(t, s.url)) == c.status, name)
			assert.GreaterOrEqual(t, time.Since(start), c.wait, name)
			assert.Less(t, time.Since(start), c.wait*5/4+10*time.Millisecond, name)
		})
	}
}

func TestNoHintMakesAPostRepeat(t *testing.T) {
	for _, status := range []int{409, 429, 503} {
		synctest.Test(t, func(t *testing.T) {
			s := inMemory(t, answering(status, "X-Should-Retry", "true", "Retry-After", "1"))
			fetch(t, s.through(patient(t)), post(t, s.url))
			assert.EqualValues(t, 1, s.hits.Load())
		})
	}
}

func TestClassifyResendsAPostWithUnsentIfItsBodyCanBeReadAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := inMemory(t, inTurn(answering(429), echoing, answering(429)))
		transport := s.through(patient(t))
		transport.Classify = func(resp *http.Response, err error) error {
			if err == nil && resp.StatusCode == http.StatusTooManyRequests {
				return policy.Unsent(seawallhttp.Classify(resp, nil)) // This API does no work before a 429.
			}
			return seawallhttp.Classify(resp, err)
		}
		_, echo := fetch(t, transport, post(t, s.url))
		assert.Equal(t, "payment", echo)
		assert.Equal(t, 429, statusOf(t, transport, request(t.Context(), "POST", s.url, oneShotOf("payment"))))
		assert.EqualValues(t, 3, s.hits.Load())
	})
}

var decimal = regexp.MustCompile(`^([0-9]+\.?[0-9]*|\.[0-9]+)$`)

func FuzzWaitHeaders(f *testing.F) {
	for _, seed := range []string{"", "5", "-5", "2.5", ".", "9223372036.9", "99999999999999999999x", "6m0s", "-1h", "Sun, 06 Nov 2094 08:49:37 GMT"} {
		f.Add(seed, seed, "Mon, 01 Jan 0001 00:00:00 GMT")
	}
	f.Fuzz(func(t *testing.T, value, reset, date string) {
		waitFor := func(header ...string) time.Duration {
			w := httptest.NewRecorder()
			answering(429, append(header, "Date", date)...)(w, nil)
			result := policy.Judge(t.Context(), seawallhttp.Classify(w.Result(), nil))
			require.True(t, result.Retryable())
			return result.RetryAfter
		}
		if waitFor("X-RateLimit-Remaining", "0", "X-RateLimit-Reset", reset) != 0 {
			length, _ := time.ParseDuration(reset)
			require.True(t, length > 0 || decimal.MatchString(reset))
		}
		wait := waitFor("Retry-After", value)
		if _, err := http.ParseTime(value); decimal.MatchString(value) {
			seconds, _ := strconv.ParseFloat(value, 64)
			require.InDelta(t, min(seconds, time.Duration(math.MaxInt64).Seconds()), wait.Seconds(), 1)
		} else if err != nil {
			require.Zero(t, wait)
		}
	})
}

func FuzzRateLimitHeader(f *testing.F) {
	for _, seed := range []string{"", "default", `a";r=0;t=9`, `\`, ",;=", `"b";r=0;t=99999999999999999999`, "é\xff"} {
		f.Add(seed, uint16(0), uint16(50))
		f.Add(seed, uint16(3), uint16(50))
	}
	f.Fuzz(func(t *testing.T, text string, remaining, reset uint16) {
		waitFor := func(lines ...string) time.Duration {
			resp := &http.Response{StatusCode: http.StatusTooManyRequests, Header: http.Header{"Ratelimit": lines}}
			return policy.Judge(t.Context(), seawallhttp.Classify(resp, nil)).RetryAfter
		}
		require.GreaterOrEqual(t, waitFor(text), time.Duration(0))

		var want time.Duration
		if remaining == 0 {
			want = time.Duration(reset) * time.Second
		}
		quota, ample := fmt.Sprintf("%+q; r=%d; t=%d", text, remaining, reset), `"day";r=1;t=86400`
		require.Equal(t, want, waitFor(quota+", "+ample), "the name changes nothing")
		require.Equal(t, want, waitFor(ample, quota), "nor does the order, or a second line")
	})
}
