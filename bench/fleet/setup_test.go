package fleet

import (
	"context"
	"errors"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/go-redis/redis_rate/v10"
	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"
	"github.com/sony/gobreaker/v2"
	"github.com/stretchr/testify/require"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/breaker"
	"github.com/seawall-go/seawall/contrib/seawallredis"
	"github.com/seawall-go/seawall/ratelimit"
)

func startRedis(b *testing.B) *redis.Client {
	if _, err := exec.LookPath("redis-server"); err != nil {
		require.Empty(b, os.Getenv("SEAWALL_REQUIRE_TOOLS"), err)
		b.Skip(err)
	}
	logging.Disable()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(b, err)
	addr := listener.Addr().(*net.TCPAddr)
	require.NoError(b, listener.Close())

	server := exec.Command("redis-server", "--bind", "127.0.0.1", "--port", strconv.Itoa(addr.Port), "--save", "", "--dir", b.TempDir())
	require.NoError(b, server.Start())
	client := redis.NewClient(&redis.Options{Addr: addr.String(), PoolSize: 200})
	b.Cleanup(func() {
		client.Close()
		require.NoError(b, server.Process.Kill())
		_ = server.Wait() // It reports the kill.
	})
	require.Eventually(b, func() bool { return client.Ping(b.Context()).Err() == nil }, time.Minute, 10*time.Millisecond)
	return client
}

// redisWork returns Redis's commands so far, those inside scripts included, and
// its CPU time in seconds.
func redisWork(b *testing.B, client *redis.Client) (commands, cpu float64) {
	info := client.InfoMap(b.Context(), "stats", "cpu")
	item := func(section, name string) float64 {
		value, err := strconv.ParseFloat(info.Item(section, name), 64)
		require.NoError(b, err)
		return value
	}
	return item("Stats", "total_commands_processed"), item("CPU", "used_cpu_user") + item("CPU", "used_cpu_sys")
}

// A guard is one instance's way to call a dependency.
type guard func(ctx context.Context, fn func(context.Context) error) error

type impl struct {
	name  string
	start func(*testing.B, *redis.Client) guard
}

func newRegistry(b *testing.B, config seawall.Config) (*seawall.Registry, guard) {
	registry := seawall.NewRegistry()
	require.NoError(b, registry.Apply(map[string]seawall.Config{"billing": config}))
	p, _ := registry.Get("billing")
	return registry, func(ctx context.Context, fn func(context.Context) error) error { return p.Run(ctx, fn) }
}

func alone(config seawall.Config) impl {
	return impl{"seawall-alone", func(b *testing.B, _ *redis.Client) guard {
		_, call := newRegistry(b, config)
		return call
	}}
}

func joined(config seawall.Config, interval time.Duration) impl {
	return impl{"seawall", func(b *testing.B, client *redis.Client) guard {
		registry, call := newRegistry(b, config)
		fleet, err := seawallredis.Join(b.Context(), client, registry, seawallredis.Config{Interval: interval})
		require.NoError(b, err)
		require.NoError(b, fleet.Err())
		b.Cleanup(func() { fleet.Close() })
		return call
	}}
}

var withBreaker = seawall.Config{Breaker: &breaker.Config{}}

func withRate(rate, burst int) seawall.Config {
	return seawall.Config{RateLimit: &ratelimit.Config{Rate: float64(rate), Burst: burst}}
}

var distributedGobreaker = impl{"gobreaker", func(b *testing.B, client *redis.Client) guard {
	cb, err := gobreaker.NewDistributedCircuitBreaker[struct{}](store{client}, gobreaker.Settings{Name: "billing"})
	require.NoError(b, err)
	return func(ctx context.Context, fn func(context.Context) error) error {
		_, err := cb.Execute(func() (struct{}, error) { return struct{}{}, fn(ctx) })
		return err
	}
}}

// store is the cheapest gobreaker.SharedDataStore: one command for each method.
type store struct{ client *redis.Client }

func (s store) Lock(name string) error {
	return s.client.SetArgs(context.Background(), name, 1, redis.SetArgs{Mode: "NX", TTL: 5 * time.Second}).Err()
}

func (s store) Unlock(name string) error { return s.client.Del(context.Background(), name).Err() }

func (s store) GetData(name string) ([]byte, error) {
	return s.client.Get(context.Background(), name).Bytes()
}

func (s store) SetData(name string, data []byte) error {
	return s.client.Set(context.Background(), name, data, 0).Err()
}

var errLimited = errors.New("limited")

func redisRate(rate, burst int) impl {
	return impl{"redis_rate", func(_ *testing.B, client *redis.Client) guard {
		limiter, limit := redis_rate.NewLimiter(client), redis_rate.Limit{Rate: rate, Burst: burst, Period: time.Second}
		return func(ctx context.Context, fn func(context.Context) error) error {
			result, err := limiter.Allow(ctx, "billing", limit)
			if err != nil {
				return err
			}
			if result.Allowed == 0 {
				return errLimited
			}
			return fn(ctx)
		}
	}}
}

func succeed(context.Context) error { return nil }

// load makes calls at random moments, at the given mean rate, until the
// benchmark ends. It catches up after a delay.
func load(b *testing.B, seed int, rate float64, call func()) {
	var caller sync.WaitGroup
	b.Cleanup(caller.Wait)
	caller.Go(func() {
		random := rand.New(rand.NewPCG(uint64(seed), 0))
		for next := time.Now(); b.Context().Err() == nil; {
			next = next.Add(time.Duration(random.ExpFloat64() / rate * float64(time.Second)))
			select {
			case <-time.After(time.Until(next)):
				call()
			case <-b.Context().Done():
			}
		}
	})
}

// scenario runs one implementation against a Redis of its own.
func scenario(b *testing.B, name string, run func(*testing.B, *redis.Client)) {
	b.Run(name, func(b *testing.B) {
		client := startRedis(b)
		for b.Loop() {
			run(b, client)
		}
		b.ReportMetric(0, "ns/op")
	})
}
