// Wallclock checks, in real time, each policy that keeps time. It is built with
// a time.Now whose wall clock jumps, and exits with a message at the first fault.
package main

import (
	"context"
	"errors"
	"log"
	"sync"
	"time"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/breaker"
	"github.com/seawall-go/seawall/fallback"
	"github.com/seawall-go/seawall/internal/fake"
	"github.com/seawall-go/seawall/ratelimit"
	"github.com/seawall-go/seawall/timeout"
)

// Each wait is set to this. A jump is a day, so the upper bound can be loose.
const wait, tooLong = 300 * time.Millisecond, 10 * time.Second

var ctx = context.Background()

func pipeline(cfg seawall.Config) *seawall.Pipeline {
	p, err := seawall.New("dependency", cfg)
	if err != nil {
		log.Fatal(err)
	}
	return p
}

// takesOneWait calls begin, and then isOver until it says so.
func takesOneWait(what string, begin func(), isOver func() bool) {
	start := time.Now()
	for begin(); !isOver() && time.Since(start) < tooLong; {
		time.Sleep(time.Millisecond)
	}
	if took := time.Since(start); took < wait-time.Millisecond || took >= tooLong {
		log.Fatalf("%s took %v, and should take %v", what, took, wait)
	}
}

func wallClockJumps() {
	start := time.Now().Round(0)
	for range 1000 {
		if time.Sleep(time.Millisecond); time.Since(start).Abs() > time.Hour {
			return
		}
	}
	log.Fatal("the wall clock does not jump, so this would check nothing")
}

func healthyCallsAreLeftAlone() {
	p := pipeline(seawall.Defaults())
	for range 50 {
		caller, cancel := context.WithTimeout(ctx, time.Minute)
		err := p.Run(caller, fake.After(15*time.Millisecond, nil))
		cancel()
		if limit := p.Snapshot().Bulkhead.Limit; err != nil || limit != 0 {
			log.Fatalf("a healthy call returned %v, and left a limit of %d", err, limit)
		}
	}
}

func timeoutKeepsTime() {
	p := pipeline(seawall.Config{Timeout: &timeout.Config{Total: wait}})
	takesOneWait("a timeout", func() {}, func() bool { return errors.Is(p.Run(ctx, fake.Hang), timeout.ErrExceeded) })
}

func breakerKeepsTime() {
	p := pipeline(seawall.Config{Breaker: &breaker.Config{ConsecutiveFailures: 1, OpenFor: wait}})
	takesOneWait("an open breaker", func() { _ = p.Run(ctx, fake.Fail) }, func() bool { return p.Run(ctx, fake.Succeed) == nil })
}

func rateLimitKeepsTime() {
	p := pipeline(seawall.Config{RateLimit: &ratelimit.Config{Rate: 1 / wait.Seconds(), Burst: 1}})
	takesOneWait("a token", func() { _ = p.Run(ctx, fake.Succeed) }, func() bool { return p.Run(ctx, fake.Succeed) == nil })
}

func cacheKeepsTime() {
	cache, err := fallback.NewCache[int, int](fallback.CacheConfig{MaxAge: wait})
	if err != nil {
		log.Fatal(err)
	}
	get := func(outcome error) error {
		_, err := fallback.Do(ctx, func(context.Context) (int, error) { return 1, outcome }, cache.For(1))
		return err
	}
	takesOneWait("a cached value", func() { _ = get(nil) }, func() bool { return get(fake.ErrDown) != nil })
}

func main() {
	var checks sync.WaitGroup
	for _, check := range []func(){
		wallClockJumps, healthyCallsAreLeftAlone, timeoutKeepsTime, breakerKeepsTime, rateLimitKeepsTime, cacheKeepsTime,
	} {
		checks.Go(check)
	}
	checks.Wait()
}
