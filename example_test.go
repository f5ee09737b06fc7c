package seawall_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/breaker"
	"github.com/seawall-go/seawall/bulkhead"
	"github.com/seawall-go/seawall/fallback"
	"github.com/seawall-go/seawall/retry"
	"github.com/seawall-go/seawall/timeout"
)

func ExampleNew() {
	billing, err := seawall.New("billing", seawall.Config{
		Timeout:  &timeout.Config{Total: 2 * time.Second, Attempt: 500 * time.Millisecond},
		Retry:    &retry.Config{MaxAttempts: 3, BaseDelay: 100 * time.Millisecond, MaxDelay: time.Second},
		Breaker:  &breaker.Config{ConsecutiveFailures: 5, OpenFor: 10 * time.Second, Probes: 1},
		Bulkhead: &bulkhead.Config{MaxConcurrent: 64, MaxQueue: 128, MaxWait: 50 * time.Millisecond},
	})
	if err != nil {
		log.Fatal(err)
	}
	ping := func(context.Context) error { return errors.New("connection refused") }
	fmt.Println(billing.Run(context.Background(), ping))
	// Output: seawall "billing": no attempts left: attempt 3: connection refused
}

func ExampleDoOr() {
	search, err := seawall.New("search", seawall.Defaults())
	if err != nil {
		log.Fatal(err)
	}
	recommend := func(context.Context) ([]string, error) { return nil, errors.New("connection refused") }
	popular := []string{"tea", "coffee"}

	res, err := seawall.DoOr(context.Background(), search, recommend, fallback.Value(popular))
	fmt.Println(res.Value, res.Degraded, err)
	// Output: [tea coffee] true <nil>
}
