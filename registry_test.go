package seawall_test

import (
	"context"
	"runtime"
	"sync"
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
	"github.com/seawall-go/seawall/retry"
	"github.com/seawall-go/seawall/timeout"
)

type configSet = map[string]seawall.Config

func registered(t *testing.T, cfg seawall.Config) (*seawall.Registry, *subject) {
	r, s := seawall.NewRegistry(), newSubject(t, cfg)
	require.NoError(t, r.Add(s.Pipeline))
	return r, s
}

func TestApplyChangesAllOrNone(t *testing.T) {
	r, s := registered(t, fixed())
	set := configSet{"billing": {Bulkhead: &bulkhead.Config{MaxConcurrent: 9}}, "ads": {}, "search": {Retry: &retry.Config{MaxAttempts: -1}}}
	assert.ErrorContains(t, r.Apply(set), `"search": Retry.MaxAttempts`)
	assert.Len(t, r.All(), 1)
	assert.Equal(t, 4, s.Snapshot().Bulkhead.Limit)

	set["search"] = seawall.Defaults()
	require.NoError(t, r.Apply(set))
	assert.Equal(t, 9, s.Snapshot().Bulkhead.Limit, "a Pipeline that the user holds sees the change")
	require.NoError(t, r.Apply(nil))
	var names []string
	for _, p := range r.All() {
		names = append(names, p.Name())
		assert.NotNil(t, p.Snapshot().Latency)
	}
	assert.Equal(t, []string{"ads", "billing", "search"}, names)
}

func TestApplyKeepsStateAndWhatAFileCannotHold(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cfg, gate := fixed(), newLedger(fake.Succeed)
		cfg.Gates = []policy.Gate{gate}
		cfg.Classify = func(err error) error { return policy.RetryAfter(err, ms) }
		r, s := registered(t, cfg)
		s.run.Times(1, fake.Fail)
		fromFile := configSet{"billing": {Retry: &retry.Config{}, Breaker: &breaker.Config{ConsecutiveFailures: 5}}}
		require.NoError(t, r.Apply(fromFile))
		assert.Nil(t, fromFile["billing"].Retry.Backoff, "Apply wrote to the caller's Config")

		start := time.Now()
		err := s.run.Call(fake.Fail)
		assert.Equal(t, 100*ms, time.Since(start), "the backoff")
		assert.Equal(t, ms, policy.Judge(t.Context(), err).RetryAfter, "the classifier")
		assert.Equal(t, 5, gate.outcomes[policy.Failed], "the gate")
		assert.Len(t, s.events.Of(policy.EventOpened), 1, "the observer and the streak")

		s.Disable("incident")
		require.NoError(t, r.Apply(fromFile))
		assert.True(t, s.Snapshot().Disabled)
		assert.Equal(t, breaker.Open, s.Breaker().State())
	})
}

func TestBackoffReturnsWhenTheFileStopsOverridingIt(t *testing.T) {
	r, s := registered(t, fixed())
	hasBackoffAfter := func(cfg *retry.Config) bool {
		require.NoError(t, r.Apply(configSet{"billing": {Retry: cfg}}))
		return cfg != nil && s.Config().Retry.Backoff != nil
	}
	for _, override := range []*retry.Config{nil, {BaseDelay: ms}} {
		assert.False(t, hasBackoffAfter(override))
		assert.True(t, hasBackoffAfter(&retry.Config{}))
	}
	require.NoError(t, s.Update(seawall.Config{}))
	assert.False(t, hasBackoffAfter(&retry.Config{}), "Update replaces hooks")
}

func TestApplyKeepsLearnedLimits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cfg := seawall.Defaults()
		cfg.Timeout.Adaptive = true
		r, s := registered(t, cfg)
		// The dependency serves ten calls at a time, and queues the rest.
		workers := make(chan struct{}, 10)
		serve := func(ctx context.Context) error {
			workers <- struct{}{}
			time.Sleep(100 * ms)
			<-workers
			return ctx.Err()
		}
		var calls sync.WaitGroup
		defer calls.Wait()
		for _, phase := range []struct {
			calls int
			gap   time.Duration
		}{{1000, 20 * ms}, {6000, 4 * ms}} {
			for i := 0; i < phase.calls && s.Snapshot().Bulkhead.Limit == 0; i++ {
				calls.Go(func() { _ = s.run.Call(serve) })
				time.Sleep(phase.gap)
			}
		}
		synctest.Wait()
		before := s.Snapshot()
		require.Positive(t, before.Bulkhead.Limit)
		require.Less(t, before.Timeout.Attempt, cfg.Timeout.Attempt)

		cfg.Retry.MaxAttempts = 2
		require.NoError(t, r.Apply(configSet{"billing": cfg}))
		after := s.Snapshot()
		assert.Equal(t, before.Bulkhead, after.Bulkhead)
		assert.Equal(t, before.Timeout, after.Timeout)
		assert.Equal(t, before.Latency, after.Latency)
	})
}

func TestThousandReloadsUnderLoadFailNoCall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		gate := newLedger(fake.Succeed)
		r, s := registered(t, seawall.Config{Gates: []policy.Gate{gate}})
		queueing := func(n int) *bulkhead.Config { return &bulkhead.Config{MaxConcurrent: n, MaxWait: 5 * time.Second} }
		configs := []seawall.Config{
			seawall.Defaults(),
			{},
			{Bulkhead: queueing(1), Timeout: &timeout.Config{Attempt: time.Second, Adaptive: true}},
			{Bulkhead: queueing(3), Hedge: fixed().Hedge, Breaker: &breaker.Config{FailureRate: 0.5, Window: time.Second}},
			{Bulkhead: queueing(50), Retry: &retry.Config{}, Breaker: &breaker.Config{FailureRate: 0.5}},
		}
		reloading, finish := context.WithCancel(t.Context())
		var wg sync.WaitGroup
		for _, through := range entryPoints {
			for range 2 {
				wg.Go(func() {
					for reloading.Err() == nil && assert.NoError(t, through(s.Pipeline).Call(fake.After(ms, nil))) {
						continue
					}
				})
			}
		}
		for i := range 1000 {
			assert.NoError(t, r.Apply(configSet{"billing": configs[i%len(configs)]}))
			time.Sleep(ms) // The calls wake at the same moment, so they race with Apply.
		}
		finish()
		wg.Wait()
		synctest.Wait()
		assert.Greater(t, s.Snapshot().Calls[policy.Succeeded], uint64(1000))
		assert.Zero(t, s.inFlight())
		assert.True(t, gate.isBalanced())
	})
}

func TestObserveHearsPresentAndFuturePipelinesUntilStopped(t *testing.T) {
	r, s := registered(t, fixed())
	var events fake.Events
	stop := r.Observe(func(ctx context.Context, e policy.Event) {
		r.All() // No lock is held.
		events.Observe(ctx, e)
	})
	require.NoError(t, r.Apply(configSet{"search": {}, "billing": {}}))
	search, ok := r.Get("search")
	require.True(t, ok)
	search.Disable("incident")
	r.Remove("search")
	search.Enable()
	stop()
	s.Disable("incident")
	assert.Equal(t, []string{"updated", "disabled"}, events.Names())
	assert.NoError(t, search.Run(t.Context(), fake.Succeed), "a removed Pipeline goes on working")
}

func TestObserverThatPanicsLosesNoPermitAndSilencesNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, s := registered(t, fixed())
		var events fake.Events
		r.Observe(func(context.Context, policy.Event) { panic("broken observer") })
		r.Observe(events.Observe)
		for _, through := range entryPoints {
			require.ErrorIs(t, through(s.Pipeline).Call(fake.After(50*ms, fake.ErrDown)), fake.ErrDown)
			s.Breaker().Reset()
		}
		s.run.Times(2, fake.Fail)
		time.Sleep(time.Minute)
		assert.NoError(t, s.run.Call(fake.Succeed))
		assert.Zero(t, s.inFlight())
		assert.Equal(t, s.events.Names(), events.Names())
	})
}

func TestObserverThatEndsItsGoroutineLosesNoPermit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, s := registered(t, fixed())
		s.run.Times(1, fake.Fail)
		stop := r.Observe(func(_ context.Context, e policy.Event) {
			if e.Kind == policy.EventOpened {
				runtime.Goexit()
			}
		})
		s.run.Go(t.Context(), fake.Fail)
		time.Sleep(time.Second)
		stop()
		s.Breaker().Reset()
		assert.Zero(t, s.inFlight())
		assert.Len(t, s.events.Of(policy.EventOpened, policy.EventClosed), 2)
	})
}

func TestAddRefusesATakenNameAndASecondRegistry(t *testing.T) {
	r, s := registered(t, fixed())
	assert.ErrorContains(t, r.Add(newSubject(t, fixed()).Pipeline), `already has a Pipeline named "billing"`)
	assert.ErrorContains(t, r.Add(nil), "the Pipeline is nil")
	other := seawall.NewRegistry()
	assert.ErrorContains(t, other.Add(s.Pipeline), "in another Registry")
	r.Remove("billing")
	assert.NoError(t, other.Add(s.Pipeline))
}
