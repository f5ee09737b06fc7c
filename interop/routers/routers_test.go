package routers

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gin-gonic/gin"
	"github.com/go-chi/chi/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/internal/fake"
	"github.com/seawall-go/seawall/seawallhttp"
)

func withChi(inbound *seawall.Pipeline, users, files http.HandlerFunc) http.Handler {
	router := chi.NewRouter()
	router.Use(seawallhttp.Middleware(inbound, seawallhttp.RouteBy(func(r *http.Request) string {
		return router.Find(chi.NewRouteContext(), r.Method, r.URL.Path)
	})))
	router.Get("/users/{name}", users)
	router.Route("/files", func(sub chi.Router) { sub.Get("/{name}", files) })
	return router
}

// Gin does not say which route a path has until it serves it, so its first part stands in.
func withGin(inbound *seawall.Pipeline, users, files http.HandlerFunc) http.Handler {
	gin.SetMode(gin.ReleaseMode)
	engine := gin.New()
	engine.GET("/users/:name", gin.WrapF(users))
	engine.GET("/files/:name", gin.WrapF(files))
	guard := seawallhttp.Middleware(inbound, seawallhttp.RouteBy(func(r *http.Request) string {
		first, _, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, "/"), "/")
		return first
	}))
	return guard(engine)
}

// call sends requests for ever new names, whose callers hang up after a second, and returns how many were answered.
func call(h http.Handler, prefix string, rate int, d time.Duration) int {
	var answers atomic.Int64
	var callers sync.WaitGroup
	for n := range rate * int(d.Seconds()) {
		callers.Go(func() {
			ctx, hangUp := context.WithCancel(context.Background())
			defer hangUp()
			w, waiting := httptest.NewRecorder(), time.AfterFunc(time.Second, hangUp)
			h.ServeHTTP(w, httptest.NewRequestWithContext(ctx, http.MethodGet, fmt.Sprintf("%s%c%c%c", prefix, 'a'+n%26, 'a'+n/26%26, 'a'+n/676%26), nil))
			if waiting.Stop() && w.Body.String() == "ok" {
				answers.Add(1)
			}
		})
		time.Sleep(time.Second/time.Duration(rate) + 1)
	}
	callers.Wait()
	return int(answers.Load())
}

func TestAnOverloadedRouteIsLimitedAlone(t *testing.T) {
	for name, router := range map[string]func(*seawall.Pipeline, http.HandlerFunc, http.HandlerFunc) http.Handler{"chi": withChi, "gin": withGin} {
		synctest.Test(t, func(t *testing.T) {
			inbound, err := seawall.New("inbound", seawall.Defaults())
			require.NoError(t, err)
			pool := fake.NewPool(10, 100*time.Millisecond)
			ok := func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "ok") }
			h := router(inbound, func(w http.ResponseWriter, r *http.Request) {
				if pool.Call(r.Context()) == nil {
					ok(w, r)
				}
			}, ok)
			var files sync.WaitGroup
			files.Go(func() { assert.Equal(t, 199*40, call(h, "/files/", 199, 40*time.Second), name) })
			call(h, "/users/", 50, 10*time.Second)
			assert.Greater(t, call(h, "/users/", 200, 30*time.Second), 80*30, name)
			files.Wait()
		})
	}
}
