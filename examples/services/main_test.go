package main

import (
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTimeShrinksAndARefusalStopsTheRetriesAbove(t *testing.T) {
	var out strings.Builder
	require.NoError(t, run(t.Context(), &out))
	timeLeft := regexp.MustCompile(`, time left: (\d+) ms`)
	assert.Equal(t, `all is well: ok=true
  storefront requests: 1
  orders     requests: 1
  stock      requests: 1
stock fails: ok=false
  storefront requests: 1
  orders     requests: 2
  stock      requests: 3
its breaker is open: ok=false
  storefront requests: 1
  orders     requests: 1
`, timeLeft.ReplaceAllString(out.String(), ""))

	above := 2001
	for _, match := range timeLeft.FindAllStringSubmatch(out.String(), 3) {
		left, _ := strconv.Atoi(match[1])
		assert.Less(t, left, above)
		above = left
	}
}
