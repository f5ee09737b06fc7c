package seawall_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/seawall-go/seawall/policy"
)

func TestBadItemsAmongGoodOnesTakeAtMostTwiceAsLongAsWithPlainRetries(t *testing.T) {
	for _, c := range allCrews {
		for _, j := range []job{
			{items: 1000, isBad: badShare(10), failsAfter: ms},
			{items: 1000, isBad: badShare(10), failsAfter: time.Minute}, // They time out.
		} {
			t.Run(fmt.Sprint(c.name, ", failing in ", j.failsAfter), func(t *testing.T) {
				plain, got := j.run(t, plainWorkers(c.workers)), j.run(t, c)
				t.Logf("%v; plain retries %v", got, plain)
				assert.Zero(t, got.lost)
				assert.Less(t, got.took, 2*plain.took)
			})
		}
	}
}

func TestARunOfBadItemsTakesPatienceForEach(t *testing.T) {
	for _, c := range workerCrews {
		for patience, most := range map[time.Duration]time.Duration{0: 20 * time.Minute, time.Second: 4 * time.Minute} {
			t.Run(fmt.Sprint(c.name, ", Patience ", patience), func(t *testing.T) {
				got := job{items: 300, isBad: badRun(100, 100), failsAfter: ms, patience: patience}.run(t, c)
				t.Log(got)
				assert.Zero(t, got.lost)
				assert.Less(t, got.took, most)
			})
		}
	}
}

func TestEachLooksPastARunOfBadItems(t *testing.T) {
	for _, c := range []crew{byEach, byEachAndClient} {
		for _, from := range []int{0, 500} {
			got := job{items: 1000, isBad: badRun(from, 100), failsAfter: ms}.run(t, c)
			t.Log(c.name, got)
			assert.Zero(t, got.lost)
			assert.Less(t, got.took, 10*time.Second, c.name)
		}
	}
}

func TestBadItemsThatAreMarkedCostOneAttemptAndNoPause(t *testing.T) {
	for _, c := range allCrews {
		j := job{items: 300, isBad: badRun(100, 100), failsAfter: ms, mark: policy.Permanent}
		got := j.run(t, c)
		assert.Equal(t, 300, got.attempts, c.name)
		assert.Less(t, got.took, 2*time.Second+j.run(t, plainWorkers(c.workers)).took, c.name)
	}
}
