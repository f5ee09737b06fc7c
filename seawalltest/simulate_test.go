package seawalltest_test

import (
	"math"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/seawalltest"
)

var small = seawalltest.Dependency{Rate: 20, Latency: 100 * time.Millisecond}

func TestBillingSurvives(t *testing.T) {
	cfg := seawall.Defaults()
	cfg.Timeout.Attempt = time.Second

	report := seawalltest.Simulate(t, cfg, seawalltest.Dependency{Rate: 20, Latency: 80 * time.Millisecond})
	t.Log(report)
	if report.Flaky.Success < 0.95 || report.Outage.Load > 0.5 || report.Hang.Recovery > 10*time.Second {
		t.Error("these settings would not survive")
	}
}

// A test that is stopped cannot go on to check why, so a child process runs them.
func TestBadInputStopsTheTestWithItsCause(t *testing.T) {
	const isChild = "SEAWALL_TEST_CHILD"
	mistakes := map[string]func(*seawall.Config, *seawalltest.Dependency){
		"Dependency.Rate is 0;":       func(_ *seawall.Config, d *seawalltest.Dependency) { d.Rate = 0 },
		"Dependency.Rate is NaN;":     func(_ *seawall.Config, d *seawalltest.Dependency) { d.Rate = math.NaN() },
		"Dependency.Rate is 1e+06;":   func(_ *seawall.Config, d *seawalltest.Dependency) { d.Rate = 1e6 },
		"Dependency.Latency is 80ns;": func(_ *seawall.Config, d *seawalltest.Dependency) { d.Latency = 80 },
		"Dependency.Capacity is 10,":  func(_ *seawall.Config, d *seawalltest.Dependency) { d.Capacity = 10 },
		"Dependency.Instances is -1":  func(_ *seawall.Config, d *seawalltest.Dependency) { d.Instances = -1 },
		"Timeout.Attempt is 1h0m0s":   func(c *seawall.Config, _ *seawalltest.Dependency) { c.Timeout.Attempt = time.Hour },
	}
	if os.Getenv(isChild) != "" {
		for _, spoil := range mistakes {
			t.Run("", func(t *testing.T) {
				cfg, dependency := seawall.Defaults(), small
				spoil(&cfg, &dependency)
				seawalltest.Simulate(t, cfg, dependency)
			})
		}
		return
	}
	child := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	child.Env = append(os.Environ(), isChild+"=1")
	out, err := child.CombinedOutput()
	require.Error(t, err)
	for cause := range mistakes {
		assert.Contains(t, string(out), "seawalltest: "+cause)
	}
}
