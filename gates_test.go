package seawall_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seawall-go/seawall/breaker"
	"github.com/seawall-go/seawall/bulkhead"
	"github.com/seawall-go/seawall/internal/fake"
	"github.com/seawall-go/seawall/policy"
	"github.com/seawall-go/seawall/timeout"
)

type outcomeCounts = map[policy.Outcome]int

func behind(t *testing.T, gates ...policy.Gate) *subject {
	cfg := unhedged()
	cfg.Gates = gates
	return newSubject(t, cfg)
}

func TestGateHearsHowEachAttemptEnded(t *testing.T) {
	for entry, through := range entryPoints {
		synctest.Test(t, func(t *testing.T) {
			gate := newLedger(fake.Succeed)
			run := through(behind(t, gate).Pipeline)
			require.NoError(t, run.Call(fake.Script(fake.Fail, fake.Hang, fake.Succeed).Call))
			assert.Panics(t, func() { _ = run.Call(fake.Panic) })
			assert.Equal(t, outcomeCounts{policy.Failed: 1, policy.TimedOut: 1, policy.Succeeded: 1, policy.Panicked: 1}, gate.outcomes, entry)
			assert.True(t, gate.isBalanced(), entry)
		})
	}
}

func TestGatesRefusalIsFinalAndReturnsEarlierPermits(t *testing.T) {
	overQuota := errors.New("over quota")
	first, third := newLedger(fake.Succeed), newLedger(fake.Panic)
	s := behind(t, first, newLedger(fake.Return(overQuota)), third)
	s.Breaker().OpenFor(0, "test")
	for range 2 {
		err := s.run.Call(fake.Panic)
		require.ErrorIs(t, err, overQuota, "the probe's slot came back too")
		assert.True(t, policy.IsShed(err))
	}
	assert.Equal(t, outcomeCounts{policy.Refused: 2}, first.outcomes)
	assert.EqualValues(t, 2, s.Snapshot().Refusals[policy.ByGate])
}

func TestOpenBreakerAsksNoGate(t *testing.T) {
	s := behind(t, newLedger(fake.Panic))
	s.Breaker().ForceOpen()
	assert.ErrorIs(t, s.run.Call(fake.Panic), breaker.ErrOpen)
}

func TestWaitAtAGateCountsAgainstTheTotalTimeoutOnly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		assert.Equal(t, time.Second, deadlinesSeen(behind(t, newLedger(fake.After(5*time.Second, nil))).run)[0])

		start, s := time.Now(), behind(t, newLedger(fake.Hang))
		assert.ErrorIs(t, s.run.Call(fake.Panic), timeout.ErrExceeded)
		assert.Equal(t, 10*time.Second, time.Since(start))
		assert.Zero(t, s.Snapshot().Breaker.Streak)
	})
}

func TestCallerWhoCancelsAtAGateWasNotRefused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		err := behind(t, newLedger(fake.Hang)).run.CancelAfter(ms, nil, fake.Panic)
		assert.ErrorIs(t, err, context.Canceled)
		assert.False(t, policy.IsShed(err))
	})
}

func TestGateThatPanicsLosesNoOtherPermit(t *testing.T) {
	onRelease := newLedger(fake.Succeed)
	onRelease.onRelease = func() { panic("release") }
	for entry, through := range entryPoints {
		for _, broken := range []*ledger{newLedger(fake.Panic), onRelease} {
			before, after := newLedger(fake.Succeed), newLedger(fake.Succeed)
			s := behind(t, before, broken, after)
			assert.Panics(t, func() { _ = through(s.Pipeline).Call(fake.Succeed) }, entry)
			assert.True(t, before.isBalanced() && after.isBalanced() && broken.isBalanced(), entry)
			assert.Zero(t, s.inFlight(), entry)
		}
	}
}

func TestPipelinesCanShareABulkheadAsAGate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool, err := bulkhead.New(bulkhead.Config{MaxConcurrent: 1})
		require.NoError(t, err)
		done := behind(t, pool).run.Go(t.Context(), fake.After(ms, nil))
		synctest.Wait()
		other := behind(t, pool)
		assert.ErrorIs(t, other.run.Call(fake.Panic), bulkhead.ErrFull)
		require.NoError(t, <-done)
		assert.NoError(t, other.run.Call(fake.Succeed))
	})
}
