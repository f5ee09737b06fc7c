package main

import (
	"context"
	"io"
	"math/rand/v2"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/protobuf/types/known/emptypb"
)

// patience is how long a caller waits for each try. It then hangs up, having sent no deadline.
const patience = time.Second

// A client makes one request, and reports whether it succeeded.
type client func(context.Context) bool

func dial(protocol, address string) (_ client, hangUp func(), _ error) {
	if protocol == "grpc" {
		conn, err := grpc.NewClient(address, grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithDisableRetry())
		return func(ctx context.Context) bool {
			return conn.Invoke(ctx, "/"+grpcService+"/"+grpcMethod, new(emptypb.Empty), new(emptypb.Empty)) == nil
		}, func() { conn.Close() }, err
	}
	transport := &http.Transport{Protocols: httpProtocols(protocol), MaxIdleConnsPerHost: 10_000}
	req, err := http.NewRequest(http.MethodGet, "http://"+address, http.NoBody)
	return func(ctx context.Context) bool {
		resp, err := transport.RoundTrip(req.WithContext(ctx))
		if err != nil {
			return false
		}
		defer resp.Body.Close()
		_, err = io.Copy(io.Discard, resp.Body)
		return err == nil && resp.StatusCode == http.StatusOK
	}, transport.CloseIdleConnections, err
}

func (c client) try() bool {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	defer time.AfterFunc(patience, cancel).Stop()
	return c(ctx)
}

// capacity returns the requests a second that a few callers get, each asking again at once.
func (c client) capacity(callers int, d time.Duration) float64 {
	var answers atomic.Int64
	var running sync.WaitGroup
	start := time.Now()
	for range callers {
		running.Go(func() {
			for time.Since(start) < d {
				if c.try() {
					answers.Add(1)
				}
			}
		})
	}
	running.Wait()
	return float64(answers.Load()) / time.Since(start).Seconds()
}

// A phase is a stretch of calls that arrive at random, whatever becomes of earlier ones.
type phase struct {
	rate   float64
	length time.Duration
}

// A call's times are counted from the start of the first phase.
type call struct {
	start, lastTry, end time.Duration
	ok                  bool
}

// play skips the calls that it is too late for, so that a generator which cannot
// keep up offers less, and does not carry one phase into the next.
func (c client) play(tries int, phases ...phase) (calls []*call) {
	const mostLate = 100 * time.Millisecond
	var running sync.WaitGroup
	var at, until time.Duration
	luck, start := rand.New(rand.NewPCG(1, 2)), time.Now()
	for _, p := range phases {
		for until += p.length; at < until; at += time.Duration(luck.ExpFloat64() / p.rate * float64(time.Second)) {
			if time.Sleep(at - time.Since(start)); time.Since(start)-at > mostLate {
				continue
			}
			this := &call{start: time.Since(start)}
			calls = append(calls, this)
			running.Go(func() {
				for n := 0; n < tries && !this.ok; n++ {
					if n > 0 {
						time.Sleep(rand.N(50 * time.Millisecond << n))
					}
					this.lastTry = time.Since(start)
					this.ok = c.try()
				}
				this.end = time.Since(start)
			})
		}
	}
	running.Wait()
	return calls
}
