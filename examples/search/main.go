// Search falls back from a ranking service to a plain scan of the titles. The
// scan is limited, or an outage of the first would overload the database too.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/breaker"
	"github.com/seawall-go/seawall/bulkhead"
	"github.com/seawall-go/seawall/fallback"
	"github.com/seawall-go/seawall/timeout"
)

type searcher struct {
	ranker *seawall.Pipeline
	scans  *bulkhead.Bulkhead
	rank   func(ctx context.Context, query string) ([]string, error)
}

func (s *searcher) search(ctx context.Context, query string) (fallback.Result[[]string], error) {
	simple := fallback.Limited(s.scans, func(ctx context.Context, _ error) ([]string, error) {
		return scan(ctx, query)
	})
	return seawall.DoOr(ctx, s.ranker, func(ctx context.Context) ([]string, error) { return s.rank(ctx, query) }, simple)
}

// scan stands in for a slow LIKE query.
func scan(_ context.Context, query string) (found []string, err error) {
	time.Sleep(200 * time.Millisecond)
	for _, title := range []string{"rain boots", "raincoat", "sun hat", "umbrella"} {
		if strings.Contains(title, query) {
			found = append(found, title)
		}
	}
	return found, nil
}

func run(ctx context.Context, out io.Writer) error {
	ranker, rankerErr := seawall.New("ranker", seawall.Config{Timeout: &timeout.Config{Total: time.Second}, Breaker: &breaker.Config{}})
	scans, scansErr := bulkhead.New(bulkhead.Config{MaxConcurrent: 4})
	if err := errors.Join(rankerErr, scansErr); err != nil {
		return err
	}
	s := &searcher{ranker: ranker, scans: scans}
	for _, fault := range []error{nil, errors.New("502 Bad Gateway")} {
		s.rank = func(context.Context, string) ([]string, error) { return []string{"umbrella", "raincoat"}, fault }
		res, err := s.search(ctx, "rain")
		if err != nil {
			return err
		}
		fmt.Fprintf(out, "%q, degraded %t\n", res.Value, res.Degraded)
	}

	var wg sync.WaitGroup
	var refused atomic.Int32
	for range 100 {
		wg.Go(func() {
			if _, err := s.search(ctx, "hat"); errors.Is(err, bulkhead.ErrFull) {
				refused.Add(1)
			}
		})
	}
	wg.Wait()
	fmt.Fprintf(out, "100 searches at once: %d told to try later\n", refused.Load())
	return nil
}

func main() {
	if err := run(context.Background(), os.Stdout); err != nil {
		log.Fatal(err)
	}
}
