package breaker_test

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/seawall-go/seawall/breaker"
	"github.com/seawall-go/seawall/internal/fake"
)

// failuresToOpen returns the length of the streak that opens the breaker.
func (s *subject) failuresToOpen() (n int) {
	for ; s.State() == breaker.Closed; n++ {
		s.run.Times(1, fake.Fail)
	}
	return n
}

func TestDefaultStreakFollowsFlakiness(t *testing.T) {
	aloneAndInAPipeline(t, breaker.Config{}, func(t *testing.T, s *subject) {
		for range 50 {
			s.run.Times(3, fake.Fail)
			s.run.Times(1, fake.Succeed)
		}
		assert.Empty(t, s.changes())
		assert.Equal(t, 30, s.failuresToOpen())

		time.Sleep(3 * time.Second)
		s.run.Times(100, fake.Succeed)
		assert.Equal(t, 5, s.failuresToOpen())
	})
}

func TestQuickErrorsThatOvertakeSlowAnswersAreNoStreak(t *testing.T) {
	aloneAndInAPipeline(t, breaker.Config{}, func(t *testing.T, s *subject) {
		var calls sync.WaitGroup
		traffic := func(failEvery int) {
			for i := range 1000 {
				time.Sleep(time.Millisecond)
				calls.Go(func() {
					_ = s.run(t.Context(), func(ctx context.Context) error {
						if i%failEvery == 0 {
							return fake.Fail(ctx)
						}
						time.Sleep(2 * time.Second)
						return nil
					})
				})
			}
			calls.Wait()
		}
		traffic(20)
		assert.Empty(t, s.changes(), "50 errors came back in a row, but were 5% of the calls")
		traffic(1)
		assert.NotEmpty(t, s.changes())
	})
}

func TestDefaultOpenTimeIsJittered(t *testing.T) {
	aloneAndInAPipeline(t, breaker.Config{}, func(t *testing.T, s *subject) {
		seen := map[time.Duration]bool{}
		for range 20 {
			s.Reset()
			s.failuresToOpen()
			d := time.Until(s.Snapshot().NextProbe)
			assert.InDelta(t, 2, d.Seconds(), 1)
			seen[d] = true
		}
		assert.Greater(t, len(seen), 10)
	})
}

func TestHeavyTrafficBringsTheDefaultProbeForward(t *testing.T) {
	aloneAndInAPipeline(t, breaker.Config{}, func(t *testing.T, s *subject) {
		s.failuresToOpen()
		opened := time.Now()
		for s.run(t.Context(), fake.Succeed) != nil {
			time.Sleep(time.Millisecond)
		}
		assert.Equal(t, 25*time.Millisecond, time.Since(opened))
	})
}
