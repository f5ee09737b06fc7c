package main

import (
	"strings"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestNoisyTenantIsHeldToItsShare(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out strings.Builder
		require.NoError(t, run(t.Context(), &out))
		assert.Equal(t, `acme: 38 sent, 962 refused
globex: 10 sent, 0 refused
initech: 10 sent, 0 refused
`, out.String())
	})
}
