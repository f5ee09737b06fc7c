package seawallredis_test

import (
	"context"
	"log"

	"github.com/redis/go-redis/v9"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/contrib/seawallredis"
	"github.com/seawall-go/seawall/ratelimit"
)

func ExampleJoin() {
	ctx := context.Background()

	cfg := seawall.Defaults()
	cfg.RateLimit = &ratelimit.Config{Rate: 100} // For the whole fleet.
	pipelines := seawall.NewRegistry()
	if err := pipelines.Apply(map[string]seawall.Config{"billing": cfg}); err != nil {
		log.Fatal(err)
	}

	rdb := redis.NewClient(&redis.Options{Addr: "localhost:6379"})
	fleet, err := seawallredis.Join(ctx, rdb, pipelines, seawallredis.Config{Prefix: "shop"})
	if err != nil {
		log.Fatal(err)
	}
	defer fleet.Close()
}
