package metrics

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/seawall-go/seawall/contrib/seawallyaml"
)

const onePipeline = `  dependency-%d:
    timeout: {total: 2s, attempt: 500ms}
    retry:
      max_attempts: 4
    breaker:
      consecutive_failures: 5
      open_for: 10s
    bulkhead: {max_concurrent: 64, max_wait: 50ms}
`

func BenchmarkParseYAML(b *testing.B) {
	for _, n := range []int{5, 1000, 10_000} {
		b.Run(fmt.Sprintf("pipelines=%d/impl=seawall", n), func(b *testing.B) {
			file := []byte("defaults:\n  start_from: builtin\npipelines:\n")
			for i := range n {
				file = fmt.Appendf(file, onePipeline, i)
			}
			b.ReportAllocs()
			for b.Loop() {
				configs, err := seawallyaml.Parse(file)
				require.NoError(b, err)
				require.Len(b, configs, n)
			}
		})
	}
}
