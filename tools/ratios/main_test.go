package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestRatioIsTheMedianOfPairedRounds(t *testing.T) {
	var out strings.Builder
	require.NoError(t, report(strings.NewReader(`
BenchmarkCall/ok/impl=seawall-2 1 100 ns/op 0 allocs/op
BenchmarkCall/ok/impl=by-hand-2 1 300 ns/op 4 allocs/op
BenchmarkCall/ok/impl=seawall-2 1 400 ns/op 0 allocs/op
BenchmarkCall/ok/impl=by-hand-2 1 800 ns/op 4 allocs/op
BenchmarkCall/ok/impl=seawall-2 1 110 ns/op 0 allocs/op
BenchmarkCall/ok/impl=by-hand-2 1 990 ns/op 4 allocs/op
`), &out))
	assert.Contains(t, out.String(), "| Call/ok | 110 (0) | by-hand 3.00× (4) |")
}

func TestAGuardsOwnTimeOutranksTheSockets(t *testing.T) {
	var out strings.Builder
	require.NoError(t, report(strings.NewReader(`
BenchmarkSocket/impl=seawall-2 1 50000 ns/op 1000 own-ns/op 60 allocs/op
BenchmarkSocket/impl=peer-2 1 49000 ns/op 2000 own-ns/op 80 allocs/op
`), &out))
	assert.Contains(t, out.String(), "| Socket | 1000 (60) | peer 2.00× (80) |")
}
