// Demo starts two copies of an HTTP dependency on loopback and sends them the
// same traffic: one through plain retries, the other through a Pipeline. It breaks
// and heals both, and prints each second what they received and what users got.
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
	"time"
)

const (
	callsPerSecond = 100
	attempts       = 3
	attemptTimeout = 500 * time.Millisecond
)

var script = []struct {
	health  health
	seconds int
}{{healthy, 3}, {down, 4}, {healthy, 5}, {slow, 4}, {healthy, 6}}

// A network starts a server, and returns the way to it.
type network func(http.Handler) (url string, base http.RoundTripper, stop func())

func loopback(handler http.Handler) (string, http.RoundTripper, func()) {
	server := httptest.NewServer(handler)
	base := &http.Transport{MaxIdleConnsPerHost: callsPerSecond}
	return server.URL, base, func() {
		base.CloseIdleConnections()
		server.Close()
	}
}

// A side is one copy of the dependency, with its client.
type side struct {
	dependency *dependency
	ask        client
	score      score
}

func run(ctx context.Context, out io.Writer, serve network) error {
	var users sync.WaitGroup
	defer users.Wait()
	ctx, cancel := context.WithCancel(ctx)
	var sides [2]side
	for i, connect := range []func(string, http.RoundTripper) (client, error){withPlainRetries, withPipeline} {
		s := &sides[i]
		s.dependency = &dependency{score: &s.score, busy: make(chan struct{}, workers), stopped: ctx.Done()}
		url, base, stop := serve(s.dependency)
		defer stop()
		var err error
		if s.ask, err = connect(url, base); err != nil {
			cancel()
			return err
		}
	}
	defer cancel() // Before the servers stop, since they wait for their backlog.

	fmt.Fprintf(out, heading, callsPerSecond, capacity, attempts, attemptTimeout)
	second, next := 0, time.Now()
	var plain, guarded tally
	for _, act := range script {
		for i := range sides {
			sides[i].dependency.set(act.health)
		}
		for range act.seconds {
			for range callsPerSecond {
				for i := range sides {
					users.Go(func() { sides[i].visit(ctx) })
				}
				next = next.Add(time.Second / callsPerSecond)
				time.Sleep(time.Until(next))
			}
			second++
			left, right := sides[0].score.take(), sides[1].score.take()
			fmt.Fprintf(out, "%3d  %-7s | %v | %v\n", second, act.health, left, right)
			plain.add(left)
			guarded.add(right)
		}
	}
	fmt.Fprintf(out, "     total   | %v | %v\n%s", plain, guarded, legend)
	return nil
}

func (s *side) visit(ctx context.Context) {
	start := time.Now()
	got := s.ask(ctx)
	s.score.answered(got, time.Since(start))
}

const (
	heading = `Users make %d calls a second to a dependency that can serve %d.
Both clients make up to %d attempts of %v each.

             | plain retries                     | seawall
  s  it is   |  load fresh stale failed     wait |  load fresh stale failed     wait
`
	legend = `
load: requests that the dependency received. fresh, stale, failed: answers that
users got, stale being from the fallback's cache. wait: their mean time to answer.
`
)

func main() {
	if err := run(context.Background(), os.Stdout, loopback); err != nil {
		log.Fatal(err)
	}
}
