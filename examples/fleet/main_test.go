package main

import (
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestProcessesShareQuotaBreakerAndKillSwitch(t *testing.T) {
	if _, err := exec.LookPath("redis-server"); err != nil {
		require.Empty(t, os.Getenv("SEAWALL_REQUIRE_TOOLS"), err)
		t.Skip(err)
	}
	out, err := exec.CommandContext(t.Context(), "go", "run", ".").Output()
	require.NoError(t, err)
	t.Logf("\n%s", out)

	// Unshared, the five would send 500 calls/s. The margins are for a busy machine.
	bounds := [][2]int{{10, 200}, {0, 9}, {10, 200}, {0, 0}, {10, 200}, {10, 200}}
	lines := regexp.MustCompile(`(.+): +(\d+) calls/s`).FindAllStringSubmatch(string(out), -1)
	require.Len(t, lines, len(bounds))
	for i, line := range lines {
		rate, err := strconv.Atoi(line[2])
		require.NoError(t, err)
		assert.GreaterOrEqual(t, rate, bounds[i][0], line[1])
		assert.LessOrEqual(t, rate, bounds[i][1], line[1])
	}
}
