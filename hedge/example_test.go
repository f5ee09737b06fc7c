package hedge_test

import (
	"context"
	"fmt"
	"log"
	"sync/atomic"
	"time"

	"github.com/seawall-go/seawall/hedge"
)

func Example() {
	ctx := context.Background()
	var attempts atomic.Int32
	getQuote := func(ctx context.Context) (int, error) {
		if attempts.Add(1) == 1 { // The first attempt lands on a replica that hangs.
			<-ctx.Done()
			return 0, ctx.Err()
		}
		return 42, nil
	}

	hedger, err := hedge.New(hedge.Config{Delay: 20 * time.Millisecond})
	if err != nil {
		log.Fatal(err)
	}
	quote, err := hedge.Do(ctx, hedger, getQuote)

	fmt.Println(quote, err)
	// Output: 42 <nil>
}
