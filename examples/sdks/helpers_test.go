package sdks_test

import (
	"io"
	"net/http"
	"sync"
	"testing"

	"github.com/seawall-go/seawall/internal/fake/pipenet"
)

// A fake is an API in memory, which its base reaches under any URL.
type fake struct {
	base *http.Transport

	mu     sync.Mutex
	bodies []string
}

// newFake lets each handler answer one request, and the last answer the rest.
func newFake(t *testing.T, handlers ...http.HandlerFunc) *fake {
	f := new(fake)
	var stop func()
	f.base, stop = pipenet.Serve(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		f.mu.Lock()
		f.bodies = append(f.bodies, string(body))
		turn := min(len(f.bodies), len(handlers)) - 1
		f.mu.Unlock()
		handlers[turn](w, r)
	}))
	t.Cleanup(stop)
	return f
}

func (f *fake) requests() []string {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.bodies
}

func answering(status int, body string, header ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		for i := 0; i < len(header); i += 2 {
			w.Header().Set(header[i], header[i+1])
		}
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}
}

func hanging(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }
