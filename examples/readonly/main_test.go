package main

import (
	"strings"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestServesStaleArticlesAfterARestart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out strings.Builder
		require.NoError(t, run(t.Context(), &out))
		assert.Equal(t, `saved
Tides follow the moon.
-- the database fails, and the wiki restarts
Tides follow the moon. [read-only copy, 1s old]
not available
Tides follow the moon. [read-only copy, 1s old]
not saved: the wiki is read-only for now
`, out.String())
	})
}
