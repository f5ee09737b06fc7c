package seawallotel_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/bulkhead"
	"github.com/seawall-go/seawall/policy"
	"github.com/seawall-go/seawall/ratelimit"
)

func TestDelaysShowByReason(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := instrumented(t, seawall.Config{RateLimit: &ratelimit.Config{Rate: 10, Burst: 1, MaxWait: time.Second}})
		for range 3 {
			require.NoError(t, s.billing.Run(t.Context(), taking(0)))
		}
		assert.Equal(t, 2.0, values(t, s.reader)["seawall.delays billing "+policy.ByRateLimit.String()])
	})
}

func TestEachWaitShowsOnTheSpanWithItsLengthAndPolicy(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := instrumented(t, seawall.Config{
			RateLimit: &ratelimit.Config{Rate: 2, Burst: 1, MaxWait: time.Minute},
			Bulkhead:  &bulkhead.Config{MaxConcurrent: 1, MaxWait: time.Minute},
		})
		go func() { _ = s.billing.Run(t.Context(), taking(2*time.Second)) }()
		synctest.Wait()
		assert.Equal(t, []string{
			"wait attempt.number=1,delay=0.5,pipeline.name=billing,refusal.reason=rate_limit",
			"wait attempt.number=1,delay=1.5,pipeline.name=billing,refusal.reason=bulkhead",
		}, traced(t, func(ctx context.Context) { require.NoError(t, s.billing.Run(ctx, taking(0))) }))
	})
}
