package main

import (
	"strings"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestFollowsTheFlag(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out strings.Builder
		require.NoError(t, run(t.Context(), &out))
		assert.Equal(t, `flag on: 4.5 stars (cause: <nil>)
flag off: no rating (cause: seawall "reviews": disabled for "flag show-reviews is off")
flag unreachable: no rating (cause: seawall "reviews": disabled for "flag show-reviews is off")
flag on: 4.5 stars (cause: <nil>)
`, out.String())
	})
}
