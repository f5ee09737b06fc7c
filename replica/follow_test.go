package replica_test

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/policy"
	"github.com/seawall-go/seawall/replica"
)

// A directory is a service discovery.
type directory struct {
	mu      sync.Mutex
	members []int
	fault   behaviour
	lookups int
}

func (d *directory) set(fault behaviour, members ...int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.fault, d.members = fault, members
}

func (d *directory) list(ctx context.Context) ([]int, error) {
	d.mu.Lock()
	members, fault := d.members, d.fault
	d.lookups++
	d.mu.Unlock()
	if fault != nil {
		return []int{99}, fault(ctx)
	}
	return members, nil
}

func (d *directory) lookupsIn(span time.Duration) int {
	count := func() int { d.mu.Lock(); defer d.mu.Unlock(); return d.lookups }
	before := count()
	time.Sleep(span)
	return count() - before
}

func (c *cluster) follow(ctx context.Context, d *directory) {
	var err error
	c.set, err = replica.Follow(ctx, d.list, replica.Config{})
	require.NoError(c.t, err)
}

func TestASetFollowsItsListUntilItsContextEnds(t *testing.T) {
	inCluster(t, 1, func(t *testing.T, c *cluster) {
		ctx, stop := context.WithCancel(t.Context())
		d := &directory{members: []int{0}}
		c.follow(ctx, d)
		d.set(nil, 1)
		hits, _ := c.load(time.Second)
		assert.Equal(t, map[int]int{0: 100}, hits)
		time.Sleep(4 * time.Second)
		hits, _ = c.load(time.Second)
		assert.Equal(t, map[int]int{1: 100}, hits)

		stop()
		assert.Zero(t, d.lookupsIn(time.Minute))
		hits, _ = c.load(time.Second)
		assert.Equal(t, map[int]int{1: 100}, hits)
	})
}

func TestAFailedOrEmptyLookupKeepsTheMembers(t *testing.T) {
	for want, fault := range map[string]behaviour{"down": dead, "deadline exceeded": hung, "0 members": nil} {
		inCluster(t, 1, func(t *testing.T, c *cluster) {
			d := &directory{members: []int{0}}
			c.follow(t.Context(), d)
			d.set(fault)
			hits, _ := c.load(20 * time.Second)
			assert.Equal(t, map[int]int{0: 2000}, hits)
			require.ErrorContains(t, c.set.Snapshot().LookupErr, want)

			d.set(nil, 1)
			time.Sleep(20 * time.Second)
			assert.Equal(t, replica.Snapshot{Members: []replica.Member{{Name: "1"}}}, c.set.Snapshot())
		})
	}
}

func TestLookupsAreMoreFrequentWhileAMemberFails(t *testing.T) {
	inCluster(t, 1, func(t *testing.T, c *cluster) {
		d := &directory{members: []int{0, 1}}
		c.follow(t.Context(), d)
		assert.InDelta(t, 12, d.lookupsIn(time.Minute), 1)
		c.make(dead, 0)
		c.load(time.Second)
		assert.InDelta(t, 63, d.lookupsIn(time.Minute), 4)
	})
}

func TestASetCanStartEmpty(t *testing.T) {
	inCluster(t, 1, func(t *testing.T, c *cluster) {
		d := &directory{fault: taking(1, policy.Permanent(errDown))}
		c.follow(t.Context(), d)
		_, err := seawall.DoOn(t.Context(), c.p, c.set, c.serve, seawall.AtMostOnce())
		require.ErrorContains(t, err, "the Set has no members yet: replica: looking up the members: down")
		var failure *seawall.Error
		require.ErrorAs(t, err, &failure)
		assert.False(t, failure.MaybeSent)
		assert.Greater(t, failure.Attempts, 1)

		d.set(nil, 0)
		time.Sleep(time.Second + 1)
		_, lost := c.load(time.Second)
		assert.Zero(t, lost)
	})
}

func TestFollowNamesABadArgument(t *testing.T) {
	for _, address := range []string{"", "search", ":80", "search:0", "search:http", "search:65536", "https://search", "https://search:443"} {
		_, err := replica.FollowDNS(t.Context(), address, replica.Config{})
		require.ErrorContains(t, err, "not a name and a port", address)
	}
	_, err := replica.Follow[int](t.Context(), nil, replica.Config{})
	require.ErrorContains(t, err, "the function is nil")
	_, err = replica.Follow(t.Context(), new(directory).list, replica.Config{Interval: 5})
	require.ErrorContains(t, err, "Interval is 5ns")
}
