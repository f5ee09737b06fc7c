package seawall

import (
	"context"
	"fmt"
	"time"

	"github.com/seawall-go/seawall/internal/base/check"
	"github.com/seawall-go/seawall/internal/rules/balance"
	"github.com/seawall-go/seawall/policy"
	"github.com/seawall-go/seawall/replica"
)

// members is what a call keeps of its replica.Set.
type members struct {
	set       *balance.Set
	tried     balance.Tried
	lostProbe bool // The latest attempt probed a failing member, and another is well.
}

// DoOn is [Do] for a dependency with several instances. Each attempt gets a member
// of set, and a retry gets another. Use one Pipeline for the whole set: its breaker
// and bulkhead count a failure only when no other member is well.
func DoOn[M comparable, T any](ctx context.Context, p *Pipeline, set *replica.Set[M], fn func(context.Context, M) (T, error), opts ...CallOption) (value T, err error) {
	c := call{members: members{set: (*balance.Set)(set)}}
	if err = c.members.check(fn == nil); err == nil {
		value, _, err = unhedged(ctx, &c, p, onMember(set, func(ctx context.Context, m M, _ *Attempt) (T, error) { return fn(ctx, m) }), opts)
	}
	return value, err
}

// DoHedgedOn is [DoOn] with the hedging of [DoHedged]. A hedge goes to another member.
func DoHedgedOn[M comparable, T any](ctx context.Context, p *Pipeline, set *replica.Set[M], fn func(context.Context, M) (T, error), opts ...CallOption) (value T, err error) {
	c := call{members: members{set: (*balance.Set)(set)}}
	if err = c.members.check(fn == nil); err == nil {
		value, _, err = hedged(ctx, &c, p, onMember(set, func(ctx context.Context, m M, _ *Attempt) (T, error) { return fn(ctx, m) }), opts)
	}
	return value, err
}

// HoldOn is [Hold] with the members of [DoOn].
func HoldOn[M comparable, T any](ctx context.Context, p *Pipeline, set *replica.Set[M], fn func(context.Context, M, *Attempt) (T, error), opts ...CallOption) (none T, _ *Attempt, _ error) {
	c := call{members: members{set: (*balance.Set)(set)}, holds: true}
	if err := c.members.check(fn == nil); err != nil {
		return none, nil, err
	}
	return unhedged(ctx, &c, p, onMember(set, fn), opts)
}

// HoldHedgedOn is [HoldHedged] with the members of [DoOn].
func HoldHedgedOn[M comparable, T any](ctx context.Context, p *Pipeline, set *replica.Set[M], fn func(context.Context, M, *Attempt) (T, error), opts ...CallOption) (none T, _ *Attempt, _ error) {
	c := call{members: members{set: (*balance.Set)(set)}, holds: true}
	if err := c.members.check(fn == nil); err != nil {
		return none, nil, err
	}
	return hedged(ctx, &c, p, onMember(set, fn), opts)
}

// onMember gives fn the member that choose returned. Without one the attempt fails,
// so that retries, fallbacks and waiting treat an empty Set as any other outage.
func onMember[M comparable, T any](set *replica.Set[M], fn func(context.Context, M, *Attempt) (T, error)) work[T] {
	return func(ctx context.Context, a *Attempt, member any) (none T, _ error) {
		if member == nil {
			return none, errEmpty((*balance.Set)(set))
		}
		return fn(ctx, member.(M), a)
	}
}

func errEmpty(set *balance.Set) error {
	return policy.Unsent(fmt.Errorf("the Set has no members yet: %v", set.LookupErr())) //nolint:errorlint // Its marks and timeouts are not this attempt's.
}

var errNilSet = check.NotMade("Set", "replica.NewSet")

func (m *members) check(fnIsNil bool) error {
	switch {
	case !m.set.IsMade():
		return errNilSet
	case fnIsNil:
		return check.ErrNilFunc
	}
	return nil
}

// choose returns the member for an attempt that was admitted, or nil if there is none.
func (c *call) choose(a *attempt) any {
	if c.members.set == nil || len(c.members.set.Members()) == 0 {
		return nil
	}
	if c.pipeline.set.Load() != c.members.set {
		c.pipeline.set.Store(c.members.set)
	}
	for _, change := range c.members.set.Review(a.start) {
		c.pipeline.notify(context.Background(), change)
	}
	a.pick = c.members.set.Choose(&c.members.tried, a.start)
	return a.pick.Member.Value
}

// noteMember lets a call move on from one member's trouble, while another is well.
func (c *call) noteMember(a *attempt) {
	if c.members.lostProbe = false; !c.members.set.HasWell() || !c.retries {
		return
	}
	// If a second member asks for a wait too, it is the dependency that asks.
	isFirst := c.attempts == 1
	if isFirst {
		c.result.RetryAfter = 0
	}
	// Another member may have room now, so a shed call is retried, with the shortest
	// wait that can be asked for. If no attempt is left it stays shed.
	isShed := c.result.Outcome == policy.Refused && !c.result.NoRetry && c.attempts < c.maxAttempts
	if isShed {
		c.result.Outcome, c.result.RetryAfter = policy.Failed, time.Nanosecond
	}
	// The caller did not choose to make a probe, and should not pay for it.
	c.members.lostProbe = isFirst && (isShed || a.pick.IsProbe) && c.given.Retry.Backoff == nil
}
