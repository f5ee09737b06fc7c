package seawallgrpc_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/policy"
)

func TestAWaitingCallIsSentOnceItIsAdmitted(t *testing.T) {
	inVirtualTime(t, "a write", func(t *testing.T) {
		p, s := pipeline(seawall.Defaults()), (&server{unary: echo}).start(t, inMemory)
		p.Breaker().ForceOpen()
		time.AfterFunc(5*time.Minute, p.Breaker().Reset)
		reply, err := invoke(policy.WithWaiting(t.Context()), s.dial(t, through(p)...), charge, "request")
		require.NoError(t, err)
		assert.Equal(t, "request", reply)
		assert.EqualValues(t, 1, s.runs.Load())
	})
}
