package interop_test

import (
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/policy"
	"github.com/seawall-go/seawall/retry"
	"github.com/seawall-go/seawall/seawallhttp"
)

// Nothing here mentions seawall's headers: nginx passes them on by itself.
const nginxConfig = `
daemon off;
master_process off;
pid nginx.pid;
events {}
http {
	access_log off;
	client_body_temp_path body;
	proxy_temp_path proxy;
	fastcgi_temp_path fastcgi;
	uwsgi_temp_path uwsgi;
	scgi_temp_path scgi;
	server {
		listen %s;
		location / {
			proxy_pass %s;
			proxy_http_version 1.1;
			proxy_buffering off;
			proxy_set_header Upgrade $http_upgrade;
			proxy_set_header Connection $http_connection;
		}
		location /busy {
			add_header Retry-After 86400 always;
			return 503;
		}
		location /files/ {
		}
		location /accept {
			return 204;
		}
		location /drop {
			return 444;
		}
	}
}`

func startNginx(t *testing.T, upstream string, directives ...string) (url string) {
	return "http://" + runNginx(t, upstream, "", directives...)
}

// startSecureNginx speaks HTTP/2, and returns a base that trusts it.
func startSecureNginx(t *testing.T, upstream string, directives ...string) (url string, base *http.Transport) {
	lender := httptest.NewUnstartedServer(nil)
	lender.EnableHTTP2 = true
	lender.StartTLS()
	defer lender.Close()
	certificate := lender.TLS.Certificates[0]
	key, err := x509.MarshalPKCS8PrivateKey(certificate.PrivateKey)
	require.NoError(t, err)
	file := filepath.Join(t.TempDir(), "nginx.pem")
	require.NoError(t, os.WriteFile(file, append(
		pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate.Certificate[0]}),
		pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})...), 0o600))

	base = lender.Client().Transport.(*http.Transport).Clone()
	t.Cleanup(base.CloseIdleConnections)
	return "https://" + runNginx(t, upstream, fmt.Sprintf(" ssl http2; ssl_certificate %q; ssl_certificate_key %[1]q", file), directives...), base
}

// runNginx adds listening to its listen directive, and directives to its server.
func runNginx(t *testing.T, upstream, listening string, directives ...string) (addr string) {
	program, err := exec.LookPath("nginx")
	if err != nil && os.Getenv("SEAWALL_REQUIRE_TOOLS") == "" {
		t.Skip("nginx is not on PATH; install it to run this test")
	}
	require.NoError(t, err)

	for _, directive := range directives {
		listening += "; " + directive
	}
	free, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	addr, dir := free.Addr().String(), t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, "nginx.conf"), fmt.Appendf(nil, nginxConfig, addr+listening, upstream), 0o600))
	require.NoError(t, free.Close())

	nginx := exec.Command(program, "-p", dir, "-c", "nginx.conf", "-e", "stderr")
	nginx.Stderr = t.Output()
	require.NoError(t, nginx.Start())
	t.Cleanup(func() {
		require.NoError(t, nginx.Process.Kill())
		_ = nginx.Wait() // It reports the kill.
	})
	require.Eventually(t, func() bool { // It writes this file once it is listening.
		_, err := os.Stat(filepath.Join(dir, "nginx.pid"))
		return err == nil
	}, 30*time.Second, 10*time.Millisecond)
	return addr
}

func TestTransportInFrontOfNginxAndMiddlewareBehind(t *testing.T) {
	t.Parallel()
	b := newBackend(t)
	b.exercise(t, startNginx(t, b.url))
}

func TestMiddlewaresRefusalCrossesNginx(t *testing.T) {
	b, p := newBackend(t), newPipeline(t)
	b.inbound.Disable("incident")
	_, err := send(t, &http.Client{Transport: newTransport(t, p)}, http.MethodGet, startNginx(t, b.url)+"/flaky", "")
	require.ErrorContains(t, err, "attempt 1: HTTP 503")
	assert.True(t, policy.IsShed(err))
}

func TestNginxsOwnFailures(t *testing.T) {
	url := startNginx(t, serve(t, http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })))
	for _, c := range []struct {
		method, path string
		attempts     int
		reason       error
	}{
		{http.MethodGet, "/", 3, retry.ErrMaxAttempts},
		{http.MethodPost, "/", 1, nil},
		{http.MethodGet, "/busy", 1, retry.ErrNoTime},
		{http.MethodGet, "/drop", 3, retry.ErrMaxAttempts},
		{http.MethodPost, "/drop", 1, nil},
	} {
		_, err := send(t, &http.Client{Transport: newTransport(t, newPipeline(t))}, c.method, url+c.path, "")
		var failed *seawall.Error
		require.ErrorAs(t, err, &failed)
		assert.Equal(t, c.attempts, failed.Attempts, c)
		assert.Equal(t, c.reason, failed.Reason, c)
	}
}

// nginx retires an HTTP/2 connection after 1,000 requests, and turns away those on their way.
func TestEmptyPostsSurviveNginxRetiringItsConnections(t *testing.T) {
	const callers, each = 20, 250
	url, base := startSecureNginx(t, "http://127.0.0.1:1")
	p, err := seawall.New("nginx", seawall.Defaults())
	require.NoError(t, err)
	client := &http.Client{Transport: seawallhttp.NewTransport(base, p), Timeout: time.Minute}
	var accepted atomic.Int64
	var all sync.WaitGroup
	for range callers {
		all.Go(func() {
			for range each {
				if resp, err := client.Post(url+"/accept", "", nil); assert.NoError(t, err) && resp.ProtoMajor == 2 && resp.StatusCode == http.StatusNoContent {
					accepted.Add(1)
				}
			}
		})
	}
	all.Wait()
	assert.EqualValues(t, callers*each, accepted.Load())
}
