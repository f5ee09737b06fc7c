package seawall_test

import (
	"context"
	"log/slog"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/bulkhead"
	"github.com/seawall-go/seawall/internal/base/jitter"
	"github.com/seawall-go/seawall/internal/fake"
	"github.com/seawall-go/seawall/policy"
	"github.com/seawall-go/seawall/retry"
	"github.com/seawall-go/seawall/timeout"
)

// Here the dependency works, and the defaults must not get in its way.

func onDefaults(t *testing.T, test func(*testing.T, *subject)) {
	synctest.Test(t, func(t *testing.T) { test(t, newSubject(t, seawall.Defaults())) })
}

// crowd starts n calls at once, and returns how many fail.
func (s *subject) crowd(n int, fn func(i int) fake.Func) int {
	var lost atomic.Int64
	var calls sync.WaitGroup
	for i := range n {
		calls.Go(func() { lost.Add(int64(1 - s.run.Times(1, fn(i)))) })
	}
	calls.Wait()
	return int(lost.Load())
}

// traffic makes calls at random times, and returns how many fail.
func (s *subject) traffic(rate float64, lasts time.Duration, fn fake.Func) int {
	luck, starts := rand.New(rand.NewPCG(uint64(rate), 1)), make([]time.Duration, int(rate*lasts.Seconds()))
	for i := range starts {
		starts[i] = 1 + time.Duration(luck.Int64N(int64(lasts)))
	}
	return s.crowd(len(starts), func(i int) fake.Func {
		time.Sleep(starts[i])
		return fn
	})
}

func TestBadRecordsCostALoopNoGoodOnes(t *testing.T) {
	luck := rand.New(rand.NewPCG(1, 1))
	neighbours := func(n int) func(int) bool { return func(i int) bool { return i >= 100 && i < 100+n } }
	for name, c := range map[string]struct {
		isBad func(record int) bool
		bad   fake.Func
	}{
		"two neighbours":              {neighbours(2), fake.After(5*ms, fake.ErrDown)},
		"fifteen neighbours":          {neighbours(15), fake.After(5*ms, fake.ErrDown)},
		"five neighbours that hang":   {neighbours(5), fake.Hang},
		"the first two":               {func(i int) bool { return i < 2 }, fake.Fail},
		"one in a hundred, at random": {func(int) bool { return luck.IntN(100) == 0 }, fake.After(5*ms, fake.ErrDown)},
	} {
		onDefaults(t, func(t *testing.T, s *subject) {
			lost := 0
			for record := range 10_000 {
				if c.isBad(record) {
					s.run.Times(1, c.bad)
				} else {
					lost += 1 - s.run.Times(1, fake.After(5*ms, nil))
				}
			}
			assert.Zero(t, lost, name)
		})
	}
}

// Sooner or later every worker is held by a bad record at once, and then no call succeeds.
func TestRecordsThatFailSlowlyCostAPoolOfWorkersNoGoodOnes(t *testing.T) {
	for _, workers := range []int{4, 8, 50} {
		for _, percent := range []int{1, 10, 30} {
			for _, latency := range []time.Duration{ms, 100 * ms} {
				for name, bad := range map[string]fake.Func{"hang": fake.Hang, "fail after 2 s": fake.After(2*time.Second, fake.ErrDown)} {
					onDefaults(t, func(t *testing.T, s *subject) {
						var lost atomic.Int64
						var pool sync.WaitGroup
						for worker := range workers {
							luck := rand.New(rand.NewPCG(uint64(worker), 1))
							pool.Go(func() {
								for range 1000 / workers {
									if luck.IntN(100) < percent {
										s.run.Times(1, bad)
									} else if s.run.Call(fake.After(latency/2+time.Duration(luck.Int64N(int64(latency))), nil)) != nil {
										lost.Add(1)
									}
								}
							})
						}
						pool.Wait()
						assert.Zero(t, lost.Load(), "%d workers, %v, %d%% %s", workers, latency, percent, name)
					})
				}
			}
		}
	}
}

func TestAShortOutageCostsABatchNoMoreThanPlainRetries(t *testing.T) {
	batch := func(run fake.Runner, outage time.Duration) int {
		start := time.Now()
		job := func(ctx context.Context) error {
			if into := time.Since(start) - 2*time.Second; into >= 0 && into < outage {
				return fake.After(ms, fake.ErrDown)(ctx)
			}
			return fake.After(40*ms, nil)(ctx)
		}
		var lost atomic.Int64
		var workers sync.WaitGroup
		for worker := range 40 {
			workers.Go(func() {
				time.Sleep(time.Duration(worker) * ms)
				lost.Add(int64(100 - run.Times(100, job)))
			})
		}
		workers.Wait()
		return int(lost.Load())
	}
	for _, outage := range []time.Duration{250 * ms, 1500 * ms} {
		lost, lostByPlain := 0, 0
		for seed := range uint64(8) {
			synctest.Test(t, func(t *testing.T) {
				var s *subject
				var plain *retry.Retrier
				jitter.Seeded(2*seed, func() {
					s = newSubject(t, seawall.Defaults())
					plain, _ = retry.New(retry.Config{Budget: retry.Budget{Burst: 1e9}})
				})
				lost, lostByPlain = lost+batch(s.run, outage), lostByPlain+batch(plain.Run, outage)
			})
		}
		assert.LessOrEqual(t, lost, lostByPlain+lostByPlain/10, "%v", outage)
	}
}

func TestOneFailingTenantShutsOutNoOther(t *testing.T) {
	for name, c := range map[string]struct {
		headStart time.Duration // The good tenant's.
		err       error
	}{
		"from the start": {0, fake.ErrDown},
		"all at once":    {5 * time.Second, fake.ErrDown},
		"throttled":      {5 * time.Second, policy.RetryAfter(fake.ErrDown, time.Minute)},
	} {
		onDefaults(t, func(t *testing.T, s *subject) {
			var bad sync.WaitGroup
			defer bad.Wait()
			bad.Go(func() {
				time.Sleep(c.headStart)
				s.traffic(100, 20*time.Second, fake.After(5*ms, c.err))
			})
			assert.LessOrEqual(t, s.traffic(10, 30*time.Second, fake.After(20*ms, nil)), 3, name)
		})
	}
}

func TestCallsThatStartTogetherAndFailOnceAllSucceed(t *testing.T) {
	onDefaults(t, func(t *testing.T, s *subject) {
		assert.Zero(t, s.crowd(50, func(i int) fake.Func {
			if i < 10 {
				return fake.Script(fake.After(ms, fake.ErrDown), fake.After(100*ms, nil)).Call
			}
			return fake.After(100*ms, nil)
		}))
		assert.Zero(t, s.Snapshot().Breaker.Trips)
	})
}

func TestOneLostConnectionLosesNoCall(t *testing.T) {
	for _, c := range []struct {
		callers int
		latency time.Duration
		err     error
	}{{20, 40 * ms, fake.ErrDown}, {200, 40 * ms, fake.ErrDown}, {200, time.Second, fake.ErrDown}, {40, 3 * time.Second, fake.ErrDown}, {200, 40 * ms, policy.RetryAfter(fake.ErrDown, 5*time.Second)}} {
		onDefaults(t, func(t *testing.T, s *subject) {
			answer := fake.After(c.latency, nil)
			s.run.Times(1, answer)
			assert.Zero(t, s.crowd(c.callers, func(int) fake.Func { return fake.Script(fake.After(10*ms, c.err), answer).Call }), "%+v", c)
			assert.Zero(t, s.Snapshot().Breaker.Trips, "%+v", c)
		})
	}
}

func TestLongPollsThatTimeOutRefuseNoQuickCall(t *testing.T) {
	for _, polls := range []int{1, 8} {
		onDefaults(t, func(t *testing.T, s *subject) {
			var poller sync.WaitGroup
			defer poller.Wait()
			for range polls {
				poller.Go(func() { s.run.Times(10, fake.After(25*time.Second, nil)) })
			}
			assert.Zero(t, s.traffic(2, 5*time.Minute, fake.After(20*ms, nil)), "%d polls", polls)
		})
	}
}

func TestOneSlowAnswerDelaysNobody(t *testing.T) {
	for _, maxWait := range []time.Duration{0, 100 * ms} {
		synctest.Test(t, func(t *testing.T) {
			cfg := seawall.Defaults()
			cfg.Bulkhead.MaxWait = maxWait
			s, answer := newSubject(t, cfg), fake.After(200*ms, nil)
			s.run.Times(20, answer)
			s.run.Times(1, fake.After(3*time.Second, nil))
			start := time.Now()
			assert.Zero(t, s.crowd(100, func(int) fake.Func { return answer }))
			assert.Equal(t, 200*ms, time.Since(start))
		})
	}
}

func TestALoneSlowCallGetsATimeoutThatNamesItsSetting(t *testing.T) {
	for _, answers := range []int{0, 20} {
		synctest.Test(t, func(t *testing.T) {
			cfg := seawall.Defaults()
			cfg.Timeout.Attempt = time.Second
			s := newSubject(t, cfg)
			s.run.Times(answers, fake.After(500*ms, nil))
			err := s.run.Call(fake.After(5*time.Second, nil))
			assert.ErrorIs(t, err, timeout.ErrExceeded)
			assert.ErrorContains(t, err, "attempt 3: Timeout.Attempt (1s)")
			assert.NotErrorIs(t, err, bulkhead.ErrFull)
			assert.NoError(t, s.run.Call(fake.Succeed))
		})
	}
}

func TestALoneCallWithManyAttemptsOutlastsAShortOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cfg := seawall.Defaults()
		cfg.Retry = &retry.Config{MaxAttempts: 16, BaseDelay: 10 * ms}
		start := time.Now()
		assert.NoError(t, newSubject(t, cfg).run.Call(func(context.Context) error {
			if time.Since(start) < 400*ms {
				return fake.ErrDown
			}
			return nil
		}))
	})
}

func TestTheLogShowsWhatTheAdaptiveLimitDoes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log strings.Builder
		cfg := seawall.Defaults()
		cfg.Retry, cfg.Observer = nil, seawall.LogTo(slog.New(slog.NewTextHandler(&log, nil)))
		p, err := seawall.New("billing", cfg)
		require.NoError(t, err)
		run, answer := fake.Runner(func(ctx context.Context, fn fake.Func) error { return p.Run(ctx, fn) }), fake.After(100*ms, nil)
		run.Times(20, answer)
		run.Times(4, fake.Hang)
		run.Times(200, answer)
		assert.Contains(t, log.String(), `msg="seawall: bulkhead is watching" pipeline=billing reason="most attempts timed out" baseline=100ms target=1.1s`)
		assert.Contains(t, log.String(), `msg="seawall: bulkhead is unlimited" pipeline=billing reason="the limit is no longer needed"`)
	})
}
