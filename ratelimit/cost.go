package ratelimit

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/seawall-go/seawall/policy"
)

// ErrCost matches the error for a cost that no wait could make fit. It is marked
// with [policy.Ignore].
var ErrCost = policy.Ignore(errors.New("the cost can never fit the rate limit"))

type costKey struct{}

// costsInUse lets a program that sets no cost skip the search of the context.
var costsInUse atomic.Bool

// WithCost returns a context in which each attempt takes cost tokens in place of
// one, for a quota that counts bytes or a model's tokens. A cost of zero is free.
// One that is negative, or above Burst or KeyBurst, fails with [ErrCost].
func WithCost(ctx context.Context, cost int) context.Context {
	if !costsInUse.Load() {
		costsInUse.Store(true)
	}
	return context.WithValue(ctx, costKey{}, cost)
}

func costOf(ctx context.Context) int {
	if costsInUse.Load() {
		if cost, ok := ctx.Value(costKey{}).(int); ok {
			return cost
		}
	}
	return 1
}

func (c *Config) checkCost(cost int) error {
	const tooLarge = "%w: it is %d, and %s is %d; raise that, or split the call"
	switch {
	case cost < 0:
		return fmt.Errorf("%w: it is %d; pass WithCost zero or more", ErrCost, cost)
	case c.Rate > 0 && cost > c.Burst:
		return fmt.Errorf(tooLarge, ErrCost, cost, "RateLimit.Burst", c.Burst)
	case c.KeyRate > 0 && cost > c.KeyBurst:
		return fmt.Errorf(tooLarge, ErrCost, cost, "RateLimit.KeyBurst", c.KeyBurst)
	}
	return nil
}
