package seawall_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/internal/fake"
	"github.com/seawall-go/seawall/policy"
	"github.com/seawall-go/seawall/retry"
)

var errShutdown = errors.New("terminated")

// stoppedAfter returns a context from WithGrace, whose stop comes after d.
func stoppedAfter(t *testing.T, d, grace time.Duration) context.Context {
	stop, shutDown := context.WithCancelCause(t.Context())
	time.AfterFunc(d, func() { shutDown(errShutdown) })
	ctx, cancel := seawall.WithGrace(stop, grace)
	t.Cleanup(cancel)
	return ctx
}

func TestAShutdownCutsNoWriteOfEach(t *testing.T) {
	for name, isNested := range map[string]bool{"its own Pipeline": false, "a client's": true} {
		inVirtualTime(t, name, func(t *testing.T, _ context.Context) {
			var begun, ended atomic.Int64
			write := func(ctx context.Context, item int) error {
				begun.Add(1)
				if err := serveItem(ctx, item); err != nil {
					return err
				}
				ended.Add(1)
				return nil
			}
			p, fn, batch := seeded(t, seawall.Defaults()), write, seawall.Batch[int]{Options: []seawall.CallOption{seawall.AtMostOnce()}}
			if client := p; isNested {
				p, batch.Options = seeded(t, seawall.Config{}), nil
				fn = func(ctx context.Context, item int) error {
					return client.Run(ctx, func(ctx context.Context) error { return write(ctx, item) }, seawall.AtMostOnce())
				}
			}
			start := time.Now()
			var stopped *seawall.BatchError[int]
			require.ErrorAs(t, seawall.Each(stoppedAfter(t, 500*ms, time.Minute), p, numbers(1<<30), fn, batch), &stopped)

			require.ErrorIs(t, stopped.Stopped, errShutdown)
			assert.InDelta(t, 600*ms, time.Since(start), float64(50*ms))
			assert.Equal(t, begun.Load(), ended.Load())
			assert.EqualValues(t, ended.Load(), stopped.Succeeded)
			require.NotEmpty(t, stopped.Failures)
			for _, failure := range stopped.Failures {
				require.ErrorIs(t, failure.Err, errShutdown)
			}
		})
	}
}

func TestAShutdownEndsEveryWaitAtOnce(t *testing.T) {
	for name, refuse := range refusers {
		inVirtualTime(t, name, func(t *testing.T, _ context.Context) {
			s, _ := refuse(t)
			ctx, start := stoppedAfter(t, time.Minute, time.Hour), time.Now()
			ready := fake.Runner(func(ctx context.Context, _ fake.Func) error { return s.Ready(ctx) }).Go(ctx, nil)
			require.ErrorIs(t, s.run(ctx, fake.Succeed), errShutdown)
			require.ErrorIs(t, <-ready, errShutdown)
			assert.InDelta(t, time.Minute, time.Since(start), float64(250*ms))
		})
	}
	inVirtualTime(t, "a wait that was asked for", func(t *testing.T, _ context.Context) {
		start := time.Now()
		err := newSubject(t, seawall.Defaults()).run(stoppedAfter(t, time.Minute, time.Hour), fake.Return(policy.RetryAfter(fake.ErrDown, time.Hour)))
		require.ErrorIs(t, err, errShutdown)
		require.ErrorIs(t, err, fake.ErrDown)
		assert.Equal(t, time.Minute, time.Since(start))
	})
}

func TestAShutdownEndsTheBackoffOfPackageRetry(t *testing.T) {
	for name, run := range map[string]func(context.Context, retry.Config, func(context.Context) error) error{"Run": retry.Run, "Forever": retry.Forever} {
		for takes, ends := range map[time.Duration]time.Duration{ms: time.Second, 3 * time.Second: 3 * time.Second} {
			inVirtualTime(t, name, func(t *testing.T, _ context.Context) {
				start, busy := time.Now(), fake.Script(fake.After(takes, policy.RetryAfter(fake.ErrDown, 5*time.Second)))
				err := run(stoppedAfter(t, time.Second, time.Minute), retry.Config{}, busy.Call)
				require.ErrorIs(t, err, errShutdown)
				require.ErrorIs(t, err, fake.ErrDown)
				assert.Equal(t, ends, time.Since(start))
				assert.Equal(t, 1, busy.Runs())
			})
		}
	}
}

func TestAnAttemptHasTheGraceAndNoMore(t *testing.T) {
	inVirtualTime(t, "its later steps run", func(t *testing.T, _ context.Context) {
		s, client := newSubject(t, seawall.Config{}), newSubject(t, seawall.Defaults())
		require.NoError(t, s.run(stoppedAfter(t, time.Second, 5*time.Second), func(ctx context.Context) error {
			return errors.Join(client.run(ctx, fake.After(2*time.Second, nil)), client.run(ctx, fake.After(2*time.Second, nil)))
		}))
	})
	inVirtualTime(t, "a hang is cut", func(t *testing.T, _ context.Context) {
		start := time.Now()
		require.ErrorIs(t, newSubject(t, seawall.Config{}).run(stoppedAfter(t, time.Second, 5*time.Second), fake.Hang), errShutdown)
		assert.Equal(t, 6*time.Second, time.Since(start))
	})
}
