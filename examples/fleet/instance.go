package main

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/contrib/seawallredis"
	"github.com/seawall-go/seawall/ratelimit"
)

// joinFleet is all that a service adds. Its call sites stay as they were.
func joinFleet(ctx context.Context, rdb *redis.Client, prefix string) (*seawall.Pipeline, *seawallredis.Fleet, error) {
	cfg := seawall.Defaults()
	cfg.RateLimit = &ratelimit.Config{Rate: 100, Burst: 10} // For the whole fleet.

	pipelines := seawall.NewRegistry()
	if err := pipelines.Apply(map[string]seawall.Config{"billing": cfg}); err != nil {
		return nil, nil, err
	}
	billing, _ := pipelines.Get("billing")
	fleet, err := seawallredis.Join(ctx, rdb, pipelines, seawallredis.Config{Prefix: prefix})
	return billing, fleet, err
}

// work calls the provider 100 times a second, which alone would use the quota.
func work(ctx context.Context, billing *seawall.Pipeline, url string) {
	for tick := time.Tick(10 * time.Millisecond); ctx.Err() == nil; <-tick {
		// The provider does the counting; a real service would handle the error.
		_ = billing.Run(ctx, func(ctx context.Context) error { return get(ctx, url) })
	}
}

func get(ctx context.Context, url string) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return fmt.Errorf("billing answered %s", resp.Status)
	}
	return nil
}
