package rehearse

import (
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seawall-go/seawall/contrib/seawallyaml"
	"github.com/seawall-go/seawall/seawalltest"
)

// The status page shows the rate and the latency of one instance.
var dependencies = map[string]seawalltest.Dependency{
	"billing": {Rate: 20, Latency: 150 * time.Millisecond, Capacity: 100, Instances: 4},
	"search":  {Rate: 30, Latency: 30 * time.Millisecond, Instances: 4},
}

func TestEveryPipelineSurvives(t *testing.T) {
	file, err := os.ReadFile("seawall.yaml")
	require.NoError(t, err)
	configs, err := seawallyaml.Parse(file)
	require.NoError(t, err)

	for name, cfg := range configs {
		t.Run(name, func(t *testing.T) {
			require.Contains(t, dependencies, name, "describe each Pipeline's dependency")
			report := seawalltest.Simulate(t, cfg, dependencies[name])
			t.Log(report)

			assert.GreaterOrEqual(t, report.Healthy.Success, 0.999, "an ordinary day loses calls")
			assert.Greater(t, report.VeryFlaky.Success, report.VeryFlaky.Defaults.Success-0.1, "flakiness becomes an outage")
			assert.Less(t, report.Outage.Load, 0.5, "a dead dependency gets no rest")
			assert.Less(t, report.Hang.Wait, 10*time.Second, "users wait too long for an error")
			for _, r := range []seawalltest.Result{report.Outage, report.Hang, report.Slowdown, report.Overload} {
				assert.Less(t, r.Recovery, 15*time.Second, "calls still fail long after the trouble")
			}
		})
	}
}
