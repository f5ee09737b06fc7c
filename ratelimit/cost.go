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

// A cost is the value that WithCost puts in a context.
type cost struct {
	tokens int
	// unsettled counts the attempts that have paid it, so that none gets it back twice.
	unsettled atomic.Int64
}

// WithCost returns a context in which each attempt takes that many tokens in place
// of one, for a quota that counts bytes or a model's tokens. A cost of zero is free.
// One that is negative, or above Burst or KeyBurst, fails with [ErrCost]. If it is
// an estimate, see [Limiter.Settle].
func WithCost(ctx context.Context, tokens int) context.Context {
	if !costsInUse.Load() {
		costsInUse.Store(true)
	}
	return context.WithValue(ctx, costKey{}, &cost{tokens: tokens})
}

// costOf returns nil if ctx has no cost.
func costOf(ctx context.Context) (c *cost) {
	if costsInUse.Load() {
		c, _ = ctx.Value(costKey{}).(*cost)
	}
	return c
}

// settleOne reports whether an attempt had paid c and was not yet settled. Now it is.
func (c *cost) settleOne() bool {
	for {
		if n := c.unsettled.Load(); n == 0 || c.unsettled.CompareAndSwap(n, n-1) {
			return n > 0
		}
	}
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
