package rpc_test

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/breaker"
	"github.com/seawall-go/seawall/policy"
	"github.com/seawall-go/seawall/retry"
	"github.com/seawall-go/seawall/timeout"
)

// A chain is two services. The first calls the second, which does the work.
type chain struct {
	call              step
	outbound, inbound [2]*seawall.Pipeline
	runs              [2]atomic.Int64
	left              [2]atomic.Int64 // The milliseconds that each service last had.
}

func pipeline(attempt time.Duration) *seawall.Pipeline {
	return must(seawall.New("store", seawall.Config{
		Timeout: &timeout.Config{Attempt: attempt},
		Retry:   &retry.Config{MaxAttempts: 3},
		Breaker: &breaker.Config{ConsecutiveFailures: 5, OpenFor: time.Hour},
	}))
}

func inEachChain(t *testing.T, work step, test func(*testing.T, *chain)) {
	for firstName, first := range hops {
		for secondName, second := range hops {
			t.Run(firstName+", then "+secondName, func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					c := &chain{call: work}
					c.addCaller(t, 1, second, time.Second)
					c.addCaller(t, 0, first, 3*time.Second)
					test(t, c)
					time.Sleep(time.Second) // Lets handlers end.
				})
			})
		}
	}
}

func (c *chain) addCaller(t *testing.T, i int, h hop, attempt time.Duration) {
	next := c.call
	c.outbound[i], c.inbound[i] = pipeline(attempt), pipeline(time.Hour)
	c.call = h.client(t, c.outbound[i], h.server(t, c.inbound[i], func(ctx context.Context) error {
		c.runs[i].Add(1)
		deadline, _ := ctx.Deadline()
		c.left[i].Store(time.Until(deadline).Milliseconds())
		time.Sleep(10 * time.Millisecond)
		return next(ctx)
	}))
}

func succeed(context.Context) error { return nil }

func TestDeadlineTravelsDownAndShrinks(t *testing.T) {
	inEachChain(t, succeed, func(t *testing.T, c *chain) {
		for budget, want := range map[time.Duration][2]int64{time.Hour: {3000, 1000}, 500 * time.Millisecond: {500, 490}} {
			ctx, cancel := context.WithTimeout(t.Context(), budget)
			require.NoError(t, c.call(ctx))
			cancel()
			assert.Equal(t, want, [2]int64{c.left[0].Load(), c.left[1].Load()})
		}
	})
}

func TestShedMarkTravelsUp(t *testing.T) {
	inEachChain(t, succeed, func(t *testing.T, c *chain) {
		for _, refuser := range []*seawall.Pipeline{c.inbound[1], c.outbound[1]} {
			refuser.Disable("incident")
			for range 6 {
				err := c.call(t.Context())
				require.True(t, policy.IsShed(err), err)
			}
			assert.Equal(t, [2]int64{6, 0}, [2]int64{c.runs[0].Swap(0), c.runs[1].Swap(0)})
			refuser.Enable()
		}
		assert.NoError(t, c.call(t.Context()), "no breaker above has opened")
	})
}

func TestCallersShortDeadlineOpensNoBreakerFurtherDown(t *testing.T) {
	inEachChain(t, func(ctx context.Context) error {
		select {
		case <-time.After(100 * time.Millisecond):
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}, func(t *testing.T, c *chain) {
		for range 8 {
			ctx, cancel := context.WithTimeout(t.Context(), 30500*time.Microsecond)
			require.Error(t, c.call(ctx))
			cancel()
			c.outbound[0].Breaker().Reset() // The caller's own Pipeline does count its deadline.
		}
		assert.NoError(t, c.call(t.Context()))
	})
}
