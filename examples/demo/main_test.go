package main

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seawall-go/seawall/internal/fake/pipenet"
)

func inMemory(handler http.Handler) (string, http.RoundTripper, func()) {
	base, stop := pipenet.Serve(handler)
	return "http://prices.test", base, stop
}

// printed reads both sides of the line that starts with label.
func printed(t *testing.T, out, label string) (plain, guarded tally) {
	for line := range strings.Lines(out) {
		if columns := strings.Split(line, "|"); strings.Join(strings.Fields(columns[0]), " ") == label {
			for i, side := range []*tally{&plain, &guarded} {
				_, err := fmt.Sscan(columns[i+1], &side.load, &side.answers[fresh], &side.answers[stale], &side.answers[failed])
				require.NoError(t, err)
			}
			return plain, guarded
		}
	}
	require.Failf(t, "no such line", "%q in\n%s", label, out)
	return plain, guarded
}

func TestPipelineSparesTheDependencyAndRecovers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out strings.Builder
		start := time.Now()
		require.NoError(t, run(t.Context(), &out, inMemory))
		assert.Less(t, time.Since(start), 25*time.Second)

		plain, guarded := printed(t, out.String(), "6 down")
		assert.Greater(t, plain.load, 250)
		assert.Less(t, guarded.load, 10)

		plain, guarded = printed(t, out.String(), "22 healthy")
		assert.Zero(t, plain.answers[fresh], "retries keep the queue full after the cause has gone")
		assert.Greater(t, guarded.answers[fresh], 90)

		_, guarded = printed(t, out.String(), "total")
		assert.Zero(t, guarded.answers[failed])
	})
}

func TestLoopbackReachesItsServer(t *testing.T) {
	url, base, stop := loopback(&dependency{score: new(score), busy: make(chan struct{}, 1)})
	defer stop()
	price, err := getPrice(t.Context(), &http.Client{Transport: base}, url)
	require.NoError(t, err)
	assert.Equal(t, "4.20", price)
}
