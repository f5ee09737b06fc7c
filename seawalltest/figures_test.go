//go:build !race

// The race detector makes a report ten times slower, and TestBillingSurvives gives it
// one to check. So make test-long runs these without it.

package seawalltest_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/breaker"
	"github.com/seawall-go/seawall/bulkhead"
	"github.com/seawall-go/seawall/hedge"
	"github.com/seawall-go/seawall/policy"
	"github.com/seawall-go/seawall/ratelimit"
	"github.com/seawall-go/seawall/seawalltest"
)

func TestPlausibleBreakerIsShownToLoseWhatTheDefaultsKeep(t *testing.T) {
	cfg := seawall.Defaults()
	cfg.Breaker = &breaker.Config{ConsecutiveFailures: 5, OpenFor: time.Minute}
	report := seawalltest.Simulate(t, cfg, small)
	assert.Less(t, report.VeryFlaky.Success, 0.2)
	assert.Greater(t, report.VeryFlaky.Defaults.Success, 0.8)
	assert.InDelta(t, 30, report.Outage.Recovery.Seconds(), 2, "the rest of its minute")
	assert.Less(t, report.Outage.Defaults.Recovery, 10*time.Second)
}

func TestWithNoPolicyTheFiguresAreThoseOfTheTroubles(t *testing.T) {
	report := seawalltest.Simulate(t, seawall.Config{}, seawalltest.Dependency{Rate: 20, Latency: 100 * time.Millisecond, Capacity: 1000, Deadline: 5 * time.Second})
	assert.Equal(t, 1.0, report.Healthy.Success)
	assert.InDelta(t, 85, report.Healthy.P50.Milliseconds(), 5, "half fixed and half exponential")
	assert.InDelta(t, 280, report.Healthy.P99.Milliseconds(), 50)
	assert.InDelta(t, 0.8, report.Flaky.Success, 0.04)
	assert.InDelta(t, 0.5, report.VeryFlaky.Success, 0.05)
	assert.InDelta(t, 1, report.Outage.Load, 0.01)
	assert.Zero(t, report.Outage.Success)
	assert.Equal(t, seawalltest.Never, report.Outage.P99)
	assert.InDelta(t, 5, report.Hang.Wait.Seconds(), 0.01)
	assert.InDelta(t, 3*85, report.Slowdown.P50.Milliseconds(), 15)
	assert.InDelta(t, 5/90.0, report.Overload.Success, 0.02, "the queue reaches the deadline in 5 s")
}

func TestHangWithNoTimeoutHoldsTheBulkheadForGood(t *testing.T) {
	report := seawalltest.Simulate(t, seawall.Config{Bulkhead: &bulkhead.Config{MaxConcurrent: 20}}, small)
	assert.Equal(t, seawalltest.Never, report.Hang.Recovery)
	assert.Regexp(t, `\nhang +yours +0\.0% +0\.03 +- +- +1h0m0s +never\n +Defaults\(\) `, report.String())
	assert.Len(t, strings.Split(strings.TrimSpace(report.String()), "\n"), 15)
}

func TestDefaultsMeetTheSameLuckAndHooksAreLeftOut(t *testing.T) {
	cfg := seawall.Defaults()
	cfg.Classify, cfg.Observer = policy.Permanent, func(_ context.Context, e policy.Event) { t.Errorf("it heard of %v", e.Kind) }
	report := seawalltest.Simulate(t, cfg, small)
	for _, r := range []seawalltest.Result{report.Healthy, report.Flaky, report.VeryFlaky, report.Outage, report.Hang, report.Slowdown, report.Overload} {
		assert.Equal(t, r.Defaults, r.Figures)
	}
}

func TestEachInstanceOfALargeFleetHasItsTrueTraffic(t *testing.T) {
	cfg := seawall.Config{RateLimit: &ratelimit.Config{Rate: 0.005, Burst: 1}}
	report := seawalltest.Simulate(t, cfg, seawalltest.Dependency{Rate: 500, Latency: 20 * time.Millisecond, Instances: 100_000})
	assert.InDelta(t, 0.65, report.Healthy.Success, 0.1, "a call is refused if its instance made one in the last 200 s")
}

func TestRareCallerShowsASlowRecovery(t *testing.T) {
	cfg := seawall.Config{Breaker: &breaker.Config{OpenFor: 4 * time.Hour}, Hedge: &hedge.Config{Delay: 2 * time.Second}}
	report := seawalltest.Simulate(t, cfg, seawalltest.Dependency{Rate: 0.1, Latency: 2 * time.Second})
	assert.InDelta(t, 4*3600-6000, report.Outage.Recovery.Seconds(), 200)
	assert.Greater(t, report.Healthy.Load, 1.1, "calls are hedged")
}

func TestOverloadOfARareCallerIsLikeThatOfABusyOne(t *testing.T) {
	cfg := seawall.Defaults()
	cfg.Timeout.Attempt = time.Second
	for _, d := range []seawalltest.Dependency{
		{Rate: 1, Latency: 80 * time.Millisecond},
		{Rate: 0.01, Latency: time.Millisecond},
		{Rate: 0.1, Latency: 80 * time.Millisecond, Capacity: 0.5},
	} {
		overload := seawalltest.Simulate(t, cfg, d).Overload
		assert.InDelta(t, 0.5, overload.Success, 0.1, "%+v", d)
		assert.InDelta(t, 0.5, overload.Defaults.Success, 0.1, "%+v", d)
		assert.Less(t, overload.Recovery, 15*time.Second+time.Duration(2/d.Rate)*time.Second, "%+v", d)
	}
}
