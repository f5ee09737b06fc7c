// Database guards a service's own database with a bulkhead for each kind of
// work, so that reports cannot take the connections that checkout needs.
//
// There is no breaker. The service can do nothing without this database, so
// refusing calls would only hide the fault and put off the recovery.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/bulkhead"
	"github.com/seawall-go/seawall/timeout"
)

// The limits add up to the size of the pool; see (*sql.DB).SetMaxOpenConns.
const (
	poolSize      = 10
	reportConns   = 2
	checkoutConns = poolSize - reportConns
)

func newPipelines() (checkout, reports *seawall.Pipeline, err error) {
	checkout, err = seawall.New("db-checkout", seawall.Config{
		Timeout:  &timeout.Config{Total: time.Second},
		Bulkhead: &bulkhead.Config{MaxConcurrent: checkoutConns, MaxQueue: 100, MaxWait: 500 * time.Millisecond},
	})
	if err != nil {
		return nil, nil, err
	}
	reports, err = seawall.New("db-reports", seawall.Config{
		Timeout:  &timeout.Config{Total: time.Minute},
		Bulkhead: &bulkhead.Config{MaxConcurrent: reportConns}, // With no queue, it refuses at once.
	})
	return checkout, reports, err
}

// A pool stands in for a *sql.DB.
type pool chan struct{}

func (p pool) query(takes time.Duration) func(context.Context) error {
	return func(ctx context.Context) error {
		select {
		case p <- struct{}{}:
			time.Sleep(takes)
			<-p
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func run(ctx context.Context, out io.Writer) error {
	checkout, reports, err := newPipelines()
	if err != nil {
		return err
	}
	db := make(pool, poolSize)
	var wg sync.WaitGroup
	var reported, refused, sold atomic.Int32
	for range 50 {
		wg.Go(func() {
			switch err := reports.Run(ctx, db.query(2*time.Second)); {
			case err == nil:
				reported.Add(1)
			case errors.Is(err, bulkhead.ErrFull):
				refused.Add(1)
			}
		})
	}
	time.Sleep(100 * time.Millisecond) // The reports get there first.
	for range 50 {
		wg.Go(func() {
			if checkout.Run(ctx, db.query(10*time.Millisecond)) == nil {
				sold.Add(1)
			}
		})
	}
	wg.Wait()
	fmt.Fprintf(out, "reports: %d ran, %d refused\ncheckouts: %d of 50 done\n", reported.Load(), refused.Load(), sold.Load())
	return nil
}

func main() {
	if err := run(context.Background(), os.Stdout); err != nil {
		log.Fatal(err)
	}
}
