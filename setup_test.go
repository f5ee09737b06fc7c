package seawall_test

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/cenkalti/backoff/v4"
	"github.com/stretchr/testify/require"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/breaker"
	"github.com/seawall-go/seawall/bulkhead"
	"github.com/seawall-go/seawall/hedge"
	"github.com/seawall-go/seawall/internal/fake"
	"github.com/seawall-go/seawall/policy"
	"github.com/seawall-go/seawall/retry"
	"github.com/seawall-go/seawall/timeout"
)

const ms = time.Millisecond

// fixed has no randomness and nothing that adapts: three attempts of a second
// each, 100 ms apart.
func fixed() seawall.Config {
	return seawall.Config{
		Timeout: &timeout.Config{Total: 10 * time.Second, Attempt: time.Second},
		Retry: &retry.Config{
			Budget:  retry.Budget{Burst: 100},
			Backoff: func() backoff.BackOff { return backoff.NewConstantBackOff(100 * ms) },
		},
		Hedge:    &hedge.Config{Delay: 10 * ms},
		Breaker:  &breaker.Config{ConsecutiveFailures: 5, OpenFor: time.Minute},
		Bulkhead: &bulkhead.Config{MaxConcurrent: 4},
	}
}

// A subject is a Pipeline and all that it has told its observer.
type subject struct {
	*seawall.Pipeline
	run    fake.Runner
	events fake.Events
}

func newSubject(t *testing.T, cfg seawall.Config) *subject {
	t.Helper()
	s := new(subject)
	cfg.Observer = s.events.Observe
	var err error
	s.Pipeline, err = seawall.New("billing", cfg)
	require.NoError(t, err)
	s.run = s.with()
	return s
}

func (s *subject) with(opts ...seawall.CallOption) fake.Runner {
	return func(ctx context.Context, fn fake.Func) error { return s.Run(ctx, fn, opts...) }
}

func (s *subject) inFlight() int { return s.Snapshot().Bulkhead.InFlight }

// entryPoints are the ways to call through a Pipeline, each made to look like Run.
var entryPoints = map[string]func(*seawall.Pipeline, ...seawall.CallOption) fake.Runner{
	"Run": func(p *seawall.Pipeline, opts ...seawall.CallOption) fake.Runner {
		return func(ctx context.Context, fn fake.Func) error { return p.Run(ctx, fn, opts...) }
	},
	"Do":         doing(seawall.Do[int]),
	"DoHedged":   doing(seawall.DoHedged[int]),
	"Hold":       holding(seawall.Hold[int]),
	"HoldHedged": holding(seawall.HoldHedged[int]),
}

type (
	doFunc   = func(context.Context, *seawall.Pipeline, func(context.Context) (int, error), ...seawall.CallOption) (int, error)
	holdFunc = func(context.Context, *seawall.Pipeline, func(context.Context, *seawall.Attempt) (int, error), ...seawall.CallOption) (int, *seawall.Attempt, error)
)

func doing(do doFunc) func(*seawall.Pipeline, ...seawall.CallOption) fake.Runner {
	return func(p *seawall.Pipeline, opts ...seawall.CallOption) fake.Runner {
		return func(ctx context.Context, fn fake.Func) error {
			_, err := do(ctx, p, fake.Script(fn).Get, opts...)
			return err
		}
	}
}

func holding(hold holdFunc) func(*seawall.Pipeline, ...seawall.CallOption) fake.Runner {
	return func(p *seawall.Pipeline, opts ...seawall.CallOption) fake.Runner {
		return func(ctx context.Context, fn fake.Func) error {
			_, attempt, err := hold(ctx, p, held(fake.Script(fn)), opts...)
			attempt.Release(err)
			return err
		}
	}
}

func held(dependency *fake.Dependency) func(context.Context, *seawall.Attempt) (int, error) {
	return func(ctx context.Context, _ *seawall.Attempt) (int, error) { return dependency.Get(ctx) }
}

// A ledger is a Gate that knows which of its permits are out.
type ledger struct {
	onAcquire fake.Func
	onRelease func()

	mu       sync.Mutex
	issued   policy.Permit
	out      map[policy.Permit]bool
	outcomes map[policy.Outcome]int
	strays   int // Releases of a permit that was not out.
}

func newLedger(onAcquire fake.Func) *ledger {
	return &ledger{onAcquire: onAcquire, onRelease: func() {}, out: make(map[policy.Permit]bool), outcomes: make(map[policy.Outcome]int)}
}

func (l *ledger) Acquire(ctx context.Context) (policy.Permit, error) {
	if err := l.onAcquire(ctx); err != nil {
		return 0, err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.issued++
	l.out[l.issued] = true
	return l.issued, nil
}

func (l *ledger) Release(permit policy.Permit, result policy.Result) {
	defer l.onRelease()
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.out[permit] {
		l.strays++
	}
	delete(l.out, permit)
	l.outcomes[result.Outcome]++
}

func (l *ledger) isBalanced() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.out) == 0 && l.strays == 0
}
