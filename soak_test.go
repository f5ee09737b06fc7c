package seawall_test

import (
	"context"
	"errors"
	"flag"
	"math/rand/v2"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/breaker"
	"github.com/seawall-go/seawall/bulkhead"
	"github.com/seawall-go/seawall/chaos"
	"github.com/seawall-go/seawall/fallback"
	"github.com/seawall-go/seawall/hedge"
	"github.com/seawall-go/seawall/internal/fake"
	"github.com/seawall-go/seawall/policy"
	"github.com/seawall-go/seawall/ratelimit"
	"github.com/seawall-go/seawall/replica"
	"github.com/seawall-go/seawall/retry"
	"github.com/seawall-go/seawall/timeout"
)

var soakFor = flag.Duration("soak", 0, "run TestSoak in real time for this long")

const (
	soakCallers = 32
	// soakDrain is how long calls may take to end once the faults have.
	soakDrain = 2 * time.Minute
)

var (
	soakBudget   = retry.Budget{Burst: 20, Ratio: 0.1}
	errSoakPanic = errors.New("the function panicked on purpose")
)

// TestSoak runs every policy together, through every entry point, among
// cancellations, panics, faults and reloads: in a client, in a client that also has
// waiting calls, and in a server. The seed fixes each goroutine's choices, though
// not how goroutines interleave.
func TestSoak(t *testing.T) {
	if *soakFor > 0 {
		goroutines := runtime.NumGoroutine()
		runSoak(t, rand.Uint64(), *soakFor)
		time.Sleep(time.Second) // The runtime's own goroutine counts while it runs finalizers.
		assert.LessOrEqual(t, runtime.NumGoroutine(), goroutines, "goroutines")
		return
	}
	// A bubble fails by itself if a goroutine is left in it.
	synctest.Test(t, func(t *testing.T) { runSoak(t, 1, 6*time.Second) })
}

func runSoak(t *testing.T, seed uint64, length time.Duration) {
	t.Logf("seed %d", seed)
	r := rand.New(rand.NewPCG(seed, 0))
	// Waiting calls retry outside the budget, so its audit needs a Pipeline without them.
	client, worker, server := newSoak(t, "client", r), newSoak(t, "worker", r), newServerSoak(t)
	audit := budgetAudit{began: time.Now(), soak: client}

	// The parent outlives the run, so a context left behind shows as memory.
	parent, cancel := context.WithCancel(t.Context())
	defer cancel()
	runHalf := func() (heapAtRest int64) {
		start := time.Now()
		var callers sync.WaitGroup
		repeat := func(goroutines int, call func(context.Context, *rand.Rand)) {
			for range goroutines {
				r := fork(r)
				callers.Go(func() {
					for ; time.Since(start) < length/2; time.Sleep(upTo(r, 10*ms)) {
						call(parent, r)
					}
				})
			}
		}
		repeat(soakCallers, client.call)
		repeat(soakCallers/4, worker.call)
		repeat(soakCallers/4, worker.callWaiting)
		repeat(2, worker.consume)
		repeat(1, worker.runBatch)
		repeat(1, func(ctx context.Context, r *rand.Rand) { server.arrive(ctx, r, time.Since(start), &callers) })
		for tick := 0; time.Since(start) < length/2; tick++ {
			client.operate(r, tick)
			worker.operate(r, tick)
			server.operate(r, tick)
			audit.check(t)
			time.Sleep(10 * ms)
		}
		client.calm()
		worker.calm()
		watchdog := time.AfterFunc(soakDrain, cancel)
		callers.Wait()
		require.True(t, watchdog.Stop(), "a call was still waiting long after the last fault")
		time.Sleep(5 * time.Second) // Losers may still be running.
		return liveHeap()
	}
	warmHeap := runHalf()
	growth := runHalf() - warmHeap
	t.Logf("the heap grew by %d bytes", growth)
	assert.Less(t, growth, int64(1<<20), "growth of the heap")
	audit.check(t)
	client.checkEverythingHappened()
	worker.checkWaitingHappened()
	client.checkAtRest()
	worker.checkAtRest()
	server.checkAtRest()
}

func fork(r *rand.Rand) *rand.Rand { return rand.New(rand.NewPCG(r.Uint64(), 0)) }

// A soak is one Pipeline, its dependency, and what its callers have counted.
type soak struct {
	t        *testing.T
	registry *seawall.Registry
	p        *seawall.Pipeline
	gate     *ledger
	cache    *fallback.Cache[int, int]
	members  *replica.Set[int]
	// failing is the dependency's present failure rate, in percent.
	failing    atomic.Int64
	deadMember atomic.Int64
	openValues atomic.Int64
	returned   atomic.Uint64
	// answered counts attempts that answered, and so earned, but have not ended well.
	answered    atomic.Int64
	batchItems  atomic.Int64
	mostWaiting int
}

func newSoak(t *testing.T, name string, r *rand.Rand) *soak {
	s := &soak{t: t, registry: seawall.NewRegistry(), gate: newLedger(fake.Succeed)}
	s.cache = must(fallback.NewCache[int, int](fallback.CacheConfig{MaxEntries: 100}))
	s.members = must(replica.NewSet(soakMembers(r), replica.Config{Breaker: breaker.Config{ConsecutiveFailures: 3, OpenFor: 30 * ms}}))
	cfg := soakConfig(r)
	cfg.Gates = []policy.Gate{s.gate}
	s.p = must(seawall.New(name, cfg))
	require.NoError(t, s.registry.Add(s.p))
	return s
}

func soakMembers(r *rand.Rand) []int { return r.Perm(6)[:4+r.IntN(3)] }

func upTo(r *rand.Rand, most time.Duration) time.Duration {
	return time.Duration(r.Int64N(int64(most)))
}

func soakConfig(r *rand.Rand) seawall.Config {
	breakers := []breaker.Config{{ConsecutiveFailures: 8}, {FailureRate: 0.7, WindowCalls: 30}, {FailureRate: 0.7, Window: 200 * ms, SlowCall: 15 * ms}, {}}
	b := breakers[r.IntN(len(breakers))]
	b.OpenFor, b.Probes = 30*ms, 1+r.IntN(3)
	return seawall.Config{
		Timeout:   &timeout.Config{Total: 100 * ms, Attempt: 20 * ms, Adaptive: r.IntN(2) == 0, Share: 1 - r.Float64()/4},
		Retry:     &retry.Config{MaxAttempts: 2 + r.IntN(3), BaseDelay: 2 * ms, Budget: soakBudget},
		Hedge:     &hedge.Config{Delay: time.Duration(r.IntN(4)) * ms, MaxHedges: 1 + r.IntN(2)},
		Breaker:   &b,
		RateLimit: &ratelimit.Config{Rate: float64(1000 + r.IntN(4000)), Burst: 10, MaxWait: upTo(r, 5*ms)},
		Bulkhead:  &bulkhead.Config{MaxConcurrent: r.IntN(24), MaxQueue: 1 + r.IntN(8), MaxWait: 10 * ms},
		Chaos:     &chaos.Config{Seed: r.Uint64(), ErrorRate: 0.01, HangRate: 0.01},
	}
}

// operate is the dependency's fortunes, and the engineer on call.
func (s *soak) operate(r *rand.Rand, tick int) {
	s.failing.Store([]int64{2, 30, 2, 100}[tick/25%4])
	assert.NoError(s.t, s.registry.Apply(configSet{s.p.Name(): soakConfig(r)}))
	s.mostWaiting = max(s.mostWaiting, s.p.Snapshot().Waiting)
	if tick%70 == 0 {
		s.deadMember.Store(r.Int64N(6))
		assert.NoError(s.t, s.members.Update(soakMembers(r)))
	}
	switch tick % 100 {
	case 10:
		s.p.Disable("soak")
	case 11:
		s.p.Enable()
	case 12:
		s.p.Breaker().ForceOpen()
	case 13:
		s.p.Breaker().Reset()
	}
}

// calm ends the faults. It leaves an open breaker to close by itself.
func (s *soak) calm() {
	s.failing.Store(0)
	s.deadMember.Store(-1)
	s.p.Enable()
	if s.p.Breaker().State() == breaker.ForcedOpen {
		s.p.Breaker().Reset()
	}
}

// step draws what one attempt will do.
func (s *soak) step(r *rand.Rand) fake.Func {
	latency := upTo(r, 5*ms)
	if r.Int64N(100) >= s.failing.Load() {
		return []fake.Func{fake.After(latency, nil), fake.Deaf(latency, nil)}[r.IntN(2)]
	}
	faults := []fake.Func{fake.Fail, fake.Hang, fake.Deaf(30*ms, nil), func(context.Context) error { time.Sleep(latency); panic(errSoakPanic) }}
	for _, err := range []error{
		fake.ErrDown, policy.Permanent(fake.ErrDown), policy.NoRetry(fake.ErrDown), policy.Shed(fake.ErrDown), policy.RetryAfter(fake.ErrDown, ms),
		policy.Conflict(fake.ErrDown), policy.Ignore(fake.ErrDown),
	} {
		faults = append(faults, fake.After(latency, err))
	}
	return faults[r.IntN(len(faults))]
}

func (s *soak) call(ctx context.Context, r *rand.Rand) {
	ctx = policy.WithPriority(ctx, policy.Priority(r.IntN(3)-1))
	var cancel context.CancelFunc
	switch r.IntN(8) {
	case 0:
		ctx, cancel = context.WithTimeout(ctx, upTo(r, 30*ms))
		defer cancel()
	case 1:
		ctx, cancel = context.WithCancel(ctx)
		defer cancel()
		defer time.AfterFunc(upTo(r, 5*ms), cancel).Stop()
	}
	dependency := fake.Script(s.step(r), s.step(r), s.step(r))
	opts, most := []seawall.CallOption{seawall.Discard(func(int) { s.openValues.Add(-1) })}, 4
	if r.IntN(10) == 0 {
		opts, most = append(opts, seawall.AtMostOnce()), 1
	}
	defer func() {
		checkSoakPanic(s.t, recover())
		assert.LessOrEqual(s.t, dependency.Runs(), most)
	}()

	keeps := r.IntN(2) == 0
	open := func(ctx context.Context, a *seawall.Attempt) (int, error) {
		n, err := dependency.Get(ctx)
		if a != nil && keeps {
			a.Keep()
		} else if err != nil {
			return 0, err
		}
		s.openValues.Add(1)
		return n, err
	}
	openOn := func(ctx context.Context, member int, a *seawall.Attempt) (int, error) {
		if int64(member) == s.deadMember.Load() {
			return 0, policy.Unsent(fake.ErrDown)
		}
		return open(ctx, a)
	}
	getOn := func(ctx context.Context, member int) (int, error) { return openOn(ctx, member, nil) }
	var value int
	var attempt *seawall.Attempt
	var err error
	switch r.IntN(9) {
	case 0:
		err = s.p.Run(ctx, dependency.Call, opts...)
	case 1:
		_, err = seawall.DoOr(ctx, s.p, dependency.Get, s.cache.For(r.IntN(1000)), opts...)
	case 2:
		value, err = seawall.DoHedged(ctx, s.p, func(ctx context.Context) (int, error) { return open(ctx, nil) }, opts...)
	case 3:
		value, attempt, err = seawall.Hold(ctx, s.p, open, opts...)
	case 4:
		value, attempt, err = seawall.HoldHedged(ctx, s.p, open, opts...)
	case 5:
		value, err = seawall.DoOn(ctx, s.p, s.members, getOn, opts...)
	case 6:
		value, err = seawall.DoHedgedOn(ctx, s.p, s.members, getOn, opts...)
	case 7:
		value, attempt, err = seawall.HoldOn(ctx, s.p, s.members, openOn, opts...)
	case 8:
		value, attempt, err = seawall.HoldHedgedOn(ctx, s.p, s.members, openOn, opts...)
	}
	s.noteReturn(ctx, err)
	if value != 0 {
		s.openValues.Add(-1)
		answered := attempt != nil && err == nil
		if answered {
			s.answered.Add(1)
		}
		err = fake.After(upTo(r, 3*ms), []error{nil, nil, nil, fake.ErrDown}[r.IntN(4)])(ctx)
		if attempt.Release(err); answered && err == nil {
			s.answered.Add(-1)
		}
	}
}
