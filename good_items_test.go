package seawall_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/internal/fake"
	"github.com/seawall-go/seawall/policy"
)

// These dependencies fail good items in ways that can look like bad ones.

var largeCrews = []crew{waitingWorkers(50), byEach}

// rejectsAbove makes a server that takes about 100 ms, and fails the calls beyond its capacity.
func rejectsAbove(capacity func(since time.Duration) int64, rejectsAfter time.Duration) func() fake.Func {
	return func() fake.Func {
		start, inside := time.Now(), new(atomic.Int64)
		return func(ctx context.Context) error {
			if inside.Add(1) > capacity(time.Since(start)) {
				inside.Add(-1)
				return fake.After(rejectsAfter, fake.ErrDown)(ctx)
			}
			defer inside.Add(-1)
			return fake.After(90*ms+rand.N(20*ms), nil)(ctx)
		}
	}
}

func TestAFullServersRejectionsAreNotTakenForBadItems(t *testing.T) {
	only := func(n int64) func(time.Duration) int64 { return func(time.Duration) int64 { return n } }
	shrinks := func(since time.Duration) int64 { return 30 - 26*min(int64(since/time.Second), 1) }
	for name, c := range map[string]struct {
		job
		mostLost int
	}{
		"one at once":     {job{items: 100, isBad: badShare(0), newServer: rejectsAbove(only(1), ms)}, 0},
		"five at once":    {job{items: 150, isBad: badShare(0), newServer: rejectsAbove(only(5), ms)}, 1},
		"slow rejections": {job{items: 150, isBad: badShare(0), newServer: rejectsAbove(only(5), 300*ms)}, 5},
		"some are bad":    {job{items: 200, isBad: badShare(10), failsAfter: ms, newServer: rejectsAbove(only(5), ms)}, 10},
		"it shrinks":      {job{items: 500, isBad: badShare(0), newServer: rejectsAbove(shrinks, ms)}, 20},
	} {
		for _, crew := range largeCrews {
			_, lost := c.run(t, crew)
			assert.LessOrEqual(t, lost, c.mostLost, "%s, %s", name, crew.name)
		}
	}
}

func TestItemsThatFailSlowlyAreNotTakenForAnOutage(t *testing.T) {
	for _, failsAfter := range []time.Duration{500 * ms, 2 * time.Second} {
		j := job{items: 600, isBad: badShare(10), failsAfter: failsAfter, newServer: func() fake.Func { return fake.After(100*ms, nil) }}
		j.takesAtMost(t, "10%", byEach, 3*time.Second)
	}
}

func TestWaitersLoseNothingToAQuotaThatAsksThemToWait(t *testing.T) {
	perSecond := func() fake.Func {
		var mu sync.Mutex
		start, used := time.Now(), map[time.Duration]int{}
		return func(ctx context.Context) error {
			mu.Lock()
			since := time.Since(start)
			used[since/time.Second]++
			isOver := used[since/time.Second] > 40
			mu.Unlock()
			if isOver {
				return fake.After(ms, policy.RetryAfter(fake.ErrDown, time.Second-since%time.Second))(ctx)
			}
			return fake.After(100*ms, nil)(ctx)
		}
	}
	for _, c := range largeCrews {
		took, lost := job{items: 400, isBad: badShare(0), newServer: perSecond}.run(t, c)
		assert.Zero(t, lost, c.name)
		assert.Less(t, took, 15*time.Second, c.name)
	}
}

func TestAFewItemsThatAreAskedToWaitHoldUpNoOthers(t *testing.T) {
	inVirtualTime(t, "one in ten", func(t *testing.T, waits context.Context) {
		start, served := time.Now(), new(atomic.Int64)
		byEach.work(waits, newSubject(t, seawall.Defaults()).Pipeline, 100, func(ctx context.Context, item int) error {
			if item%10 == 0 && time.Since(start) < time.Minute {
				return fake.After(ms, policy.RetryAfter(fake.ErrDown, time.Minute))(ctx)
			}
			if time.Since(start) < 2500*ms {
				served.Add(1)
			}
			return fake.After(20*ms, nil)(ctx)
		})
		assert.EqualValues(t, 90, served.Load())
	})
}

func TestAConsumerWithLightTrafficLosesLittleToAnOutage(t *testing.T) {
	for _, c := range []struct {
		gap, outage          time.Duration
		deliveries, mostLost int
	}{{time.Second, 40 * time.Second, 1, 3}, {3 * time.Minute, 15 * time.Minute, 5, 1}} {
		inVirtualTime(t, fmt.Sprint("a message every ", c.gap), func(t *testing.T, waits context.Context) {
			s, server := newSubject(t, seawall.Defaults()), newWorkerPool(100, always(20*ms))
			time.AfterFunc(c.gap+c.gap/2, func() { server.outage(c.outage) })
			start := time.Now()
			lost := workOff(30, 30, func(message int) (err error) {
				time.Sleep(time.Until(start.Add(time.Duration(message) * c.gap)))
				for range c.deliveries {
					if err = s.run(waits, server.call); err == nil {
						break
					}
				}
				return err
			})()
			assert.LessOrEqual(t, lost, c.mostLost)
		})
	}
}

func TestEachNoticesAnOutageThatMeetsOnlyRetries(t *testing.T) {
	j := job{
		items: 2000, isBad: badShare(0), newServer: func() fake.Func { return fake.After(100*ms, nil) },
		isDown: func(since time.Duration) bool { return since%(2500*ms) > time.Second },
	}
	_, lost := j.run(t, byEach)
	assert.Less(t, lost, 450)
}
