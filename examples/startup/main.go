// Startup waits for a database that starts later than the service does.
//
// It uses package retry alone: with a single caller, a Pipeline's breaker and
// bulkhead would have nothing to do.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"time"

	"github.com/seawall-go/seawall/policy"
	"github.com/seawall-go/seawall/retry"
)

func waitFor(ctx context.Context, out io.Writer, ping func(context.Context) error) error {
	cfg := retry.Config{
		MaxAttempts: 1000, // The deadline below comes first.
		MaxDelay:    2 * time.Second,
		Observer: func(_ context.Context, event policy.Event) {
			if event.Kind == policy.EventRetry {
				fmt.Fprintf(out, "attempt %d: %v\n", event.Attempt, event.Err)
			}
		},
	}
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	return retry.Run(ctx, cfg, func(ctx context.Context) error {
		// One hung attempt must not use up the whole minute.
		ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
		defer cancel()
		return ping(ctx) // Mark a wrong password with policy.Permanent, to stop at once.
	})
}

func run(ctx context.Context, out io.Writer) error {
	pings := 0
	err := waitFor(ctx, out, func(context.Context) error { // Stands in for (*sql.DB).PingContext.
		if pings++; pings <= 3 {
			return errors.New("connection refused")
		}
		return nil
	})
	if err != nil {
		return fmt.Errorf("waiting for the database: %w", err)
	}
	fmt.Fprintln(out, "the database is up")
	return nil
}

func main() {
	if err := run(context.Background(), os.Stdout); err != nil {
		log.Fatal(err)
	}
}
