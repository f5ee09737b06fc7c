package main

import (
	"strings"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestOnlyTheBadDocumentsFail(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out strings.Builder
		require.NoError(t, run(t.Context(), &out))
		assert.Equal(t, `1000 done
2000 done
3000 done
4000 done
5000 done
page-42 failed: seawall "search": attempt 1: the text is empty
page-4242 failed: seawall "search": attempt 1: the text is empty
`, out.String())
	})
}
