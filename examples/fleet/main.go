// Fleet starts five processes that share one quota, one breaker and one kill
// switch, and prints what their provider receives. It starts a redis-server of
// its own, which must be on PATH.
package main

import (
	"context"
	"flag"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"
)

const prefix = "shop"

func main() {
	socket := flag.String("redis", "", "be one instance, with Redis on this Unix socket")
	provider := flag.String("provider", "", "the URL that the instance calls")
	flag.Parse()
	logging.Disable() // The Fleet says once that Redis has gone; go-redis says it at every dial.

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	var err error
	if *socket == "" {
		err = demonstrate(ctx, os.Stdout)
	} else {
		err = beInstance(ctx, *socket, *provider)
	}
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

func beInstance(ctx context.Context, socket, provider string) error {
	rdb := redis.NewClient(&redis.Options{Network: "unix", Addr: socket})
	defer rdb.Close()
	billing, fleet, err := joinFleet(ctx, rdb, prefix)
	if err != nil {
		return err
	}
	defer fleet.Close()
	work(ctx, billing, provider)
	return nil
}

func demonstrate(ctx context.Context, out io.Writer) error {
	var calls atomic.Int64
	var down atomic.Bool
	provider := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if calls.Add(1); down.Load() {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	}))
	defer provider.Close()

	dir, err := os.MkdirTemp("", "fleet")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	socket := filepath.Join(dir, "redis")
	stopRedis, err := start("redis-server", "--port", "0", "--unixsocket", socket, "--dir", dir)
	if err != nil {
		return err
	}
	defer stopRedis()
	rdb := redis.NewClient(&redis.Options{Network: "unix", Addr: socket, MaxRetries: 10})
	defer rdb.Close()
	if err := rdb.Ping(ctx).Err(); err != nil {
		return err
	}

	for range 5 {
		stopInstance, err := start(os.Args[0], "-redis", socket, "-provider", provider.URL)
		if err != nil {
			return err
		}
		defer stopInstance()
	}
	// This process makes no calls. It joins to work the kill switch.
	billing, fleet, err := joinFleet(ctx, rdb, prefix)
	if err != nil {
		return err
	}
	defer fleet.Close()

	for _, step := range []struct {
		name string
		do   func()
	}{
		{"five instances want 500 calls/s", func() {}},
		{"the provider is down", func() { down.Store(true) }},
		{"the provider is back", func() { down.Store(false) }},
		{"one Disable", func() { billing.Disable("incident") }},
		{"one Enable", billing.Enable},
		{"Redis is dead", stopRedis},
	} {
		step.do()
		time.Sleep(2 * time.Second)
		calls.Store(0)
		since := time.Now()
		time.Sleep(2 * time.Second)
		if ctx.Err() != nil {
			return ctx.Err()
		}
		fmt.Fprintf(out, "%-32s %3.0f calls/s\n", step.name+":", float64(calls.Load())/time.Since(since).Seconds())
	}
	return nil
}

func start(program string, args ...string) (stop func(), err error) {
	process := exec.Command(program, args...)
	process.Stderr = os.Stderr
	return func() {
		_ = process.Process.Kill() // It may be dead already.
		_ = process.Wait()
	}, process.Start()
}
