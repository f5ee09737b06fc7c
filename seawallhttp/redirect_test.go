package seawallhttp_test

import (
	"errors"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seawall-go/seawall/policy"
	"github.com/seawall-go/seawall/seawallhttp"
)

// redirecting sends a client through locations, and gives last the final request.
func redirecting(locations []string, last func(*http.Request)) http.RoundTripper {
	return stub(func(req *http.Request) (*http.Response, error) {
		if len(locations) == 0 {
			last(req)
			return &http.Response{StatusCode: http.StatusOK}, nil
		}
		header := http.Header{"Location": {locations[0]}}
		locations = locations[1:]
		return &http.Response{StatusCode: http.StatusTemporaryRedirect, Header: header}, nil
	})
}

func TestTokenFromPrepareDoesNotFollowARedirectToAnotherHost(t *testing.T) {
	for route, follows := range map[string]bool{
		"https://api.test /next":                               true,
		"https://api.test https://API.test:443/next":           true,
		"https://api.test https://eu.api.test":                 true,
		"http://api.test https://api.test":                     true,
		"https://api.test https://other.test":                  false,
		"https://api.test https://notapi.test":                 false,
		"https://api.test https://api.test:8443":               false,
		"https://api.test http://api.test":                     false,
		"https://api.test https://[::1%25.api.test]":           false,
		"https://api.test https://other.test /next":            false,
		"https://api.test https://other.test https://api.test": false,
	} {
		urls := strings.Fields(route)
		var last *http.Request
		transport := seawallhttp.NewTransport(redirecting(urls[1:], func(req *http.Request) { last = req }), patient(t))
		transport.Prepare = func(req *http.Request) error {
			req.Header.Set("X-Api-Key", "secret")
			req.URL.RawQuery = "signature=secret"
			return nil
		}
		fetch(t, transport, post(t, urls[0]))
		assert.Equal(t, follows, last.Header.Get("X-Api-Key") != "", route)
		assert.Equal(t, follows, last.URL.RawQuery != "", route)
	}
}

func TestPrepareCanStillRefuseAnotherHost(t *testing.T) {
	errNotAllowed := errors.New("not allowed")
	transport := seawallhttp.NewTransport(redirecting([]string{"https://other.test"}, func(*http.Request) { t.Error("it was sent") }), patient(t))
	transport.Prepare = func(req *http.Request) error {
		if req.URL.Host != "api.test" {
			return policy.Ignore(errNotAllowed)
		}
		return nil
	}
	_, err := (&http.Client{Transport: transport}).Do(get(t, "https://api.test"))
	require.ErrorIs(t, err, errNotAllowed)
}
