package policy_test

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/seawall-go/seawall/policy"
)

func ExampleJudge() {
	err := errors.New("some error")
	for _, marked := range []error{nil, err, policy.Permanent(err), policy.NoRetry(err), policy.Shed(err)} {
		result := policy.Judge(context.Background(), marked)
		fmt.Printf("%-9v retried: %-5t a failure: %t\n", result.Outcome, result.Retryable(), result.Outcome.IsFailure())
	}
	// Output:
	// succeeded retried: false a failure: false
	// failed    retried: true  a failure: true
	// denied    retried: false a failure: false
	// failed    retried: false a failure: true
	// refused   retried: false a failure: false
}

// A mark keeps the error's text and chain, and is read through %w.
func ExampleRetryAfter() {
	errBusy := errors.New("busy")
	err := fmt.Errorf("fetching prices: %w", policy.RetryAfter(errBusy, 3*time.Second))

	fmt.Println(err)
	fmt.Println(errors.Is(err, errBusy), policy.Judge(context.Background(), err).RetryAfter)
	// Output:
	// fetching prices: busy
	// true 3s
}

func ExampleWatchShed() {
	watch := policy.WatchShed(context.Background())
	handle := func(ctx context.Context) {
		policy.ReportShed(ctx) // As a Pipeline does when it refuses a call.
	}

	handle(watch)
	fmt.Println("tell the caller not to retry:", watch.Seen())
	// Output: tell the caller not to retry: true
}
