package seawall_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/internal/base/jitter"
	"github.com/seawall-go/seawall/internal/fake"
	"github.com/seawall-go/seawall/policy"
)

type itemFunc = func(ctx context.Context, item int) error

// A crew runs every item of a job.
type crew struct {
	name    string
	workers int // Of the plain retries that it is compared with.
	work    func(ctx context.Context, p *seawall.Pipeline, j job, do itemFunc)
}

func waitingWorkers(n int) crew {
	return crew{fmt.Sprint(n, " workers"), n, func(ctx context.Context, p *seawall.Pipeline, j job, do itemFunc) {
		workOff(n, j.items, func(item int) error {
			return p.Run(ctx, func(ctx context.Context) error { return do(ctx, item-1) }, j.options...)
		})()
	}}
}

// plainWorkers make three attempts, with the timeout and the waits of Defaults.
func plainWorkers(n int) crew {
	return crew{"plain retries", n, func(ctx context.Context, _ *seawall.Pipeline, j job, do itemFunc) {
		workOff(n, j.items, func(item int) error {
			random := rand.New(rand.NewPCG(uint64(item), 3))
			for attempt := 1; ; attempt++ {
				ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
				err := do(ctx, item-1)
				if cancel(); err == nil || attempt == 3 {
					return err
				}
				time.Sleep(1 + upTo(random, 50*ms<<attempt))
			}
		})()
	}}
}

var (
	byEach = crew{"Each", 50, func(ctx context.Context, p *seawall.Pipeline, j job, do itemFunc) {
		_ = seawall.Each(ctx, p, numbers(j.items), do, seawall.Batch[int]{Options: j.options})
	}}
	byEachAndClient = crew{"Each around a client", 50, func(ctx context.Context, client *seawall.Pipeline, j job, do itemFunc) {
		empty, _ := seawall.New("batch", seawall.Config{})
		byEach.work(ctx, empty, j, func(ctx context.Context, item int) error {
			return client.Run(ctx, func(ctx context.Context) error { return do(ctx, item) })
		})
	}}
	allCrews    = []crew{waitingWorkers(1), waitingWorkers(8), waitingWorkers(50), byEach, byEachAndClient}
	workerCrews = allCrews[:3]
	largeCrews  = allCrews[2:4]
)

// A job has good items, and bad ones that always fail.
type job struct {
	items      int
	isBad      func(item int) bool // Nil is none.
	failsAfter time.Duration
	// isInvalid items get a Permanent answer, even while the dependency is down. Nil is none.
	isInvalid func(item int) bool
	// isDown is asked as an attempt starts and as it ends. Nil is never.
	isDown    func(since time.Duration) bool
	hangs     bool              // While it is down.
	mark      func(error) error // For the errors of an outage and of bad items.
	newServer func() itemFunc   // Nil is serveItem.
	patience  time.Duration
	options   []seawall.CallOption
}

// serveItem takes from 50 to 150 ms.
func serveItem(ctx context.Context, item int) error {
	return fake.After(50*ms+upTo(rand.New(rand.NewPCG(uint64(item), 2)), 100*ms), nil)(ctx)
}

func badRun(from, length int) func(int) bool {
	return func(item int) bool { return item >= from && item < from+length }
}

func badShare(percent int) func(int) bool {
	return func(item int) bool { return rand.New(rand.NewPCG(uint64(item), 1)).IntN(100) < percent }
}

type jobResult struct {
	took           time.Duration
	lost, attempts int // Lost are the good items that failed.
}

func (r jobResult) String() string {
	return fmt.Sprintf("%v, %d lost, %d attempts", r.took.Round(100*ms), r.lost, r.attempts)
}

// seeded returns a Pipeline whose waits are the same in every run.
func seeded(t *testing.T, cfg seawall.Config) (p *seawall.Pipeline) {
	var err error
	jitter.Seeded(1, func() { p, err = seawall.New("search", cfg) })
	require.NoError(t, err)
	return p
}

func (j job) run(t *testing.T, c crew) (r jobResult) {
	isBad := func(item int) bool { return j.isBad != nil && j.isBad(item) }
	isInvalid := func(item int) bool { return j.isInvalid != nil && j.isInvalid(item) }
	synctest.Test(t, func(t *testing.T) {
		cfg, serve, failure, start := seawall.Defaults(), serveItem, fake.ErrDown, time.Now()
		cfg.Retry.Patience = j.patience
		if j.newServer != nil {
			serve = j.newServer()
		}
		if j.mark != nil {
			failure = j.mark(failure)
		}
		isDown := func() bool { return j.isDown != nil && j.isDown(time.Since(start)) }
		var succeeded, attempts atomic.Int64
		c.work(policy.WithWaiting(t.Context()), seeded(t, cfg), j, func(ctx context.Context, item int) error {
			switch attempts.Add(1); {
			case isInvalid(item):
				return fake.After(ms, policy.Permanent(fake.ErrDown))(ctx)
			case isDown():
			case isBad(item):
				return fake.After(j.failsAfter, failure)(ctx)
			default:
				if err := serve(ctx, item); err != nil {
					return err
				}
				if !isDown() {
					succeeded.Add(1)
					return nil
				}
			}
			if j.hangs {
				return fake.Hang(ctx)
			}
			return fake.Deaf(ms, failure)(ctx)
		})
		r = jobResult{time.Since(start), -int(succeeded.Load()), int(attempts.Load())}
	})
	for item := range j.items {
		if !isBad(item) && !isInvalid(item) {
			r.lost++
		}
	}
	return r
}
