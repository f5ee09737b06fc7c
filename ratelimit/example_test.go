package ratelimit_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/seawall-go/seawall/policy"
	"github.com/seawall-go/seawall/ratelimit"
)

func Example() {
	ctx := context.Background()
	sendReport := func(context.Context) error { return nil }

	limiter, err := ratelimit.New(ratelimit.Config{Rate: 1.0 / 3600, Burst: 2})
	if err != nil {
		log.Fatal(err)
	}
	for range 3 {
		err := limiter.Run(ctx, sendReport)
		if errors.Is(err, ratelimit.ErrLimited) {
			fmt.Println("try again in", policy.Judge(ctx, err).RetryAfter.Round(time.Minute))
		}
	}
	// Output: try again in 1h0m0s
}

func ExampleWithKey() {
	limiter, err := ratelimit.New(ratelimit.Config{KeyRate: 1.0 / 60})
	if err != nil {
		log.Fatal(err)
	}
	for _, tenant := range []string{"acme", "acme", "globex"} {
		_, err := limiter.Acquire(ratelimit.WithKey(context.Background(), tenant))
		fmt.Println(tenant, err)
	}
	// Output:
	// acme <nil>
	// acme rate limit exceeded for this key
	// globex <nil>
}
