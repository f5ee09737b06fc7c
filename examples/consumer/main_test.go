package main

import (
	"context"
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seawall-go/seawall"
)

func TestOnlyThePoisonMessageIsLost(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out strings.Builder
		require.NoError(t, run(t.Context(), &out))
		assert.Equal(t, `in the outage, workers wait: true
sent: 1999
dead letter: 1234
`, out.String())
	})
}

func TestAShutdownRejectsNoMessageAndCutsNone(t *testing.T) {
	for name, downFrom := range map[string]time.Duration{"when all is well": time.Hour, "in an outage": time.Second} {
		synctest.Test(t, func(t *testing.T) {
			const messages = 2000
			mail, err := seawall.New("mail", seawall.Defaults())
			require.NoError(t, err)
			queue, start := newBroker(messages), time.Now()
			var sent atomic.Int64
			send := func(ctx context.Context, m message) error {
				if time.Since(start) > downFrom {
					return errors.New("HTTP 500")
				}
				time.Sleep(time.Duration(100+m.id%50) * time.Millisecond)
				assert.NoError(t, ctx.Err(), name)
				sent.Add(1)
				return nil
			}
			ctx, stop := context.WithTimeout(t.Context(), 5*time.Second)
			defer stop()
			var workers sync.WaitGroup
			for range 20 {
				workers.Go(func() { consume(ctx, mail, queue, send) })
			}
			workers.Wait()

			assert.Less(t, time.Since(start), 5500*time.Millisecond, name)
			assert.Len(t, queue.messages, messages-int(sent.Load()), name)
			close(queue.messages)
			for m := range queue.messages {
				require.Zero(t, m.deliveries, name)
			}
		})
	}
}
