package bulkhead_test

import (
	"context"
	"errors"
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
	"github.com/seawall-go/seawall/bulkhead"
	"github.com/seawall-go/seawall/internal/fake"
	"github.com/seawall-go/seawall/policy"
)

// A subject is a bulkhead, alone or in a Pipeline.
type subject struct {
	run      fake.Runner
	update   func(bulkhead.Config) error
	snapshot func() bulkhead.Snapshot
}

// arrive starts a call, and returns once it runs, waits or was refused.
func (s subject) arrive(ctx context.Context, priority policy.Priority, fn fake.Func) <-chan error {
	defer synctest.Wait()
	return s.run.Go(policy.WithPriority(ctx, priority), fn)
}

func (s subject) load() [2]int {
	synctest.Wait()
	return [2]int{s.snapshot().InFlight, s.snapshot().Queued}
}

func aloneAndInAPipeline(t *testing.T, cfg bulkhead.Config, test func(*testing.T, subject)) {
	b, err := bulkhead.New(cfg)
	require.NoError(t, err)
	p, err := seawall.New("database", seawall.Config{Bulkhead: &cfg})
	require.NoError(t, err)
	for name, s := range map[string]subject{
		"alone": {b.Run, b.Update, b.Snapshot},
		"pipeline": {
			func(ctx context.Context, fn fake.Func) error { return p.Run(ctx, fn) },
			func(cfg bulkhead.Config) error { return p.Update(seawall.Config{Bulkhead: &cfg}) },
			func() bulkhead.Snapshot { return *p.Snapshot().Bulkhead },
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { test(t, s) })
			assert.Zero(t, s.snapshot().InFlight+s.snapshot().Queued, "every permit is back")
		})
	}
}

func TestFixedLimitWithNoQueueRefusesAtOnce(t *testing.T) {
	aloneAndInAPipeline(t, bulkhead.Config{MaxConcurrent: 8}, func(t *testing.T, s subject) {
		for range 8 {
			s.arrive(t.Context(), policy.Normal, fake.Hang)
		}
		start := time.Now()
		err := s.run.Call(fake.Panic)
		assert.ErrorIs(t, err, bulkhead.ErrFull)
		assert.True(t, policy.IsShed(err))
		assert.Zero(t, time.Since(start))
		assert.Equal(t, [2]int{8, 0}, s.load())
	})
}

func TestPermitComesBackAfterAPanicOrGoexit(t *testing.T) {
	aloneAndInAPipeline(t, bulkhead.Config{MaxConcurrent: 1}, func(t *testing.T, s subject) {
		assert.PanicsWithValue(t, fake.ErrDown, func() { _ = s.run.Call(fake.Panic) })
		s.arrive(t.Context(), policy.Normal, func(context.Context) error { runtime.Goexit(); return nil })
		assert.NoError(t, s.run.Call(fake.Succeed))
	})
}

func TestPermitIsHeldUntilTheWorkEnds(t *testing.T) {
	aloneAndInAPipeline(t, bulkhead.Config{MaxConcurrent: 1}, func(t *testing.T, s subject) {
		ctx, cancel := context.WithCancel(t.Context())
		done := s.arrive(ctx, policy.Normal, fake.Deaf(time.Minute, nil))
		cancel()
		time.Sleep(time.Second)
		assert.ErrorIs(t, s.run.Call(fake.Succeed), bulkhead.ErrFull)
		assert.NoError(t, <-done)
	})
}

func TestWaitersAreServedInOrderWhoeverLeaves(t *testing.T) {
	const waiters = 30
	for seed := range uint64(10) {
		aloneAndInAPipeline(t, bulkhead.Config{MaxConcurrent: 1, MaxQueue: waiters, MaxWait: time.Hour}, func(t *testing.T, s subject) {
			r := rand.New(rand.NewPCG(seed, 0))
			s.arrive(t.Context(), policy.Normal, fake.After(time.Second, nil))
			leaving, leave := context.WithCancel(t.Context())
			var served []int
			want := make(map[policy.Priority][]int)
			for i := range waiters {
				ctx, priority := leaving, policy.Normal+policy.Priority(r.IntN(2))
				if r.IntN(3) > 0 {
					ctx, want[priority] = t.Context(), append(want[priority], i)
				}
				s.arrive(ctx, priority, func(context.Context) error { served = append(served, i); return nil })
			}
			start := time.Now()
			assert.ErrorIs(t, s.run.Call(fake.Panic), bulkhead.ErrFull)
			assert.Zero(t, time.Since(start), "a full queue refuses at once")
			leave()
			time.Sleep(time.Minute)
			synctest.Wait()
			assert.Equal(t, append(want[policy.Critical], want[policy.Normal]...), served)
		})
	}
}

func TestWaitEndsAtMaxWaitOrWhenTheCallerLeaves(t *testing.T) {
	aloneAndInAPipeline(t, bulkhead.Config{MaxConcurrent: 1, MaxWait: time.Minute}, func(t *testing.T, s subject) {
		s.arrive(t.Context(), policy.Normal, fake.Hang)
		start := time.Now()
		assert.ErrorIs(t, s.run.Call(fake.Panic), bulkhead.ErrFull)
		assert.ErrorIs(t, s.run.CancelAfter(time.Second, fake.ErrDown, fake.Panic), fake.ErrDown)
		for range 100 {
			err := s.run.Within(time.Second, fake.Panic)
			require.ErrorIs(t, err, context.DeadlineExceeded)
			require.ErrorIs(t, err, bulkhead.ErrFull)
		}
		assert.Equal(t, time.Minute+101*time.Second, time.Since(start))
		assert.Equal(t, [2]int{1, 0}, s.load())
	})
}

func TestEachWaitEndsOnTimeWhateverTheOthersDo(t *testing.T) {
	aloneAndInAPipeline(t, bulkhead.Config{MaxConcurrent: 1}, func(t *testing.T, s subject) {
		random := rand.New(rand.NewPCG(1, 2))
		within := func(most time.Duration) time.Duration { return time.Duration(1 + random.Int64N(int64(most))) }
		s.arrive(t.Context(), policy.Normal, fake.Hang)
		var wg sync.WaitGroup
		for i := range 500 {
			maxWait, stays := within(time.Minute), within(2*time.Minute)
			require.NoError(t, s.update(bulkhead.Config{MaxConcurrent: 1, MaxQueue: 1000, MaxWait: maxWait}))
			ctx, cancel := context.WithCancel(t.Context())
			defer time.AfterFunc(stays, cancel).Stop()
			start, ended := time.Now(), s.arrive(ctx, policy.Background+policy.Priority(random.IntN(3)), fake.Panic)
			wg.Go(func() {
				err := <-ended
				assert.Equal(t, min(maxWait, stays), time.Since(start))
				assert.Equal(t, maxWait < stays, errors.Is(err, bulkhead.ErrFull))
			})
			if time.Sleep(within(time.Second)); i%100 == 0 {
				wg.Wait() // The queue empties.
			}
		}
		wg.Wait()
		assert.Equal(t, [2]int{1, 0}, s.load())
	})
}

func TestQueueWorksInOneBubbleAfterAnother(t *testing.T) {
	b, err := bulkhead.New(bulkhead.Config{MaxConcurrent: 1, MaxWait: time.Minute})
	require.NoError(t, err)
	for range 2 {
		synctest.Test(t, func(t *testing.T) {
			start, run := time.Now(), fake.Runner(b.Run)
			first := run.Go(t.Context(), fake.After(time.Second, nil))
			synctest.Wait()
			require.NoError(t, errors.Join(run.Call(fake.After(time.Second, nil)), <-first))
			assert.Equal(t, 2*time.Second, time.Since(start))
		})
	}
}

func TestLimitHoldsWhileGrantsRaceWithTimeouts(t *testing.T) {
	aloneAndInAPipeline(t, bulkhead.Config{MaxConcurrent: 3, MaxQueue: 10, MaxWait: 3 * time.Millisecond}, func(t *testing.T, s subject) {
		var running atomic.Int64
		var wg sync.WaitGroup
		for caller := range 20 {
			wg.Go(func() {
				for i := range 100 {
					_ = s.run.Within(time.Duration(1+(caller+i)%4)*time.Millisecond, func(ctx context.Context) error {
						defer running.Add(-1)
						assert.LessOrEqual(t, running.Add(1), int64(3))
						return fake.After(time.Millisecond, nil)(ctx)
					})
					time.Sleep(time.Millisecond)
				}
			})
		}
		wg.Wait()
	})
}

func TestUpdateKeepsPermitsAndPlaces(t *testing.T) {
	cfg := bulkhead.Config{MaxConcurrent: 2, MaxWait: time.Hour}
	aloneAndInAPipeline(t, cfg, func(t *testing.T, s subject) {
		for range 6 {
			s.arrive(t.Context(), policy.Normal, fake.After(time.Minute, nil))
		}
		require.NoError(t, s.update(bulkhead.Config{MaxConcurrent: 4, MaxWait: time.Hour}))
		assert.Equal(t, [2]int{4, 2}, s.load())
		require.NoError(t, s.update(bulkhead.Config{MaxConcurrent: 1}))
		assert.Equal(t, [2]int{4, 2}, s.load())
		time.Sleep(time.Minute)
		assert.Equal(t, [2]int{1, 1}, s.load())
	})
}

func TestBackgroundWorkIsRefusedFirst(t *testing.T) {
	aloneAndInAPipeline(t, bulkhead.Config{MaxConcurrent: 8}, func(t *testing.T, s subject) {
		for range 8 {
			s.arrive(t.Context(), policy.Background, fake.Hang)
		}
		assert.Equal(t, [2]int{6, 0}, s.load())
		assert.NoError(t, s.run.Call(fake.Succeed))
	})
}

func TestCriticalCallTakesThePlaceOfTheLeastImportantWaiter(t *testing.T) {
	aloneAndInAPipeline(t, bulkhead.Config{MaxConcurrent: 1, MaxQueue: 2, MaxWait: time.Hour}, func(t *testing.T, s subject) {
		s.arrive(t.Context(), policy.Normal, fake.After(time.Second, nil))
		background := s.arrive(t.Context(), policy.Background, fake.Succeed)
		normal := s.arrive(t.Context(), policy.Normal, fake.Succeed)
		critical := s.arrive(t.Context(), policy.Critical, fake.Succeed)
		assert.ErrorIs(t, <-background, bulkhead.ErrFull)
		assert.NoError(t, <-normal)
		assert.NoError(t, <-critical)
	})
}

func TestCriticalCallsSucceedAtTwiceCapacity(t *testing.T) {
	for _, cfg := range []bulkhead.Config{{MaxConcurrent: 20}, {MaxConcurrent: 20, MaxWait: 50 * time.Millisecond}} {
		aloneAndInAPipeline(t, cfg, func(t *testing.T, s subject) {
			const calls, latency = 10_000, 100 * time.Millisecond
			r := rand.New(rand.NewPCG(1, 0))
			var made, succeeded [2]atomic.Int64
			var wg sync.WaitGroup
			for range calls {
				time.Sleep(time.Duration(r.ExpFloat64() * float64(latency) / 40))
				priority := policy.Priority(r.IntN(5) / 4)
				made[priority].Add(1)
				wg.Go(func() {
					if s.run(policy.WithPriority(t.Context(), priority), fake.Deaf(latency, nil)) == nil {
						succeeded[priority].Add(1)
					}
				})
			}
			wg.Wait()
			assert.GreaterOrEqual(t, float64(succeeded[policy.Critical].Load())/float64(made[policy.Critical].Load()), 0.99)
			assert.Greater(t, succeeded[policy.Normal].Load(), int64(calls/10), "the rest of the room is used")
		})
	}
}

func TestReleasingTwicePanicsAndMintsNoPermit(t *testing.T) {
	b, err := bulkhead.New(bulkhead.Config{MaxConcurrent: 1})
	require.NoError(t, err)
	permit, err := b.Acquire(t.Context())
	require.NoError(t, err)
	b.Release(permit, policy.Result{})
	assert.Panics(t, func() { b.Release(permit, policy.Result{}) })
	assert.Zero(t, b.Snapshot().InFlight)
}

func TestBadSettingIsNamed(t *testing.T) {
	for field, cfg := range map[string]bulkhead.Config{
		"MaxConcurrent": {MaxConcurrent: -1},
		"MaxQueue":      {MaxQueue: -1},
		"MaxWait":       {MaxWait: -1},
		"NoQueue":       {NoQueue: true, MaxQueue: 1},
	} {
		_, err := bulkhead.New(cfg)
		assert.Equal(t, []string{"Bulkhead." + field}, fake.BadFields(err))
	}
}
