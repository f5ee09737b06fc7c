package scenario_test

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// A test may not set the machine's clock, and virtual time has no wall clock of
// its own. So this builds a program against a copy of package time whose wall
// clock is a day behind, right or a day ahead, by turns, every 10 ms.
func TestJumpsOfTheWallClockChangeNothing(t *testing.T) {
	skipIfSlow(t)
	const (
		reading = "sec, nsec, mono := runtimeNow()\n"
		jump    = "sec += (mono/1e7%3 - 1) * 86400\n"
	)
	dir, err := exec.CommandContext(t.Context(), "go", "list", "-f", "{{.Dir}}", "time").Output()
	require.NoError(t, err)
	original := filepath.Join(strings.TrimSpace(string(dir)), "time.go")
	source, err := os.ReadFile(original)
	require.NoError(t, err)

	jumping, overlay := filepath.Join(t.TempDir(), "time.go"), filepath.Join(t.TempDir(), "overlay.json")
	require.NoError(t, os.WriteFile(jumping, []byte(strings.Replace(string(source), reading, reading+jump, 1)), 0o600))
	replace, err := json.Marshal(map[string]map[string]string{"Replace": {original: jumping}})
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(overlay, replace, 0o600))

	out, err := exec.CommandContext(t.Context(), "go", "run", "-overlay", overlay, "./testdata/wallclock").CombinedOutput()
	if strings.Contains(string(out), "beneath GOMODCACHE") {
		t.Skip("go cannot overlay a toolchain that it downloaded itself; install this version of Go")
	}
	require.NoError(t, err, "%s", out)
}
