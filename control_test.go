package seawall_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/breaker"
	"github.com/seawall-go/seawall/fallback"
	"github.com/seawall-go/seawall/internal/fake"
	"github.com/seawall-go/seawall/policy"
)

func TestKillSwitchRefusesEveryCallAndServesFallbacks(t *testing.T) {
	s := newSubject(t, fixed())
	for range 2 {
		s.Disable("incident")
	}
	for entry, through := range entryPoints {
		err := through(s.Pipeline).Call(fake.Panic)
		assert.ErrorIs(t, err, seawall.ErrDisabled, entry)
		assert.ErrorContains(t, err, "incident", entry)
		assert.True(t, policy.IsShed(err), entry)
	}
	res, err := seawall.DoOr(t.Context(), s.Pipeline, fake.Script(fake.Panic).Get, fallback.Value(-1))
	require.NoError(t, err)
	assert.ErrorIs(t, res.Cause, seawall.ErrDisabled)
	assert.Equal(t, "incident", s.Snapshot().DisabledReason)

	for range 2 {
		s.Enable()
	}
	assert.NoError(t, s.run.Call(fake.Succeed))
	assert.Equal(t, []string{"disabled", "enabled"}, s.events.Names(policy.EventDisabled, policy.EventEnabled))
}

func TestKillSwitchStopsRetriesAndWaitersButNotARunningAttempt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSubject(t, oneAtATime())
		var calls []<-chan error
		for _, fn := range []fake.Func{fake.Script(fake.Fail, fake.Panic).Call, fake.After(500*ms, nil), fake.Panic} {
			calls = append(calls, s.run.Go(t.Context(), fn))
			synctest.Wait()
		}
		s.Disable("incident")
		retrying := <-calls[0]
		assert.ErrorIs(t, retrying, seawall.ErrDisabled)
		assert.ErrorIs(t, retrying, fake.ErrDown)
		assert.NoError(t, <-calls[1])
		assert.ErrorIs(t, <-calls[2], seawall.ErrDisabled)
	})
}

func TestUpdateKeepsAnOpenBreakerTheKillSwitchAndTheBudget(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSubject(t, fixed())
		s.run.Times(2, fake.Fail)
		s.Disable("incident")
		before := s.Snapshot()

		require.NoError(t, s.Update(seawall.Config{}))
		cfg := fixed()
		cfg.Breaker.ConsecutiveFailures = 50
		require.NoError(t, s.Update(cfg))
		assert.Equal(t, before.Retry.Tokens, s.Snapshot().Retry.Tokens)
		assert.Equal(t, before.Calls, s.Snapshot().Calls)
		assert.ErrorIs(t, s.run.Call(fake.Panic), seawall.ErrDisabled)
		s.Enable()
		assert.ErrorIs(t, s.run.Call(fake.Panic), breaker.ErrOpen)
	})
}

func TestBadUpdateChangesNothingAndAGoodOneApplies(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSubject(t, fixed())
		cfg := s.Config()
		cfg.Timeout.Attempt, cfg.Bulkhead.MaxQueue = 2*time.Second, -1
		require.Error(t, s.Update(cfg))
		assert.Equal(t, time.Second, s.Snapshot().Timeout.Attempt)

		cfg.Bulkhead.MaxQueue = 0
		require.NoError(t, s.Update(cfg))
		assert.Equal(t, 2*time.Second, deadlinesSeen(s.run)[0])
		assert.Len(t, s.events.Of(policy.EventUpdated), 1)
	})
}

func TestPermitsGoBackToPoliciesThatAnUpdateRemoved(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		gate := newLedger(fake.Succeed)
		s := behind(t, gate)
		done := s.run.Go(t.Context(), fake.After(ms, nil))
		synctest.Wait()
		require.NoError(t, s.Update(seawall.Config{}))
		require.NoError(t, <-done)
		require.NoError(t, s.Update(fixed()))
		assert.Zero(t, s.inFlight())
		assert.True(t, gate.isBalanced())
	})
}

func TestSettingsAreCopiedInAndOut(t *testing.T) {
	cfg := fixed()
	cfg.Gates = []policy.Gate{newLedger(fake.Succeed)}
	s := newSubject(t, cfg)
	for _, leaked := range []seawall.Config{cfg, s.Config()} {
		leaked.Bulkhead.MaxConcurrent, leaked.Gates[0] = 99, newLedger(fake.Panic)
	}
	assert.Equal(t, 4, s.Config().Bulkhead.MaxConcurrent)
	assert.NoError(t, s.run.Call(fake.Succeed))
	assert.Empty(t, cfg.Breaker.Name, "New wrote to the caller's Config")
}

func TestSnapshotAndEventsTellWhatHappened(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSubject(t, fixed())
		s.run.Times(7, fake.Succeed)
		assert.Empty(t, s.events.Of())
		s.run.Times(1, fake.Fail)
		s.run.Times(1, fake.Hang)
		_, err := seawall.DoOr(t.Context(), s.Pipeline, fake.Script(fake.Panic).Get, fallback.Value(0))
		require.NoError(t, err)

		assert.Equal(t, []string{
			"retry", "retry", "failure",
			"retry", "opened", "refusal", "failure",
			"refusal", "failure", "fallback",
		}, s.events.Names())
		for _, event := range s.events.Of() {
			assert.Equal(t, "billing", event.Name)
		}
		got := s.Snapshot()
		assert.Subset(t, got.Calls, map[policy.Outcome]uint64{policy.Succeeded: 7, policy.Failed: 1, policy.TimedOut: 0, policy.Refused: 2})
		assert.Subset(t, got.Attempts, map[policy.Outcome]uint64{policy.Succeeded: 7, policy.Failed: 3, policy.TimedOut: 2, policy.Refused: 0})
		assert.Subset(t, got.Refusals, map[policy.Refusal]uint64{policy.ByBreaker: 2, policy.ByBulkhead: 0})
		assert.Equal(t, []uint64{3, 0, 1}, []uint64{got.Retries, got.Hedges, got.Degraded})
		assert.InDelta(t, 97, got.Retry.Tokens, 0)
		assert.Nil(t, got.Latency)
	})
}

func TestLatencyDescribesRecentAnswersAndLeavesOutFailures(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSubject(t, seawall.Config{MeasureLatency: true})
		for i := range 1000 {
			s.run.Times(1, fake.After(time.Duration(1+i%100)*ms, nil))
			s.run.Times(1, fake.After(time.Minute, fake.ErrDown))
		}
		got := s.Snapshot().Latency
		for want, quantile := range map[time.Duration]time.Duration{50 * ms: got.P50, 95 * ms: got.P95, 99 * ms: got.P99} {
			assert.True(t, quantile >= want && quantile <= want*9/8, "%v for %v", quantile, want)
		}
		assert.Equal(t, got.P99*3/2, got.SuggestedTimeout)
		assert.EqualValues(t, 1000, got.Count)
		assert.InDelta(t, 50.5, got.Seconds, 1e-6)
		assert.Contains(t, got.Buckets, seawall.LatencyBucket{Bound: 64 * ms, Count: 640})

		s.run.Times(2000, fake.After(20*ms, nil))
		assert.Less(t, s.Snapshot().Latency.P99, 23*ms)
	})
}

func TestObserverMayUseThePipeline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSubject(t, fixed())
		cfg := s.Config()
		cfg.Observer = func(_ context.Context, e policy.Event) {
			s.Snapshot()
			switch e.Kind {
			case policy.EventOpened:
				s.Disable("opened")
			case policy.EventDisabled:
				assert.NoError(t, s.Update(s.Config()))
			}
		}
		require.NoError(t, s.Update(cfg))
		s.run.Times(2, fake.Fail)
		assert.True(t, s.Snapshot().Disabled)
	})
}
