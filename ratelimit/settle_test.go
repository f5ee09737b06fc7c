package ratelimit_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/bulkhead"
	"github.com/seawall-go/seawall/policy"
	"github.com/seawall-go/seawall/ratelimit"
)

type completion struct{ tokens int }

func complete(context.Context) (completion, error) { return completion{100}, nil }

func ExampleLimiter_Settle() {
	cfg := seawall.Defaults()
	cfg.RateLimit = &ratelimit.Config{Rate: 10_000.0 / 60, Burst: 10_000} // 10,000 tokens a minute.
	model, err := seawall.New("model", cfg)
	if err != nil {
		log.Fatal(err)
	}
	for range 3 { // Unless they are settled, the third is refused.
		ctx := ratelimit.WithCost(context.Background(), 4096) // The most that it can use.
		answer, err := seawall.Do(ctx, model, complete)
		if err == nil {
			err = model.RateLimiter().Settle(ctx, answer.tokens)
		}
		fmt.Println(err)
	}
	// Output:
	// <nil>
	// <nil>
	// <nil>
}

var errBusy = errors.New("busy")

func succeed(context.Context) error { return nil }

func failing(err error) func(context.Context) error {
	return func(context.Context) error { return err }
}

func pipelineOf(t *testing.T, cfg seawall.Config) *seawall.Pipeline {
	p, err := seawall.New("model", cfg)
	require.NoError(t, err)
	return p
}

func TestACostIsSettledUpOrDownForItsKeyToo(t *testing.T) {
	for used, left := range map[int]int{0: 100, 10: 90, 40: 60, 70: 30} {
		synctest.Test(t, func(t *testing.T) {
			l := newLimiter(t, ratelimit.Config{Rate: 1000, KeyRate: 100})
			ctx := ratelimit.WithCost(as("a"), 40)
			require.NoError(t, l.Run(ctx, succeed))
			require.NoError(t, l.Settle(ctx, used))
			assert.EqualValues(t, used, l.Snapshot().Spent)
			assert.EqualValues(t, 1000-used, l.Snapshot().Tokens)
			assert.Equal(t, left, drain(as("a"), l))
		})
	}
}

func TestUseBeyondTheBurstIsADebt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLimiter(t, ratelimit.Config{Rate: 100, MaxWait: time.Second})
		ctx := ratelimit.WithCost(t.Context(), 100)
		require.NoError(t, l.Run(ctx, succeed))
		waiter := enqueue(t.Context(), l)
		require.NoError(t, l.Settle(ctx, 600))
		late := <-waiter
		assert.Zero(t, late.waited, "its turn would come after MaxWait")
		assert.Equal(t, 5010*time.Millisecond, retryAfter(late.err).Round(time.Microsecond))
	})
}

func TestTokensThatComeBackServeTheWaiters(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLimiter(t, ratelimit.Config{Rate: 1, Burst: 100, MaxWait: time.Hour})
		ctx := ratelimit.WithCost(t.Context(), 100)
		require.NoError(t, l.Run(ctx, succeed))
		waiter := enqueue(ratelimit.WithCost(t.Context(), 90), l)
		require.NoError(t, l.Settle(ctx, 10))
		assert.Equal(t, turn{}, <-waiter)
	})
}

func TestAnAttemptThatWasTurnedAwayPaysOneToken(t *testing.T) {
	for err, spent := range map[error]int{
		policy.RetryAfter(errBusy, time.Second): 1, policy.Shed(errBusy): 1, policy.Unsent(errBusy): 1,
		errBusy: 4096, context.DeadlineExceeded: 4096, policy.Permanent(errBusy): 4096,
	} {
		synctest.Test(t, func(t *testing.T) {
			p := pipelineOf(t, seawall.Config{RateLimit: &ratelimit.Config{Rate: 1, Burst: 10_000}})
			ctx := ratelimit.WithCost(t.Context(), 4096)
			require.ErrorIs(t, p.Run(ctx, failing(err)), err)
			require.ErrorIs(t, p.RateLimiter().Run(ctx, failing(err)), err)
			assert.EqualValues(t, 10_000-2*spent, p.RateLimiter().Snapshot().Tokens, err)
		})
	}
}

func TestTheLimitHoldsWhileTheDependencyShedsEverything(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, runs := pipelineOf(t, seawall.Config{RateLimit: &ratelimit.Config{Rate: 10, KeyRate: 10}}), 0
		for range 100 {
			_ = p.Run(t.Context(), func(context.Context) error { runs++; return policy.Shed(errBusy) })
		}
		assert.Equal(t, 10, runs)
	})
}

func TestAnAttemptThatDoesNotRunPaysNothing(t *testing.T) {
	for _, config := range []ratelimit.Config{{Rate: 50}, {KeyRate: 50}} {
		for _, cost := range []int{1, 10} {
			synctest.Test(t, func(t *testing.T) {
				p := pipelineOf(t, seawall.Config{RateLimit: &config, Bulkhead: &bulkhead.Config{MaxConcurrent: 1}})
				ctx := as("a")
				if cost > 1 {
					ctx = ratelimit.WithCost(ctx, cost)
				}
				for range 100 {
					require.NoError(t, p.Ready(ctx))
				}
				require.NoError(t, p.Run(ctx, func(context.Context) error {
					for range 100 {
						require.ErrorIs(t, p.Run(ctx, succeed), bulkhead.ErrFull)
					}
					return nil
				}))
				assert.EqualValues(t, 1, p.RateLimiter().Snapshot().Admitted)
				assert.Equal(t, 50-cost, drain(as("a"), p.RateLimiter()))
			})
		}
	}
}

func TestAnOldPermitGivesBackNobodyElsesTokens(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLimiter(t, ratelimit.Config{KeyRate: 5000})
		old, err := l.Acquire(as("a"))
		require.NoError(t, err)
		drain(as("b"), l)
		for _, permit := range []policy.Permit{old, 0, 1 << 60} {
			l.Release(permit, policy.Result{Outcome: policy.Refused})
		}
		assert.Zero(t, drain(as("b"), l))
	})
}

// However often a caller settles, no more comes back than was paid.
func TestNoAttemptIsSettledTwice(t *testing.T) {
	type call struct {
		Cost, Used, Settles uint8
		IsShed              bool
	}
	rapid.Check(t, func(rt *rapid.T) {
		calls := rapid.SliceOfN(rapid.Make[call](), 1, 20).Draw(rt, "calls")
		var want int
		var got uint64
		synctest.Test(t, func(t *testing.T) {
			l := newLimiter(t, ratelimit.Config{Rate: 600})
			for _, c := range calls {
				ctx, result := ratelimit.WithCost(t.Context(), int(c.Cost)), error(nil)
				if c.IsShed {
					result = policy.Shed(errBusy)
				}
				err := l.Run(ctx, failing(result))
				for range c.Settles % 3 {
					require.NoError(t, l.Settle(ctx, int(c.Used)))
				}
				switch {
				case errors.Is(err, ratelimit.ErrLimited):
				case c.IsShed:
					want += min(int(c.Cost), 1)
				case c.Settles%3 > 0:
					want += int(c.Used)
				default:
					want += int(c.Cost)
				}
			}
			got = l.Snapshot().Spent
		})
		require.EqualValues(rt, want, got)
	})
}

func TestSettleNamesABadArgument(t *testing.T) {
	l := newLimiter(t, ratelimit.Config{Rate: 100})
	ctx := ratelimit.WithCost(t.Context(), 10)
	require.ErrorContains(t, l.Settle(t.Context(), 1), "ratelimit.WithCost")
	require.ErrorContains(t, l.Settle(ctx, -1), "given -1 tokens")
	require.NoError(t, pipelineOf(t, seawall.Config{}).RateLimiter().Settle(ctx, 1))
}
