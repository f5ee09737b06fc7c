package retry_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/cenkalti/backoff/v4"

	"github.com/seawall-go/seawall/retry"
)

func Example() {
	ctx, pings := context.Background(), 0
	ping := func(context.Context) error {
		if pings++; pings < 3 {
			return errors.New("connection refused")
		}
		return nil
	}

	retrier, err := retry.New(retry.Config{MaxAttempts: 5, BaseDelay: 10 * time.Millisecond})
	if err != nil {
		log.Fatal(err)
	}
	err = retrier.Run(ctx, ping)

	fmt.Println(pings, err)
	// Output: 3 <nil>
}

// In an outage, all calls together get only Burst retries.
func ExampleBudget() {
	retrier, err := retry.New(retry.Config{MaxDelay: time.Millisecond, Budget: retry.Budget{Burst: 10, Ratio: 0.2}})
	if err != nil {
		log.Fatal(err)
	}
	attempts := 0
	for range 100 {
		err = retrier.Run(context.Background(), func(context.Context) error {
			attempts++
			return errors.New("connection refused")
		})
	}
	fmt.Println("100 calls made", attempts, "attempts")
	fmt.Println(err)
	// Output:
	// 100 calls made 111 attempts
	// retry budget is empty after attempt 1: connection refused
}

func ExampleConfig_backoff() {
	cfg := retry.Config{
		MaxAttempts: 4,
		Backoff:     func() backoff.BackOff { return backoff.NewConstantBackOff(10 * time.Millisecond) },
	}
	retrier, err := retry.New(cfg)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(retrier.Run(context.Background(), func(context.Context) error { return errors.New("not ready") }))
	// Output: no attempts left after attempt 4: not ready
}
