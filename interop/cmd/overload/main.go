// Overload measures what the middleware saves of an overloaded server. It runs
// wrk against a handler on loopback at three times the handler's capacity, with
// and without the middleware, and counts the answers that came in time. It fails
// if the middleware keeps less than 90% of the capacity.
package main

import (
	"errors"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/bulkhead"
	"github.com/seawall-go/seawall/seawallhttp"
	"github.com/seawall-go/seawall/timeout"
)

const (
	workers     = 10
	serviceTime = 50 * time.Millisecond
	capacity    = workers * float64(time.Second/serviceTime)
	inTime      = 500 * time.Millisecond
	floor       = 90 // The percentage of capacity that the middleware must keep.

	// wrk waits for each answer before it asks again. Each connection pauses for
	// 1 s on average, and there are a few extra to make up for the waiting.
	connections = int(3.6 * capacity)
	pacing      = `function delay() return math.random(0, 2000) end`
)

var setups = []struct {
	name    string
	inbound *seawall.Config
}{
	{"no middleware", nil},
	{"fixed bulkhead", &seawall.Config{Bulkhead: &bulkhead.Config{MaxConcurrent: 2 * workers, MaxWait: 100 * time.Millisecond}}},
	{"adaptive bulkhead", &seawall.Config{
		Timeout:  &timeout.Config{Total: inTime},
		Bulkhead: &bulkhead.Config{MaxWait: 100 * time.Millisecond},
	}},
}

// A result holds percentages of capacity.
type result struct{ offered, timely, late float64 }

func measure(inbound *seawall.Config, warmup, window time.Duration) (result, error) {
	var c struct{ offered, timely, late atomic.Int64 }
	from := time.Now().Add(warmup)
	count := func(n *atomic.Int64) {
		if since := time.Since(from); since >= 0 && since < window {
			n.Add(1)
		}
	}

	// The handler queues without bound, and finishes work whose caller has left.
	busy := make(chan struct{}, workers)
	var handler http.Handler = http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		busy <- struct{}{}
		time.Sleep(serviceTime)
		<-busy
		w.WriteHeader(http.StatusOK)
	})
	if inbound != nil {
		p, err := seawall.New("inbound", *inbound)
		if err != nil {
			return result{}, err
		}
		handler = seawallhttp.Middleware(p)(handler)
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		count(&c.offered)
		start, answer := time.Now(), httptest.NewRecorder()
		handler.ServeHTTP(answer, r)
		w.WriteHeader(answer.Code)
		if answer.Code == http.StatusOK && time.Since(start) <= inTime {
			count(&c.timely)
		} else if answer.Code == http.StatusOK {
			count(&c.late)
		}
	}))
	defer server.Close()

	script, err := os.CreateTemp("", "pacing-*.lua")
	if err != nil {
		return result{}, err
	}
	defer os.Remove(script.Name())
	defer script.Close()
	if _, err = script.WriteString(pacing); err != nil {
		return result{}, err
	}
	wrk := exec.Command("wrk", "-t1", "-c"+strconv.Itoa(connections), "-d"+(warmup+window).String(), "-s", script.Name(), server.URL)
	wrk.Stderr = os.Stderr
	err = wrk.Run()
	share := func(n *atomic.Int64) float64 { return 100 * float64(n.Load()) / window.Seconds() / capacity }
	return result{share(&c.offered), share(&c.timely), share(&c.late)}, err
}

func run() (missed error) {
	fmt.Printf("Capacity is %.0f requests a second; in time is within %v. Figures are shares of capacity.\n\n", capacity, inTime)
	fmt.Printf("%-18s %8s %8s %8s\n", "", "offered", "in time", "late")
	for _, setup := range setups {
		r, err := measure(setup.inbound, 5*time.Second, 10*time.Second)
		if err != nil {
			return err
		}
		fmt.Printf("%-18s %7.0f%% %7.1f%% %7.1f%%\n", setup.name, r.offered, r.timely, r.late)
		if setup.inbound != nil && r.timely < floor {
			missed = errors.Join(missed, fmt.Errorf("the %s kept less than %d%% of capacity", setup.name, floor))
		}
	}
	return missed
}

func main() {
	if err := run(); err != nil {
		log.Fatal(err)
	}
}
