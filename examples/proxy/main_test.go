package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestOneBackendsOutageLeavesTheOtherAlone(t *testing.T) {
	var out strings.Builder
	require.NoError(t, run(&out))
	assert.Equal(t, `/reviews: 500 shed=false reviews are down
/reviews: 503 shed=true Service Unavailable
/catalog: 200 shed=false boots, hats
`, out.String())
}
