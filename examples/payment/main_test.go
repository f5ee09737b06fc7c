package main

import (
	"strings"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestNoCardIsChargedTwice(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out strings.Builder
		require.NoError(t, run(t.Context(), &out))
		assert.Equal(t, `faults [<nil> <nil>]: paid at primary; charges: 1
faults [connection refused <nil>]: paid at backup; charges: 1
faults [card declined <nil>]: declined; charges: 0
faults [connection reset <nil>]: unknown, ask primary; charges: 1
faults [connection refused connection reset]: unknown, ask backup; charges: 1
`, out.String())
	})
}
