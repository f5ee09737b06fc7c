package main

import (
	"strings"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestServesTheCachedBalanceUntilAProbeSucceeds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out strings.Builder
		require.NoError(t, run(t.Context(), &out))
		assert.Equal(t, `healthy: 1 of 1 calls sent, balance $120, cached false, breaker closed
outage: 5 of 100 calls sent, balance $120, cached true, breaker open
10 s later: 1 of 1 calls sent, balance $120, cached false, breaker closed
`, out.String())
	})
}
