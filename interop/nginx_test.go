package interop_test

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/policy"
	"github.com/seawall-go/seawall/retry"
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
		location /drop {
			return 444;
		}
	}
}`

func startNginx(t *testing.T, upstream string) (url string) {
	program, err := exec.LookPath("nginx")
	if err != nil && os.Getenv("SEAWALL_REQUIRE_TOOLS") == "" {
		t.Skip("nginx is not on PATH; install it to run this test")
	}
	require.NoError(t, err)

	free, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	addr, dir := free.Addr().String(), t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, "nginx.conf"), fmt.Appendf(nil, nginxConfig, addr, upstream), 0o600))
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
	return "http://" + addr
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
