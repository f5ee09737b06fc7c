package main

import (
	"context"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"sync"
	"time"
)

// A fault holds for a part of every minute.
type fault struct {
	dependency string
	from, to   int // Seconds into the minute.
	errorRate  float64
	hangRate   float64
}

var everyMinute = []fault{
	{dependency: "billing", from: 15, to: 40, errorRate: 1},
	{dependency: "inventory", from: 25, to: 45, errorRate: 0.25},
	{dependency: "catalog", from: 48, to: 56, hangRate: 0.1},
}

func (f fault) String() string {
	what := fmt.Sprintf("fails %.0f%%", 100*f.errorRate)
	if f.hangRate > 0 {
		what = fmt.Sprintf("hangs on %.0f%%", 100*f.hangRate)
	}
	return fmt.Sprintf("From second %d to %d of every minute, %s %s of requests.", f.from, f.to, f.dependency, what)
}

// The median latencies. One request in a hundred takes about twice as long.
var latencies = map[string]time.Duration{
	"catalog": 12 * time.Millisecond, "inventory": 20 * time.Millisecond, "billing": 45 * time.Millisecond,
	"search": 42 * time.Millisecond, "shipping": 30 * time.Millisecond,
}

// startDependencies serves each dependency at the path of its name.
func startDependencies(faults []fault) *httptest.Server {
	start := time.Now()
	return httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		name, second := r.URL.Path[1:], int(time.Since(start).Seconds())%60
		var now fault
		for _, f := range faults {
			if f.dependency == name && f.from <= second && second < f.to {
				now = f
			}
		}
		switch luck := rand.Float64(); {
		case luck < now.errorRate:
			w.WriteHeader(http.StatusInternalServerError)
		case luck < now.errorRate+now.hangRate:
			<-r.Context().Done()
		default:
			time.Sleep(time.Duration(float64(latencies[name]) * math.Exp(0.3*rand.NormFloat64())))
			_, _ = io.WriteString(w, "from "+name)
		}
	}))
}

// sendCustomers makes about 40 requests a second, at random times, until ctx ends.
func sendCustomers(ctx context.Context, storefront http.Handler) {
	server := httptest.NewServer(storefront)
	defer server.Close()
	var customers sync.WaitGroup
	defer customers.Wait()
	for ; ctx.Err() == nil; time.Sleep(rand.N(50 * time.Millisecond)) {
		customers.Go(func() {
			if resp, err := server.Client().Get(server.URL); err == nil {
				_, _ = io.Copy(io.Discard, resp.Body)
				resp.Body.Close()
			}
		})
	}
}
