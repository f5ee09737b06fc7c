package seawall

import (
	"context"

	"github.com/seawall-go/seawall/internal/balance"
	"github.com/seawall-go/seawall/internal/check"
	"github.com/seawall-go/seawall/replica"
)

// DoOn is [Do] for a dependency with several instances. Each attempt gets a member
// of set, and a retry gets another. Use one Pipeline for the whole set: its breaker
// and bulkhead count a failure only when no other member is well.
func DoOn[M comparable, T any](ctx context.Context, p *Pipeline, set *replica.Set[M], fn func(context.Context, M) (T, error), opts ...CallOption) (value T, err error) {
	c := call{set: (*balance.Set)(set)}
	if err = c.checkSet(fn == nil); err == nil {
		value, _, err = unhedged(ctx, &c, p, func(ctx context.Context, _ *Attempt, member any) (T, error) { return fn(ctx, member.(M)) }, opts)
	}
	return value, err
}

// DoHedgedOn is [DoOn] with the hedging of [DoHedged]. A hedge goes to another member.
func DoHedgedOn[M comparable, T any](ctx context.Context, p *Pipeline, set *replica.Set[M], fn func(context.Context, M) (T, error), opts ...CallOption) (value T, err error) {
	c := call{set: (*balance.Set)(set)}
	if err = c.checkSet(fn == nil); err == nil {
		value, _, err = hedged(ctx, &c, p, func(ctx context.Context, _ *Attempt, member any) (T, error) { return fn(ctx, member.(M)) }, opts)
	}
	return value, err
}

// HoldOn is [Hold] with the members of [DoOn].
func HoldOn[M comparable, T any](ctx context.Context, p *Pipeline, set *replica.Set[M], fn func(context.Context, M, *Attempt) (T, error), opts ...CallOption) (none T, _ *Attempt, _ error) {
	c := call{set: (*balance.Set)(set), holds: true}
	if err := c.checkSet(fn == nil); err != nil {
		return none, nil, err
	}
	return unhedged(ctx, &c, p, func(ctx context.Context, a *Attempt, member any) (T, error) { return fn(ctx, member.(M), a) }, opts)
}

// HoldHedgedOn is [HoldHedged] with the members of [DoOn].
func HoldHedgedOn[M comparable, T any](ctx context.Context, p *Pipeline, set *replica.Set[M], fn func(context.Context, M, *Attempt) (T, error), opts ...CallOption) (none T, _ *Attempt, _ error) {
	c := call{set: (*balance.Set)(set), holds: true}
	if err := c.checkSet(fn == nil); err != nil {
		return none, nil, err
	}
	return hedged(ctx, &c, p, func(ctx context.Context, a *Attempt, member any) (T, error) { return fn(ctx, member.(M), a) }, opts)
}

var errNilSet = check.NotMade("Set", "replica.NewSet")

func (c *call) checkSet(fnIsNil bool) error {
	switch {
	case c.set == nil || c.set.Members() == nil:
		return errNilSet
	case fnIsNil:
		return check.ErrNilFunc
	}
	return nil
}

// choose returns the member for an attempt that was admitted, or nil if the call has no set.
func (c *call) choose(a *attempt) any {
	if c.set == nil {
		return nil
	}
	if c.pipeline.set.Load() != c.set {
		c.pipeline.set.Store(c.set)
	}
	for _, change := range c.set.Review(a.start) {
		c.pipeline.notify(context.Background(), change)
	}
	a.pick = c.set.Choose(&c.tried, a.start)
	return a.pick.Member.Value
}

// noteMember spares a call the waits that one member's failure would bring. If a
// second member asks for a wait too, it is the dependency that asks.
func (c *call) noteMember(a *attempt) {
	isAlone := c.attempts == 1 && c.set.HasWell()
	if isAlone {
		c.result.RetryAfter = 0
	}
	// The caller did not choose to make a probe, and should not pay for it.
	c.lostProbe = isAlone && a.pick.IsProbe && c.retries && c.given.Retry.Backoff == nil
}
