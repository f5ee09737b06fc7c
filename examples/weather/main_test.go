package main

import (
	"strings"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestShowsTheLastReadingUntilItIsTooOld(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out strings.Builder
		require.NoError(t, run(t.Context(), &out))
		assert.Equal(t, `Oslo: 4.5 °C
Oslo: 4.5 °C, 2s ago
Oslo: no recent reading
`, out.String())
	})
}
