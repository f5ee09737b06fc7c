package seawall_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/breaker"
	"github.com/seawall-go/seawall/internal/fake"
	"github.com/seawall-go/seawall/policy"
)

type itemFunc = func(ctx context.Context, item int) error

// A crew runs every item of a job.
type crew struct {
	name    string
	workers int // Of the plain retries that it is compared with.
	work    func(ctx context.Context, p *seawall.Pipeline, items int, do itemFunc)
}

func waitingWorkers(n int) crew {
	return crew{fmt.Sprint(n, " workers"), n, func(ctx context.Context, p *seawall.Pipeline, items int, do itemFunc) {
		workOff(n, items, func(job int) error {
			return p.Run(ctx, func(ctx context.Context) error { return do(ctx, job-1) })
		})()
	}}
}

// plainWorkers make three attempts, with the timeout and the waits of Defaults.
func plainWorkers(n int) crew {
	return crew{"plain retries", n, func(ctx context.Context, _ *seawall.Pipeline, items int, do itemFunc) {
		workOff(n, items, func(job int) error {
			for attempt := 1; ; attempt++ {
				ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
				err := do(ctx, job-1)
				if cancel(); err == nil || attempt == 3 {
					return err
				}
				time.Sleep(1 + rand.N(50*ms<<attempt))
			}
		})()
	}}
}

var (
	byEach = crew{"Each", 50, func(ctx context.Context, p *seawall.Pipeline, items int, do itemFunc) {
		_ = seawall.Each(ctx, p, numbers(items), do, seawall.Batch[int]{})
	}}
	byEachAndClient = crew{"Each around a client", 50, func(ctx context.Context, client *seawall.Pipeline, items int, do itemFunc) {
		empty, _ := seawall.New("batch", seawall.Config{})
		byEach.work(ctx, empty, items, func(ctx context.Context, item int) error {
			return client.Run(ctx, func(ctx context.Context) error { return do(ctx, item) })
		})
	}}
	allCrews = []crew{waitingWorkers(1), waitingWorkers(8), waitingWorkers(50), byEach, byEachAndClient}
)

// A job's good items take 100 ms, and its bad ones always fail with an unmarked error.
type job struct {
	items      int
	isBad      func(item int) bool
	failsAfter time.Duration
	// isDown is asked as an attempt starts and as it ends. Nil is never.
	isDown func(since time.Duration) bool
	// newServer makes what serves the good items. Nil has room for all.
	newServer func() fake.Func
	onSuccess func(since time.Duration)
}

func badRun(from, length int) func(int) bool {
	return func(item int) bool { return item >= from && item < from+length }
}

func badShare(percent int) func(int) bool {
	return func(item int) bool { return rand.New(rand.NewPCG(uint64(item), 1)).IntN(100) < percent }
}

// run returns how long the job took, and how many good items failed.
func (j job) run(t *testing.T, c crew) (took time.Duration, lost int) {
	synctest.Test(t, func(t *testing.T) {
		p, err := seawall.New("search", seawall.Defaults())
		require.NoError(t, err)
		serve, start := newWorkerPool(300, exponential(100*ms)).call, time.Now()
		if j.newServer != nil {
			serve = j.newServer()
		}
		isDown := func() bool { return j.isDown != nil && j.isDown(time.Since(start)) }
		var succeeded atomic.Int64
		c.work(policy.WithWaiting(t.Context()), p, j.items, func(ctx context.Context, item int) error {
			switch {
			case isDown():
			case j.isBad(item):
				return fake.After(j.failsAfter, fake.ErrDown)(ctx)
			default:
				if err := serve(ctx); err != nil {
					return err
				}
				if !isDown() {
					if succeeded.Add(1); j.onSuccess != nil {
						j.onSuccess(time.Since(start))
					}
					return nil
				}
			}
			return fake.Deaf(ms, fake.ErrDown)(ctx)
		})
		took, lost = time.Since(start), -int(succeeded.Load())
	})
	for item := range j.items {
		if !j.isBad(item) {
			lost++
		}
	}
	return took, lost
}

// takesAtMost checks that no good item fails, and that the job takes at most a
// quarter longer than with plain retries, plus extra.
func (j job) takesAtMost(t *testing.T, name string, c crew, extra time.Duration) {
	t.Run(fmt.Sprintf("%s, failing in %v, %s", name, j.failsAfter, c.name), func(t *testing.T) {
		plain, _ := j.run(t, plainWorkers(c.workers))
		took, lost := j.run(t, c)
		t.Logf("%v; plain retries %v", took.Round(time.Second), plain.Round(time.Second))
		assert.Zero(t, lost)
		assert.Less(t, took, plain+plain/4+extra)
	})
}

func TestBadItemsAmongGoodOnesCostAboutWhatPlainRetriesDo(t *testing.T) {
	for _, c := range allCrews {
		for _, failsAfter := range []time.Duration{ms, 100 * ms, time.Minute} {
			// Until the share is learned, a run can cause a pause.
			for percent, extra := range map[int]time.Duration{10: 3 * time.Second, 50: 3 * time.Second, 90: 5 * time.Minute} {
				if failsAfter == time.Minute { // They time out, which can also lower the adaptive bulkhead's limit.
					extra = 10*time.Minute + 6*extra
				}
				if percent == 90 && c.name == byEachAndClient.name { // Some runs end with bad items at the pace of probes.
					extra = 3 * time.Hour
				}
				j := job{items: min(200*c.workers, 1000), isBad: badShare(percent), failsAfter: failsAfter}
				j.takesAtMost(t, fmt.Sprint(percent, "%"), c, extra)
			}
		}
	}
}

func TestAShortRunOfBadItemsCostsLittle(t *testing.T) {
	for _, c := range allCrews {
		for _, failsAfter := range []time.Duration{ms, 100 * ms} {
			for from, extra := range map[int]time.Duration{0: 30 * time.Second, 100: 15 * time.Second, 290: time.Minute} {
				job{items: 300, isBad: badRun(from, 10), failsAfter: failsAfter}.takesAtMost(t, fmt.Sprint("10 from ", from), c, extra)
			}
		}
	}
}

func TestEachLooksPastALongRunOfBadItems(t *testing.T) {
	for _, c := range []crew{byEach, byEachAndClient} {
		for _, failsAfter := range []time.Duration{ms, 100 * ms} {
			for _, from := range []int{0, 500} {
				for length, extra := range map[int]time.Duration{100: 5 * time.Second, 900: 3 * time.Minute} {
					job{items: 2000, isBad: badRun(from, length), failsAfter: failsAfter}.takesAtMost(t, fmt.Sprint(length, " from ", from), c, extra)
				}
			}
		}
	}
}

// With no good item in reach, nothing tells these from an outage.
func TestARunThatLooksLikeAnOutageGoesAtThePaceOfProbes(t *testing.T) {
	const few, many = 3 * time.Minute, 36 * time.Second // For each item.
	middle := job{items: 300, isBad: badRun(100, 100), failsAfter: ms}
	middle.takesAtMost(t, "100 in the middle", waitingWorkers(1), 100*few)
	middle.takesAtMost(t, "100 in the middle", waitingWorkers(8), 100*few)
	middle.takesAtMost(t, "100 in the middle", waitingWorkers(50), 100*many)
	for _, c := range allCrews[2:] {
		job{items: 300, isBad: badRun(200, 100), failsAfter: ms}.takesAtMost(t, "the last 100", c, 100*many)
		job{items: 100, isBad: badShare(100), failsAfter: ms}.takesAtMost(t, "all of 100", c, 100*many)
	}
	job{items: 1500, isBad: badRun(0, 1000), failsAfter: ms}.takesAtMost(t, "the first 1,000", byEach, 1000*many)
}

func TestAnOutageThatCutsEveryCallLosesFewItems(t *testing.T) {
	isDown := func(since time.Duration) bool { return since > 1200*ms && since < 91200*ms }
	for i, c := range allCrews {
		for percent, mostLost := range map[int][]int{0: {22, 16, 4, 0, 0}, 10: {25, 25, 4, 4, 4}, 50: {30, 30, 15, 10, 10}} {
			t.Run(fmt.Sprintf("%s, %d%% bad", c.name, percent), func(t *testing.T) {
				j := job{items: []int{800, 1000, 3000, 6000, 6000}[i], isBad: badShare(percent), failsAfter: ms, isDown: isDown}
				_, plain := j.run(t, plainWorkers(c.workers))
				// Bad items that are left at the end may go at the pace of probes, so only the good ones are timed.
				var lastGood atomic.Int64
				j.onSuccess = func(since time.Duration) { lastGood.Store(int64(since)) }
				_, lost := j.run(t, c)
				took := time.Duration(lastGood.Load())
				t.Logf("%d lost in %v; plain retries lose %d", lost, took.Round(time.Second), plain)
				assert.LessOrEqual(t, lost, mostLost[i])
				assert.Less(t, lost, plain/5)
				assert.Less(t, took, 10*time.Minute)
			})
		}
	}
}

func TestRepeatedOutagesAreNotTakenForBadItems(t *testing.T) {
	const period, outages = 5300 * ms, 20
	isDown := func(since time.Duration) bool { return since < outages*period && since%period > 300*ms }
	for _, c := range allCrews[:4] {
		_, lost := job{items: 1000, isBad: badShare(0), isDown: isDown}.run(t, c)
		assert.Less(t, lost, 5*outages, c.name)
	}
}

func TestTheDefaultBreakerOpensForWaitersOnlyInAnOutage(t *testing.T) {
	inVirtualTime(t, "a lone consumer", func(t *testing.T, waits context.Context) {
		s := newSubject(t, seawall.Defaults())
		for range 9 {
			require.Error(t, s.run(waits, fake.Fail))
		}
		assert.Zero(t, s.Breaker().Snapshot().Trips)
		for range 5 {
			require.Error(t, s.run(waits, fake.Fail))
		}
		assert.Equal(t, breaker.Open, s.Breaker().State())
	})
}

func TestALoneConsumerPausesSoonerIfItsCallsAreNotSent(t *testing.T) {
	inVirtualTime(t, "refused connections", func(t *testing.T, waits context.Context) {
		s, start, lost := newSubject(t, seawall.Defaults()), time.Now(), 0
		for ; time.Since(start) < 5*time.Second; lost++ {
			require.Error(t, s.run(waits, fake.Return(policy.Unsent(fake.ErrDown))))
		}
		assert.LessOrEqual(t, lost, 5)
	})
}
