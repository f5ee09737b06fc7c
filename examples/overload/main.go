// Overload sends a server three times the requests that it can answer, from
// callers that know nothing of seawall: first with no guard, then with one line.
package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/seawallhttp"
)

const (
	connections = 5 // To the database.
	queryTakes  = 50 * time.Millisecond
	capacity    = connections * int(time.Second/queryTakes) // Requests a second.
	seconds     = 10
)

func main() {
	listen := func(handler http.Handler) (*http.Client, string, func()) {
		server := httptest.NewServer(handler)
		return server.Client(), server.URL, server.Close
	}
	if err := run(os.Stdout, listen); err != nil {
		log.Fatal(err)
	}
}

func run(out io.Writer, listen func(http.Handler) (_ *http.Client, url string, stop func())) error {
	inbound, err := seawall.New("inbound", seawall.Defaults())
	if err != nil {
		return err
	}
	report := func(name string, handler http.Handler) {
		client, url, stop := listen(handler)
		defer stop()
		fmt.Fprintf(out, "%s: %d%% of the capacity went to answers that came in time\n", name, 100*flood(client, url)/(capacity*seconds))
	}

	handler := shop()
	report("no guard", handler)
	handler = seawallhttp.Middleware(inbound)(handler)
	report("seawall", handler)
	return nil
}

// shop's requests wait for a database connection, and each then runs a query.
func shop() http.Handler {
	pool := make(chan struct{}, connections)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		select {
		case pool <- struct{}{}:
			time.Sleep(queryTakes)
			<-pool
			fmt.Fprintln(w, "your order")
		case <-r.Context().Done():
			http.Error(w, "no connection", http.StatusInternalServerError)
		}
	})
}

// flood returns how many requests were answered while it lasted. Each caller hangs up after a second.
func flood(client *http.Client, url string) int {
	var answered atomic.Int64
	var callers sync.WaitGroup
	lasting, stop := context.WithTimeout(context.Background(), seconds*time.Second)
	defer stop()
	for tick := time.Tick(time.Second / time.Duration(3*capacity)); lasting.Err() == nil; <-tick {
		callers.Go(func() {
			ctx, hangUp := context.WithTimeout(lasting, time.Second)
			defer hangUp()
			req, _ := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
			if resp, err := client.Do(req); err == nil {
				defer resp.Body.Close()
				if _, err := io.Copy(io.Discard, resp.Body); err == nil && resp.StatusCode == http.StatusOK {
					answered.Add(1)
				}
			}
		})
	}
	callers.Wait()
	return int(answered.Load())
}
