package seawall_test

import (
	"context"
	"errors"
	"fmt"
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
	"github.com/seawall-go/seawall/replica"
	"github.com/seawall-go/seawall/retry"
	"github.com/seawall-go/seawall/timeout"
)

func inVirtualTime(t *testing.T, name string, test func(t *testing.T, waits context.Context)) {
	t.Run(name, func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) { test(t, policy.WithWaiting(t.Context())) })
	})
}

// refusers each make a Pipeline that refuses every call until lift.
var refusers = map[string]func(*testing.T) (s *subject, lift func()){
	"kill switch": func(t *testing.T) (*subject, func()) {
		s := newSubject(t, fixed())
		s.Disable("migration")
		return s, s.Enable
	},
	"breaker": func(t *testing.T) (*subject, func()) {
		s := newSubject(t, fixed())
		s.Breaker().ForceOpen()
		return s, s.Breaker().Reset
	},
	"shared breaker": func(t *testing.T) (*subject, func()) {
		shared, _ := breaker.New(breaker.Config{})
		shared.ForceOpen()
		return newSubject(t, seawall.Config{Gates: []policy.Gate{shared}}), shared.Reset
	},
	"shared bulkhead": func(t *testing.T) (*subject, func()) {
		shared, _ := bulkhead.New(bulkhead.Config{MaxConcurrent: 1})
		permit, _ := shared.Acquire(t.Context())
		return newSubject(t, seawall.Config{Gates: []policy.Gate{shared}}), func() { shared.Release(permit, policy.Result{}) }
	},
	"rate limit that an Update removes": func(t *testing.T) (*subject, func()) {
		s := newSubject(t, seawall.Config{RateLimit: &ratelimit.Config{Rate: 1e-6}})
		require.NoError(t, s.run.Call(fake.Succeed))
		return s, func() { require.NoError(t, s.Update(seawall.Config{})) }
	},
	"gate of the user's own": func(t *testing.T) (*subject, func()) {
		var lifted atomic.Bool
		gate := newLedger(func(context.Context) error {
			if lifted.Load() {
				return nil
			}
			return errors.New("closed for the night")
		})
		t.Cleanup(func() { assert.True(t, gate.isBalanced()) })
		return newSubject(t, seawall.Config{Gates: []policy.Gate{gate}}), func() { lifted.Store(true) }
	},
}

func TestAWaitingCallOutlastsEveryRefusalAtEveryEntryPoint(t *testing.T) {
	for refuser, refuse := range refusers {
		for entry, through := range entryPoints {
			inVirtualTime(t, refuser+"/"+entry, func(t *testing.T, waits context.Context) {
				s, lift := refuse(t)
				dependency := fake.Script(fake.After(500*ms, nil))
				done := through(s.Pipeline).Go(waits, dependency.Call)
				time.Sleep(time.Minute)
				require.Empty(t, done)
				assert.Equal(t, 1, s.Snapshot().Waiting)

				lift()
				start := time.Now()
				require.NoError(t, <-done)
				assert.Less(t, time.Since(start), 6*time.Second)
				assert.Equal(t, 1, dependency.Runs())
				assert.Zero(t, s.Snapshot().Waiting)
				assert.Empty(t, s.events.Of(policy.EventRefusal))
			})
		}
	}
}

func TestAWaitingCallToReplicasOutlastsARefusal(t *testing.T) {
	inVirtualTime(t, "kill switch", func(t *testing.T, waits context.Context) {
		s, lift := refusers["kill switch"](t)
		time.AfterFunc(time.Minute, lift)
		shards, err := replica.NewSet([]string{"a:80"}, replica.Config{})
		require.NoError(t, err)
		address, err := seawall.DoOn(waits, s.Pipeline, shards, func(_ context.Context, address string) (string, error) { return address, nil })
		require.NoError(t, err)
		assert.Equal(t, "a:80", address)
	})
}

func TestReadyReturnsOnceACallWouldBeAdmitted(t *testing.T) {
	for refuser, refuse := range refusers {
		inVirtualTime(t, refuser, func(t *testing.T, _ context.Context) {
			s, lift := refuse(t)
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			err := s.Ready(ctx)
			require.ErrorIs(t, err, context.DeadlineExceeded)
			assert.True(t, policy.IsShed(err), err)

			time.AfterFunc(time.Minute, lift)
			start := time.Now()
			require.NoError(t, s.Ready(t.Context()))
			assert.InDelta(t, time.Minute, time.Since(start), float64(250*ms))
			require.NoError(t, s.run.Call(fake.Succeed))
		})
	}
	inVirtualTime(t, "it spends no token", func(t *testing.T, _ context.Context) {
		s, start := newSubject(t, seawall.Config{RateLimit: &ratelimit.Config{Rate: 1, KeyRate: 1}}), time.Now()
		require.NoError(t, s.Ready(t.Context()))
		require.NoError(t, s.Ready(t.Context()))
		require.NoError(t, s.run.Call(fake.Succeed))
		assert.Zero(t, time.Since(start))
		require.ErrorIs(t, s.Ready(ratelimit.WithCost(t.Context(), 2)), ratelimit.ErrCost)
	})
	inVirtualTime(t, "one consumer takes a message for the probe", func(t *testing.T, _ context.Context) {
		s := newSubject(t, fixed())
		s.run.Times(2, fake.Fail)
		assert.Zero(t, workOff(4, 4, func(int) error {
			require.NoError(t, s.Ready(t.Context()))
			time.Sleep(300 * ms) // Receiving takes time.
			return s.run.Call(fake.After(900*ms, nil))
		})())
	})
}

func TestAWaitEndsWithItsContext(t *testing.T) {
	inVirtualTime(t, "a deadline", func(t *testing.T, waits context.Context) {
		s, _ := refusers["kill switch"](t)
		ctx, cancel := context.WithTimeout(waits, time.Minute)
		defer cancel()
		assert.Zero(t, workOff(20, 20, func(int) error {
			err := s.run(ctx, fake.Succeed)
			assert.ErrorIs(t, err, context.DeadlineExceeded)
			assert.ErrorIs(t, err, seawall.ErrDisabled)
			return nil
		})())
		assert.EqualValues(t, 20, s.Snapshot().Refusals[policy.ByKillSwitch])
		assert.Zero(t, s.Snapshot().Waiting)
	})
	inVirtualTime(t, "a cancellation", func(t *testing.T, waits context.Context) {
		s, _ := refusers["breaker"](t)
		ctx, cancel := context.WithCancel(waits)
		time.AfterFunc(time.Minute, cancel)
		require.ErrorIs(t, s.run(ctx, fake.Succeed), context.Canceled)
		assert.EqualValues(t, 1, s.Snapshot().Calls[policy.Canceled])
	})
	inVirtualTime(t, "a reserve", func(t *testing.T, waits context.Context) {
		s, _ := refusers["breaker"](t)
		ctx, cancel := context.WithTimeout(waits, time.Minute)
		defer cancel()
		start := time.Now()
		require.ErrorIs(t, s.Run(ctx, fake.Succeed, seawall.WithTimeout(timeout.Config{Reserve: time.Second})), timeout.ErrExceeded)
		assert.Equal(t, 59*time.Second, time.Since(start))
	})
}

func TestWhatNoWaitCanChangeEndsTheCall(t *testing.T) {
	inVirtualTime(t, "a poison message", func(t *testing.T, waits context.Context) {
		s, poison, start := newSubject(t, seawall.Defaults()), fake.Script(fake.Fail), time.Now()
		err := s.run(waits, poison.Call)
		require.ErrorIs(t, err, retry.ErrMaxAttempts)
		require.ErrorContains(t, err, "Retry.Patience")
		assert.InDelta(t, 11, time.Since(start).Seconds(), 1.1, "alone, it could be an outage")

		others := workOff(20, 1000, func(int) error { return s.run(waits, fake.After(100*ms, nil)) })
		time.Sleep(time.Second)
		poison = fake.Script(fake.Fail)
		require.ErrorIs(t, s.run(waits, poison.Call), retry.ErrMaxAttempts)
		assert.Equal(t, 3, poison.Runs(), "among others")
		assert.Zero(t, others())
	})
	inVirtualTime(t, "attempts that use up the total timeout", func(t *testing.T, waits context.Context) {
		cfg := fixed()
		cfg.Timeout.Total = 1500 * ms
		s, start := newSubject(t, cfg), time.Now()
		others := workOff(1, 20, func(int) error { return s.run(waits, fake.After(100*ms, nil)) })
		require.ErrorContains(t, s.run(waits, fake.Hang), "Timeout.Total (1.5s) exceeded")
		assert.Equal(t, 1600*ms, time.Since(start))
		assert.Zero(t, others())
	})
	inVirtualTime(t, "a cost that can never fit", func(t *testing.T, waits context.Context) {
		s := newSubject(t, seawall.Config{RateLimit: &ratelimit.Config{Rate: 10}})
		require.ErrorIs(t, s.run(ratelimit.WithCost(waits, 11), fake.Succeed), ratelimit.ErrCost)
		assert.EqualValues(t, 1, s.Snapshot().Calls[policy.Ignored])
	})
	inVirtualTime(t, "a gate's permanent no", func(t *testing.T, waits context.Context) {
		s := newSubject(t, seawall.Config{Gates: []policy.Gate{newLedger(fake.Return(policy.Permanent(fake.ErrDown)))}})
		require.ErrorIs(t, s.run(waits, fake.Succeed), fake.ErrDown)
	})
	inVirtualTime(t, "MaxAttempts of one", func(t *testing.T, waits context.Context) {
		s, busy := newSubject(t, seawall.Config{Retry: &retry.Config{MaxAttempts: 1}}), fake.Script(fake.Return(policy.RetryAfter(fake.ErrDown, ms)))
		require.ErrorIs(t, s.run(waits, busy.Call), retry.ErrMaxAttempts)
		assert.Equal(t, 1, busy.Runs())
	})
	inVirtualTime(t, "a call that may run at most once", func(t *testing.T, waits context.Context) {
		s, busy := newSubject(t, fixed()), fake.Script(fake.Return(policy.Shed(fake.ErrDown)))
		require.Error(t, s.Run(waits, busy.Call, seawall.AtMostOnce()))
		assert.Equal(t, 1, busy.Runs())
	})
}

func TestAWaitingCallIsRetriedWhereAnotherWouldStop(t *testing.T) {
	for name, err := range map[string]error{
		"a refusal further down":               policy.Shed(fake.ErrDown),
		"a wait that is longer than the total": policy.RetryAfter(fake.ErrDown, 50*time.Second),
		"a wait of an hour":                    policy.RetryAfter(fake.ErrDown, time.Hour),
	} {
		inVirtualTime(t, name, func(t *testing.T, waits context.Context) {
			s, start := newSubject(t, seawall.Defaults()), time.Now()
			require.NoError(t, s.run(waits, fake.Script(fake.Return(err), fake.Succeed).Call))
			assert.GreaterOrEqual(t, time.Since(start), policy.Judge(waits, err).RetryAfter)
		})
	}
	inVirtualTime(t, "an empty budget", func(t *testing.T, waits context.Context) {
		cfg := fixed()
		cfg.Retry.Budget = retry.Budget{Burst: 1, Ratio: 0.001}
		s := newSubject(t, cfg)
		s.run.Times(1, fake.Fail)
		require.ErrorIs(t, s.run.Call(fake.Fail), retry.ErrBudget)
		require.NoError(t, s.run(waits, fake.Script(fake.Fail, fake.Succeed).Call))
	})
}

func TestWaitersLeaveNoTurnBehind(t *testing.T) {
	inVirtualTime(t, "after panics", func(t *testing.T, waits context.Context) {
		var panics atomic.Bool
		gate := newLedger(func(ctx context.Context) error {
			if panics.Load() {
				return fake.Panic(ctx)
			}
			return nil
		})
		s := newSubject(t, seawall.Config{Gates: []policy.Gate{gate}})
		for i := range 40 {
			panics.Store(i%2 == 0)
			assert.Panics(t, func() { _ = s.run(waits, fake.Panic) })
		}
		require.NoError(t, s.run(waits, fake.Succeed))
	})
	inVirtualTime(t, "while streams stay open", func(t *testing.T, waits context.Context) {
		s := newSubject(t, seawall.Config{})
		for range 100 {
			_, stream, err := seawall.Hold(waits, s.Pipeline, held(fake.Script(fake.Succeed)))
			require.NoError(t, err)
			defer stream.Release(nil)
		}
	})
	inVirtualTime(t, "when they call their own Pipeline", func(t *testing.T, waits context.Context) {
		s := newSubject(t, seawall.Config{})
		assert.Zero(t, workOff(100, 100, func(int) error {
			return s.run(waits, func(ctx context.Context) error {
				time.Sleep(ms)
				return s.run(ctx, fake.Succeed)
			})
		})())
	})
}

func TestWaitersGiveWayToCallersWhoDoNotWait(t *testing.T) {
	for name, cfg := range map[string]seawall.Config{
		"rate limit": {RateLimit: &ratelimit.Config{Rate: 100}},
		"bulkhead":   {Bulkhead: &bulkhead.Config{MaxConcurrent: 10}},
	} {
		inVirtualTime(t, name, func(t *testing.T, waits context.Context) {
			s, start := newSubject(t, cfg), time.Now()
			batch := workOff(200, 4000, func(int) error { return s.run(waits, fake.After(100*ms, nil)) })
			time.Sleep(3 * time.Second)
			var served atomic.Int64
			var users sync.WaitGroup
			for range 300 {
				time.Sleep(97 * ms)
				users.Go(func() { served.Add(int64(s.run.Times(1, fake.After(100*ms, nil)))) })
			}
			users.Wait()
			assert.GreaterOrEqual(t, served.Load(), int64(295))
			assert.Zero(t, batch())
			assert.Less(t, time.Since(start), 55*time.Second, "with a quarter kept free, 4,300 calls take 54 s")
		})
	}
}

func TestWaitersUseAllOfALimitAndNoMore(t *testing.T) {
	for name, c := range map[string]struct {
		cfg  seawall.Config
		cost int
	}{
		"rate limit": {seawall.Config{RateLimit: &ratelimit.Config{Rate: 100, Burst: 1}}, 1},
		"costs":      {seawall.Config{RateLimit: &ratelimit.Config{Rate: 5000, Burst: 100}}, 50},
		"key":        {seawall.Config{RateLimit: &ratelimit.Config{KeyRate: 100, KeyBurst: 10}}, 1},
		"bulkhead":   {seawall.Config{Bulkhead: &bulkhead.Config{MaxConcurrent: 10}}, 1},
	} {
		inVirtualTime(t, name, func(t *testing.T, waits context.Context) {
			s, start := newSubject(t, c.cfg), time.Now()
			assert.Zero(t, workOff(50, 2000, func(int) error { return s.run(ratelimit.WithCost(waits, c.cost), fake.After(100*ms, nil)) })())
			assert.InDelta(t, 20.8, time.Since(start).Seconds(), 1)
		})
	}
}

func TestAKeyThatWaitsHoldsUpNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, waits := newSubject(t, seawall.Config{RateLimit: &ratelimit.Config{KeyRate: 1}}), policy.WithWaiting(t.Context())
		noisy := workOff(50, 50, func(int) error { return s.run(ratelimit.WithKey(waits, "noisy"), fake.Succeed) })
		time.Sleep(time.Second)
		start := time.Now()
		for i := range 20 {
			require.NoError(t, s.run(ratelimit.WithKey(waits, fmt.Sprint(i)), fake.Succeed))
		}
		assert.Zero(t, time.Since(start))
		assert.Zero(t, noisy())
	})
}

func TestSmallCostsDoNotStarveALargeOne(t *testing.T) {
	for name, limit := range map[string]ratelimit.Config{"Rate": {Rate: 100}, "KeyRate": {KeyRate: 100}} {
		inVirtualTime(t, name, func(t *testing.T, waits context.Context) {
			s := newSubject(t, seawall.Config{RateLimit: &limit})
			small := workOff(20, 600, func(int) error { return s.run(ratelimit.WithCost(waits, 5), fake.After(50*ms, nil)) })
			time.Sleep(5 * time.Second)
			ctx, cancel := context.WithTimeout(waits, 5*time.Second)
			defer cancel()
			assert.NoError(t, s.run(ratelimit.WithCost(ctx, 80), fake.Succeed))
			assert.Zero(t, small())
		})
	}
}

func TestCallsThatWaitForAKeyNoticeAnUpdateOrTheirDeadline(t *testing.T) {
	inVirtualTime(t, "one a day", func(t *testing.T, waits context.Context) {
		s := newSubject(t, seawall.Config{RateLimit: &ratelimit.Config{KeyRate: 1e-5}})
		batch := workOff(5, 5, func(int) error { return s.run(waits, fake.Succeed) })
		time.Sleep(time.Minute)
		ctx, cancel := context.WithTimeout(waits, time.Second)
		defer cancel()
		err := s.run(ctx, fake.Succeed)
		require.ErrorIs(t, err, ratelimit.ErrLimited)
		require.ErrorIs(t, err, context.DeadlineExceeded)

		start := time.Now()
		require.NoError(t, s.Update(seawall.Config{}))
		assert.Zero(t, batch())
		assert.Less(t, time.Since(start), 2*time.Second)
	})
}
