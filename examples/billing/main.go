// Billing is a client that serves the last known balance while its dependency
// is down. Five failures in a row open the breaker for 10 s, and one probe
// closes it.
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
	"github.com/seawall-go/seawall/breaker"
	"github.com/seawall-go/seawall/fallback"
	"github.com/seawall-go/seawall/timeout"
)

type client struct {
	api      *billingAPI
	pipeline *seawall.Pipeline
	balances *fallback.Cache[string, int]
}

func newClient(api *billingAPI) (*client, error) {
	pipeline, err := seawall.New("billing", seawall.Config{
		Timeout: &timeout.Config{Total: 2 * time.Second},
		Breaker: &breaker.Config{ConsecutiveFailures: 5, OpenFor: 10 * time.Second, Probes: 1},
	})
	if err != nil {
		return nil, err
	}
	balances, err := fallback.NewCache[string, int](fallback.CacheConfig{MaxEntries: 10_000, MaxAge: time.Hour})
	if err != nil {
		return nil, err
	}
	return &client{api, pipeline, balances}, nil
}

func (c *client) balance(ctx context.Context, user string) (fallback.Result[int], error) {
	return seawall.DoOr(ctx, c.pipeline, func(ctx context.Context) (int, error) {
		return c.api.balance(ctx, user)
	}, c.balances.For(user))
}

// billingAPI stands in for the real service.
type billingAPI struct {
	down     bool
	requests int
}

func (api *billingAPI) balance(context.Context, string) (int, error) {
	api.requests++
	if api.down {
		return 0, errors.New("503 Service Unavailable")
	}
	return 120, nil
}

func run(ctx context.Context, out io.Writer) error {
	api := &billingAPI{}
	billing, err := newClient(api)
	if err != nil {
		return err
	}
	for _, phase := range []struct {
		name  string
		wait  time.Duration
		down  bool
		calls int
	}{{"healthy", 0, false, 1}, {"outage", 0, true, 100}, {"10 s later", 10 * time.Second, false, 1}} {
		time.Sleep(phase.wait)
		api.down, api.requests = phase.down, 0
		var res fallback.Result[int]
		for range phase.calls {
			if res, err = billing.balance(ctx, "user-1"); err != nil {
				return err
			}
		}
		fmt.Fprintf(out, "%s: %d of %d calls sent, balance $%d, cached %t, breaker %v\n",
			phase.name, api.requests, phase.calls, res.Value, res.Degraded, billing.pipeline.Breaker().State())
	}
	return nil
}

func main() {
	if err := run(context.Background(), os.Stdout); err != nil {
		log.Fatal(err)
	}
}
