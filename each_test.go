package seawall_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/internal/fake"
	"github.com/seawall-go/seawall/policy"
	"github.com/seawall-go/seawall/ratelimit"
)

var batchItems = flag.Int("items", 0, "how many items TestEachFindsAServersCapacityInFlatMemory runs; by default, 15,000")

func TestEachFindsAServersCapacityInFlatMemory(t *testing.T) {
	sizes := []int{5, 50}
	if *batchItems > 0 {
		sizes = append(sizes, 500)
	}
	for _, workers := range sizes {
		inVirtualTime(t, fmt.Sprint(workers, " workers"), func(t *testing.T, _ context.Context) {
			p, err := seawall.New("search", seawall.Defaults())
			require.NoError(t, err)
			server, items, start := newWorkerPool(workers, exponential(200*ms)), max(*batchItems, 15_000), time.Now()
			var heap []int64
			require.NoError(t, seawall.Each(t.Context(), p, numbers(items), server.item, seawall.Batch[int]{
				Done: func(_ int, _ error, sofar seawall.Progress) {
					if sofar.Succeeded == items/10 || sofar.Succeeded == items/10*9 {
						heap = append(heap, liveHeap()>>10)
					}
				},
			}))
			t.Logf("%.1f%% of capacity; at most %d at once; %d KiB, then %d", 100*server.use(start), server.peak, heap[0], heap[1])
			assert.EqualValues(t, items, server.served.Load())
			assert.Greater(t, server.use(start), 0.9)
			assert.Less(t, heap[1], heap[0]*3/2+500)
		})
	}
}

func TestEach(t *testing.T) {
	inVirtualTime(t, "says which items failed", func(t *testing.T, _ context.Context) {
		var last seawall.Progress
		err := seawall.Each(t.Context(), newSubject(t, seawall.Defaults()).Pipeline, numbers(1000), func(ctx context.Context, n int) error {
			if n == 7 || n == 8 || n == 900 {
				return fake.ErrDown
			}
			return fake.After(10*ms, nil)(ctx)
		}, seawall.Batch[int]{Done: func(_ int, _ error, sofar seawall.Progress) { last = sofar }})

		require.ErrorContains(t, err, `seawall: 3 of 1000 items failed; item 7: seawall "billing": no attempts left: attempt 3: connection reset`)
		require.ErrorIs(t, err, fake.ErrDown)
		batch, _ := errors.AsType[*seawall.BatchError[int]](err)
		assert.Equal(t, seawall.Progress{Succeeded: 997, Failed: 3}, last)
		require.Len(t, batch.Failures, 3)
		for i, n := range []int{7, 8, 900} {
			assert.Equal(t, [2]int{n, n}, [2]int{batch.Failures[i].Index, batch.Failures[i].Item})
		}
	})
	inVirtualTime(t, "keeps only so many failures", func(t *testing.T, _ context.Context) {
		p, _ := seawall.New("search", seawall.Config{})
		err := seawall.Each(t.Context(), p, numbers(10_500), func(context.Context, int) error { return policy.Permanent(fake.ErrDown) }, seawall.Batch[int]{})
		batch, _ := errors.AsType[*seawall.BatchError[int]](err)
		assert.Equal(t, 10_500, batch.Failed)
		assert.Len(t, batch.Failures, 10_000)
	})
	inVirtualTime(t, "accounts for every item that it took before a cancellation", func(t *testing.T, _ context.Context) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		server, taken := newWorkerPool(5, always(30*ms)), 0
		endless := func(yield func(int) bool) {
			for taken = 1; yield(taken); {
				taken++
			}
		}
		err := seawall.Each(ctx, newSubject(t, seawall.Defaults()).Pipeline, endless, server.item, seawall.Batch[int]{})
		batch, _ := errors.AsType[*seawall.BatchError[int]](err)
		require.ErrorIs(t, batch.Stopped, context.DeadlineExceeded)
		assert.EqualValues(t, server.served.Load(), batch.Succeeded)
		assert.Len(t, batch.Failures, taken-batch.Succeeded)
		assert.Less(t, batch.Failed, 60, "it reads only a little ahead")

		require.ErrorIs(t, seawall.Each(ctx, newSubject(t, fixed()).Pipeline, endless, server.item, seawall.Batch[int]{}), context.DeadlineExceeded)
	})
	inVirtualTime(t, "waits out an outage, also through a client's own Pipeline", func(t *testing.T, _ context.Context) {
		client, server := newSubject(t, seawall.Defaults()), newWorkerPool(20, exponential(50*ms))
		time.AfterFunc(2*time.Second, func() { server.outage(time.Minute) })
		start := time.Now()
		_ = seawall.Each(t.Context(), newSubject(t, seawall.Config{}).Pipeline, numbers(8000),
			func(ctx context.Context, _ int) error { return client.run(ctx, server.call) }, seawall.Batch[int]{})
		assert.Greater(t, server.served.Load(), int64(7980), "probes can use up the attempts of a few items")
		assert.Less(t, time.Since(start), 88*time.Second, "80 s would be the least")
	})
	inVirtualTime(t, "applies its settings", func(t *testing.T, _ context.Context) {
		cfg := seawall.Defaults()
		cfg.RateLimit = &ratelimit.Config{Rate: 1e6}
		s, server := newSubject(t, cfg), newWorkerPool(100, always(ms))
		server.failRate = 0.1
		require.Error(t, seawall.Each(t.Context(), s.Pipeline, numbers(100), server.item, seawall.Batch[int]{
			MaxConcurrent: 3, Options: []seawall.CallOption{seawall.AtMostOnce()}, Context: ratelimit.WithCost,
		}))
		assert.EqualValues(t, 3, server.peak)
		assert.EqualValues(t, 100, server.attempts.Load())
		assert.EqualValues(t, 99*100/2, s.Snapshot().RateLimit.Spent)
	})
	inVirtualTime(t, "stops at a panic, which reaches the caller", func(t *testing.T, _ context.Context) {
		var running atomic.Int64
		defer func() {
			panicked, _ := recover().(*policy.PanicError)
			require.ErrorIs(t, panicked, fake.ErrDown)
			assert.Zero(t, running.Load())
		}()
		_ = seawall.Each(t.Context(), newSubject(t, seawall.Config{}).Pipeline, numbers(1<<30), func(ctx context.Context, n int) error {
			running.Add(1)
			defer running.Add(-1)
			if n == 100 {
				return fake.Panic(ctx)
			}
			return fake.After(ms, nil)(ctx)
		}, seawall.Batch[int]{})
	})
	inVirtualTime(t, "names a bad argument", func(t *testing.T, ctx context.Context) {
		p, fn, none := newSubject(t, fixed()).Pipeline, newWorkerPool(1, always(ms)).item, seawall.Batch[int]{}
		require.NoError(t, seawall.Each(ctx, p, numbers(0), fn, none))
		assert.ErrorContains(t, seawall.Each(ctx, nil, numbers(1), fn, none), "Pipeline is nil")
		assert.ErrorContains(t, seawall.Each(ctx, p, nil, fn, none), "sequence is nil")
		assert.ErrorContains(t, seawall.Each(ctx, p, numbers(1), nil, none), "function is nil")
		assert.ErrorContains(t, seawall.Each(ctx, p, numbers(1), fn, seawall.Batch[int]{MaxConcurrent: -1}), "Batch.MaxConcurrent")
	})
}

func TestEachLosesNothingToAnOutageWithHundredsInFlight(t *testing.T) {
	inVirtualTime(t, "those in flight still succeed", func(t *testing.T, _ context.Context) {
		p, err := seawall.New("search", seawall.Defaults())
		require.NoError(t, err)
		server := newWorkerPool(1000, exponential(100*ms))
		time.AfterFunc(1800*ms, func() {
			assert.Greater(t, server.inside.Load(), int64(300))
			server.outage(90 * time.Second)
		})
		assert.NoError(t, seawall.Each(t.Context(), p, numbers(10_000), server.item, seawall.Batch[int]{}))
	})
}
