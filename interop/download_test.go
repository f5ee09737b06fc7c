package interop_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seawall-go/seawall/seawallhttp"
)

// A shortConn ends after so many bytes.
type shortConn struct {
	net.Conn
	in io.Reader
}

func (c *shortConn) Read(p []byte) (int, error) { return c.in.Read(p) }

// cutAtRandom has each connection of base carry from 16 KiB to 1 MiB, and counts them.
func cutAtRandom(base *http.Transport) *atomic.Int64 {
	var mu sync.Mutex
	random, dials := rand.New(rand.NewPCG(1, 0)), new(atomic.Int64)
	base.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, address)
		if err != nil {
			return nil, err
		}
		dials.Add(1)
		mu.Lock()
		defer mu.Unlock()
		return &shortConn{conn, io.LimitReader(conn, 16<<10+random.Int64N(1008<<10))}, nil
	}
	return dials
}

// publish replaces a file of 8 MiB. nginx makes its ETag from the size and the time.
func publish(t *testing.T, path string, version byte) []byte {
	content, modified := make([]byte, 8<<20), time.Unix(1e9+int64(version), 0)
	_, _ = rand.NewChaCha8([32]byte{version}).Read(content)
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
	require.NoError(t, os.WriteFile(path+".new", content, 0o600))
	require.NoError(t, os.Chtimes(path+".new", modified, modified))
	require.NoError(t, os.Rename(path+".new", path))
	return content
}

func TestDownloadsFromNginxThatAreCutAtRandom(t *testing.T) {
	for _, route := range []string{"HTTP1", "HTTP2"} {
		t.Run(route, func(t *testing.T) {
			t.Parallel()
			const noUpstream = "http://127.0.0.1:1"
			root := t.TempDir()
			directives := []string{fmt.Sprintf("root %q", root), "gzip on"}
			url, base := "", new(http.Transport)
			if route == "HTTP1" {
				url = startNginx(t, noUpstream, directives...)
			} else {
				url, base = startSecureNginx(t, noUpstream, directives...)
			}
			dials := cutAtRandom(base)
			open := func(name string) io.Reader {
				resp, err := send(t, &http.Client{Transport: seawallhttp.NewTransport(base, quickDefaults(t))}, http.MethodGet, url+"/files/"+name, "")
				require.NoError(t, err)
				t.Cleanup(func() { resp.Body.Close() })
				return resp.Body
			}

			content := publish(t, filepath.Join(root, "files", "a.bin"), 1)
			for range 5 {
				got, err := io.ReadAll(open("a.bin"))
				require.NoError(t, err)
				require.True(t, bytes.Equal(content, got), "it arrives byte for byte")
			}
			assert.Greater(t, dials.Load(), int64(5*8))

			body := open("a.bin")
			publish(t, filepath.Join(root, "files", "a.bin"), 2)
			got, err := io.ReadAll(body)
			require.ErrorContains(t, err, "the resource has changed")
			assert.True(t, bytes.HasPrefix(content, got), "nothing of the new version arrives")

			content = publish(t, filepath.Join(root, "files", "compressed.html"), 3)
			got, err = io.ReadAll(open("compressed.html"))
			require.ErrorIs(t, err, io.ErrUnexpectedEOF)
			assert.NotContains(t, err.Error(), "resumed")
			assert.True(t, bytes.HasPrefix(content, got))
		})
	}
}
