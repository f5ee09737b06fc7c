package seawall_test

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/internal/fake"
	"github.com/seawall-go/seawall/internal/steps"
	"github.com/seawall-go/seawall/policy"
)

// These dependencies fail good items.

func downFor(d time.Duration) func(time.Duration) bool {
	return func(since time.Duration) bool { return since > 1200*ms && since < 1200*ms+d }
}

func TestAnHourOfRefusedConnectionsLosesNothing(t *testing.T) {
	for _, c := range workerCrews {
		got := job{items: 30 * c.workers, isDown: downFor(time.Hour), mark: policy.Unsent}.run(t, c)
		t.Log(c.name, got)
		assert.Zero(t, got.lost, c.name)
		assert.Greater(t, got.took, time.Hour, c.name)
	}
}

func TestAnOutageWhoseErrorsSaySoLosesNothing(t *testing.T) {
	for name, mark := range map[string]func(error) error{
		"unsent": policy.Unsent, "shed": policy.Shed, "unavailable": steps.Unavailable,
		"wait": func(err error) error { return policy.RetryAfter(err, 5*time.Second) },
	} {
		for _, c := range allCrews {
			got := job{items: 30 * c.workers, isDown: downFor(90 * time.Second), mark: mark}.run(t, c)
			assert.Zero(t, got.lost, "%s, %s", name, c.name)
			assert.Greater(t, got.took, 90*time.Second, "%s, %s", name, c.name)
		}
	}
}

func TestAnOutageOfUnmarkedErrorsLosesOneItemEachPatience(t *testing.T) {
	for _, c := range allCrews {
		for _, o := range []struct {
			lasts, patience time.Duration
			mostLost        int
		}{{8 * time.Second, 0, 0}, {90 * time.Second, 0, 9}, {10 * time.Minute, time.Hour, 0}} {
			t.Run(fmt.Sprint(c.name, o), func(t *testing.T) {
				got := job{items: 30 * c.workers, isDown: downFor(o.lasts), patience: o.patience}.run(t, c)
				t.Log(got)
				assert.LessOrEqual(t, got.lost, o.mostLost)
				assert.Greater(t, got.took, o.lasts)
			})
		}
	}
	for patience, mostLost := range map[time.Duration]int{0: 360, 2 * time.Hour: 0} {
		got := job{items: 500, isDown: downFor(time.Hour), patience: patience}.run(t, waitingWorkers(8))
		t.Log("an hour:", got)
		assert.LessOrEqual(t, got.lost, mostLost)
	}
}

func TestAConsumerThatStartsInAnOutageLosesNothing(t *testing.T) {
	for _, c := range allCrews {
		assert.Zero(t, job{items: 100, isDown: func(since time.Duration) bool { return since < 8*time.Second }}.run(t, c).lost, c.name)
	}
}

func TestAHangLosesOneItemEachPatience(t *testing.T) {
	for _, c := range workerCrews {
		got := job{items: 30 * c.workers, isDown: downFor(5 * time.Minute), hangs: true, patience: time.Minute}.run(t, c)
		t.Log(c.name, got)
		assert.LessOrEqual(t, got.lost, 5, c.name)
	}
}

func TestAWriteThatMayNotBeResentProbesAtThePaceOfPatience(t *testing.T) {
	for _, c := range workerCrews {
		j := job{items: 40 * c.workers, isDown: downFor(90 * time.Second), mark: steps.Unavailable, options: []seawall.CallOption{seawall.AtMostOnce()}}
		got := j.run(t, c)
		t.Log(c.name, got)
		assert.Equal(t, j.items, got.attempts, c.name)
		assert.LessOrEqual(t, got.lost, 2*c.workers+9, c.name)

		j.mark = policy.Unsent
		assert.Zero(t, j.run(t, c).lost, c.name)
	}
}

func TestRepeatedOutagesLoseFewItems(t *testing.T) {
	j := job{items: 2000, isDown: func(since time.Duration) bool { return since%(2500*ms) > time.Second }}
	for _, c := range largeCrews {
		got := j.run(t, c)
		t.Logf("%s: %v; plain retries %v", c.name, got, j.run(t, plainWorkers(c.workers)))
		assert.Less(t, got.lost, j.items/10, c.name)
	}
}

// rejectsAbove makes a server that fails the calls beyond its capacity, with an unmarked error.
func rejectsAbove(capacity int64, rejectsAfter time.Duration) func() itemFunc {
	return func() itemFunc {
		var inside atomic.Int64
		return func(ctx context.Context, item int) error {
			if inside.Add(1) > capacity {
				inside.Add(-1)
				return fake.After(rejectsAfter, fake.ErrDown)(ctx)
			}
			defer inside.Add(-1)
			return serveItem(ctx, item)
		}
	}
}

func TestAFullServersRejectionsLoseNothing(t *testing.T) {
	for name, j := range map[string]job{
		"one at once":     {items: 100, newServer: rejectsAbove(1, ms)},
		"five at once":    {items: 300, newServer: rejectsAbove(5, ms)},
		"slow rejections": {items: 300, newServer: rejectsAbove(5, 300*ms)},
		"some are bad":    {items: 300, isBad: badShare(10), failsAfter: ms, newServer: rejectsAbove(5, ms)},
	} {
		for _, c := range largeCrews {
			got := j.run(t, c)
			t.Log(name, c.name, got)
			assert.Zero(t, got.lost, "%s, %s", name, c.name)
		}
	}
}

func TestWaitersLoseNothingToAQuotaThatAsksThemToWait(t *testing.T) {
	perSecond := func() itemFunc {
		take := newQuota(40, time.Second)
		return func(ctx context.Context, item int) error {
			if err := take(ctx); err != nil {
				return err
			}
			return serveItem(ctx, item)
		}
	}
	for _, c := range largeCrews {
		got := job{items: 400, newServer: perSecond}.run(t, c)
		t.Log(c.name, got)
		assert.Zero(t, got.lost, c.name)
		assert.Less(t, got.took, 15*time.Second, c.name)
	}
}

// newQuota admits so many calls in each period, and asks the others to wait for the next.
func newQuota(calls int, period time.Duration) fake.Func {
	var mu sync.Mutex
	start, used := time.Now(), map[time.Duration]int{}
	return func(ctx context.Context) error {
		mu.Lock()
		since := time.Since(start)
		used[since/period]++
		isOver := used[since/period] > calls
		mu.Unlock()
		if isOver {
			return fake.After(ms, policy.RetryAfter(fake.ErrDown, period-since%period))(ctx)
		}
		return nil
	}
}
