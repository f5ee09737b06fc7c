package bulkhead_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/seawall-go/seawall/bulkhead"
	"github.com/seawall-go/seawall/policy"
)

func Example() {
	ctx := context.Background()
	render := func(context.Context) error { return nil }

	reports, err := bulkhead.New(bulkhead.Config{MaxConcurrent: 4, MaxQueue: 8, MaxWait: 50 * time.Millisecond})
	if err != nil {
		log.Fatal(err)
	}
	err = reports.Run(ctx, render)
	fmt.Println(err)

	for range 4 { // Four reports that never end.
		if _, err := reports.Acquire(ctx); err != nil {
			log.Fatal(err)
		}
	}
	fmt.Println(reports.Run(ctx, render))
	// Output:
	// <nil>
	// bulkhead is full
}

// Background work leaves a quarter of the slots to calls that matter more.
func Example_priorities() {
	b, err := bulkhead.New(bulkhead.Config{MaxConcurrent: 4})
	if err != nil {
		log.Fatal(err)
	}
	ctx := context.Background()

	reindexing := policy.WithPriority(ctx, policy.Background)
	checkout := policy.WithPriority(ctx, policy.Critical)

	for _, ctx := range []context.Context{reindexing, reindexing, reindexing, reindexing, checkout} {
		_, err := b.Acquire(ctx)
		fmt.Println(policy.PriorityOf(ctx), err)
	}
	// Output:
	// background <nil>
	// background <nil>
	// background <nil>
	// background bulkhead is full
	// critical <nil>
}
