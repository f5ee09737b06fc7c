package main

import (
	"strings"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestFallsBackStepByStep(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out strings.Builder
		require.NoError(t, run(t.Context(), &out))
		assert.Equal(t, `4000×3000 (Cache-Control: max-age=86400)
400×300 (Cache-Control: no-store)
a grey square (Cache-Control: no-store)
`, out.String())
	})
}
