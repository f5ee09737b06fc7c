package seawallotel_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seawall-go/seawall"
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
