package sdks_test

import (
	"io"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/openai/openai-go/v3"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seawall-go/seawall/examples/sdks"
	"github.com/seawall-go/seawall/policy"
	"github.com/seawall-go/seawall/seawallhttp"
)

var completing = answering(200, `{"choices": [{"message": {"content": "Paris"}}]}`, "Content-Type", "application/json")

var noQuota = answering(429, `{"error": {"message": "pay up", "code": "insufficient_quota"}}`, "Content-Type", "application/json")

func refusing(status int, header ...string) http.HandlerFunc {
	return answering(status, `{"error": {"message": "as the provider put it"}}`, append(header, "Content-Type", "application/json")...)
}

func provider(t *testing.T, handlers ...http.HandlerFunc) (*sdks.Provider, *fake) {
	f := newFake(t, handlers...)
	p, err := sdks.NewProvider(f.base, "model", "http://127.0.0.1:1/v1", "key")
	require.NoError(t, err)
	return p, f
}

func TestModelMayThinkForLong(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, f := provider(t, func(w http.ResponseWriter, r *http.Request) { time.Sleep(90 * time.Second); completing(w, r) })
		answer, err := p.Ask(t.Context(), "The capital of France?")
		require.NoError(t, err)
		assert.Equal(t, "Paris", answer.Choices[0].Message.Content)
		assert.Len(t, f.requests(), 1)
	})
}

func TestPostThatWasThrottledOrMetOverloadIsResentAfterItsWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, f := provider(t, refusing(429, "Retry-After-Ms", "20000"), refusing(529), completing)
		start := time.Now()
		_, err := p.Ask(t.Context(), "The capital of France?")
		require.NoError(t, err)
		assert.GreaterOrEqual(t, time.Since(start), 20*time.Second)
		require.Len(t, f.requests(), 3)
		assert.Contains(t, f.requests()[2], "France")
	})
}

func TestOnlyOneLayerRetriesAndOnlyWhereTheModelDidNotRun(t *testing.T) {
	for name, c := range map[string]struct {
		handler  http.HandlerFunc
		requests int
	}{
		"overloaded": {refusing(529), 3}, "no credit": {refusing(429, "X-Should-Retry", "false"), 1},
		"broken": {refusing(500), 1}, "no answer": {hanging, 1}, "no quota": {noQuota, 1},
	} {
		synctest.Test(t, func(t *testing.T) {
			p, f := provider(t, c.handler)
			_, err := p.Ask(t.Context(), "")
			require.Error(t, err)
			assert.Len(t, f.requests(), c.requests, name)
		})
	}
}

func TestStreamLastsAsLongAsItMoves(t *testing.T) {
	const tokens = 20
	for _, stalls := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			p, f := provider(t, refusing(529), func(w http.ResponseWriter, r *http.Request) {
				w.Header().Set("Content-Type", "text/event-stream")
				for range tokens {
					_, _ = io.WriteString(w, `data: {"choices": [{"delta": {"content": "a"}}]}`+"\n\n")
					w.(http.Flusher).Flush()
					time.Sleep(30 * time.Second)
				}
				if stalls {
					hanging(w, r)
				}
				_, _ = io.WriteString(w, "data: [DONE]\n\n")
			})
			stream, text := p.Client.Chat.Completions.NewStreaming(t.Context(), p.Request("Go on")), ""
			defer stream.Close()
			for stream.Next() {
				text += stream.Current().Choices[0].Delta.Content
			}
			assert.Len(t, text, tokens)
			assert.Len(t, f.requests(), 2)
			if stalls {
				assert.ErrorIs(t, stream.Err(), seawallhttp.ErrStalled)
			} else {
				assert.NoError(t, stream.Err())
			}
		})
	}
}

func TestSecondProviderAnswersWhenTheFirstCannot(t *testing.T) {
	for _, failure := range []http.HandlerFunc{noQuota, refusing(529), refusing(429, "Retry-After", "3600"), refusing(500), hanging} {
		synctest.Test(t, func(t *testing.T) {
			first, _ := provider(t, failure)
			second, _ := provider(t, completing)
			result, err := sdks.AskEither(t.Context(), first, second, "")
			require.NoError(t, err)
			assert.True(t, result.Degraded)
			assert.Equal(t, "Paris", result.Value.Choices[0].Message.Content)
		})
	}
}

func TestBadQuestionGoesToNoSecondProvider(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		first, _ := provider(t, refusing(400))
		second, f := provider(t, completing)
		_, err := sdks.AskEither(t.Context(), first, second, "")
		var refused *openai.Error
		require.ErrorAs(t, err, &refused)
		assert.Equal(t, "as the provider put it", refused.Message)
		assert.Empty(t, f.requests())
	})
}

func TestUsedUpQuotaKeepsItsMessageAndIsNotRetriedFurtherOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, _ := provider(t, noQuota)
		_, err := p.Ask(t.Context(), "")
		var refused *openai.Error
		require.ErrorAs(t, err, &refused)
		assert.Equal(t, "pay up", refused.Message)
		assert.False(t, policy.Judge(t.Context(), err).Retryable())
	})
}

func TestWaitInTheBodyIsKept(t *testing.T) {
	for body, wait := range map[string]time.Duration{
		`{"error": {"message": "Rate limit reached. Please try again in 20.5s. Visit us."}}`: 20500 * time.Millisecond,
		"[{\"error\": {\"details\": [{\n\"retryDelay\": \"37s\"}]}}]":                        37 * time.Second,
	} {
		synctest.Test(t, func(t *testing.T) {
			p, f := provider(t, answering(429, body), completing)
			start := time.Now()
			_, err := p.Ask(t.Context(), "")
			require.NoError(t, err)
			assert.GreaterOrEqual(t, time.Since(start), wait)
			assert.Len(t, f.requests(), 2)
		})
	}
}

func TestStreamThatBeginsWithAnErrorIsAFailure(t *testing.T) {
	streaming := func(events string) http.HandlerFunc {
		return answering(200, events, "Content-Type", "text/event-stream")
	}
	overloaded := streaming(": ping\n\nevent: error\n" + `data: {"type": "error", "error": {"type": "overloaded_error"}}` + "\n\n")
	answer := streaming(`data: {"choices": [{"delta": {"content": "overloaded"}}]}` + "\n\ndata: [DONE]\n\n")
	for name, c := range map[string]struct {
		handlers []http.HandlerFunc
		requests int
		text     string
	}{
		"overloaded once":   {[]http.HandlerFunc{overloaded, answer}, 2, "overloaded"},
		"overloaded always": {[]http.HandlerFunc{overloaded}, 3, ""},
		"another error":     {[]http.HandlerFunc{streaming(`data: {"error": {"type": "server_error"}}` + "\n\n")}, 1, ""},
	} {
		synctest.Test(t, func(t *testing.T) {
			p, f := provider(t, c.handlers...)
			stream, text := p.Client.Chat.Completions.NewStreaming(t.Context(), p.Request("")), ""
			defer stream.Close()
			for stream.Next() {
				text += stream.Current().Choices[0].Delta.Content
			}
			assert.Equal(t, c.text, text, name)
			assert.Equal(t, c.text == "", stream.Err() != nil, name)
			assert.Len(t, f.requests(), c.requests, name)
		})
	}
}
