package main

import (
	"strings"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestHedgingCutsTheTailForAFewMoreReads(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out strings.Builder
		require.NoError(t, run(t.Context(), &out))
		assert.Equal(t, `plain: p50 4ms, p99 200ms, 400 reads for 400 calls
hedged: p50 4ms, p99 8ms, 408 reads for 400 calls
`, out.String())
	})
}
