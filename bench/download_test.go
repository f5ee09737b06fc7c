package bench

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"
)

// A cutWriter ends its response after so many bytes.
type cutWriter struct {
	http.ResponseWriter
	left int
}

func (w *cutWriter) Write(p []byte) (int, error) {
	if w.left -= len(p); w.left < 0 {
		_, _ = w.ResponseWriter.Write(p[:len(p)+w.left])
		return 0, io.ErrShortWrite
	}
	return w.ResponseWriter.Write(p)
}

// A file with an ETag comes over loopback. When it is cut after each MiB, "none" is
// a plain client in a loop that asks for the rest and checks only the status.
func BenchmarkDownload(b *testing.B) {
	for _, load := range []struct {
		name        string
		size, piece int
	}{{"1KiB", 1 << 10, 1 << 10}, {"8MiB", 8 << 20, 8 << 20}, {"8MiB-cut", 8 << 20, 1 << 20}} {
		content := make([]byte, load.size)
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("ETag", `"1"`)
			http.ServeContent(&cutWriter{w, load.piece}, r, "file.bin", time.Time{}, bytes.NewReader(content))
		}))
		for _, c := range []transportContender{bareTransport, seawallTransport} {
			b.Run(load.name+"/impl="+c.name, func(b *testing.B) {
				client := &http.Client{Transport: c.wrap(server.Client().Transport)}
				b.ReportAllocs()
				for b.Loop() {
					var got int64
					for got < int64(load.size) {
						n, err := fetchFrom(b, client, server.URL, got)
						if got += n; n == 0 || err != nil && c.name != bareTransport.name {
							b.Fatalf("got %d bytes and the error %v", got, err)
						}
					}
				}
			})
		}
		server.Close()
	}
}

func fetchFrom(b *testing.B, client *http.Client, url string, offset int64) (int64, error) {
	req, want := built(http.NewRequestWithContext(b.Context(), http.MethodGet, url, nil)), http.StatusOK
	if offset > 0 {
		req.Header, want = http.Header{"Range": {fmt.Sprintf("bytes=%d-", offset)}, "If-Range": {`"1"`}}, http.StatusPartialContent
	}
	resp, err := client.Do(req)
	if err != nil {
		return 0, err
	}
	defer resp.Body.Close()
	if resp.StatusCode != want {
		return 0, fmt.Errorf("got the status %d", resp.StatusCode)
	}
	return io.Copy(io.Discard, resp.Body)
}
