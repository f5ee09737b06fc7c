package retry_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/cenkalti/backoff/v4"

	"github.com/seawall-go/seawall/policy"
	"github.com/seawall-go/seawall/retry"
)

func ExampleDo() {
	ctx, tries := context.Background(), 0
	fetchPrice := func(context.Context) (int, error) {
		if tries++; tries < 3 {
			return 0, errors.New("connection reset")
		}
		return 42, nil
	}

	price, err := retry.Do(ctx, retry.Config{}, fetchPrice)

	fmt.Println(price, err)
	// Output: 42 <nil>
}

func ExampleForever() {
	ctx, sessions := context.Background(), 0
	watch := func(context.Context) error {
		if sessions++; sessions < 3 {
			return errors.New("connection reset")
		}
		return policy.Permanent(errors.New("the token was revoked"))
	}

	err := retry.Forever(ctx, retry.Config{MaxDelay: 30 * time.Second}, watch)

	fmt.Println(sessions, err)
	// Output: 3 the token was revoked
}

func ExampleRetrier() {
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
