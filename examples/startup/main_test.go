package main

import (
	"context"
	"io"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestWaitsForTheDatabase(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out strings.Builder
		require.NoError(t, run(t.Context(), &out))
		assert.Equal(t, `attempt 1: connection refused
attempt 2: connection refused
attempt 3: connection refused
the database is up
`, out.String())
	})
}

func TestKeepsTryingForAMinute(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		err := waitFor(t.Context(), io.Discard, func(context.Context) error { return io.EOF })
		require.ErrorIs(t, err, io.EOF)
		assert.InDelta(t, time.Minute, time.Since(start), float64(2*time.Second))
	})
}
