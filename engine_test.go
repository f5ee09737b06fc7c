package seawall_test

import (
	"context"
	"io"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/breaker"
	"github.com/seawall-go/seawall/bulkhead"
	"github.com/seawall-go/seawall/internal/fake"
	"github.com/seawall-go/seawall/policy"
	"github.com/seawall-go/seawall/ratelimit"
	"github.com/seawall-go/seawall/retry"
	"github.com/seawall-go/seawall/timeout"
)

// eachBreaker runs test with the Pipeline's own breaker, and with one shared through Gates.
func eachBreaker(t *testing.T, test func(*testing.T, *subject, *breaker.Breaker)) {
	for _, name := range []string{"own", "shared"} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				cfg := unhedged()
				cfg.Bulkhead, cfg.Retry.Budget = nil, retry.Budget{Burst: 5, Ratio: 0.1}
				if name == "own" {
					s := newSubject(t, cfg)
					test(t, s, s.Breaker())
					return
				}
				shared := must(breaker.New(*cfg.Breaker))
				cfg.Breaker, cfg.Gates = &breaker.Config{Disabled: true}, []policy.Gate{shared}
				test(t, newSubject(t, cfg), shared)
			})
		})
	}
}

func openStream(t *testing.T, s *subject, attempts ...fake.Func) *seawall.Attempt {
	t.Helper()
	_, stream, err := seawall.Hold(t.Context(), s.Pipeline, held(fake.Script(append(attempts, fake.Succeed)...)))
	require.NoError(t, err)
	return stream
}

func TestStreamsThatStayOpenCountAsSuccessesWhenTheyAnswer(t *testing.T) {
	eachBreaker(t, func(t *testing.T, s *subject, b *breaker.Breaker) {
		for i := range 1000 {
			if i%100 == 0 {
				defer openStream(t, s, fake.Fail).Release(nil)
			} else {
				defer openStream(t, s).Release(nil)
			}
		}
		assert.Zero(t, b.Snapshot().Trips)
		assert.InDelta(t, 5, s.Snapshot().Retry.Tokens, 0.01)
	})
}

func TestDependencyThatCutsEveryStreamOpensTheBreaker(t *testing.T) {
	eachBreaker(t, func(t *testing.T, s *subject, b *breaker.Breaker) {
		for range 5 {
			openStream(t, s).Release(io.ErrUnexpectedEOF)
		}
		assert.Equal(t, breaker.Open, b.State())
	})
}

func TestStreamThatIsTheProbeClosesTheBreakerWhenItAnswers(t *testing.T) {
	eachBreaker(t, func(t *testing.T, s *subject, b *breaker.Breaker) {
		b.OpenFor(0, "test")
		defer openStream(t, s).Release(nil)
		assert.Equal(t, 100, s.run.Times(100, fake.After(time.Second/2, nil)))
	})
}

func TestCallMadeInsideTheProbeIsPartOfIt(t *testing.T) {
	for entry, through := range entryPoints {
		t.Run(entry, func(t *testing.T) {
			eachBreaker(t, func(t *testing.T, s *subject, b *breaker.Breaker) {
				run := through(s.Pipeline)
				b.OpenFor(0, "test")
				require.NoError(t, run.Call(func(ctx context.Context) error {
					assert.ErrorIs(t, run.Call(fake.Panic), breaker.ErrOpen, "other calls are not")
					return run(ctx, func(ctx context.Context) error { return b.Run(ctx, fake.Succeed) })
				}))
				assert.Equal(t, breaker.Closed, b.State())
			})
		})
	}
}

func TestContextOfAnEarlierProbeAdmitsNothing(t *testing.T) {
	eachBreaker(t, func(t *testing.T, s *subject, b *breaker.Breaker) {
		var kept context.Context
		b.OpenFor(0, "test")
		require.Error(t, b.Run(t.Context(), func(ctx context.Context) error { kept = ctx; return fake.ErrDown }))
		time.Sleep(time.Minute)
		probe := s.run.Go(t.Context(), fake.After(ms, nil))
		synctest.Wait()
		assert.ErrorIs(t, s.Run(kept, fake.Panic), breaker.ErrOpen)
		assert.NoError(t, <-probe)
	})
}

func TestOpenBreakerEndsRetriesAndQueuedAttemptsAtOnce(t *testing.T) {
	eachBreaker(t, func(t *testing.T, s *subject, b *breaker.Breaker) {
		start := time.Now()
		assert.ErrorIs(t, s.run.Call(func(context.Context) error { b.ForceOpen(); return fake.ErrDown }), breaker.ErrOpen)
		assert.Zero(t, time.Since(start))

		b.Reset()
		cfg := s.Config()
		cfg.Bulkhead = &bulkhead.Config{MaxConcurrent: 1, MaxQueue: 1}
		require.NoError(t, s.Update(cfg))
		var calls sync.WaitGroup
		calls.Go(func() { assert.NoError(t, s.run.Call(fake.After(ms, nil))) })
		synctest.Wait()
		calls.Go(func() { assert.ErrorIs(t, s.run.Call(fake.Panic), breaker.ErrOpen) })
		synctest.Wait()
		b.ForceOpen()
		calls.Wait()
	})
}

func TestBreakerOpensAsSoonBehindAQueueAsWithNone(t *testing.T) {
	failuresToOpen := func(cfg seawall.Config) (failures uint64) {
		synctest.Test(t, func(t *testing.T) {
			cfg.Breaker = &breaker.Config{}
			s := newSubject(t, cfg)
			var calls sync.WaitGroup
			defer calls.Wait()
			for i := 0; i < 5000 && s.Snapshot().Breaker.Trips == 0; i++ {
				calls.Go(func() { _ = s.run.Call(fake.After(5*ms, fake.ErrDown)) })
				time.Sleep(ms)
				synctest.Wait()
			}
			failures = s.Snapshot().Attempts[policy.Failed]
		})
		return failures
	}
	unqueued := failuresToOpen(seawall.Config{})
	for name, cfg := range map[string]seawall.Config{
		"rate limit": {RateLimit: &ratelimit.Config{Rate: 100, Burst: 1, MaxWait: 4 * time.Second}},
		"bulkhead":   {Bulkhead: &bulkhead.Config{MaxConcurrent: 1, MaxQueue: 1000, MaxWait: 4 * time.Second}},
	} {
		assert.LessOrEqual(t, failuresToOpen(cfg), unqueued, name)
	}
}

func TestHedgeIsSkippedWhenASharedBulkheadIsFull(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cfg, pool := fixed(), must(bulkhead.New(bulkhead.Config{MaxConcurrent: 1, MaxQueue: 10}))
		cfg.Gates = []policy.Gate{pool}
		s := newSubject(t, cfg)
		_, err := seawall.DoHedged(t.Context(), s.Pipeline, func(context.Context) (int, error) {
			time.Sleep(500 * ms)
			assert.Zero(t, pool.Snapshot().Queued)
			return 0, nil
		})
		require.NoError(t, err)
		assert.Zero(t, s.Snapshot().Hedges)
	})
}

func TestTimeoutsErrorNamesTheSettingAndItsLength(t *testing.T) {
	for want, cfg := range map[string]timeout.Config{
		"Timeout.Attempt (10s) exceeded":                             {Attempt: 10 * time.Second},
		"Timeout.Attempt (5s) exceeded":                              {Attempt: 5 * time.Second, Total: 5 * time.Second},
		"Timeout.Total (3s) exceeded":                                {Total: 3 * time.Second},
		"Timeout.Share (15s of the caller's time) exceeded":          {Share: 0.25},
		"Timeout.Reserve (50s before the caller's deadline) reached": {Reserve: 50 * time.Second},
	} {
		synctest.Test(t, func(t *testing.T) {
			for entry, through := range entryPoints {
				err := through(must(seawall.New("billing", seawall.Config{Timeout: &cfg}))).Within(time.Minute, fake.Hang)
				assert.EqualError(t, err, `seawall "billing": attempt 1: `+want, entry)
				assert.ErrorIs(t, err, timeout.ErrExceeded, entry)
			}
			assert.EqualError(t, fake.Runner(must(timeout.New(cfg)).Run).Within(time.Minute, fake.Hang), want)
		})
	}
}

func TestManyGatesAllGetTheirOwnPermitsBack(t *testing.T) {
	var gates []policy.Gate
	for i := range 9 {
		gate := newLedger(fake.Succeed)
		gate.issued = policy.Permit(100 * i)
		gates = append(gates, gate)
	}
	for entry, through := range entryPoints {
		require.NoError(t, through(behind(t, gates...).Pipeline).Call(fake.Succeed))
		for _, gate := range gates {
			assert.True(t, gate.(*ledger).isBalanced(), entry)
		}
	}
}
