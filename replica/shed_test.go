package replica_test

import (
	"context"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/policy"
)

var errShed = policy.Shed(policy.RetryAfter(errDown, time.Second))

func TestACallThatOneMemberShedsGoesToAnother(t *testing.T) {
	inCluster(t, 3, func(t *testing.T, c *cluster) {
		c.configure(func(cfg *seawall.Config) { cfg.Timeout.Attempt, cfg.Timeout.Total = 0, 50*time.Millisecond })
		c.make(taking(time.Millisecond, errShed), 0)
		hits, lost := c.load(30 * time.Second)
		assert.Zero(t, lost)
		assert.Less(t, hits[0], 100)
	})
}

func TestAShedWriteMovesOnlyIfItWasUnsent(t *testing.T) {
	inCluster(t, 3, func(t *testing.T, c *cluster) {
		c.make(taking(time.Millisecond, errShed), 0)
		hits, lost := c.load(time.Second, seawall.AtMostOnce())
		assert.Equal(t, hits[0], lost)
		c.make(taking(time.Millisecond, policy.Unsent(errShed)), 0, 1)
		_, lost = c.load(time.Second, seawall.AtMostOnce())
		assert.Zero(t, lost)
	})
}

func TestWhenEveryMemberShedsNothingIsRetried(t *testing.T) {
	for _, members := range []int{1, 3} {
		inCluster(t, members, func(t *testing.T, c *cluster) {
			c.make(taking(time.Millisecond, errShed), 0, 1, 2)
			hits, _ := c.load(10 * time.Second)
			assert.InDelta(t, 1000, hits[0]+hits[1]+hits[2], 5)
			_, err := seawall.DoOn(t.Context(), c.p, c.set, c.serve)
			require.True(t, policy.IsShed(err))
			assert.Zero(t, c.p.Snapshot().Breaker.Trips)
		})
	}
}

// withRoomFor works on that many calls at once, for 20 ms each, and sheds the rest.
func withRoomFor(calls int64, distance time.Duration) behaviour {
	var working atomic.Int64
	return func(context.Context) error {
		time.Sleep(distance / 2)
		defer time.Sleep(distance / 2)
		defer working.Add(-1)
		if working.Add(1) > calls {
			return errShed
		}
		time.Sleep(20 * time.Millisecond)
		return nil
	}
}

// rush makes 1,500 calls a second, at random, for 10 s. It returns how many were lost.
func (c *cluster) rush(opts ...seawall.CallOption) int {
	var running sync.WaitGroup
	var lost atomic.Int64
	luck := rand.New(rand.NewPCG(1, 1))
	for range 15_000 {
		running.Go(func() {
			if _, err := seawall.DoOn(c.t.Context(), c.p, c.set, c.serve, opts...); err != nil {
				lost.Add(1)
			}
		})
		time.Sleep(time.Duration(luck.ExpFloat64()*float64(time.Second/1500)) + 1)
	}
	running.Wait()
	return int(lost.Load())
}

// Each member can serve 1,250 calls a second. The near one is quicker, and has fewer
// attempts in flight even when it is full.
func TestANearMemberIsNotFilledWhileAFarOneHasRoom(t *testing.T) {
	inCluster(t, 2, func(t *testing.T, c *cluster) {
		c.make(withRoomFor(25, time.Millisecond), 0)
		c.make(withRoomFor(25, 70*time.Millisecond), 1)
		assert.Zero(t, c.rush())
		assert.Less(t, c.rush(seawall.AtMostOnce()), 30, "chance alone fills a member now and then")
	})
}

func TestAMemberThatShedsGetsLess(t *testing.T) {
	inCluster(t, 2, func(t *testing.T, c *cluster) {
		c.make(withRoomFor(12, time.Millisecond), 0)
		c.make(withRoomFor(50, 70*time.Millisecond), 1)
		assert.Less(t, c.rush(seawall.AtMostOnce()), 400, "taking turns loses 2,000")
		assert.InDelta(t, 4500, c.hits[0], 1000)

		c.make(well, 0, 1)
		c.load(40 * time.Second)
		hits, _ := c.load(2 * time.Second)
		assert.InDelta(t, 100, hits[0], 10)
	})
}
