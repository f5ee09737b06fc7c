package sdks

import (
	"context"
	"errors"
	"net"

	"github.com/redis/go-redis/v9"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/policy"
)

// A Counter keeps numbers in Redis. The Pipeline retries, and go-redis does not.
type Counter struct {
	Client   *redis.Client
	Pipeline *seawall.Pipeline
}

// NewCounter returns a Counter on the server that options describe.
func NewCounter(options redis.Options) (*Counter, error) {
	options.MaxRetries = -1 // Zero means three.
	options.DialerRetries = 1
	options.ContextTimeoutEnabled = true

	cfg := seawall.Defaults()
	cfg.Classify = classifyRedis
	p, err := seawall.New("redis", cfg)
	if err != nil {
		return nil, err
	}
	return &Counter{redis.NewClient(&options), p}, nil
}

// Get may run more than once.
func (c *Counter) Get(ctx context.Context, key string) (int64, error) {
	return seawall.Do(ctx, c.Pipeline, func(ctx context.Context) (int64, error) {
		return c.Client.Get(ctx, key).Int64()
	})
}

// Increment is resent only if Redis cannot have run it.
func (c *Counter) Increment(ctx context.Context, key string) (int64, error) {
	return seawall.Do(ctx, c.Pipeline, func(ctx context.Context) (int64, error) {
		return c.Client.Incr(ctx, key).Result()
	}, seawall.AtMostOnce())
}

// classifyRedis is for single commands. Part of a batch or a script may have run.
func classifyRedis(err error) error {
	network, _ := errors.AsType[*net.OpError](err)
	_, isReply := errors.AsType[redis.Error](err)
	switch {
	case network != nil && network.Op == "dial", errors.Is(err, redis.ErrPoolTimeout),
		redis.IsLoadingError(err), redis.IsReadOnlyError(err), redis.IsMasterDownError(err),
		redis.IsMaxClientsError(err), redis.IsOOMError(err), redis.IsNoReplicasError(err),
		redis.HasErrorPrefix(err, "BUSY "), redis.HasErrorPrefix(err, "MISCONF "):
		return policy.Unsent(err)
	case isReply: // Such as redis.Nil, or WRONGTYPE.
		return policy.Permanent(err)
	}
	return err
}
