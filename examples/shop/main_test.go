package main

import (
	"strings"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestCartOutlivesTheRecommendations(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out strings.Builder
		require.NoError(t, run(t.Context(), &out))
		assert.Equal(t, `Cart: [tent] | For you: [stove lantern]
Cart: [tent] | Popular: [socks]
Cart: [tent]
`, out.String())
	})
}
