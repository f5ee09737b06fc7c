package ratelimit_test

import (
	"context"
	"fmt"
	"log"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/seawall-go/seawall/internal/steps"
	"github.com/seawall-go/seawall/policy"
	"github.com/seawall-go/seawall/ratelimit"
)

func ExampleWithCost() {
	limiter, err := ratelimit.New(ratelimit.Config{Rate: 1200 / 60, Burst: 1200}) // 1,200 tokens a minute.
	if err != nil {
		log.Fatal(err)
	}
	ctx := context.Background()
	ctx = ratelimit.WithCost(ctx, 500) // Each attempt takes 500 tokens.
	for range 3 {
		fmt.Println(limiter.Run(ctx, func(context.Context) error { return nil }))
	}
	// Output:
	// <nil>
	// <nil>
	// rate limit exceeded
}

func TestACostTakesThatManyTokens(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLimiter(t, ratelimit.Config{Rate: 100, KeyRate: 1, KeyBurst: 130})
		forty := ratelimit.WithCost(t.Context(), 40)
		assert.Equal(t, 2, drain(forty, l))
		_, err := l.Acquire(forty)
		assert.Equal(t, 200*time.Millisecond, retryAfter(err).Round(time.Microsecond))
		assert.Equal(t, 20, drain(t.Context(), l))
		_, err = l.Acquire(ratelimit.WithCost(t.Context(), 0))
		require.NoError(t, err)
		assert.EqualValues(t, 100, l.Snapshot().Spent)

		time.Sleep(time.Second)
		assert.Equal(t, 31, drain(t.Context(), l), "the key got back what Rate refused")
	})
}

func TestACostThatCanNeverFitIsNamed(t *testing.T) {
	l := newLimiter(t, ratelimit.Config{Rate: 100, KeyRate: 50, MaxWait: time.Hour})
	for cost, text := range map[int]string{-1: "zero or more", 51: "RateLimit.KeyBurst is 50", 101: "RateLimit.Burst is 100"} {
		_, err := l.Acquire(ratelimit.WithCost(t.Context(), cost))
		require.ErrorIs(t, err, ratelimit.ErrCost)
		require.ErrorContains(t, err, text)
		assert.Equal(t, policy.Ignored, policy.Judge(t.Context(), err).Outcome)
	}
	assert.EqualValues(t, 100, l.Snapshot().Tokens)
}

func TestALargeCostKeepsItsPlaceInTheQueue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLimiter(t, ratelimit.Config{Rate: 100, MaxWait: time.Hour})
		drain(t.Context(), l)
		leaving, leave := context.WithCancel(ratelimit.WithCost(t.Context(), 50))
		enqueue(leaving, l)
		large, small := enqueue(ratelimit.WithCost(t.Context(), 100), l), enqueue(t.Context(), l)
		assert.EqualValues(t, 151, l.Snapshot().Owed)
		leave()
		assert.Equal(t, turn{waited: time.Second}, <-large)
		assert.Equal(t, turn{waited: 1010 * time.Millisecond}, <-small)
	})
}

func TestACostAboveALeaseIsRepaid(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLimiter(t, ratelimit.Config{Rate: 1000, MaxWait: time.Hour})
		steps.Of(l).SetLease(100, 100)
		large := ratelimit.WithCost(t.Context(), 500)
		assert.Equal(t, 1, drain(large, l))
		second, third := enqueue(large, l), enqueue(large, l)
		assert.Equal(t, turn{waited: 5 * time.Second}, <-second)
		assert.Equal(t, turn{waited: 10 * time.Second}, <-third)
	})
}

func TestNoStretchOfTimeExceedsTheLimitInCosts(t *testing.T) {
	const rate, burst = 100, 50
	type caller struct{ After, Cost, Patience uint8 }
	type admission struct {
		at   time.Time
		cost int
	}
	rapid.Check(t, func(rt *rapid.T) {
		callers := rapid.SliceOfN(rapid.Make[caller](), 1, 40).Draw(rt, "callers")
		var admitted []admission
		synctest.Test(t, func(t *testing.T) {
			l := newLimiter(t, ratelimit.Config{Rate: rate, Burst: burst, MaxWait: time.Second})
			var mu sync.Mutex
			var wg sync.WaitGroup
			for _, c := range callers {
				time.Sleep(time.Duration(c.After)*time.Millisecond + 1)
				wg.Go(func() {
					cost := int(c.Cost) % (burst + 1)
					ctx, cancel := context.WithCancel(ratelimit.WithCost(t.Context(), cost))
					defer time.AfterFunc(time.Duration(c.Patience)*10*time.Millisecond+1, cancel).Stop()
					if _, err := l.Acquire(ctx); err == nil {
						mu.Lock()
						defer mu.Unlock()
						admitted = append(admitted, admission{time.Now(), cost})
					}
				})
			}
			wg.Wait()
		})
		for i, first := range admitted {
			sum := 0
			for _, last := range admitted[i:] {
				sum += last.cost
				require.LessOrEqual(rt, float64(sum), burst+rate*last.at.Sub(first.at).Seconds()+1e-3)
			}
		}
	})
}
