package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestRetriesOnlyWhatIsSafe(t *testing.T) {
	var out strings.Builder
	require.NoError(t, run(t.Context(), &out))
	assert.Equal(t, `invoice 7: 4200 cents (requests: 2)
invoice 8: status 404 (requests: 1)
charge with key "": seawall "billing": attempt 1: HTTP 503 Service Unavailable (it may have taken effect) (requests: 1)
charge with key "invoice-7": <nil> (requests: 2)
`, out.String())
}
