package seawallhttp_test

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/replica"
	"github.com/seawall-go/seawall/seawallhttp"
)

// secureMember starts a server whose certificate is valid for example.com and 127.0.0.1.
func secureMember(t *testing.T) (address string, trust *tls.Config) {
	var server *httptest.Server
	server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/old" {
			http.Redirect(w, r, server.URL+"/new", http.StatusFound)
		} else {
			fmt.Fprintln(w, server.Listener.Addr(), r.Host, r.TLS.ServerName, r.Proto)
		}
	}))
	server.EnableHTTP2 = true
	server.TLS = &tls.Config{NextProtos: []string{"h2", "http/1.1"}}
	server.StartTLS()
	t.Cleanup(server.Close)
	trust = &tls.Config{RootCAs: x509.NewCertPool()}
	trust.RootCAs.AddCert(server.Certificate())
	return server.Listener.Addr().String(), trust
}

func byAddress(t *testing.T, base *http.Transport, members ...string) *seawallhttp.Transport {
	set, err := replica.NewSet(members, replica.Config{})
	require.NoError(t, err)
	transport := seawallhttp.NewTransport(seawallhttp.ByAddress(base), pipelineOf(t, seawall.Config{}))
	transport.Replicas = map[string]*replica.Set[string]{"example.com": set, "other.test": set}
	t.Cleanup(transport.CloseIdleConnections)
	return transport
}

func TestAMemberThatIsAnAddressKeepsTheServicesName(t *testing.T) {
	for proto, http2 := range map[string]bool{"HTTP/1.1": false, "HTTP/2.0": true} {
		a, trust := secureMember(t)
		b, _ := secureMember(t)
		transport := byAddress(t, &http.Transport{TLSClientConfig: trust, ForceAttemptHTTP2: http2}, a, b)
		var bodies []string
		for range 2 {
			_, body := fetch(t, transport, get(t, "https://example.com/"))
			bodies = append(bodies, body)
		}
		tail := " example.com example.com " + proto + "\n"
		assert.ElementsMatch(t, []string{a + tail, b + tail}, bodies)
		_, body := fetch(t, transport, get(t, "https://example.com/old"))
		assert.Contains(t, body, tail)

		// Neither the open connections nor the address in the certificate serve another name.
		_, err := transport.RoundTrip(get(t, "https://other.test/")) //nolint:bodyclose // It fails.
		require.ErrorContains(t, err, "not other.test")
		assert.Empty(t, trust.ServerName)
	}
}

func TestTheServicesNameChoosesTheProxy(t *testing.T) {
	member, trust := secureMember(t)
	proxy := httptest.NewServer(http.HandlerFunc(sayingWhere))
	defer proxy.Close()
	transport := byAddress(t, &http.Transport{TLSClientConfig: trust, Proxy: func(req *http.Request) (*url.URL, error) {
		if req.URL.Host == "example.com" {
			return nil, nil
		}
		return url.Parse(proxy.URL)
	}}, member)
	_, body := fetch(t, transport, get(t, "https://example.com/"))
	assert.Contains(t, body, member)
	_, body = fetch(t, transport, get(t, "http://other.test/x"))
	assert.Equal(t, "other.testhttp://other.test/x", body)
}

func TestAnAddressWithAPlainBaseNamesTheFix(t *testing.T) {
	member, _ := secureMember(t)
	transport := withReplicas(t, seawallhttp.NewTransport(nil, pipelineOf(t, seawall.Config{})), member)
	_, err := transport.RoundTrip(get(t, "https://search/")) //nolint:bodyclose // It fails.
	require.ErrorContains(t, err, "NewTransport(seawallhttp.ByAddress(base), p)")
}
