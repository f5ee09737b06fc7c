package breaker_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/seawall-go/seawall/breaker"
	"github.com/seawall-go/seawall/policy"
)

func Example() {
	ctx, pings := context.Background(), 0
	ping := func(context.Context) error {
		pings++
		return errors.New("connection refused")
	}

	b, err := breaker.New(breaker.Config{Name: "billing", ConsecutiveFailures: 5, OpenFor: 10 * time.Second})
	if err != nil {
		log.Fatal(err)
	}
	for range 100 {
		err = b.Run(ctx, ping)
	}

	fmt.Println(pings, b.State(), errors.Is(err, breaker.ErrOpen))
	// Output: 5 open true
}

func Example_failureRate() {
	cfg := breaker.Config{FailureRate: 0.5, Window: 30 * time.Second, MinCalls: 20}
	cfg.Observer = func(_ context.Context, event policy.Event) { fmt.Println(event.Kind, "because", event.Reason) }
	b, err := breaker.New(cfg)
	if err != nil {
		log.Fatal(err)
	}
	for range 10 {
		_ = b.Run(context.Background(), func(context.Context) error { return nil })
		_ = b.Run(context.Background(), func(context.Context) error { return errors.New("connection reset") })
	}
	// Output: opened because 10 of 20 calls failed
}

// The two steps of Run, for work that is not one function.
func ExampleBreaker_Acquire() {
	b, err := breaker.New(breaker.Config{ConsecutiveFailures: 1, OpenFor: time.Minute})
	if err != nil {
		log.Fatal(err)
	}
	send := func(done func(error)) { done(errors.New("the broker is down")) }

	publish := func(ctx context.Context) error {
		permit, err := b.Acquire(ctx)
		if err != nil {
			return err
		}
		start := time.Now()
		send(func(err error) {
			result := policy.Judge(ctx, err)
			result.Latency = time.Since(start)
			b.Release(permit, result)
		})
		return nil
	}

	fmt.Println(publish(context.Background()))
	fmt.Println(errors.Is(publish(context.Background()), breaker.ErrOpen))
	// Output:
	// <nil>
	// true
}

func ExampleOpenError() {
	b, err := breaker.New(breaker.Config{Name: "billing"})
	if err != nil {
		log.Fatal(err)
	}
	b.OpenFor(10*time.Minute, "planned maintenance")

	err = b.Run(context.Background(), func(context.Context) error { return nil })
	if open, ok := errors.AsType[*breaker.OpenError](err); ok {
		fmt.Println(open.Name, "is next tried in", time.Until(open.NextProbe).Round(time.Minute))
	}
	// Output: billing is next tried in 10m0s
}
