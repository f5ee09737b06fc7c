package seawall_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/fallback"
	"github.com/seawall-go/seawall/hedge"
	"github.com/seawall-go/seawall/internal/fake"
	"github.com/seawall-go/seawall/policy"
	"github.com/seawall-go/seawall/retry"
	"github.com/seawall-go/seawall/timeout"
)

type writeFunc = func(context.Context) (string, error)

func (s *scriptedProvider) charge(ctx context.Context) (string, error) {
	return seawall.Do(ctx, s.Pipeline, s.call, seawall.AtMostOnce())
}

func TestWriteThatSucceededIsNotRepeatedForALaterStep(t *testing.T) {
	for name, later := range map[string]error{
		"a failure": fake.ErrDown, "a conflict": policy.Conflict(fake.ErrDown), "an unsent call": errNoConnection, "a refusal": policy.Shed(fake.ErrDown),
	} {
		for _, waits := range []bool{false, true} {
			synctest.Test(t, func(t *testing.T) {
				bank, checkout, ctx := newScriptedProvider(t, "bank"), newScriptedProvider(t, "checkout"), t.Context()
				if waits {
					ctx = policy.WithWaiting(ctx)
				}
				err := checkout.Run(ctx, func(ctx context.Context) error {
					_, err := bank.charge(ctx)
					return errors.Join(err, later)
				})
				require.ErrorIs(t, err, later, name)
				assert.ErrorIs(t, err, seawall.ErrMaybeSent, name)
				assert.Equal(t, 1, bank.calls, name)
			})
		}
	}
}

func TestAttemptWhoseWriteWasUnsentIsRetried(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		bank := newScriptedProvider(t, "bank", errNoConnection, errNoConnection, errNoConnection)
		_, err := seawall.Do(t.Context(), newScriptedProvider(t, "checkout").Pipeline, bank.charge)
		require.NoError(t, err)
		assert.Equal(t, 4, bank.calls)
	})
}

func TestNoFallbackAnswersAWriteThatMayHaveArrived(t *testing.T) {
	var group fallback.Group[int, string]
	type caller func(context.Context, *scriptedProvider, fallback.Fallback[string]) (fallback.Result[string], error)
	for name, call := range map[string]caller{
		"DoOr": func(ctx context.Context, bank *scriptedProvider, fb fallback.Fallback[string]) (fallback.Result[string], error) {
			return bank.or(ctx, fb, seawall.AtMostOnce())
		},
		"Do, with the error's chain lost": func(ctx context.Context, bank *scriptedProvider, fb fallback.Fallback[string]) (fallback.Result[string], error) {
			return fallback.Do(ctx, func(ctx context.Context) (string, error) {
				_, err := bank.charge(ctx)
				return "", errors.New(err.Error())
			}, fb)
		},
		"Do, with the context lost": func(ctx context.Context, bank *scriptedProvider, fb fallback.Fallback[string]) (fallback.Result[string], error) {
			return fallback.Do(ctx, func(context.Context) (string, error) { return bank.charge(ctx) }, fb)
		},
		"Group": func(ctx context.Context, bank *scriptedProvider, fb fallback.Fallback[string]) (fallback.Result[string], error) {
			return group.DoOr(ctx, 0, bank.charge, fb)
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				for _, fb := range []fallback.Fallback[string]{
					fallback.Value("queued"),
					fallback.Func(func(context.Context, error) (string, error) { return "queued", nil }),
					newScriptedProvider(t, "backup").failover(),
				} {
					_, err := call(t.Context(), newScriptedProvider(t, "bank", errProviderHang), fb)
					require.ErrorIs(t, err, seawall.ErrMaybeSent)
					assert.ErrorContains(t, err, "a write may already have taken effect")

					_, err = call(t.Context(), newScriptedProvider(t, "bank", errNoConnection, errNoConnection, errNoConnection), fb)
					require.NoError(t, err, "a write that never left is answered")
				}
			})
		})
	}
}

func TestDeclinedWriteIsNoUnknownOne(t *testing.T) {
	_, err := newScriptedProvider(t, "bank", errCardDeclined).or(t.Context(), fallback.Value(""), seawall.AtMostOnce())
	require.ErrorIs(t, err, errCardDeclined)
	assert.NotErrorIs(t, err, seawall.ErrMaybeSent)
}

func TestFirstProviderIsRetriedIfOnlyTheFailoverIsAtMostOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, b := newScriptedProvider(t, "a", errReplyLost), newScriptedProvider(t, "b")
		res, err := a.or(t.Context(), b.failover(seawall.AtMostOnce()))
		require.NoError(t, err)
		assert.Equal(t, "a", res.Value)

		a.Disable("incident")
		res, err = a.or(t.Context(), b.failover(seawall.AtMostOnce()))
		require.NoError(t, err)
		assert.Equal(t, "b", res.Value)
	})
}

func TestEveryCallerOfASharedFetchHearsOfItsWrite(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var group fallback.Group[int, string]
		bank := newScriptedProvider(t, "bank")
		fetch := func(ctx context.Context) (string, error) {
			_, _ = bank.charge(ctx)
			return "", fake.After(time.Second, fake.ErrDown)(ctx)
		}
		var wg sync.WaitGroup
		for _, patience := range []time.Duration{time.Minute, time.Minute, 100 * time.Millisecond} {
			wg.Go(func() {
				ctx, cancel := context.WithTimeout(t.Context(), patience)
				defer cancel()
				_, err := group.DoOr(ctx, 0, fetch, fallback.Value("queued"))
				assert.ErrorIs(t, err, seawall.ErrMaybeSent)
			})
			synctest.Wait()
		}
		wg.Wait()
		assert.Equal(t, 1, bank.calls)
	})
}

func TestHedgedCallHasTheResultOfTheAttemptThatWrote(t *testing.T) {
	cfg := hedge.Config{Delay: 10 * time.Millisecond}
	for name, hedged := range map[string]func(*testing.T, writeFunc) (string, error){
		"in a Pipeline": func(t *testing.T, fn writeFunc) (string, error) {
			p, err := seawall.New("checkout", seawall.Config{Hedge: &cfg})
			require.NoError(t, err)
			return seawall.DoHedged(t.Context(), p, fn)
		},
		"alone": func(t *testing.T, fn writeFunc) (string, error) {
			h, err := hedge.New(cfg)
			require.NoError(t, err)
			return hedge.Do(t.Context(), h, fn)
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				bank := newScriptedProvider(t, "bank")
				value, err := hedged(t, func(ctx context.Context) (string, error) {
					time.Sleep(15 * time.Millisecond)
					if _, err := bank.charge(ctx); err != nil {
						return "not charged", nil //nolint:nilerr // The quicker answer, which must not win.
					}
					return "charged", fake.After(time.Second, nil)(ctx)
				})
				require.NoError(t, err)
				assert.Equal(t, "charged", value)
				assert.Equal(t, 1, bank.calls)

				var attempts atomic.Int32
				value, err = hedged(t, func(ctx context.Context) (string, error) {
					if attempts.Add(1) > 1 {
						return "nothing to charge", nil
					}
					time.Sleep(time.Second)
					return bank.charge(context.WithoutCancel(ctx))
				})
				require.NoError(t, err)
				time.Sleep(time.Minute)
				assert.Equal(t, "nothing to charge", value)
				assert.Equal(t, 1, bank.calls, "a loser wrote")
			})
		})
	}
}

// A nest is one write inside random layers, each of which would like to repeat it.
type nest struct {
	t       *testing.T
	applied atomic.Int32

	mu     sync.Mutex
	random *rand.Rand
}

func (n *nest) intN(limit int) int {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.random.IntN(limit)
}

func (n *nest) millis(most int) time.Duration {
	return time.Duration(1+n.intN(most)) * time.Millisecond
}

// step takes some time, and fails about once in oneIn times.
func (n *nest) step(ctx context.Context, oneIn int) error {
	faults := []error{
		fake.ErrDown, fake.ErrDown, policy.Conflict(fake.ErrDown), policy.Shed(fake.ErrDown), policy.RetryAfter(fake.ErrDown, time.Millisecond),
	}
	var fault error
	if n.intN(oneIn) == 0 {
		fault = faults[n.intN(len(faults))]
	}
	return fake.After(n.millis(30), fault)(ctx)
}

func (n *nest) pipeline() *seawall.Pipeline {
	cfg := seawall.Config{Timeout: &timeout.Config{Attempt: n.millis(300)}, Hedge: &hedge.Config{Delay: n.millis(20), MaxHedges: 2}}
	if n.intN(4) > 0 {
		cfg.Retry = &retry.Config{MaxAttempts: 4, BaseDelay: time.Millisecond}
	}
	cfg.Timeout.Attempt += cfg.Hedge.Delay
	p, err := seawall.New("layer", cfg)
	require.NoError(n.t, err)
	return p
}

type witnessKey struct{}

// A witness learns of a write that took effect under one call with a fallback.
type witness struct {
	outer *witness
	saw   atomic.Bool
}

func (n *nest) write(ctx context.Context) (string, error) {
	if err := n.step(ctx, 2); err != nil {
		return "", policy.Unsent(err)
	}
	n.applied.Add(1)
	for w, _ := ctx.Value(witnessKey{}).(*witness); w != nil; w = w.outer {
		w.saw.Store(true)
	}
	return "written", n.step(ctx, 2)
}

// watched checks that a fixed value hides no write.
func (n *nest) watched(call func(context.Context) (fallback.Result[string], error)) writeFunc {
	return func(ctx context.Context) (string, error) {
		w := new(witness)
		w.outer, _ = ctx.Value(witnessKey{}).(*witness)
		res, err := call(context.WithValue(ctx, witnessKey{}, w))
		assert.False(n.t, res.Degraded && res.Value == "fixed" && w.saw.Load(), "a fallback answered a write")
		return res.Value, err
	}
}

func (n *nest) fallback(depth int) fallback.Fallback[string] {
	inner := n.layers(depth)
	switch n.intN(4) {
	case 0:
		return fallback.Value("fixed")
	case 1:
		return fallback.Func(func(ctx context.Context, _ error) (string, error) { return inner(ctx) })
	case 2:
		return seawall.Failover(n.pipeline(), inner)
	}
	return fallback.Chain(n.fallback(depth/2), n.fallback(depth/2))
}

func (n *nest) layers(depth int) writeFunc {
	p := n.pipeline()
	if depth == 0 {
		if n.intN(2) == 0 {
			return func(ctx context.Context) (string, error) { return seawall.Do(ctx, p, n.write, seawall.AtMostOnce()) }
		}
		own := fallback.Func(func(ctx context.Context, cause error) (string, error) {
			value, err := n.write(ctx)
			if err != nil && n.intN(2) == 0 {
				err = fmt.Errorf("%s, after %w", err.Error(), cause)
			}
			return value, err
		})
		others := fallback.Chain(seawall.Failover(n.pipeline(), n.write), own, seawall.Failover(n.pipeline(), n.write), fallback.Value("fixed"))
		return n.watched(func(ctx context.Context) (fallback.Result[string], error) {
			return seawall.DoOr(ctx, p, n.write, others, seawall.AtMostOnce())
		})
	}
	inner := n.withOtherSteps(n.layers(depth - 1))
	switch n.intN(8) {
	case 0:
		return func(ctx context.Context) (string, error) { return seawall.Do(ctx, p, inner) }
	case 1:
		return func(ctx context.Context) (string, error) { return seawall.Do(policy.WithWaiting(ctx), p, inner) }
	case 2:
		return func(ctx context.Context) (string, error) { return seawall.DoHedged(ctx, p, inner) }
	case 3:
		h, err := hedge.New(*p.Config().Hedge)
		require.NoError(n.t, err)
		return func(ctx context.Context) (string, error) { return hedge.Do(ctx, h, inner) }
	case 4:
		return func(ctx context.Context) (string, error) {
			return retry.Do(ctx, retry.Config{BaseDelay: time.Millisecond}, inner)
		}
	case 5:
		fb := n.fallback(depth - 1)
		return n.watched(func(ctx context.Context) (fallback.Result[string], error) { return seawall.DoOr(ctx, p, inner, fb) })
	case 6:
		fb := n.fallback(depth - 1)
		return n.watched(func(ctx context.Context) (fallback.Result[string], error) { return fallback.Do(ctx, inner, fb) })
	}
	fb := n.fallback(depth - 1)
	return n.watched(func(ctx context.Context) (fallback.Result[string], error) {
		return new(fallback.Group[int, string]).DoOr(ctx, 0, inner, fb)
	})
}

// withOtherSteps puts steps that fail around fn, and hides or drops its error.
func (n *nest) withOtherSteps(fn writeFunc) writeFunc {
	return func(ctx context.Context) (string, error) {
		if err := n.step(ctx, 8); err != nil {
			return "", err
		}
		_, err := fn(ctx)
		switch n.intN(4) {
		case 0:
			return "", n.step(ctx, 1)
		case 1:
			return "", policy.Unsent(n.step(ctx, 2))
		case 2:
			if err != nil {
				return "", fmt.Errorf("paying: %s", err.Error())
			}
		}
		return "", err
	}
}

func TestNestedWriteNeverRunsTwice(t *testing.T) {
	const nests = 2000
	written := 0
	for seed := range uint64(nests) {
		synctest.Test(t, func(t *testing.T) {
			n := &nest{t: t, random: rand.New(rand.NewPCG(seed, 0))}
			ctx, cancel := context.WithTimeout(t.Context(), n.millis(3000))
			defer cancel()
			_, _ = n.layers(1 + n.intN(4))(ctx)
			time.Sleep(time.Minute) // For the losers.
			require.LessOrEqual(t, n.applied.Load(), int32(1), "seed %d", seed)
			written += int(n.applied.Load())
		})
	}
	assert.Greater(t, written, nests/2)
}
