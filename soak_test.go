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
	"github.com/seawall-go/seawall/retry"
	"github.com/seawall-go/seawall/timeout"
)

var soakFor = flag.Duration("soak", 0, "run TestSoak in real time for this long")

const soakCallers = 32

var (
	soakBudget   = retry.Budget{Burst: 20, Ratio: 0.1}
	errSoakPanic = errors.New("the function panicked on purpose")
)

// TestSoak runs every policy together, through every entry point, among
// cancellations, panics, faults and reloads. The seed fixes each goroutine's
// choices, though not how goroutines interleave.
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

type soak struct {
	t        *testing.T
	registry *seawall.Registry
	p        *seawall.Pipeline
	gate     *ledger
	cache    *fallback.Cache[int, int]
	// failing is the dependency's present failure rate, in percent.
	failing    atomic.Int64
	openValues atomic.Int64
	// answered counts attempts that answered, and so earned, but have not ended well.
	answered atomic.Int64
}

func runSoak(t *testing.T, seed uint64, length time.Duration) {
	t.Logf("seed %d", seed)
	s := &soak{t: t, registry: seawall.NewRegistry(), gate: newLedger(fake.Succeed)}
	s.cache = must(fallback.NewCache[int, int](fallback.CacheConfig{MaxEntries: 100}))
	r := rand.New(rand.NewPCG(seed, soakCallers))
	s.p = must(seawall.New("soak", soakConfig(r)))
	require.NoError(t, s.registry.Add(s.p))
	cfg := s.p.Config()
	cfg.Gates = []policy.Gate{s.gate}
	require.NoError(t, s.p.Update(cfg))

	// The parent outlives the run, so a context left behind shows as memory.
	parent, cancel := context.WithCancel(t.Context())
	defer cancel()
	start := time.Now()
	var callers sync.WaitGroup
	for i := range uint64(soakCallers) {
		callers.Go(func() {
			for r := rand.New(rand.NewPCG(seed, i)); time.Since(start) < length; time.Sleep(upTo(r, 10*ms)) {
				s.call(parent, r)
			}
		})
	}
	var warmHeap int64
	audit := budgetAudit{soak: s}
	for tick := 0; time.Since(start) < length; tick++ {
		s.operate(r, tick)
		audit.check(t)
		if warmHeap == 0 && time.Since(start) > length/5 {
			warmHeap = liveHeap()
		}
		time.Sleep(10 * ms)
	}
	callers.Wait()

	time.Sleep(5 * time.Second) // Losers may still be running.
	growth := liveHeap() - warmHeap
	assert.Less(t, growth, int64(1<<20), "growth of the heap")
	audit.check(t)
	s.checkAtRest()
	got := s.p.Snapshot()
	t.Logf("calls %v; refusals %v; %d retries, %d hedges, %d trips; the heap grew by %d bytes",
		got.Calls, got.Refusals, got.Retries, got.Hedges, got.Breaker.Trips, growth)
}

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
	assert.NoError(s.t, s.registry.Apply(configSet{"soak": soakConfig(r)}))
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
		if value := recover(); value != nil {
			err, _ := value.(error)
			assert.ErrorIs(s.t, err, errSoakPanic, "%v", value)
		}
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
	var value int
	var attempt *seawall.Attempt
	var err error
	switch r.IntN(5) {
	case 0:
		_ = s.p.Run(ctx, dependency.Call, opts...)
	case 1:
		_, _ = seawall.DoOr(ctx, s.p, dependency.Get, s.cache.For(r.IntN(1000)), opts...)
	case 2:
		value, _ = seawall.DoHedged(ctx, s.p, func(ctx context.Context) (int, error) { return open(ctx, nil) }, opts...)
	case 3:
		value, attempt, err = seawall.Hold(ctx, s.p, open, opts...)
	case 4:
		value, attempt, err = seawall.HoldHedged(ctx, s.p, open, opts...)
	}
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

func (s *soak) checkAtRest() {
	t, got := s.t, s.p.Snapshot()
	assert.Zero(t, got.Bulkhead.InFlight+got.Bulkhead.Queued, "bulkhead permits")
	assert.True(t, s.gate.isBalanced(), "gate permits")
	assert.Zero(t, s.openValues.Load(), "values neither returned nor discarded")

	// A probe's slot that was lost would keep the breaker from closing.
	require.NoError(t, s.p.Update(seawall.Config{Breaker: &breaker.Config{}}))
	s.p.Enable()
	if s.p.Breaker().State() != breaker.ForcedOpen {
		time.Sleep(100 * ms)
		assert.NoError(t, s.p.Run(t.Context(), fake.Succeed))
	}

	for outcome, n := range got.Attempts {
		assert.Positive(t, n, "no attempt was %v", outcome)
	}
	for by, n := range got.Refusals {
		assert.Equal(t, by != policy.ByGate, n > 0, "refusals by %v", by)
	}
	assert.Positive(t, min(got.Retries, got.Hedges, got.Degraded))
}

// A budgetAudit checks the bound over every stretch between two of its checks.
type budgetAudit struct {
	*soak
	lowest float64 // Of what was spent less what was earned.
}

func (a *budgetAudit) check(t *testing.T) {
	// Counters are read while calls go on, and a caller counts what it spent or
	// earned a moment apart from doing so: each may be an attempt ahead.
	const inProgress = soakCallers
	first, second := a.p.Snapshot(), a.p.Snapshot()
	balance := func(spent, earned seawall.Snapshot) float64 {
		conflicts := earned.Attempts[policy.Conflicted] // Each is a success, and its retry is free.
		successes := earned.Attempts[policy.Succeeded] + earned.Attempts[policy.Denied] + conflicts + uint64(a.answered.Load())
		return float64(spent.Retries+spent.Hedges) - float64(conflicts) - soakBudget.Ratio*float64(successes)
	}
	now := balance(first, second)
	assert.LessOrEqual(t, now, float64(soakBudget.Burst), "retries and hedges since the start")
	assert.LessOrEqual(t, now-a.lowest, float64(soakBudget.Burst+inProgress), "retries and hedges in some stretch")
	a.lowest = min(a.lowest, balance(second, first))
}
