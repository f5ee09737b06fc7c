package main

import (
	"strings"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestFallsBackToALimitedScan(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out strings.Builder
		require.NoError(t, run(t.Context(), &out))
		assert.Equal(t, `["umbrella" "raincoat"], degraded false
["rain boots" "raincoat"], degraded true
100 searches at once: 96 told to try later
`, out.String())
	})
}
