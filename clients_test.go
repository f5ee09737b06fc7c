package seawall_test

import (
	"context"
	"math"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/breaker"
	"github.com/seawall-go/seawall/bulkhead"
	"github.com/seawall-go/seawall/internal/fake"
	"github.com/seawall-go/seawall/policy"
	"github.com/seawall-go/seawall/ratelimit"
	"github.com/seawall-go/seawall/timeout"
)

// Ordinary traffic, on which the defaults must do what the manual says.

func withAttempt(t *testing.T, attempt time.Duration, test func(*testing.T, *subject)) {
	synctest.Test(t, func(t *testing.T) {
		cfg := seawall.Defaults()
		cfg.Timeout.Attempt = attempt
		test(t, newSubject(t, cfg))
	})
}

func (s *subject) on(route string) *subject {
	return &subject{Pipeline: s.Pipeline, run: s.with(seawall.Route(route))}
}

// between is bad from one time until another, counted from now, and otherwise good.
func between(from, until time.Duration, bad, good fake.Func) fake.Func {
	start := time.Now()
	return func(ctx context.Context) error {
		if since := time.Since(start); since >= from && since < until {
			return bad(ctx)
		}
		return good(ctx)
	}
}

func TestJobsWhoseStepsGrowLoseNoCall(t *testing.T) {
	for _, apart := range []time.Duration{0, 3 * ms, 40 * ms} {
		onDefaults(t, func(t *testing.T, s *subject) {
			var jobs sync.WaitGroup
			for job := range 100 {
				jobs.Go(func() {
					time.Sleep(time.Duration(job) * apart)
					for _, step := range []time.Duration{30 * ms, 300 * ms, 2000 * ms, 2000 * ms} {
						assert.NoError(t, s.run.Call(fake.After(step, nil)))
					}
				})
			}
			jobs.Wait()
			assert.Empty(t, s.events.Of())
		})
	}
}

func TestCacheHitsDoNotHideAnOverload(t *testing.T) {
	withAttempt(t, time.Second, func(t *testing.T, s *subject) {
		var calls atomic.Int64
		pool := fake.NewPool(10, 100*ms)
		serve := func(ctx context.Context) error {
			if calls.Add(1)%5 == 0 {
				return fake.After(ms, nil)(ctx)
			}
			return pool.Call(ctx)
		}
		require.Zero(t, s.traffic(60, 20*time.Second, serve))
		assert.Less(t, s.traffic(200, time.Minute, serve), 200*60/2)
	})
}

func TestAttemptsThatHangInAFailoverAreRetriedAndHoldUpNobody(t *testing.T) {
	onDefaults(t, func(t *testing.T, s *subject) {
		dependency := between(30*time.Second, 42*time.Second, fake.Hang, fake.After(20*ms, nil))
		var during sync.WaitGroup
		during.Go(func() { assert.Zero(t, s.traffic(50, 43*time.Second, dependency)) })
		time.Sleep(43 * time.Second)
		waits := len(s.events.Of(policy.EventWait))
		assert.Zero(t, s.traffic(50, 30*time.Second, dependency))
		assert.Len(t, s.events.Of(policy.EventWait), waits, "from a second after the failover")
		during.Wait()
	})
}

func TestARouteThatHangsLocksOutNoOther(t *testing.T) {
	for _, healthyFor := range []time.Duration{0, time.Minute} {
		onDefaults(t, func(t *testing.T, s *subject) {
			var reports sync.WaitGroup
			reports.Go(func() {
				s.on("/reports/7").traffic(8, 8*time.Minute, between(healthyFor, time.Hour, fake.Hang, fake.After(200*ms, nil)))
			})
			for range 40 {
				time.Sleep(12*time.Second - 20*ms)
				start := time.Now()
				assert.NoError(t, s.on("/users/7").run.Call(fake.After(20*ms, nil)))
				assert.Equal(t, 20*ms, time.Since(start))
			}
			reports.Wait()
			if healthyFor > 0 { // A limit needs a baseline.
				assert.Less(t, s.Snapshot().Attempts[policy.TimedOut], uint64(8*8*60/5), "the route that hangs is held back")
			}
		})
	}
}

func TestARouteThatRecoversFirstIsNotKeptOutByOneThatStaysDown(t *testing.T) {
	onDefaults(t, func(t *testing.T, s *subject) {
		var reports sync.WaitGroup
		defer reports.Wait()
		reports.Go(func() { s.on("reports").traffic(100, time.Minute, fake.After(ms, fake.ErrDown)) })
		users := s.on("users")
		users.traffic(1, 20*time.Second, fake.After(ms, fake.ErrDown))
		users.traffic(1, 15*time.Second, fake.After(ms, nil))
		assert.Zero(t, users.traffic(1, 20*time.Second, fake.After(ms, nil)))
	})
}

func TestAnOutageOfEveryRouteIsRefusedHoweverManyNamesThereAre(t *testing.T) {
	for _, names := range []int{10, 1 << 30} {
		onDefaults(t, func(t *testing.T, s *subject) {
			luck, dependency := rand.New(rand.NewPCG(1, 1)), fake.Script(fake.After(ms, fake.ErrDown))
			var calls sync.WaitGroup
			for range 12_000 {
				name := []byte("/files/")
				for n := luck.IntN(names); n > 0; n /= 26 {
					name = append(name, byte('a'+n%26))
				}
				calls.Go(func() { _ = s.Run(t.Context(), dependency.Call, seawall.Route(string(name))) })
				time.Sleep(5 * ms)
			}
			calls.Wait()
			assert.Less(t, dependency.Runs(), 1200, "%d names", names)
		})
	}
}

func TestAnHourlyJobWhoseFirstTryAlwaysFailsRecoversFromAnOutage(t *testing.T) {
	onDefaults(t, func(t *testing.T, s *subject) {
		for range 30 {
			require.ErrorIs(t, s.run.Call(fake.Fail), fake.ErrDown)
			time.Sleep(time.Hour)
		}
		assert.NoError(t, s.run.Call(fake.Script(fake.Fail, fake.Succeed).Call))
	})
}

func TestCallsToADeadCacheFailNoLaterThanPlainRetriesCan(t *testing.T) {
	withAttempt(t, 50*ms, func(t *testing.T, s *subject) {
		timed := &subject{run: func(ctx context.Context, fn fake.Func) error {
			defer func(start time.Time) { assert.LessOrEqual(t, time.Since(start), 3*50*ms+100*ms+200*ms) }(time.Now())
			return s.run(ctx, fn)
		}}
		timed.traffic(200, 15*time.Second, between(5*time.Second, time.Hour, fake.Hang, fake.After(2*ms, nil)))
		assert.NotEqual(t, breaker.Closed, s.Breaker().State())
	})
}

func TestAnOpenBreakerAdmitsOnlyProbes(t *testing.T) {
	for _, down := range []fake.Func{fake.After(5*ms, fake.ErrDown), fake.Hang} {
		onDefaults(t, func(t *testing.T, s *subject) {
			var whileOpen atomic.Int64
			dependency := between(5*time.Second, time.Hour, down, fake.After(20*ms, nil))
			hurried := &subject{run: func(_ context.Context, fn fake.Func) error { return s.run.Within(500*ms, fn) }}
			hurried.traffic(100, 20*time.Second, func(ctx context.Context) error {
				if s.Breaker().State() == breaker.Open {
					whileOpen.Add(1)
				}
				return dependency(ctx)
			})
			assert.Zero(t, whileOpen.Load())
			assert.EqualValues(t, 1, s.Snapshot().Breaker.Trips)
		})
	}
}

func TestWorkThatAlwaysFailsSoonAfterItsAnswerOpensTheBreaker(t *testing.T) {
	for lasts, opens := range map[time.Duration]bool{5 * ms: true, 10 * time.Second: false} {
		onDefaults(t, func(t *testing.T, s *subject) {
			dials := fake.Script(fake.After(ms, nil))
			var workers sync.WaitGroup
			for range 10 {
				workers.Go(func() {
					for start := time.Now(); time.Since(start) < time.Minute; time.Sleep(lasts) {
						if _, attempt, err := seawall.Hold(t.Context(), s.Pipeline, held(dials)); err == nil {
							time.Sleep(lasts)
							attempt.Release(fake.ErrDown)
						}
					}
				})
			}
			workers.Wait()
			assert.Equal(t, opens, s.Snapshot().Breaker.Trips > 0, "%v", lasts)
			assert.Less(t, dials.Runs(), 10_000, "%v", lasts)
		})
	}
}

func TestAWaitThatIsAskedOfEveryoneIsKept(t *testing.T) {
	onDefaults(t, func(t *testing.T, s *subject) {
		dependency := fake.Script(fake.After(5*ms, policy.RetryAfter(fake.ErrDown, time.Minute)))
		s.traffic(10, 59*time.Second, dependency.Call)
		assert.LessOrEqual(t, dependency.Runs(), 30)
	})
}

func TestAServerThatCrashesUnderItsFullLoadGetsTimeToWarmUp(t *testing.T) {
	onDefaults(t, func(t *testing.T, s *subject) {
		const restart, warmAfter = 5 * time.Second, 500
		var mu sync.Mutex
		var running, served, crashes int
		upAt := time.Now().Add(restart)
		serve := func(ctx context.Context) error {
			mu.Lock()
			if running++; running > 50 && time.Now().After(upAt) {
				crashes, served, upAt = crashes+1, 0, time.Now().Add(restart)
			}
			answer := fake.After(200*ms, nil)
			if time.Now().Before(upAt) {
				answer = fake.After(ms, fake.ErrDown)
			} else if served++; served > warmAfter {
				answer = fake.After(10*ms, nil)
			}
			mu.Unlock()
			defer func() { mu.Lock(); running--; mu.Unlock() }()
			return answer(ctx)
		}
		s.traffic(500, time.Minute, serve)
		assert.LessOrEqual(t, crashes, 2)
		assert.Less(t, s.traffic(500, 10*time.Second, serve), 500)
	})
}

func TestTheSettingsInASnapshotBehaveAsTheDefaultsDo(t *testing.T) {
	onDefaults(t, func(t *testing.T, s *subject) {
		now := s.Snapshot()
		now.Breaker.Config.Name, now.Breaker.Config.Observer = "", nil
		again := newSubject(t, seawall.Config{Timeout: &now.Timeout.Config, Retry: &now.Retry.Config, Breaker: &now.Breaker.Config, Bulkhead: &now.Bulkhead.Config})
		assert.Zero(t, again.crowd(200, func(int) fake.Func { return fake.Script(fake.After(10*ms, fake.ErrDown), fake.After(40*ms, nil)).Call }))
	})
}

func TestACallThatWaitedSaysForHowLongAndForWhat(t *testing.T) {
	for text, c := range map[string]struct {
		by  policy.Refusal
		cfg seawall.Config
	}{
		"(waited 2s for the bulkhead)":   {policy.ByBulkhead, seawall.Config{Bulkhead: &bulkhead.Config{MaxConcurrent: 1, MaxWait: time.Minute}}},
		"(waited 2s for the rate limit)": {policy.ByRateLimit, seawall.Config{RateLimit: &ratelimit.Config{Rate: 0.5, Burst: 1, MaxWait: time.Minute}}},
		"bulkhead is full (waited 2s":    {policy.ByBulkhead, seawall.Config{Bulkhead: &bulkhead.Config{MaxConcurrent: 1, MaxWait: time.Minute}}},
	} {
		synctest.Test(t, func(t *testing.T) {
			s, busyFor, opt := newSubject(t, c.cfg), 2*time.Second, seawall.CallOption{}
			if text[0] != '(' {
				busyFor, opt = time.Hour, seawall.WithTimeout(timeout.Config{Total: 2 * time.Second})
			}
			s.run.Go(t.Context(), fake.After(busyFor, nil))
			synctest.Wait()
			var failure *seawall.Error
			require.ErrorAs(t, s.with(opt).Call(fake.Fail), &failure)
			assert.ErrorContains(t, failure, text)
			assert.Equal(t, map[policy.Refusal]time.Duration{c.by: 2 * time.Second}, failure.Waited)
			assert.Equal(t, []policy.Event{{Kind: policy.EventWait, Name: "billing", Attempt: 1, Refusal: c.by, Delay: 2 * time.Second}}, s.events.Of(policy.EventWait))
			assert.EqualValues(t, 1, s.Snapshot().Delays[c.by])
		})
	}
}

func TestADependencyThatReturnsSlowerFromAnOutageGetsItsTrafficBack(t *testing.T) {
	for _, median := range []time.Duration{200 * ms, 300 * ms, 400 * ms, 600 * ms, 800 * ms, 2 * time.Second} {
		onDefaults(t, func(t *testing.T, s *subject) {
			var calls atomic.Uint64
			slower := func(ctx context.Context) error {
				spread := math.Exp(0.4 * rand.New(rand.NewPCG(calls.Add(1), 1)).NormFloat64())
				return fake.After(time.Duration(spread*float64(median)), nil)(ctx)
			}
			dependency := between(0, time.Minute, between(40*time.Second, time.Minute, fake.Hang, fake.After(20*ms, nil)), slower)
			var earlier sync.WaitGroup
			defer earlier.Wait()
			earlier.Go(func() { s.traffic(50, 90*time.Second, dependency) })
			time.Sleep(90 * time.Second)
			assert.Less(t, s.traffic(50, time.Minute, dependency), 30, "calls lost of 3,000, at %v", median)
		})
	}
}

func TestARouteThatSlowsDownBesideOneThatHangsLosesNoCall(t *testing.T) {
	for _, slower := range []time.Duration{60 * ms, time.Second} {
		onDefaults(t, func(t *testing.T, s *subject) {
			var exports sync.WaitGroup
			defer exports.Wait()
			exports.Go(func() {
				s.on("export").traffic(5, 2*time.Minute, between(20*time.Second, time.Hour, fake.Hang, fake.After(50*ms, nil)))
			})
			assert.Zero(t, s.on("get").traffic(50, 2*time.Minute, between(time.Minute, 90*time.Second, fake.After(slower, nil), fake.After(20*ms, nil))))
		})
	}
}

func TestATenantWhoseCallsHangLocksOutNoOther(t *testing.T) {
	onDefaults(t, func(t *testing.T, s *subject) {
		var bad sync.WaitGroup
		defer bad.Wait()
		bad.Go(func() { time.Sleep(10 * time.Second); s.traffic(30, 2*time.Minute, fake.Hang) })
		assert.Zero(t, s.traffic(10, 2*time.Minute, fake.After(50*ms, nil)))
	})
}

func TestManyCallsThatFailAtOnceLeaveNoLastingDebt(t *testing.T) {
	onDefaults(t, func(t *testing.T, s *subject) {
		s.crowd(1000, func(int) fake.Func { return fake.After(ms, fake.ErrDown) })
		time.Sleep(time.Minute + time.Second)
		assert.NoError(t, s.run.Call(fake.Script(fake.Fail, fake.Succeed).Call))
	})
}
