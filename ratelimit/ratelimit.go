// Package ratelimit holds attempts to a rate: one for all callers, one for each
// key (such as a tenant), or both.
//
// An attempt takes one token, or as many as [WithCost] says. One over the limit
// is refused at once, or waits its turn for a bounded time. One whose turn would
// come too late is refused without waiting, and one that gives up leaves its turn
// to the next. One of [policy.Background] priority leaves half of the burst to
// other calls, if there was one in the last minute.
package ratelimit

import (
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"sync"
	"sync/atomic"
	"time"

	"github.com/seawall-go/seawall/internal/base/check"
	"github.com/seawall-go/seawall/internal/base/clock"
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

// reserveFor is how long after any other call the background ones leave room for more.
const reserveFor = time.Minute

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
	charges        ledger
	reserveUntil   clock.Instant // Until then, background calls leave half of a burst.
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
	permit, _, err := l.acquire(ctx, clock.Forever)
	if err != nil {
		return err
	}
	if err = fn(ctx); err != nil && permit != oneToken {
		result := policy.Judge(ctx, err)
		result.Latency = 1 // It ran.
		l.Release(permit, result)
	}
	return err
}

// Acquire takes a token, waiting no longer than MaxWait and ctx allow.
func (l *Limiter) Acquire(ctx context.Context) (policy.Permit, error) {
	if !l.isMade() {
		return 0, errNotMade
	}
	if err := check.Call(ctx, false); err != nil {
		return 0, err
	}
	permit, _, err := l.acquire(ctx, clock.Forever)
	return permit, err
}

// A request is one attempt on its way through the buckets.
type request struct {
	ctx          context.Context
	cost         int
	isBackground bool
	// An attempt with no time to wait only asks if there is room, and its refusal is not counted.
	wait       time.Duration
	start, now clock.Instant
}

func (l *Limiter) acquire(ctx context.Context, wait time.Duration) (_ policy.Permit, waited bool, err error) {
	var hash uint64
	keyed := l.keyed.Load()
	if keyed {
		hash = l.keys.hashOf(ctx)
	}
	c := charge{cost: costOf(ctx)}
	var r request // Filled in place, since a copy would stall the processor.
	r.ctx, r.cost, r.wait, r.isBackground = ctx, c.tokens(), wait, policy.PriorityOf(ctx) == policy.Background

	l.mu.Lock()
	defer l.mu.Unlock()
	if r.cost != 1 {
		if err := l.config.checkCost(r.cost); err != nil {
			return 0, false, err
		}
	}
	r.now = clock.Now()
	if r.start = r.now; !r.isBackground {
		l.reserveUntil = r.now.Add(reserveFor)
	}
	switch {
	case r.cost == 0:
	case keyed && l.config.KeyRate > 0:
		c.key, err = l.takeForKey(&r, hash)
	default:
		err = l.takeOverall(&r)
	}
	if err != nil {
		return 0, r.now > r.start, err
	}
	l.admitted++
	l.spent += uint64(r.cost)
	return l.charges.add(c), r.now > r.start, nil
}

// The key's limit comes first, so that a noisy key never queues for, or spends,
// what all keys share.
func (l *Limiter) takeForKey(r *request, hash uint64) (*bucket, error) {
	own, wait := l.keys.find(r.now, hash, &l.config)
	if own == nil {
		r.countRefusal(&l.refusedByKey)
		return nil, policy.RetryAfter(errTooManyKeys, wait)
	}
	if err := l.take(r, own, refuseKey, &l.refusedByKey); err != nil {
		return nil, err
	}
	err := l.takeOverall(r)
	if err != nil {
		own.add(r.now, r.cost)
	}
	return own, err
}

func (l *Limiter) takeOverall(r *request) error {
	if l.config.Rate == 0 {
		return nil
	}
	err := l.take(r, &l.overall, l.refuseOverall, &l.refusedOverall)
	l.asked += uint64(r.cost)
	return err
}

func (r *request) countRefusal(refused *uint64) {
	if r.wait > 0 {
		*refused++
	}
}

// timeLeft returns how much longer r may wait.
func (l *Limiter) timeLeft(r *request) time.Duration {
	left := min(r.wait, l.config.MaxWait) - r.now.Sub(r.start)
	if left > 0 {
		// A token that comes at the very deadline is of no use.
		left = min(left, clock.Left(r.ctx)-1)
	}
	return left
}

// take is called with the lock held, and lets go of it while it waits.
func (l *Limiter) take(r *request, b *bucket, refuse refusal, refused *uint64) error {
	if r.isBackground && r.now < l.reserveUntil {
		if err := l.awaitSpare(r, b, refuse, refused); err != nil {
			return err
		}
	}
	wait := b.take(r.now, r.cost)
	if wait == 0 {
		return nil
	}
	left := l.timeLeft(r)
	if wait > left {
		r.countRefusal(refused)
		return refuse(wait)
	}

	w := b.join(r.now, r.now.Add(left), r.cost, &l.mu)
	ended := l.await(r, func() {
		select {
		case <-w.decided:
		case <-r.ctx.Done():
		}
	})
	if ended != nil {
		b.leave(r.now, w)
		return ended
	}
	if w.err != nil {
		*refused++
	}
	return w.err
}

// awaitSpare waits until r can pay and leave half of the burst. It waits outside the
// queue, where it holds up only other background calls.
func (l *Limiter) awaitSpare(r *request, b *bucket, refuse refusal, refused *uint64) error {
	wait := b.timeFor(b.needs(r.cost+b.tokens.Burst()/2) + float64(b.aside) - b.tokens.TokensAt(timeOf(r.now)))
	if wait == 0 {
		return nil
	}
	if wait > l.timeLeft(r) {
		r.countRefusal(refused)
		return refuse(wait)
	}
	b.aside += r.cost
	defer func() { b.aside -= r.cost }()
	return l.await(r, func() { clock.Sleep(r.ctx, wait) })
}

// await runs block without the lock, and returns an error if r's context has ended.
func (l *Limiter) await(r *request, block func()) error {
	l.waiting++
	l.mu.Unlock()
	block()
	ended := check.Ended(r.ctx)
	l.mu.Lock()
	l.waiting--
	r.now = clock.Now()
	return ended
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
	// Refused that KeyRate or MaxKeys turned away. Refused leaves out hedges and
	// waiting calls, and Admitted those that another policy then refused.
	Admitted, Refused, RefusedByKey uint64
	// Spent adds up the costs of the admitted attempts, and Asked those of all that
	// Rate admitted or refused. Both fall when tokens are given back. Owed is the cost
	// of those that wait for Rate.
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
