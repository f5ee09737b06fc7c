package seawallredis_test

import (
	"context"
	"errors"
	"log/slog"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/breaker"
	"github.com/seawall-go/seawall/contrib/seawallredis"
	"github.com/seawall-go/seawall/ratelimit"
)

var (
	errDown = errors.New("the dependency is down")
	silent  = slog.New(slog.DiscardHandler)

	withBreaker = seawall.Config{Breaker: &breaker.Config{}}
)

func withRate(rate float64, burst int) seawall.Config {
	return seawall.Config{RateLimit: &ratelimit.Config{Rate: rate, Burst: burst}}
}

// An instance is one process of a service with one dependency.
type instance struct {
	*seawall.Pipeline
	registry *seawall.Registry
	fleet    *seawallredis.Fleet
	wire     *wire

	broken                    atomic.Bool // Its attempts fail.
	attempts, served, refused atomic.Int64
}

func newInstance(t *testing.T, config seawall.Config) *instance {
	in := &instance{registry: seawall.NewRegistry()}
	require.NoError(t, in.registry.Apply(map[string]seawall.Config{"billing": config}))
	in.Pipeline, _ = in.registry.Get("billing")
	return in
}

func (in *instance) join(t *testing.T, client redis.UniversalClient, config seawallredis.Config) *instance {
	if config.Logger == nil {
		config.Logger = silent
	}
	fleet, err := seawallredis.Join(t.Context(), client, in.registry, config)
	require.NoError(t, err)
	t.Cleanup(func() { fleet.Close() })
	in.fleet = fleet
	return in
}

func (s site) start(n int, config seawall.Config) (all instances) {
	for range n {
		client, wire := s.connect()
		in := newInstance(s.t, config).join(s.t, client, seawallredis.Config{})
		in.wire = wire
		all = append(all, in)
	}
	return all
}

func (in *instance) call() error {
	err := in.Run(context.Background(), func(context.Context) error {
		in.attempts.Add(1)
		if in.broken.Load() {
			return errDown
		}
		return nil
	})
	if err == nil {
		in.served.Add(1)
	} else if !errors.Is(err, errDown) {
		in.refused.Add(1)
	}
	return err
}

func (in *instance) status() seawall.FleetStatus {
	status, _ := in.registry.Fleet()
	return status
}

func (in *instance) isClosed() bool   { return in.Breaker().State() == breaker.Closed }
func (in *instance) isOpen() bool     { return !in.isClosed() }
func (in *instance) isDisabled() bool { return in.Snapshot().Disabled }
func (in *instance) isEnabled() bool  { return !in.isDisabled() }
func (in *instance) isInTouch() bool  { return in.status().InTouch }
func (in *instance) isAlone() bool    { return !in.isInTouch() }

type instances []*instance

func (all instances) are(holds func(*instance) bool) func() bool {
	return func() bool {
		for _, in := range all {
			if !holds(in) {
				return false
			}
		}
		return true
	}
}

func (all instances) setBroken(broken bool) {
	for _, in := range all {
		in.broken.Store(broken)
	}
}

func (all instances) setCut(cut bool) {
	for _, in := range all {
		in.wire.cut.Store(cut)
	}
}

type counts struct{ attempts, served, refused float64 }

// during returns what the instances do in the next d.
func (all instances) during(d time.Duration) (c counts) {
	add := func(sign int64) {
		for _, in := range all {
			c.attempts += float64(sign * in.attempts.Load())
			c.served += float64(sign * in.served.Load())
			c.refused += float64(sign * in.refused.Load())
		}
	}
	add(-1)
	time.Sleep(d)
	add(1)
	return c
}

// load sends each instance calls at random moments, at the given mean rate, until
// stop is called or the test ends.
func (all instances) load(t *testing.T, rate float64) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	var callers sync.WaitGroup
	for i, in := range all {
		random := rand.New(rand.NewPCG(uint64(i), uint64(rate*1000)))
		callers.Go(func() {
			for sleep(ctx, time.Duration(random.ExpFloat64()/rate*float64(time.Second))) {
				_ = in.call() // It is counted.
			}
		})
	}
	stop = func() {
		cancel()
		callers.Wait()
	}
	t.Cleanup(stop)
	return stop
}
