// Chaos is a small service with a chaos test. The test, in main_test.go, is the
// part to copy: it injects half an hour of each fault in virtual time.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"time"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/chaos"
	"github.com/seawall-go/seawall/fallback"
	"github.com/seawall-go/seawall/retry"
	"github.com/seawall-go/seawall/timeout"
)

type service struct {
	pricing *seawall.Pipeline
	prices  *fallback.Cache[string, int]
}

func newService() (*service, error) {
	pricing, pricingErr := seawall.New("pricing", seawall.Config{
		Timeout: &timeout.Config{Total: time.Second, Attempt: 250 * time.Millisecond},
		Retry:   &retry.Config{BaseDelay: 20 * time.Millisecond},
	})
	prices, pricesErr := fallback.NewCache[string, int](fallback.CacheConfig{MaxAge: time.Hour})
	return &service{pricing, prices}, errors.Join(pricingErr, pricesErr)
}

func (s *service) price(ctx context.Context, item string) (fallback.Result[int], error) {
	fetch := func(context.Context) (int, error) { return 42, nil } // Stands in for the real call.
	return seawall.DoOr(ctx, s.pricing, fetch, s.prices.For(item))
}

// inject changes only the faults, so that the real settings are what is tested.
func inject(p *seawall.Pipeline, faults *chaos.Config) error {
	cfg := p.Config()
	cfg.Chaos = faults
	return p.Update(cfg)
}

func run(ctx context.Context, out io.Writer) error {
	s, err := newService()
	if err != nil {
		return err
	}
	for _, rate := range []float64{0, 1} {
		if err := inject(s.pricing, &chaos.Config{ErrorRate: rate}); err != nil {
			return err
		}
		res, err := s.price(ctx, "stove")
		if err != nil {
			return err
		}
		fmt.Fprintf(out, "error rate %v: $%d, degraded %t\n", rate, res.Value, res.Degraded)
	}
	return nil
}

func main() {
	if err := run(context.Background(), os.Stdout); err != nil {
		log.Fatal(err)
	}
}
