package status_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/breaker"
	"github.com/seawall-go/seawall/retry"
	"github.com/seawall-go/seawall/timeout"
)

func TestStatusPageTellsOfAnIncidentThatNobodyWatched(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		o := lookAt(t, map[string]seawall.Config{"a-well": {}, "db": {Breaker: &breaker.Config{ConsecutiveFailures: 5, OpenFor: time.Minute}}})
		began := time.Now()
		o.call("db", 25, errWithSecret)
		time.Sleep(time.Minute)
		o.call("db", 1, nil)
		time.Sleep(10 * time.Minute)
		time.AfterFunc(time.Second/2, func() { o.call("a-well", 1, nil) })

		page := o.read("")
		assert.Equal(t, 1, page.RecentIncidents)
		assert.Equal(t, []string{"db", "a-well"}, page.names())
		row := page.Pipelines[0]
		assert.True(t, row.RecentIncident)
		require.Len(t, row.Incidents, 1)
		in := row.Incidents[0]
		assert.WithinDuration(t, began, in.Began, 0)
		assert.WithinDuration(t, began.Add(time.Minute), in.Ended, 0)
		assert.Equal(t, "attempts failed; the breaker opened (5 failures in a row)", in.Cause)
		assert.Equal(t, []int{5, 20}, []int{in.Failed, in.Refused})

		time.Sleep(time.Hour)
		row = o.read("q=db").Pipelines[0]
		assert.False(t, row.RecentIncident)
		assert.Len(t, row.Incidents, 1)
	})
}

func TestStatusPageKnowsWhyABreakerOpenedBeforeAnyoneLooked(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		o := lookAt(t, map[string]seawall.Config{"db": {
			Timeout: &timeout.Config{Attempt: time.Second}, Breaker: &breaker.Config{ConsecutiveFailures: 2, OpenFor: time.Hour},
		}})
		for range 2 {
			o.hang(1, time.Hour)
			time.Sleep(2 * time.Second)
		}
		row := o.after(time.Minute)
		assert.Contains(t, row.Summary, "Attempts time out.")
		assert.Contains(t, row.allAdvice(), "timeout.attempt: Attempts outlast the timeout, 1s.")
		require.Len(t, row.Incidents, 1)
		assert.Zero(t, row.Incidents[0].Ended)
	})
}

func TestStatusPageLeavesAGapWhereNobodyLooked(t *testing.T) {
	for _, away := range []time.Duration{5 * time.Second, 40 * time.Second} {
		synctest.Test(t, func(t *testing.T) {
			o := lookAt(t, map[string]seawall.Config{"db": {}})
			o.read("")
			o.call("db", 1000, errWithSecret)
			time.AfterFunc(away+time.Second/2, func() { o.call("db", 5, nil) })
			o.after(away)
			row := o.after(time.Second)
			assert.Equal(t, []bool{false, true, false}, row.Chart.Gap[:3])
			assert.Equal(t, []float64{1, away.Seconds(), 1}, row.Chart.Seconds[:3])
			assert.Equal(t, []float64{0, 0, 0}, row.Chart.Failed[:3])
			assert.Equal(t, away > 10*time.Second, row.State == "healthy", "the state is of the last 10 s")
			assert.Len(t, row.Incidents, 1)
		})
	}
}

func TestStatusPageCountsACallThatWasSentAndFailedAsFailed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		o := lookAt(t, map[string]seawall.Config{"db": {
			Retry: &retry.Config{BaseDelay: time.Millisecond}, Breaker: &breaker.Config{ConsecutiveFailures: 5, ObserveOnly: true},
		}})
		o.read("")
		o.call("db", 100, errWithSecret)
		row := o.after(time.Second)
		assert.Contains(t, row.Summary, "calls are still sent")
		assert.Equal(t, []int{100, 0}, []int{row.Recent.Failed, row.Recent.Refused})
		assert.Equal(t, []int{100, 0}, []int{row.Incidents[0].Failed, row.Incidents[0].Refused})
	})
}

func TestStatusPageSaysWhenTheSettingsLastChanged(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		hooked := seawall.Defaults()
		hooked.Classify = func(err error) error { return err }
		o := lookAt(t, map[string]seawall.Config{"a": hooked, "b": {}})
		assert.Zero(t, o.read("").SettingsChanged)

		changed := time.Now()
		require.NoError(t, o.Apply(map[string]seawall.Config{"a": seawall.Defaults(), "b": seawall.Defaults()}))
		time.Sleep(time.Second)
		page := o.read("")
		assert.WithinDuration(t, changed, page.SettingsChanged, 0)
		assert.Zero(t, page.Pipelines[0].SettingsChanged, "it was given the settings that it had")
		assert.WithinDuration(t, changed, page.Pipelines[1].SettingsChanged, 0)
	})
}
