package seawall_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/fallback"
	"github.com/seawall-go/seawall/policy"
)

var errNoAccount = errors.New("no such account")

type billingClient struct {
	api      *billingAPI
	pipeline *seawall.Pipeline
}

func newBillingClient(api *billingAPI) (*billingClient, error) {
	cfg := seawall.Defaults()
	cfg.Observer = seawall.LogTo(nil)
	pipeline, err := seawall.New("billing", cfg)
	if err != nil {
		return nil, err
	}
	return &billingClient{api, pipeline}, nil
}

func (c *billingClient) Balance(ctx context.Context, user string) (int, error) {
	return seawall.Do(ctx, c.pipeline, func(ctx context.Context) (int, error) {
		balance, err := c.api.Balance(ctx, user)
		if errors.Is(err, errNoAccount) {
			return 0, policy.Permanent(err)
		}
		return balance, err
	})
}

func (c *billingClient) Charge(ctx context.Context, user string, cents int) error {
	return c.pipeline.Run(ctx, func(ctx context.Context) error {
		return c.api.Charge(ctx, user, cents)
	}, seawall.AtMostOnce())
}

func (c *billingClient) Offer(ctx context.Context) (fallback.Result[string], error) {
	return seawall.DoOr(ctx, c.pipeline, c.api.Offer, fallback.Value("Free delivery over $50"))
}

// A client with a read, a write that must not be repeated, and a call that has a
// second-best answer. All three share one Pipeline.
func Example() {
	ctx := context.Background()
	client, err := newBillingClient(&billingAPI{})
	if err != nil {
		log.Fatal(err)
	}

	fmt.Println(client.Balance(ctx, "ada"))
	fmt.Println(client.Balance(ctx, "bob"))
	fmt.Println(client.Charge(ctx, "ada", 300))
	offer, err := client.Offer(ctx)
	fmt.Println(offer.Value, offer.Degraded, err)
	// Output:
	// 1200 <nil>
	// 0 seawall "billing": attempt 1: no such account
	// seawall "billing": attempt 1: connection reset (it may have taken effect)
	// Free delivery over $50 true <nil>
}

// billingAPI stands in for a dependency that is having a bad day.
type billingAPI struct{ reads int }

func (api *billingAPI) Balance(_ context.Context, user string) (int, error) {
	if api.reads++; api.reads == 1 {
		return 0, errors.New("connection reset")
	}
	if user != "ada" {
		return 0, errNoAccount
	}
	return 1200, nil
}

func (*billingAPI) Charge(context.Context, string, int) error { return errors.New("connection reset") }

func (*billingAPI) Offer(context.Context) (string, error) { return "", errors.New("connection reset") }
