package timeout_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/seawall-go/seawall/timeout"
)

func Example() {
	ctx := context.Background()
	query := func(ctx context.Context) error {
		<-ctx.Done() // The dependency hangs.
		return ctx.Err()
	}

	limit, err := timeout.New(timeout.Config{Total: 50 * time.Millisecond})
	if err != nil {
		log.Fatal(err)
	}
	err = limit.Run(ctx, query)

	fmt.Println(errors.Is(err, timeout.ErrExceeded), errors.Is(err, context.DeadlineExceeded))
	// Output: true true
}

// A call leaves part of the caller's time for whatever comes after it.
func Example_shareAndReserve() {
	for _, cfg := range []timeout.Config{{Total: time.Hour, Share: 0.5}, {Total: time.Hour, Reserve: 2 * time.Minute}} {
		limit, err := timeout.New(cfg)
		if err != nil {
			log.Fatal(err)
		}
		ctx, cancel := context.WithTimeout(context.Background(), 10*time.Minute)
		_ = limit.Run(ctx, func(ctx context.Context) error {
			deadline, _ := ctx.Deadline()
			fmt.Println(time.Until(deadline).Round(time.Minute))
			return nil
		})
		cancel()
	}
	// Output:
	// 5m0s
	// 8m0s
}

func Example_adaptive() {
	cfg := timeout.Config{Adaptive: true, MinAttempt: 2 * time.Second, Attempt: 10 * time.Second}
	limit, err := timeout.New(cfg)
	if err != nil {
		log.Fatal(err)
	}

	fmt.Println("at first:", limit.Snapshot().Attempt)
	for range 1000 {
		_ = limit.Run(context.Background(), func(context.Context) error { return nil })
	}
	fmt.Println("after quick answers:", limit.Snapshot().Attempt)
	// Output:
	// at first: 10s
	// after quick answers: 2s
}
