package seawallhttp_test

import (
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
	for _, seed := range []string{"", "5", "-5", "2.5", ".", "9223372036.9", "99999999999999999999x", "Sun, 06 Nov 2094 08:49:37 GMT"} {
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
			require.Regexp(t, decimal, reset)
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
