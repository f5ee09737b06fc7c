package seawall_test

import (
	"context"
	"errors"
	"testing"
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
)

func checkSoakPanic(t *testing.T, value any) {
	if value != nil {
		err, _ := value.(error)
		assert.ErrorIs(t, err, errSoakPanic, "%v", value)
	}
}

// noteReturn counts a call. If it could wait for ever, no policy may have refused it.
func (s *soak) noteReturn(ctx context.Context, err error) {
	s.returned.Add(1)
	if _, hasDeadline := ctx.Deadline(); policy.IsWaiting(ctx) && !hasDeadline && err != nil && !errors.Is(err, context.Canceled) {
		for _, refusal := range []error{seawall.ErrDisabled, breaker.ErrOpen, ratelimit.ErrLimited, bulkhead.ErrFull, retry.ErrBudget} {
			assert.NotErrorIs(s.t, err, refusal, "a waiting call")
		}
	}
}

func sumOfOutcomes(counts map[policy.Outcome]uint64) (sum uint64) {
	for _, n := range counts {
		sum += n
	}
	return sum
}

func (s *soak) checkEverythingHappened() {
	t, got := s.t, s.p.Snapshot()
	for outcome, n := range got.Attempts {
		assert.Positive(t, n, "no attempt was %v", outcome)
	}
	for by, n := range got.Refusals {
		assert.Equal(t, by != policy.ByGate, n > 0, "refusals by %v", by)
	}
	assert.Positive(t, min(got.Retries, got.Hedges, got.Degraded))
}

func (s *soak) checkWaitingHappened() {
	s.t.Logf("%s: up to %d callers waited; %d items in batches", s.p.Name(), s.mostWaiting, s.batchItems.Load())
	assert.Greater(s.t, s.mostWaiting, soakCallers/4)
	assert.Positive(s.t, s.batchItems.Load())
}

func (s *soak) checkAtRest() {
	t, got := s.t, s.p.Snapshot()
	t.Logf("%s: calls %v; refusals %v; %d retries, %d hedges, %d trips", got.Name, got.Calls, got.Refusals, got.Retries, got.Hedges, got.Breaker.Trips)
	assert.Zero(t, got.Bulkhead.InFlight+got.Bulkhead.Queued, "%s: bulkhead permits", got.Name)
	assert.Zero(t, got.Waiting, "%s: waiters", got.Name)
	assert.True(t, s.gate.isBalanced(), "%s: gate permits", got.Name)
	assert.Zero(t, s.openValues.Load(), "%s: values neither returned nor discarded", got.Name)
	assert.Equal(t, s.returned.Load(), sumOfOutcomes(got.Calls), "%s: calls counted", got.Name)
	for _, member := range s.members.Snapshot().Members {
		assert.Zero(t, member.InFlight, "%s: attempts on member %s", got.Name, member.Name)
	}

	// A probe's slot that was lost would keep a breaker from closing.
	require.NoError(t, s.p.Update(seawall.Config{Breaker: &breaker.Config{}}))
	time.Sleep(100 * ms)
	assert.NoError(t, s.p.Run(t.Context(), fake.Succeed))
	for start := time.Now(); s.members.Snapshot().Count(replica.Out) > 0; time.Sleep(ms) {
		require.Less(t, time.Since(start), soakDrain, "%s: a member stays out", got.Name)
		_, err := seawall.DoOn(t.Context(), s.p, s.members, func(context.Context, int) (int, error) { return 0, nil })
		require.NoError(t, err)
	}
}

// A budgetAudit checks the bound over every stretch between two of its checks.
type budgetAudit struct {
	*soak
	began  time.Time
	lowest float64 // Of what was spent less what was earned.
}

func (a *budgetAudit) check(t *testing.T) {
	// Counters are read while calls go on, and a caller counts what it spent or
	// earned a moment apart from doing so: each may be an attempt ahead.
	const inProgress = soakCallers
	first, second := a.p.Snapshot(), a.p.Snapshot()
	balance := func(spent, earned seawall.Snapshot) float64 {
		conflicts := earned.Attempts[policy.Conflicted] // Each is a success, and its retry is free.
		successes := earned.Attempts[policy.Succeeded] + earned.Attempts[policy.Denied] + conflicts + uint64(a.answered.Load())
		return float64(spent.Retries+spent.Hedges) - float64(conflicts) - soakBudget.Ratio*float64(successes)
	}
	now, mayOwe := balance(first, second), float64(soakBudget.Burst+inProgress)+time.Since(a.began).Minutes()
	assert.LessOrEqual(t, now, mayOwe, "retries and hedges since the start")
	assert.LessOrEqual(t, now-a.lowest, mayOwe+inProgress, "retries and hedges in some stretch")
	a.lowest = min(a.lowest, balance(second, first))
}
