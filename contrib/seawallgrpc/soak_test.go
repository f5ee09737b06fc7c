package seawallgrpc_test

import (
	"context"
	"flag"
	"math/rand/v2"
	"net"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/test/bufconn"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/breaker"
	"github.com/seawall-go/seawall/bulkhead"
	"github.com/seawall-go/seawall/contrib/seawallgrpc"
	"github.com/seawall-go/seawall/hedge"
	"github.com/seawall-go/seawall/policy"
	"github.com/seawall-go/seawall/ratelimit"
	"github.com/seawall-go/seawall/retry"
	"github.com/seawall-go/seawall/timeout"
)

var soakFor = flag.Duration("soak", 0, "run TestSoak in real time, on loopback, for this long")

const (
	soakCallers = 16
	soakTick    = 10 * time.Millisecond
	// soakDrain is how long calls may take to end once the faults have.
	soakDrain = 2 * time.Minute
)

// TestSoak makes every kind of call through the client's and the server's interceptors,
// among errors, hangs, panics, cut connections, cancellations and reloads. The seed
// fixes each goroutine's choices, though not how goroutines interleave.
func TestSoak(t *testing.T) {
	if *soakFor == 0 {
		// A bubble fails by itself if a goroutine is left in it.
		synctest.Test(t, func(t *testing.T) { runSoak(t, inMemory, 1, 3*time.Second) })
		return
	}
	goroutines := runtime.NumGoroutine()
	t.Run("loopback", func(t *testing.T) { runSoak(t, plain, rand.Uint64(), *soakFor) })
	time.Sleep(time.Second) // gRPC's own goroutines end a moment after it stops.
	assert.LessOrEqual(t, runtime.NumGoroutine(), goroutines, "goroutines")
}

// A soak is a client, a server, and what they have counted.
type soak struct {
	t              *testing.T
	seed           uint64
	client, server *seawall.Pipeline
	conn           *grpc.ClientConn
	wire           atomic.Pointer[net.Conn] // The latest connection.

	failing                   atomic.Int64 // The server's present failure rate, in percent.
	calls, finishes, handlers atomic.Int64
	served                    atomic.Int64 // Calls that the server's interceptors returned from.
	runs                      sync.Map     // From the ID of each call in progress to its handlers' runs.
	outcomes                  sync.Map     // Has a soakOutcome for each that happened.
}

func runSoak(t *testing.T, n network, seed uint64, length time.Duration) {
	t.Logf("seed %d", seed)
	r := rand.New(rand.NewPCG(seed, 0))
	s := &soak{t: t, seed: seed, client: pipeline(soakClientConfig(r)), server: pipeline(soakServerConfig(r))}
	s.connect(n)

	// The parent outlives the run, so a context left behind shows as memory.
	parent, cancel := context.WithCancel(t.Context())
	defer cancel()
	runHalf := func() (heapAtRest int64) {
		var callers sync.WaitGroup
		end := time.Now().Add(length / 2)
		for range soakCallers {
			r := rand.New(rand.NewPCG(r.Uint64(), 0))
			callers.Go(func() {
				for ; time.Now().Before(end); time.Sleep(upTo(r, 4*soakTick)) {
					s.call(parent, r)
				}
			})
		}
		for tick := 0; time.Now().Before(end); tick++ {
			s.operate(r, tick)
			time.Sleep(soakTick)
		}
		s.failing.Store(0)
		watchdog := time.AfterFunc(soakDrain, cancel)
		callers.Wait()
		require.True(t, watchdog.Stop(), "a call was still waiting long after the last fault")
		s.checkAtRest()
		return liveHeap()
	}
	warmHeap := runHalf()
	growth := runHalf() - warmHeap
	t.Logf("the heap grew by %d bytes", growth)
	assert.Less(t, growth, int64(1<<20), "growth of the heap")
	s.checkEverythingHappened()

	// A probe's slot that was lost would keep the breaker from closing.
	for start := time.Now(); s.client.Breaker().State() != breaker.Closed; time.Sleep(soakTick) {
		require.Less(t, time.Since(start), soakDrain, "the breaker stays open")
		s.call(parent, r)
	}
	s.checkAtRest()
}

func (s *soak) connect(n network) {
	store := &server{unary: s.serveUnary, stream: s.serveStream, opts: []grpc.ServerOption{
		grpc.ChainUnaryInterceptor(func(ctx context.Context, req any, _ *grpc.UnaryServerInfo, next grpc.UnaryHandler) (_ any, err error) {
			defer s.arrive()(&err)
			return next(ctx, req)
		}),
		grpc.ChainStreamInterceptor(func(srv any, stream grpc.ServerStream, _ *grpc.StreamServerInfo, next grpc.StreamHandler) (err error) {
			defer s.arrive()(&err)
			return next(srv, stream)
		}),
	}}
	store.guardedBy(s.server).start(s.t, n)
	dial := func(ctx context.Context, address string) (conn net.Conn, err error) {
		if pipe, ok := store.listener.(*bufconn.Listener); ok {
			conn, err = pipe.DialContext(ctx)
		} else {
			conn, err = new(net.Dialer).DialContext(ctx, "tcp", address)
		}
		if err == nil {
			s.wire.Store(&conn)
		}
		return conn, err
	}
	s.conn = store.dial(s.t, append(through(s.client, seawallgrpc.Hedged(), seawallgrpc.WithStallTimeout(80*time.Millisecond)),
		grpc.WithDisableRetry(), grpc.WithContextDialer(dial),
		grpc.WithConnectParams(grpc.ConnectParams{Backoff: backoff.Config{BaseDelay: soakTick, MaxDelay: soakTick}, MinConnectTimeout: soakDrain}))...)
}

func upTo(r *rand.Rand, most time.Duration) time.Duration {
	return 1 + time.Duration(r.Int64N(int64(most)))
}

func soakClientConfig(r *rand.Rand) seawall.Config {
	return seawall.Config{
		Timeout:  &timeout.Config{Total: 150 * time.Millisecond, Attempt: 40 * time.Millisecond},
		Retry:    &retry.Config{MaxAttempts: 2 + r.IntN(soakMostAttempts-1), BaseDelay: 2 * time.Millisecond},
		Hedge:    &hedge.Config{Delay: upTo(r, 4*time.Millisecond)},
		Breaker:  &breaker.Config{ConsecutiveFailures: 3, OpenFor: 30 * time.Millisecond, Probes: 1 + r.IntN(3)},
		Bulkhead: &bulkhead.Config{MaxConcurrent: r.IntN(soakCallers), MaxQueue: 1 + r.IntN(4), MaxWait: soakTick},
	}
}

func soakServerConfig(r *rand.Rand) seawall.Config {
	return seawall.Config{
		Timeout:   &timeout.Config{Total: 20*time.Millisecond + upTo(r, 40*time.Millisecond)},
		RateLimit: &ratelimit.Config{Rate: float64(300 + r.IntN(2000)), Burst: 5},
		Bulkhead:  &bulkhead.Config{MaxConcurrent: r.IntN(soakCallers), MaxQueue: 1 + r.IntN(4), MaxWait: soakTick},
	}
}

// operate is the server's fortunes, the network's, and the engineer on call.
func (s *soak) operate(r *rand.Rand, tick int) {
	s.failing.Store([]int64{2, 30, 2, 100}[tick/25%4])
	assert.NoError(s.t, s.client.Update(soakClientConfig(r)))
	assert.NoError(s.t, s.server.Update(soakServerConfig(r)))
	if wire := s.wire.Load(); wire != nil && tick%40 == 20 {
		_ = (*wire).Close()
	}
}

// checkAtRest allows time for what outlives its caller: a hedge that lost, a stream
// that was cancelled, and the handlers of both.
func (s *soak) checkAtRest() {
	require.EventuallyWithT(s.t, func(t *assert.CollectT) {
		assert.Zero(t, s.handlers.Load(), "handlers")
		assert.Equal(t, s.calls.Load(), s.finishes.Load(), "calls of OnFinish")
		for p, calls := range map[*seawall.Pipeline]int64{s.client: s.calls.Load(), s.server: s.served.Load()} {
			got := p.Snapshot()
			assert.Zero(t, got.Bulkhead.InFlight+got.Bulkhead.Queued, "bulkhead permits")
			for _, n := range got.Calls {
				calls -= int64(n)
			}
			assert.Zero(t, calls, "calls that were not counted; on the server: %v", p == s.server)
		}
	}, 10*time.Second, soakTick)
}

func (s *soak) checkEverythingHappened() {
	t, client, server := s.t, s.client.Snapshot(), s.server.Snapshot()
	t.Logf("client: calls %v; %d retries, %d hedges, %d trips", client.Calls, client.Retries, client.Hedges, client.Breaker.Trips)
	t.Logf("server: calls %v; refusals %v", server.Calls, server.Refusals)
	assert.Positive(t, min(client.Retries, client.Hedges, client.Breaker.Trips))
	assert.Positive(t, min(server.Refusals[policy.ByRateLimit], server.Refusals[policy.ByBulkhead]))
	for _, outcome := range []policy.Outcome{policy.Succeeded, policy.Failed, policy.Denied, policy.Refused, policy.Canceled} {
		assert.Positive(t, min(client.Calls[outcome], server.Calls[outcome]), "no call was %v", outcome)
	}
	for _, method := range soakMethods {
		for _, succeeded := range []bool{true, false} {
			_, happened := s.outcomes.Load(soakOutcome{method, succeeded})
			assert.True(t, happened, "no call of %s had succeeded=%v", method, succeeded)
		}
	}
}

func liveHeap() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // The first only ages what is in each sync.Pool.
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}
