package interop_test

import (
	"context"
	"fmt"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/policy"
	"github.com/seawall-go/seawall/seawallhttp"
)

func credentials(tokenURL string) *clientcredentials.Config {
	return &clientcredentials.Config{ClientID: "id", ClientSecret: "secret", TokenURL: tokenURL, AuthStyle: oauth2.AuthStyleInHeader}
}

// issuer numbers its tokens, each of which is about to expire.
func issuer(t *testing.T) *clientcredentials.Config {
	var issued atomic.Int64
	return credentials(serve(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"access_token": "token-%d", "expires_in": 1}`, issued.Add(1))
	})))
}

// flakyAPI fails twice, and then answers with the token that it was given.
func flakyAPI(t *testing.T) (url string) {
	var requests atomic.Int64
	return serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if requests.Add(1) < 3 {
			w.WriteHeader(http.StatusBadGateway)
		}
		fmt.Fprint(w, r.Header.Get("Authorization"))
	}))
}

func TestOAuth2BelowTheTransportRunsForEachAttempt(t *testing.T) {
	base := &oauth2.Transport{Source: issuer(t).TokenSource(t.Context())}
	client := &http.Client{Transport: seawallhttp.NewTransport(base, newPipeline(t))}
	assert.Equal(t, "Bearer token-3", textOf(t, client, http.MethodPut, flakyAPI(t), "document"))
}

func TestOAuth2AboveTheTransportRunsOnce(t *testing.T) {
	guarded := &http.Client{Transport: newTransport(t, newPipeline(t))}
	client := issuer(t).Client(context.WithValue(t.Context(), oauth2.HTTPClient, guarded))
	assert.Equal(t, "Bearer token-1", textOf(t, client, http.MethodPut, flakyAPI(t), "document"))
}

func TestIssuersReplyStaysOutOfTheError(t *testing.T) {
	for _, reply := range []string{`hunter2`, `{"error": "invalid_client", "error_description": "hunter2"}`} {
		tokenURL := serve(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "application/json")
			w.WriteHeader(http.StatusUnauthorized)
			fmt.Fprint(w, reply)
		}))
		base := &oauth2.Transport{Source: credentials(tokenURL).TokenSource(t.Context())}
		_, err := send(t, &http.Client{Transport: seawallhttp.NewTransport(base, newPipeline(t))}, http.MethodGet, flakyAPI(t), "")
		require.ErrorAs(t, err, new(*oauth2.RetrieveError))
		assert.NotContains(t, err.Error(), "hunter2")
	}
}

func TestRevokedGrantIsTriedOnceAndCountsForNothing(t *testing.T) {
	for _, want := range []struct {
		status   int
		reply    string
		outcome  policy.Outcome
		attempts int
	}{
		{400, `{"error": "invalid_grant"}`, policy.Ignored, 1},
		{400, `{"error": "unauthorized_client"}`, policy.Ignored, 1},
		{400, `{"error": "unsupported_grant_type"}`, policy.Ignored, 1},
		{403, `{"error": "access_denied"}`, policy.Ignored, 1},
		{400, `no`, policy.Ignored, 1},
		{401, `no`, policy.Ignored, 1},
		{403, `no`, policy.Ignored, 1},
		{502, `no`, policy.Failed, 3},
		{503, `{"error": "temporarily_unavailable"}`, policy.Failed, 3},
	} {
		source := credentials(serve(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "application/json")
			w.WriteHeader(want.status)
			fmt.Fprint(w, want.reply)
		}))).TokenSource(t.Context())
		below, inPrepare := newPipeline(t), newPipeline(t)
		preparing := newTransport(t, inPrepare)
		preparing.Prepare = func(*http.Request) error { _, err := source.Token(); return err }
		for p, transport := range map[*seawall.Pipeline]http.RoundTripper{below: seawallhttp.NewTransport(&oauth2.Transport{Source: source}, below), inPrepare: preparing} {
			_, err := send(t, &http.Client{Transport: transport}, http.MethodGet, flakyAPI(t), "")
			require.ErrorAs(t, err, new(*oauth2.RetrieveError))
			assert.EqualValues(t, want.attempts, p.Snapshot().Attempts[want.outcome], want)
		}
	}
}

func TestExpiredTokenThatCannotBeRefreshedCountsForNothing(t *testing.T) {
	p, expired := newPipeline(t), &oauth2.Token{AccessToken: "old", Expiry: time.Unix(1, 0)}
	base := &oauth2.Transport{Source: new(oauth2.Config).TokenSource(t.Context(), expired)}
	_, err := send(t, &http.Client{Transport: seawallhttp.NewTransport(base, p)}, http.MethodGet, flakyAPI(t), "")
	require.ErrorContains(t, err, "token expired")
	assert.EqualValues(t, 1, p.Snapshot().Attempts[policy.Ignored])
}
