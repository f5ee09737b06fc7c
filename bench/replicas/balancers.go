package replicas

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/hedge"
	"github.com/seawall-go/seawall/internal/base/clock"
	"github.com/seawall-go/seawall/internal/base/jitter"
	"github.com/seawall-go/seawall/replica"
)

const maxAttempts = 3

// Send makes one attempt of a call at one member.
type Send func(ctx context.Context, member, call int) error

// A Client is one instance of a fleet.
type Client struct {
	Call func(ctx context.Context, call int) error
	// IsAlarmed, if set, reports whether it has taken the whole dependency to be in trouble.
	IsAlarmed func() bool
}

// A Balancer makes Clients.
type Balancer struct {
	Name    string
	Connect func(s *Scenario, seed uint64, send Send) Client
}

// Seawall is a Set with the zero Config, under seawall.Defaults with the attempt timeout set.
var Seawall = Balancer{"seawall", func(s *Scenario, seed uint64, send Send) Client {
	cfg, do := seawall.Defaults(), seawall.DoOn[int, struct{}]
	if cfg.Timeout.Attempt = s.Timeout; s.Hedged {
		cfg.Hedge, do = &hedge.Config{}, seawall.DoHedgedOn[int, struct{}]
	}
	members := make([]int, s.Members)
	for i := range members {
		members[i] = i
	}
	var p *seawall.Pipeline
	var set *replica.Set[int]
	jitter.Seeded(seed, func() { p, set = must(seawall.New("dependency", cfg)), must(replica.NewSet(members, replica.Config{})) })
	return Client{
		Call: func(ctx context.Context, call int) error {
			_, err := do(ctx, p, set, func(ctx context.Context, member int) (struct{}, error) {
				return struct{}{}, send(ctx, member, call)
			})
			return err
		},
		IsAlarmed: func() bool {
			snapshot := p.Snapshot()
			return snapshot.Breaker.Trips > 0 || snapshot.Bulkhead.Limit > 0
		},
	}
}}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// RoundRobin is the reference. Calls take the members in turn, and a retry goes to
// the member after its call's last. It has the attempts and waits of seawall's defaults.
var RoundRobin = Balancer{"round robin", func(s *Scenario, seed uint64, send Send) Client {
	var turn atomic.Uint64
	turn.Store(seed >> 1)
	retry := retrier(s.Timeout, seed, func(failures int) time.Duration { return 50 * time.Millisecond << failures })
	return Client{Call: func(ctx context.Context, call int) error {
		next := turn.Add(1)
		return retry(ctx, func(ctx context.Context) error {
			next++
			return send(ctx, int(next%uint64(s.Members)), call)
		})
	}}
}}

// Envoy models that proxy's defaults, with outlier detection and two retries turned
// on: round robin, and five failures in a row eject a host for 30 s times the number
// of its ejections. At most a tenth of the hosts are ejected, but one always may be.
var Envoy = Balancer{"Envoy's defaults", func(s *Scenario, seed uint64, send Send) Client {
	e := &envoy{hosts: make([]host, s.Members), turn: int(seed % uint64(s.Members))}
	retry := retrier(s.Timeout, seed, func(failures int) time.Duration { return 25 * time.Millisecond * (1<<failures - 1) })
	return Client{Call: func(ctx context.Context, call int) error {
		return retry(ctx, func(ctx context.Context) error {
			member := e.next()
			err := send(ctx, member, call)
			e.record(&e.hosts[member], err)
			return err
		})
	}}
}}

type envoy struct {
	mu    sync.Mutex
	hosts []host
	turn  int
}

type host struct {
	failures, ejections int
	backAt              time.Time
}

func (h *host) isEjected() bool { return time.Now().Before(h.backAt) }

func (e *envoy) next() int {
	e.mu.Lock()
	defer e.mu.Unlock()
	for {
		if e.turn = (e.turn + 1) % len(e.hosts); !e.hosts[e.turn].isEjected() {
			return e.turn
		}
	}
}

func (e *envoy) record(h *host, err error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if h.failures++; err == nil || h.isEjected() {
		h.failures = 0
	}
	if h.failures < 5 {
		return
	}
	ejected := 0
	for i := range e.hosts {
		if e.hosts[i].isEjected() {
			ejected++
		}
	}
	if h.failures = 0; ejected < max(len(e.hosts)/10, 1) {
		h.ejections++
		h.backAt = time.Now().Add(time.Duration(h.ejections) * 30 * time.Second)
	}
}

// retrier makes attempts under a timeout, with a random wait below longestWait between them.
func retrier(timeout time.Duration, seed uint64, longestWait func(failures int) time.Duration) func(context.Context, func(context.Context) error) error {
	waits := new(jitter.Source)
	jitter.Seeded(seed, waits.Start)
	return func(ctx context.Context, attempt func(context.Context) error) error {
		for n := 1; ; n++ {
			limited, cancel := context.WithTimeout(ctx, timeout)
			err := attempt(limited)
			cancel()
			if err == nil || n == maxAttempts || !clock.Sleep(ctx, waits.Below(longestWait(n))) {
				return err
			}
		}
	}
}
