package main

import (
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// A short run on a busy machine cannot show the floor, only the difference.
func TestMiddlewareSavesAServerThatWrkOverloads(t *testing.T) {
	if _, err := exec.LookPath("wrk"); err != nil && os.Getenv("SEAWALL_REQUIRE_TOOLS") == "" {
		t.Skip("wrk is not on PATH; install it to run this test")
	}
	var bare result
	for _, setup := range setups {
		r, err := measure(setup.inbound, 2*time.Second, 2*time.Second)
		require.NoError(t, err)
		t.Logf("%s: %+v", setup.name, r)
		if setup.inbound == nil {
			bare = r
			assert.Greater(t, r.late, r.timely)
			continue
		}
		assert.Greater(t, r.offered, 150.0, setup.name)
		assert.Greater(t, r.timely, bare.timely+25, setup.name)
	}
}
