package seawallhttp_test

import (
	"context"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seawall-go/seawall/policy"
	"github.com/seawall-go/seawall/seawallhttp"
)

func TestProxysRefusalOfCredentialsIsTriedOnceAndCountsForNothing(t *testing.T) {
	target := http1TLS.serve(t, answering(200))
	for _, address := range []string{target.url, strings.Replace(target.url, "https", "http", 1)} {
		proxy, p := http1.serve(t, answering(407)), patient(t)
		proxy.base.Proxy = func(*http.Request) (*url.URL, error) { return url.Parse(proxy.url) }
		_, err := seawallhttp.Check(proxy.through(p).RoundTrip(get(t, address)))
		require.ErrorContains(t, err, "Proxy Authentication Required")
		assert.EqualValues(t, 1, proxy.hits.Load())
		assert.Equal(t, 1, attempts(p, policy.Ignored))
	}
}

func TestOnlyAHostNameThatCannotExistIsTheCallersFault(t *testing.T) {
	for name, want := range map[string]policy.Outcome{
		"a..test": policy.Ignored, "-a.test": policy.Ignored, "{host}": policy.Ignored, strings.Repeat("a", 64) + ".test": policy.Ignored,
		"billing.test": policy.Failed, "billing_1.test.": policy.Failed,
	} {
		err := &net.OpError{Op: "dial", Err: &net.DNSError{Err: "no such host", Name: name, IsNotFound: true}}
		assert.Equal(t, want, policy.Judge(t.Context(), seawallhttp.Classify(nil, err)).Outcome, name)
	}
}

func TestSchemeMismatchStillMatches(t *testing.T) {
	s := http1.serve(t, answering(200))
	_, err := (&http.Client{Transport: s.through(patient(t))}).Get(strings.Replace(s.url, "http", "https", 1))
	assert.ErrorIs(t, err, http.ErrSchemeMismatch)
}

func TestTimeoutsOfTheBaseStillMatch(t *testing.T) {
	for name, edit := range map[string]func(*site){
		"header": func(s *site) { s.base.ResponseHeaderTimeout = time.Second },
		"TLS": func(s *site) {
			s.url, s.base.TLSHandshakeTimeout = "https://memory.test", time.Second
			s.base.DialContext = func(context.Context, string, string) (net.Conn, error) {
				deaf, _ := net.Pipe()
				return deaf, nil
			}
		},
		"socket": func(s *site) {
			s.base.DialContext = func(context.Context, string, string) (net.Conn, error) {
				return nil, &net.OpError{Op: "dial", Err: os.ErrDeadlineExceeded}
			}
		},
	} {
		synctest.Test(t, func(t *testing.T) {
			s := inMemory(t, hanging)
			edit(s)
			resp, err := (&http.Client{Transport: s.through(patient(t))}).Get(s.url + "?token=secret")
			assert.True(t, os.IsTimeout(err), "%s: %v", name, err)
			_, err = seawallhttp.Check(resp, err)
			assert.True(t, os.IsTimeout(err), "%s, after Check: %v", name, err)
		})
	}
}

func TestRequestThatHTTP2CannotEncodeCountsForNothing(t *testing.T) {
	for text, edit := range map[string]func(*http.Request){
		"invalid Host header":   func(r *http.Request) { r.Host = "a b" },
		"invalid request :path": func(r *http.Request) { r.URL.Opaque = "no-slash" },
		"larger than specified": func(r *http.Request) { r.ContentLength = 1 },
	} {
		s, p := http2TLS.serve(t, hanging), patient(t)
		req := request(t.Context(), "PUT", s.url, strings.NewReader("abc"))
		edit(req)
		_, err := s.through(p).RoundTrip(req)
		require.ErrorContains(t, err, text)
		assert.Equal(t, 1, attempts(p, policy.Ignored), text)
	}
}

func TestHostWithNoAddressOfTheRightFamilyIsAFailure(t *testing.T) {
	s, p := http1.serve(t, answering(200)), patient(t)
	s.base.DialContext = func(ctx context.Context, _, address string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "tcp6", address)
	}
	_, err := s.through(p).RoundTrip(get(t, s.url))
	require.ErrorAs(t, err, new(*net.AddrError))
	assert.Equal(t, 3, attempts(p, policy.Failed))
}
