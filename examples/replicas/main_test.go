package main

import (
	"strings"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestNoReadIsLost(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out strings.Builder
		require.NoError(t, run(t.Context(), &out))
		assert.Equal(t, `at first: 0 of 200 reads lost, db-a healthy, db-b healthy, db-c healthy
in trouble: 0 of 400 reads lost, db-a failing, db-b slow, db-c healthy
healed: 0 of 2400 reads lost, db-a healthy, db-b healthy, db-c healthy
`, out.String())
	})
}
