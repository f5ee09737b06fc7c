// Package ratelimit holds attempts to a rate: one for all callers, one for each
// key (such as a tenant), or both.
//
// An attempt takes one token, or as many as [WithCost] says. One over the limit
// is refused at once, or waits its turn for a bounded time. One whose turn would
// come too late is refused without waiting, and one that gives up leaves its turn
// to the next.
package ratelimit

import (
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"sync"
	"sync/atomic"
	"time"

	"github.com/seawall-go/seawall/internal/check"
	"github.com/seawall-go/seawall/internal/clock"
	"github.com/seawall-go/seawall/internal/steps"
	"github.com/seawall-go/seawall/policy"
)

// ErrLimited matches every refusal, under [errors.Is]. A refusal is marked with
// [policy.Shed], and with [policy.RetryAfter] for the time until a token is due.
var ErrLimited = policy.Shed(errors.New("rate limit exceeded"))

var (
	errKeyLimited  = fmt.Errorf("%w %w", ErrLimited, steps.ErrKeyLimited)
	errTooManyKeys = fmt.Errorf("%w: every one of RateLimit.MaxKeys keys is in use", errKeyLimited)
)

func refuseKey(wait time.Duration) error { return policy.RetryAfter(errKeyLimited, wait) }

// A Limiter admits attempts at a steady rate. Make one with [New]. It is safe
// for concurrent use.
type Limiter struct {
	handle
	keyed atomic.Bool // Lets a Limiter without keys skip the search of the context.

	mu             sync.Mutex
	config         Config
	overall        bucket
	keys           keyTable
	waiting        int
	lease          Lease
	reserveUntil   clock.Instant // Until then, callers who give way leave half of a burst.
	admitted       uint64
	refusedOverall uint64
	refusedByKey   uint64
	spent, asked   uint64 // In tokens.
}

var _ policy.Gate = (*Limiter)(nil)

// New returns a Limiter that has its whole burst to give.
func New(config Config) (*Limiter, error) {
	l := &Limiter{keys: keyTable{seed: maphash.MakeSeed()}}
	steps.Bind(&l.handle, steps.Limiter(asSteps{l}))
	if err := l.Update(config); err != nil {
		return nil, err
	}
	return l, nil
}

var errNotMade = check.NotMade("Limiter", "ratelimit.New")

func (l *Limiter) isMade() bool { return l != nil && l.keys.seed != maphash.Seed{} }

// Update changes the settings, or nothing if one is bad. Tokens already spent
// stay spent. A waiter whose turn would now come too late is refused.
func (l *Limiter) Update(config Config) error {
	if err := config.Validate(); err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	now, old := clock.Now(), l.config
	config = config.withDefaults()
	l.config = config
	l.keyed.Store(config.KeyRate > 0)

	switch perSecond, burst := l.inForce(); {
	case config.Rate == 0:
		l.overall.admitAll(now)
	case old.Rate == 0:
		l.overall = newBucket(perSecond, burst)
	default:
		l.overall.tune(now, perSecond, burst, l.refuseOverall)
	}
	if config.KeyRate != old.KeyRate || config.KeyBurst != old.KeyBurst || config.MaxKeys != old.MaxKeys {
		l.keys.tune(now, &config)
	}
	return nil
}

// Run calls fn if the limit admits it, and returns fn's error or the refusal.
func (l *Limiter) Run(ctx context.Context, fn func(context.Context) error) error {
	if !l.isMade() {
		return errNotMade
	}
	if err := check.Call(ctx, fn == nil); err != nil {
		return err
	}
	if _, err := l.acquire(ctx, steps.Alone()); err != nil {
		return err
	}
	return fn(ctx)
}

// Acquire takes a token, waiting no longer than MaxWait and ctx allow.
func (l *Limiter) Acquire(ctx context.Context) (policy.Permit, error) {
	if !l.isMade() {
		return 0, errNotMade
	}
	if err := check.Call(ctx, false); err != nil {
		return 0, err
	}
	_, err := l.acquire(ctx, steps.Alone())
	return 0, err
}

// Release does nothing: a token is spent however its attempt ends. It makes a
// Limiter a [policy.Gate].
func (l *Limiter) Release(policy.Permit, policy.Result) {}

// A request is one attempt on its way through the buckets.
type request struct {
	ctx  context.Context
	cost int
	steps.Flags
	limit      time.Duration
	start, now clock.Instant
}

func (l *Limiter) acquire(ctx context.Context, asks steps.Request) (time.Duration, error) {
	var hash uint64
	keyed := l.keyed.Load()
	if keyed {
		hash = l.keys.hashOf(ctx)
	}
	cost := costOf(ctx)

	l.mu.Lock()
	if cost != 1 {
		if err := l.config.checkCost(cost); err != nil || cost == 0 {
			l.mu.Unlock()
			return 0, err
		}
	}
	now := clock.Now()
	var r request // Filled in place, since a copy would stall the processor.
	r.ctx, r.cost, r.Flags, r.limit, r.start, r.now = ctx, cost, asks.Flags, min(asks.Wait, l.config.MaxWait), now, now
	if !r.Has(steps.GivesWay) {
		l.reserveUntil = now.Add(steps.GiveWayFor)
	}
	var err error
	if keyed && l.config.KeyRate > 0 {
		err = l.takeForKey(&r, hash)
	} else {
		err = l.takeOverall(&r)
	}
	if err == nil && !r.Has(steps.OnlyAsks) {
		l.admitted++
		l.spent += uint64(cost)
	}
	l.mu.Unlock()
	return r.now.Sub(r.start), err
}

// The key's limit comes first, so that a noisy key never queues for, or spends,
// what all keys share.
func (l *Limiter) takeForKey(r *request, hash uint64) error {
	own, wait := l.keys.find(r.now, hash, &l.config)
	if own == nil {
		if !r.Has(steps.GivesWay) {
			l.refusedByKey++
		}
		return policy.RetryAfter(errTooManyKeys, wait)
	}
	if err := l.take(r, own, refuseKey, &l.refusedByKey); err != nil {
		return err
	}
	err := l.takeOverall(r)
	if err != nil && !r.Has(steps.OnlyAsks) {
		own.add(r.now, r.cost)
	}
	return err
}

func (l *Limiter) takeOverall(r *request) error {
	if l.config.Rate == 0 {
		return nil
	}
	err := l.take(r, &l.overall, l.refuseOverall, &l.refusedOverall)
	if err != nil || !r.Has(steps.OnlyAsks) {
		l.asked += uint64(r.cost)
	}
	return err
}

// take is called with the lock held, and lets go of it while it waits.
func (l *Limiter) take(r *request, b *bucket, refuse refusal, refused *uint64) error {
	if r.Has(steps.GivesWay) {
		return l.takeSpare(r, b, refuse)
	}
	wait := b.take(r.now, r.cost)
	if wait == 0 {
		return nil
	}
	left := r.limit - r.now.Sub(r.start)
	if left > 0 {
		// A token that comes at the very deadline is of no use.
		left = min(left, clock.Left(r.ctx)-1)
	}
	if wait > left {
		*refused++
		return refuse(wait)
	}

	w := b.join(r.now, r.now.Add(left), r.cost, &l.mu)
	l.waiting++
	l.mu.Unlock()
	select {
	case <-w.decided:
	case <-r.ctx.Done():
	}
	ended := check.Ended(r.ctx)
	l.mu.Lock()
	l.waiting--
	r.now = clock.Now()
	if ended != nil {
		b.leave(r.now, w)
		return ended
	}
	if w.err != nil {
		*refused++
	}
	return w.err
}

// takeSpare is take for a caller who gives way, and who will ask again if refused.
func (l *Limiter) takeSpare(r *request, b *bucket, refuse refusal) error {
	needs := r.cost
	if r.now < l.reserveUntil {
		needs += b.tokens.Burst() / 2
	}
	if wait := b.timeUntil(r.now, needs); wait > 0 {
		return refuse(wait)
	}
	if !r.Has(steps.OnlyAsks) {
		b.spend(r.now, r.cost)
	}
	return nil
}

// A Snapshot is a Limiter's state at one moment.
type Snapshot struct {
	// Config is the settings in force, with the defaults filled in.
	Config Config
	// Tokens is how many tokens Rate has to give at once.
	Tokens float64
	// Waiting is how many attempts are waiting for their turn.
	Waiting int
	// Keys is how many keys are remembered.
	Keys int
	// Admitted and Refused count attempts since New. RefusedByKey is the part of
	// Refused that KeyRate or MaxKeys turned away.
	Admitted, Refused, RefusedByKey uint64
	// Spent adds up the costs of the admitted attempts, and Asked those of all that
	// Rate admitted or refused. Owed is the cost of those that wait for Rate.
	Spent, Asked, Owed uint64
	// Lease is the part of Rate and Burst that this process has, if it shares them.
	Lease Lease
}

// Snapshot returns the present state.
func (l *Limiter) Snapshot() Snapshot {
	l.mu.Lock()
	defer l.mu.Unlock()
	s := Snapshot{
		Config: l.config, Lease: l.lease, Waiting: l.waiting, Keys: len(l.keys.entries),
		Admitted: l.admitted, Refused: l.refusedOverall + l.refusedByKey, RefusedByKey: l.refusedByKey,
		Spent: l.spent, Asked: l.asked,
	}
	if q := l.overall.queue; q != nil {
		s.Owed = uint64(q.owed)
	}
	if l.config.Rate > 0 {
		s.Tokens = max(l.overall.tokens.TokensAt(timeOf(clock.Now())), 0)
	}
	return s
}
