package seawallredis_test

import (
	"context"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/breaker"
	"github.com/seawall-go/seawall/contrib/seawallredis"
	"github.com/seawall-go/seawall/ratelimit"
)

var withEverything = seawall.Config{Breaker: withBreaker.Breaker, RateLimit: &ratelimit.Config{Rate: 10_000}}

func TestBadJoinNamesTheCause(t *testing.T) {
	s := anyRedis(t)
	ctx, client := t.Context(), s.admin()
	ended, cancel := context.WithCancel(ctx)
	cancel()
	refused := func(cause string, ctx context.Context, client redis.UniversalClient, registry *seawall.Registry, config seawallredis.Config) {
		_, err := seawallredis.Join(ctx, client, registry, config)
		assert.ErrorContains(t, err, cause)
	}
	registry := seawall.NewRegistry()
	refused("context is nil", nil, client, registry, seawallredis.Config{})
	refused("context canceled", ended, client, registry, seawallredis.Config{})
	refused("client is nil", ctx, nil, registry, seawallredis.Config{})
	refused("client is nil", ctx, (*redis.Client)(nil), registry, seawallredis.Config{})
	refused("Registry is nil", ctx, client, nil, seawallredis.Config{})
	refused("already in a fleet", ctx, client, s.start(1, withBreaker)[0].registry, seawallredis.Config{})
	refused("Prefix is", ctx, client, registry, seawallredis.Config{Prefix: "{a}"})
	refused("Interval is 250ns", ctx, client, registry, seawallredis.Config{Interval: 250})
	refused("Instances is -1", ctx, client, registry, seawallredis.Config{Instances: -1})
}

func TestStatusAndLogFollowContact(t *testing.T) {
	inVirtualTime(t, 0, func(t *testing.T, s site) {
		var log strings.Builder
		s.start(2, withBreaker)
		client, wire := s.connect()
		in := newInstance(t, withBreaker).join(t, client, seawallredis.Config{Logger: slog.New(slog.NewTextHandler(&log, nil))})
		status, joined := in.registry.Fleet()
		require.True(t, joined)
		assert.Equal(t, seawall.FleetStatus{InTouch: true, LastContact: time.Now(), Instances: 3}, status)

		wire.cut.Store(true)
		time.Sleep(5 * time.Second)
		status, _ = in.registry.Fleet()
		assert.False(t, status.InTouch)
		assert.GreaterOrEqual(t, time.Since(status.LastContact), 5*time.Second)
		require.ErrorContains(t, in.fleet.Err(), "closed pipe")

		wire.cut.Store(false)
		time.Sleep(2 * time.Second)
		require.NoError(t, in.fleet.Err())
		require.NoError(t, in.fleet.Close())
		_, joined = in.registry.Fleet()
		assert.False(t, joined)
		assert.Equal(t, 1, strings.Count(log.String(), "out of touch"))
		assert.Equal(t, 1, strings.Count(log.String(), "again"))
		assert.True(t, in.join(t, client, seawallredis.Config{}).isInTouch(), "it can join again")
	})
}

func TestWrongPasswordIsNamed(t *testing.T) {
	t.Parallel()
	in := site{t, startServer(t, "--requirepass", "test").addr}.start(1, withBreaker)[0]
	eventually(t, "the cause shows", func() bool { return strings.Contains(in.fleet.Err().Error(), "NOAUTH") })
	require.NoError(t, in.call())
}

func TestKeysHavePrefixAndVersionAndAllButTheSwitchExpire(t *testing.T) {
	s := anyRedis(t)
	in := newInstance(t, withEverything).join(t, s.admin(), seawallredis.Config{Prefix: "shop"})
	in.broken.Store(true)
	instances{in}.load(t, 50)
	admin := s.admin()
	eventually(t, "it votes", func() bool { return admin.Exists(t.Context(), "shop:v1:{billing}:breaker:votes").Val() == 1 })
	in.Disable("incident")
	var keys []string
	eventually(t, "every key is written", func() bool {
		keys = admin.Keys(t.Context(), "*").Val()
		return len(keys) == 7
	})
	for _, key := range keys {
		assert.True(t, strings.HasPrefix(key, "shop:v1:"), key)
		assert.Equal(t, key == "shop:v1:{billing}:switch", admin.PTTL(t.Context(), key).Val() == -1, key)
	}
	other := s.start(1, withEverything)[0]
	eventually(t, "it is in touch", other.isInTouch)
	assert.True(t, other.isEnabled(), "another prefix is another fleet")
}

func TestPipelinesAddedAndRemovedLaterAreFollowed(t *testing.T) {
	inVirtualTime(t, 0, func(t *testing.T, s site) {
		all := s.start(2, withEverything)
		many := make(map[string]seawall.Config)
		for i := range 250 {
			many[strconv.Itoa(i)] = seawall.Config{}
		}
		for _, in := range all {
			require.NoError(t, in.registry.Apply(many))
		}
		for _, p := range all[0].registry.All() {
			p.Disable("incident")
		}
		all[1].registry.Remove("billing")
		time.Sleep(time.Second)
		for _, p := range all[1].registry.All() {
			require.True(t, p.Snapshot().Disabled, p.Name())
		}
		assert.True(t, all[1].isEnabled())
		assert.Zero(t, all[1].RateLimiter().Snapshot().Lease)
	})
}

func TestDamagedKeyIsNamedAndHoldsNothingElseBack(t *testing.T) {
	s := anyRedis(t)
	const key = "seawall:v1:{billing}:quota"
	require.NoError(t, s.admin().Set(t.Context(), key, "junk", 0).Err())
	all := s.start(2, withEverything)
	require.NoError(t, all[0].call())
	all[0].Disable("incident")
	eventually(t, "the switch still works", all[1].isDisabled)
	eventually(t, "the key is named", func() bool { return strings.Contains(all[0].fleet.Err().Error(), key) })
}

func TestNoCallWaitsForAHungRedis(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		in := newInstance(t, seawall.Config{
			Breaker: &breaker.Config{ConsecutiveFailures: 5, OpenFor: 200 * time.Millisecond}, RateLimit: withEverything.RateLimit,
		}).join(t, hungRedis(t), seawallredis.Config{})
		for i := range 1000 {
			in.broken.Store(i%100 > 80)
			start := time.Now()
			_ = in.call()
			require.Zero(t, time.Since(start))
			time.Sleep(20 * time.Millisecond)
		}
		assert.Positive(t, in.served.Load())
		assert.Positive(t, in.Breaker().Snapshot().Trips)
	})
}

func TestJoinAndCloseGiveUpInASecondHoweverManyPipelines(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		in := newInstance(t, withEverything)
		for i := range 1000 {
			require.NoError(t, in.registry.Apply(map[string]seawall.Config{strconv.Itoa(i): withEverything}))
		}
		client := redis.NewClient(&redis.Options{Addr: neverDialled, Dialer: func(ctx context.Context, _, _ string) (net.Conn, error) {
			<-ctx.Done()
			return nil, ctx.Err()
		}})
		defer time.Sleep(time.Minute) // For the client's goroutines.
		defer client.Close()

		start := time.Now()
		in.join(t, client, seawallredis.Config{Instances: 4})
		assert.LessOrEqual(t, time.Since(start), time.Second)
		for _, p := range in.registry.All() {
			require.EqualValues(t, 2500, p.RateLimiter().Snapshot().Lease.Rate)
		}
		start = time.Now()
		require.Error(t, in.fleet.Close())
		assert.LessOrEqual(t, time.Since(start), 2*time.Second, "a round under way, and its own")
	})
}

func TestNoCallFailsWhateverHappensToRedis(t *testing.T) {
	t.Parallel()
	server := startServer(t)
	s := site{t, server.addr}
	all := s.start(4, withEverything)
	all.load(t, 100)
	goOnAlone := func() {
		eventually(t, "all notice", all.are((*instance).isAlone))
		require.NoError(t, all[0].call())
	}
	rejoin := func() {
		eventually(t, "all rejoin", all.are(func(in *instance) bool { return in.isInTouch() && in.status().Instances == 4 }))
	}
	rejoin()
	server.pause()
	goOnAlone()
	server.resume()
	rejoin()

	server.kill()
	goOnAlone()
	server.start()
	rejoin()

	s.flush()
	require.NoError(t, s.admin().ScriptFlush(t.Context()).Err())
	assert.Positive(t, all.during(3*time.Second).served)
	rejoin()
	for _, in := range all {
		assert.Zero(t, in.refused.Load())
	}
}

// sharesEverything checks the breaker, the quota and the switch through a client.
func sharesEverything(t *testing.T, connect func() redis.UniversalClient) instances {
	var all instances
	for range 4 {
		client := connect()
		t.Cleanup(func() { client.Close() })
		all = append(all, newInstance(t, withEverything).join(t, client, seawallredis.Config{}))
	}
	all.setBroken(true)
	all[:3].load(t, 50)
	eventually(t, "every breaker opens", all.are((*instance).isOpen))
	all.setBroken(false)
	eventually(t, "every breaker closes", all.are((*instance).isClosed))
	eventually(t, "each has a part of the quota", all.are(func(in *instance) bool {
		rate := in.RateLimiter().Snapshot().Lease.Rate
		return rate > 0 && rate < 6000
	}))
	all[0].Disable("incident")
	eventually(t, "all are disabled", all.are((*instance).isDisabled))
	return all
}

func TestThreeNodeCluster(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	var nodes []*redis.Client
	var addrs []string
	for i := range 3 {
		bus := freePort(t)
		server := startServer(t, "--cluster-enabled", "yes", "--cluster-port", bus)
		node := site{t, server.addr}.admin()
		nodes, addrs = append(nodes, node), append(addrs, server.addr)
		require.NoError(t, node.ClusterAddSlotsRange(ctx, 16384*i/3, 16384*(i+1)/3-1).Err())
		host, port, _ := strings.Cut(server.addr, ":")
		require.NoError(t, nodes[0].Do(ctx, "cluster", "meet", host, port, bus).Err())
	}
	for _, node := range nodes {
		eventually(t, "the Cluster forms", func() bool { return strings.Contains(node.ClusterInfo(ctx).Val(), "cluster_state:ok") })
	}
	all := sharesEverything(t, func() redis.UniversalClient { return redis.NewClusterClient(&redis.ClusterOptions{Addrs: addrs}) })

	// Each name must stay its own, and keep its keys in one slot.
	names := []string{"}", "{}", "a", "{a}", "a}:switch", "a}:breaker", "%7D", "a b", "a+b", "*", "\r\n", "支付", strings.Repeat("x", 512)}
	for _, name := range names {
		for _, in := range all {
			require.NoError(t, in.registry.Apply(map[string]seawall.Config{name: withEverything}))
		}
		p, _ := all[0].registry.Get(name)
		p.Disable(name)
	}
	for _, name := range names {
		p, _ := all[1].registry.Get(name)
		eventually(t, name+" is disabled", func() bool { return p.Snapshot().DisabledReason == name })
	}
	eventually(t, "no script fails", all.are((*instance).isInTouch))
	for _, node := range nodes {
		assert.Positive(t, node.DBSize(ctx).Val())
	}
}

func TestSentinelFailover(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	primary := startServer(t, "--repl-diskless-sync-delay", "0")
	host, port, _ := strings.Cut(primary.addr, ":")
	replica := site{t, startServer(t, "--replicaof", host, port).addr}.admin()
	eventually(t, "the replica follows", func() bool { return strings.Contains(replica.Info(ctx).Val(), "master_link_status:up") })
	file := filepath.Join(t.TempDir(), "sentinel.conf")
	settings := "sentinel monitor main " + host + " " + port + " 1\nsentinel down-after-milliseconds main 2000\nsentinel failover-timeout main 3000\n"
	require.NoError(t, os.WriteFile(file, []byte(settings), 0o600))
	sentinel := startServer(t, file, "--sentinel")

	all := sharesEverything(t, func() redis.UniversalClient {
		return redis.NewFailoverClient(&redis.FailoverOptions{MasterName: "main", SentinelAddrs: []string{sentinel.addr}})
	})
	primary.kill()
	all[1].Enable()
	eventually(t, "the change arrives through the new primary", all.are((*instance).isEnabled))
}
