package seawall_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/breaker"
	"github.com/seawall-go/seawall/bulkhead"
	"github.com/seawall-go/seawall/chaos"
	"github.com/seawall-go/seawall/fallback"
	"github.com/seawall-go/seawall/internal/fake"
	"github.com/seawall-go/seawall/policy"
	"github.com/seawall-go/seawall/retry"
	"github.com/seawall-go/seawall/timeout"
)

var (
	errReplyLost    = errors.New("connection reset")
	errNoConnection = policy.Unsent(errors.New("connection refused"))
	errCardDeclined = policy.Permanent(errors.New("card declined"))
	errProviderHang = errors.New("the provider hangs in place of returning this")
)

// A scriptedProvider fails with each error of its script in turn, and then
// answers with its name.
type scriptedProvider struct {
	*seawall.Pipeline
	script []error
	calls  int
}

func newScriptedProvider(t *testing.T, name string, script ...error) *scriptedProvider {
	p, err := seawall.New(name, seawall.Defaults())
	require.NoError(t, err)
	return &scriptedProvider{Pipeline: p, script: script}
}

func (s *scriptedProvider) call(ctx context.Context) (string, error) {
	if s.calls++; s.calls > len(s.script) {
		return s.Name(), nil
	}
	if err := s.script[s.calls-1]; !errors.Is(err, errProviderHang) {
		return "", err
	}
	<-ctx.Done()
	return "", ctx.Err()
}

func (s *scriptedProvider) or(ctx context.Context, fb fallback.Fallback[string], opts ...seawall.CallOption) (fallback.Result[string], error) {
	return seawall.DoOr(ctx, s.Pipeline, s.call, fb, opts...)
}

func (s *scriptedProvider) failover(opts ...seawall.CallOption) fallback.Fallback[string] {
	return seawall.Failover(s.Pipeline, s.call, opts...)
}

func TestReadFailsOverAfterAnyFailureAndIsRetriedThere(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, b := newScriptedProvider(t, "a", errProviderHang, policy.NoRetry(errReplyLost)), newScriptedProvider(t, "b", errReplyLost)
		res, err := a.or(t.Context(), b.failover())
		require.NoError(t, err)
		assert.Equal(t, "b", res.Value)
		assert.True(t, res.Degraded)
		require.ErrorIs(t, res.Cause, errReplyLost)
		assert.Equal(t, 2, b.calls)
	})
}

func TestTimeoutAndFailedFailoverAreBothInTheError(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := newScriptedProvider(t, "a", errProviderHang, errProviderHang, errProviderHang)
		_, err := a.or(t.Context(), newScriptedProvider(t, "b", policy.NoRetry(errReplyLost)).failover())
		require.ErrorIs(t, err, timeout.ErrExceeded)
		require.ErrorIs(t, err, errReplyLost)
	})
}

func TestFailoverRunsInTheReserve(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		// With the shorter deadline, the first provider has no time at all.
		for _, patience := range []time.Duration{3 * time.Second, time.Second / 2} {
			ctx, cancel := context.WithTimeout(t.Context(), patience)
			defer cancel()
			a, b := newScriptedProvider(t, "a", errProviderHang), newScriptedProvider(t, "b")
			res, err := a.or(ctx, b.failover(), seawall.WithTimeout(timeout.Config{Reserve: time.Second}))
			require.NoError(t, err)
			assert.Equal(t, "b", res.Value)
		}
	})
}

func TestUnsentPaymentFailsOver(t *testing.T) {
	for name, breakIt := range map[string]func(*scriptedProvider){
		"no connection": func(a *scriptedProvider) { a.script = []error{errNoConnection, errNoConnection, errNoConnection} },
		"disabled":      func(a *scriptedProvider) { a.Disable("incident") },
		"breaker open":  func(a *scriptedProvider) { a.Breaker().ForceOpen() },
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				a, b := newScriptedProvider(t, "a"), newScriptedProvider(t, "b")
				breakIt(a)
				res, err := a.or(t.Context(), b.failover(), seawall.AtMostOnce())
				require.NoError(t, err)
				assert.Equal(t, "b", res.Value)
			})
		})
	}
}

func TestPaymentThatMayHaveBeenSentDoesNotFailOver(t *testing.T) {
	for name, script := range map[string][]error{
		"timeout":                   {errProviderHang},
		"reset":                     {errReplyLost},
		"shed by the provider":      {policy.Shed(errReplyLost)},
		"unsent, then sent":         {errNoConnection, errReplyLost},
		"unsent joined with a sent": {errors.Join(errNoConnection, errReplyLost)},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				a, b := newScriptedProvider(t, "a", script...), newScriptedProvider(t, "b")
				_, err := a.or(t.Context(), b.failover(), seawall.AtMostOnce())
				require.ErrorIs(t, err, seawall.ErrMaybeSent)
				assert.Equal(t, len(script), a.calls)
				assert.Zero(t, b.calls)
			})
		})
	}
}

// The first provider takes an idempotency key, so it may be retried. The second
// has never seen that key.
func TestTimeoutThenOpenBreakerDoesNotFailOver(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, b := newScriptedProvider(t, "a", errProviderHang), newScriptedProvider(t, "b")
		cfg := a.Config()
		cfg.Breaker.ConsecutiveFailures = 1
		require.NoError(t, a.Update(cfg))
		_, err := a.or(t.Context(), b.failover(seawall.AtMostOnce()))
		require.ErrorIs(t, err, breaker.ErrOpen)
		require.ErrorIs(t, err, seawall.ErrMaybeSent)
		assert.Zero(t, b.calls)
	})
}

func TestPaymentStaysAtMostOnceDownTheChain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, b, c := newScriptedProvider(t, "a"), newScriptedProvider(t, "b", errReplyLost), newScriptedProvider(t, "c")
		a.Disable("incident")
		_, err := a.or(t.Context(), fallback.Chain(b.failover(), c.failover()), seawall.AtMostOnce())
		require.ErrorIs(t, err, seawall.ErrMaybeSent)
		assert.Equal(t, []int{1, 0}, []int{b.calls, c.calls})

		failed, ok := errors.AsType[*seawall.Error](err)
		require.True(t, ok)
		assert.Equal(t, "b", failed.Pipeline, "the provider to ask")
		assert.True(t, failed.MaybeSent)
	})
}

func TestFailoverThatWasUnsafeStaysUnsafeDownTheChain(t *testing.T) {
	a, b, c := newScriptedProvider(t, "a", policy.NoRetry(errReplyLost)), newScriptedProvider(t, "b"), newScriptedProvider(t, "c")
	_, err := a.or(t.Context(), fallback.Chain(b.failover(seawall.AtMostOnce()), c.failover()))
	require.ErrorIs(t, err, seawall.ErrMaybeSent)
	assert.Equal(t, []int{0, 0}, []int{b.calls, c.calls})
}

func TestDeclinedCardGoesNoFurther(t *testing.T) {
	a, b := newScriptedProvider(t, "a"), newScriptedProvider(t, "b", errCardDeclined)
	a.Disable("incident")
	_, err := a.or(t.Context(), fallback.Chain(b.failover(), fallback.Value("pending")), seawall.AtMostOnce())
	require.ErrorIs(t, err, errCardDeclined)
	assert.False(t, policy.IsShed(err))
}

func TestOwnFallbackCountsAsSentUnlessItSaysOtherwise(t *testing.T) {
	for failure, wantCalls := range map[error]int{errReplyLost: 0, errNoConnection: 1} {
		a, b := newScriptedProvider(t, "a"), newScriptedProvider(t, "b")
		a.Disable("incident")
		enqueue := fallback.Func(func(context.Context, error) (string, error) { return "", failure })
		_, _ = a.or(t.Context(), fallback.Chain(enqueue, b.failover()), seawall.AtMostOnce())
		assert.Equal(t, wantCalls, b.calls, failure)
	}
}

func TestOwnFallbackThatChargedDoesNotSeemUnsentByAnotherError(t *testing.T) {
	ledger := newScriptedProvider(t, "ledger")
	ledger.Disable("incident")
	for name, failure := range map[string]func(context.Context, error) error{
		"it returns its cause": func(_ context.Context, cause error) error { return cause },
		"it wraps its cause":   func(_ context.Context, cause error) error { return fmt.Errorf("no reply, after %w", cause) },
		"it joins its cause":   func(_ context.Context, cause error) error { return errors.Join(errReplyLost, cause) },
		"a later step is refused": func(ctx context.Context, _ error) error {
			_, err := ledger.charge(ctx)
			return err
		},
	} {
		a, b := newScriptedProvider(t, "a"), newScriptedProvider(t, "b")
		a.Disable("incident")
		charge := fallback.Func(func(ctx context.Context, cause error) (string, error) { return "", failure(ctx, cause) })

		_, err := a.or(t.Context(), fallback.Chain(charge, b.failover()), seawall.AtMostOnce())
		require.ErrorIs(t, err, seawall.ErrMaybeSent, name)
		_, err = fallback.Do(t.Context(), func(context.Context) (string, error) { return "", errNoConnection },
			fallback.Chain(charge, b.failover(seawall.AtMostOnce())))
		require.ErrorIs(t, err, seawall.ErrMaybeSent, name)
		assert.Zero(t, b.calls, name)
	}
}

func TestFallbackThatItsGateRefusedCountsAsUnsent(t *testing.T) {
	a, b := newScriptedProvider(t, "a"), newScriptedProvider(t, "b")
	a.Disable("incident")
	enqueue := fallback.Limited(newLedger(fake.Fail), func(context.Context, error) (string, error) { panic("ran") })
	res, err := a.or(t.Context(), fallback.Chain(enqueue, b.failover()), seawall.AtMostOnce())
	require.NoError(t, err)
	assert.Equal(t, "b", res.Value)
}

func TestAtMostOnceFurtherInStopsAFailover(t *testing.T) {
	inner, outer, b := newScriptedProvider(t, "inner", errReplyLost), newScriptedProvider(t, "outer"), newScriptedProvider(t, "b")
	_, err := seawall.DoOr(t.Context(), outer.Pipeline, func(ctx context.Context) (string, error) {
		_, err := seawall.Do(ctx, inner.Pipeline, inner.call, seawall.AtMostOnce())
		return "", fmt.Errorf("charging: %w", err)
	}, b.failover())
	require.ErrorIs(t, err, seawall.ErrMaybeSent)
	assert.Zero(t, b.calls)
}

func TestBadOptionDoesNotLoseAtMostOnce(t *testing.T) {
	a, b := newScriptedProvider(t, "a"), newScriptedProvider(t, "b", errReplyLost)
	_, err := a.or(t.Context(), b.failover(), seawall.WithTimeout(timeout.Config{Total: -1}), seawall.AtMostOnce())
	require.ErrorContains(t, err, "Timeout.Total")
	assert.Zero(t, b.calls)
}

func TestFailoverToNothingIsRefusedBeforeTheCall(t *testing.T) {
	a := newScriptedProvider(t, "a")
	for _, fb := range []fallback.Fallback[string]{seawall.Failover(nil, a.call), seawall.Failover[string](a.Pipeline, nil)} {
		_, err := a.or(t.Context(), fb)
		require.ErrorContains(t, err, "nil")
	}
	assert.Zero(t, a.calls)
}

func TestUnusedFailoverAllocatesOnlyTheWatchForWrites(t *testing.T) {
	if testing.CoverMode() != "" {
		t.Skip("coverage counters stop Failover from being inlined")
	}
	p, err := seawall.New("a", seawall.Config{})
	require.NoError(t, err)
	ctx, name := t.Context(), p.Name()
	assert.Equal(t, 1.0, testing.AllocsPerRun(100, func() {
		fn := func(context.Context) (string, error) { return name, nil }
		_, _ = seawall.DoOr(ctx, p, fn, seawall.Failover(p, fn, seawall.AtMostOnce()))
	}))
}

// A faultyPayment meets a random fault at each step of each attempt.
type faultyPayment struct {
	random  *rand.Rand
	charged []string
}

func (pay *faultyPayment) at(p *seawall.Pipeline) func(context.Context) (string, error) {
	return func(ctx context.Context) (string, error) {
		step := func(faults ...error) error {
			timer := time.NewTimer(time.Duration(1+pay.random.IntN(20)) * time.Millisecond)
			defer timer.Stop()
			if pay.random.IntN(100) == 0 {
				timer.Stop() // A hang.
			}
			select {
			case <-ctx.Done():
				return ctx.Err()
			case <-timer.C:
			}
			if n := pay.random.IntN(25); n < len(faults) {
				return faults[n]
			}
			return nil
		}
		if err := step(errReplyLost, errReplyLost, errReplyLost, policy.NoRetry(errReplyLost)); err != nil { // Connecting.
			return "", policy.Unsent(err)
		}
		if err := step(errReplyLost, errCardDeclined); err != nil { // Sending.
			return "", err
		}
		pay.charged = append(pay.charged, p.Name())
		return p.Name(), step(errReplyLost, policy.Shed(errReplyLost), policy.RetryAfter(errReplyLost, time.Millisecond))
	}
}

func TestNoneOf100000PaymentsIsChargedTwice(t *testing.T) {
	const workers, each = 20, 5000
	synctest.Test(t, func(t *testing.T) {
		newProvider := func(name string, seed uint64) *seawall.Pipeline {
			p, err := seawall.New(name, seawall.Config{
				Timeout:  &timeout.Config{Attempt: 200 * time.Millisecond},
				Retry:    &retry.Config{BaseDelay: 10 * time.Millisecond},
				Breaker:  &breaker.Config{ConsecutiveFailures: 5, OpenFor: 100 * time.Millisecond},
				Bulkhead: &bulkhead.Config{MaxConcurrent: 8, MaxWait: 5 * time.Millisecond},
				Chaos:    &chaos.Config{Seed: seed, ErrorRate: 0.01, HangRate: 0.005},
			})
			require.NoError(t, err)
			return p
		}
		a, b, c := newProvider("a", 1), newProvider("b", 2), newProvider("c", 3)
		// A Pipeline further out, which retries all that it may.
		checkout, err := seawall.New("checkout", seawall.Config{Retry: &retry.Config{}, Breaker: &breaker.Config{Disabled: true}})
		require.NoError(t, err)

		var mu sync.Mutex
		var wg sync.WaitGroup
		tally := map[string]int{}
		for worker := range uint64(workers) {
			wg.Go(func() {
				random := rand.New(rand.NewPCG(worker, 0))
				for range each {
					time.Sleep(10 * time.Millisecond) // Or all would be refused in one instant while the breakers are open.
					pay := &faultyPayment{random: random}
					ctx, cancel := context.WithTimeout(t.Context(), time.Duration(1+random.IntN(1000))*time.Millisecond)
					hangUp := time.AfterFunc(time.Duration(1+random.IntN(2000))*time.Millisecond, cancel)
					res, err := seawall.Do(ctx, checkout, func(ctx context.Context) (fallback.Result[string], error) {
						others := fallback.Chain(seawall.Failover(b, pay.at(b)), seawall.Failover(c, pay.at(c)))
						return seawall.DoOr(ctx, a, pay.at(a), others, seawall.AtMostOnce())
					})
					hangUp.Stop()
					cancel()

					mu.Lock()
					switch {
					case len(pay.charged) > 1:
						tally["charged twice"]++
					case err == nil && assert.Equal(t, []string{res.Value}, pay.charged):
						tally["paid at "+res.Value]++
					case len(pay.charged) == 1:
						tally["charged, reply lost"]++
					}
					mu.Unlock()
				}
			})
		}
		wg.Wait()
		t.Log(tally)
		assert.Zero(t, tally["charged twice"])
		for _, path := range []string{"paid at a", "paid at b", "paid at c", "charged, reply lost"} {
			assert.Greater(t, tally[path], 1000, path)
		}
	})
}

func ExampleFailover() {
	primary, _ := seawall.New("primary", seawall.Defaults())
	backup, _ := seawall.New("backup", seawall.Defaults())
	charge := func(context.Context) (string, error) { return "", errors.New("connection reset") }
	chargeBackup := func(context.Context) (string, error) { return "receipt", nil }

	_, err := seawall.DoOr(context.Background(), primary, charge, seawall.Failover(backup, chargeBackup), seawall.AtMostOnce())
	fmt.Println(errors.Is(err, seawall.ErrMaybeSent))

	primary.Disable("incident")
	res, err := seawall.DoOr(context.Background(), primary, charge, seawall.Failover(backup, chargeBackup), seawall.AtMostOnce())
	fmt.Println(res.Value, err)
	// Output:
	// true
	// receipt <nil>
}
