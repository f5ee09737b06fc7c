package main

import (
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestMain(m *testing.M) {
	serveIfAsked()
	os.Exit(m.Run())
}

// The figures need a quiet machine, so this checks only that each pairing answers.
func TestEveryGuardServesEveryProtocol(t *testing.T) {
	for name := range guards {
		for _, protocol := range []string{"http1", "http2", "grpc"} {
			s := server{Guard: name, Protocol: protocol, Procs: 1, Work: time.Millisecond, StepsPerSecond: 1e6}
			memory, err := s.with(func(c client) { assert.True(t, c(t.Context()), "%s over %s", name, protocol) })
			require.NoError(t, err)
			assert.Positive(t, memory)
		}
	}
}
