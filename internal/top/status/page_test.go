package status_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/breaker"
	"github.com/seawall-go/seawall/chaos"
	"github.com/seawall-go/seawall/hedge"
	"github.com/seawall-go/seawall/ratelimit"
	"github.com/seawall-go/seawall/retry"
	"github.com/seawall-go/seawall/seawallhttp"
	"github.com/seawall-go/seawall/timeout"
)

type statusJSON struct {
	Health          map[string]int
	Matched         int
	NeverCalled     []string  `json:"never_called"`
	RecentIncidents int       `json:"recent_incidents"`
	SettingsChanged time.Time `json:"settings_changed"`
	Fleet           *struct {
		InTouch     bool      `json:"in_touch"`
		LastContact time.Time `json:"last_contact"`
		Instances   int
	}
	Pipelines []statusRow
}

type statusRow struct {
	Name, Health, State, Summary string
	Since                        time.Time
	Waiting                      int
	WaitingFor                   map[string]int `json:"waiting_for"`
	Advice                       []struct {
		Setting, Text string
		Set           map[string]string
	}
	Recent, Total struct {
		Seconds                   float64
		Answered, Failed, Refused int
	}
	RecentIncident bool `json:"recent_incident"`
	Incidents      []struct {
		Began, Ended    time.Time
		Cause           string
		Failed, Refused int
	}
	SettingsChanged time.Time `json:"settings_changed"`
	Chart           struct {
		Seconds, Answered, Failed, Refused []float64
		Gap                                []bool
	}
	Bulkhead struct {
		State, Reason string
		Baseline      float64 `json:"baseline_seconds"`
		Target        float64 `json:"target_seconds"`
	}
	Settings []struct {
		Key, Value string
		Default    bool
	}
}

func (s statusJSON) names() (names []string) {
	for _, p := range s.Pipelines {
		names = append(names, p.Name)
	}
	return names
}

// An onlooker has a status page open.
type onlooker struct {
	t *testing.T
	*seawall.Registry
	page http.Handler
}

func lookAt(t *testing.T, configs map[string]seawall.Config) *onlooker {
	t.Helper()
	pipelines := seawall.NewRegistry()
	require.NoError(t, pipelines.Apply(configs))
	return &onlooker{t, pipelines, seawallhttp.StatusPage(pipelines)}
}

func (o *onlooker) request(method, query string) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	o.page.ServeHTTP(w, httptest.NewRequest(method, "/debug/seawall/?"+query, nil))
	return w
}

func (o *onlooker) read(query string) (s statusJSON) {
	w := o.request(http.MethodGet, "format=json&"+query)
	assert.NoError(o.t, json.Unmarshal(w.Body.Bytes(), &s), w.Body.String())
	return s
}

// after returns the first row once d has passed.
func (o *onlooker) after(d time.Duration) statusRow {
	time.Sleep(d)
	return o.read("").Pipelines[0]
}

func (o *onlooker) pipeline(name string) *seawall.Pipeline {
	p, ok := o.Get(name)
	require.True(o.t, ok, name)
	return p
}

func (o *onlooker) call(name string, times int, err error) {
	for range times {
		_ = o.pipeline(name).Run(o.t.Context(), func(context.Context) error { return err })
	}
}

var errWithSecret = errors.New("dial postgres://app:hunter2@db: refused")

func TestStatusPagePutsTheUnhealthyFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		o := lookAt(t, map[string]seawall.Config{"a-idle": {}, "b-well": {}, "c-Well": {}, "d-flaky": {}, "e-dead": {}})
		o.read("")
		o.call("b-well", 10, nil)
		o.call("c-Well", 10, nil)
		o.call("d-flaky", 9, nil)
		o.call("d-flaky", 1, errWithSecret)
		o.call("e-dead", 10, errWithSecret)
		time.Sleep(time.Second)

		all := o.read("")
		assert.Equal(t, []string{"e-dead", "d-flaky", "b-well", "c-Well", "a-idle"}, all.names())
		assert.Equal(t, map[string]int{"down": 1, "degraded": 1, "healthy": 2, "idle": 1}, all.Health)

		some := o.read("q=+WELL&limit=1")
		assert.Equal(t, []string{"b-well"}, some.names())
		assert.Equal(t, 2, some.Matched)
		assert.Equal(t, all.Health, some.Health, "a filter hides no trouble from the count")
		assert.Empty(t, o.read("limit=0").Pipelines)
		assert.Equal(t, []string{"e-dead", "a-idle"}, o.read("limit=1&open=a-idle&open=gone").names())
		assert.NotContains(t, o.request(http.MethodGet, "format=json").Body.String(), "hunter2")
	})
}

func TestStatusPageMeasuresBeforeItsFirstAnswer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		o := lookAt(t, map[string]seawall.Config{"db": {}})
		o.call("db", 1000, nil)
		time.AfterFunc(time.Second/2, func() { o.call("db", 7, errWithSecret) })

		row := o.after(0)
		assert.Equal(t, "down", row.Health, "a good past does not hide a bad present")
		assert.WithinDuration(t, time.Now().Add(-time.Second/2), row.Since, 0)
		assert.Equal(t, []int{0, 7, 1000}, []int{row.Recent.Answered, row.Recent.Failed, row.Total.Answered})
		assert.Equal(t, 1.0, row.Recent.Seconds)
	})
}

func TestStatusPageKeepsAMinuteAndThenForgets(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		o := lookAt(t, map[string]seawall.Config{"db": {}})
		row := o.after(0)
		for n := range 200 {
			o.call("db", n, nil)
			row = o.after(time.Second)
		}
		require.Len(t, row.Chart.Answered, 60)
		assert.Equal(t, []float64{140, 199}, []float64{row.Chart.Answered[0], row.Chart.Answered[59]})
		assert.Equal(t, 10.0, row.Recent.Seconds)
		assert.Equal(t, 1945, row.Recent.Answered, "190 + … + 199")

		o.call("db", 30, errWithSecret)
		row = o.after(time.Hour)
		assert.Equal(t, "idle", row.State, "an hour ago is not recent")
		assert.Len(t, row.Chart.Seconds, 1)
	})
}

func TestStatusPageServesManyReadersFromOneReading(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		o := lookAt(t, map[string]seawall.Config{"db": seawall.Defaults()})
		var readers sync.WaitGroup
		for range 8 {
			readers.Go(func() {
				for range 30 {
					o.call("db", 1, nil)
					assert.NoError(t, o.Apply(map[string]seawall.Config{"db": seawall.Defaults()}))
					o.after(100 * time.Millisecond)
				}
			})
		}
		readers.Wait()
		assert.Equal(t, []float64{1, 1, 1}, o.after(0).Chart.Seconds)
	})
}

func TestStatusPageReadsALargeRegistryLessOften(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		configs := make(map[string]seawall.Config)
		for i := range 10_000 {
			configs[fmt.Sprint(i)] = seawall.Config{}
		}
		o := lookAt(t, configs)
		o.read("limit=0")
		time.Sleep(time.Second)
		o.read("limit=0")
		time.Sleep(time.Second)
		assert.Equal(t, []float64{1, 2}, o.read("limit=1").Pipelines[0].Chart.Seconds)
	})
}

func TestStatusPageStartsOverForANewPipelineOfTheSameName(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		o := lookAt(t, map[string]seawall.Config{"db": {}, "gone": {}})
		o.call("db", 100, nil)
		o.read("")
		o.Remove("db")
		o.Remove("gone")
		require.NoError(t, o.Apply(map[string]seawall.Config{"db": {}}))
		assert.Zero(t, o.after(time.Second).Recent)
		assert.Equal(t, []string{"db"}, o.read("").names())
	})
}

func TestStatusPageCountsTheCallersWhoWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		o := lookAt(t, map[string]seawall.Config{"mail": {}})
		o.pipeline("mail").Disable("migration")
		for range 3 {
			go func() { _ = o.pipeline("mail").Ready(t.Context()) }()
		}
		row := o.after(time.Second)
		assert.Equal(t, 3, row.Waiting)
		assert.Contains(t, row.Summary, "Callers waiting for the kill switch: 3.")
	})
}

func TestStatusPageShowsTheFleet(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		o := lookAt(t, nil)
		assert.Nil(t, o.read("").Fleet)
		status := seawall.FleetStatus{InTouch: true, LastContact: time.Now(), Instances: 3}
		o.SetFleet(func() seawall.FleetStatus { return status })
		assert.True(t, o.read("").Fleet.InTouch)

		status.InTouch = false
		fleet := o.read("").Fleet
		assert.False(t, fleet.InTouch)
		assert.Equal(t, 3, fleet.Instances)
		assert.WithinDuration(t, status.LastContact, fleet.LastContact, 0)
	})
}

func TestStatusPageShowsSettingsUnderTheirYAMLKeys(t *testing.T) {
	for name, c := range map[string]struct {
		cfg  seawall.Config
		want []string
	}{
		"none": {},
		"set and default": {
			seawall.Config{
				Timeout:   &timeout.Config{Total: 5 * time.Minute},
				Retry:     &retry.Config{MaxAttempts: 2, Budget: retry.Budget{Ratio: 0.2}},
				Breaker:   &breaker.Config{OpenFor: 90 * time.Second, ObserveOnly: true},
				RateLimit: &ratelimit.Config{Rate: 1e6},
				Chaos:     &chaos.Config{},
				Classify:  func(err error) error { return err },
			},
			[]string{
				"timeout.total: 5m", "retry.max_attempts: 2", "retry.base_delay: 100ms (default)", "retry.max_delay: 2s (default)",
				"retry.max_retry_after: 1m (default)", "retry.budget.burst: 20 (default)", "retry.budget.ratio: 0.2",
				"breaker.open_for: 1m30s", "breaker.probes: 1 (default)", "breaker.observe_only: true",
				"rate_limit.rate: 1000000", "rate_limit.burst: 1000000 (default)", "chaos: {}",
			},
		},
		"hedge alone": {seawall.Config{Hedge: &hedge.Config{Delay: time.Hour}}, []string{"hedge.delay: 1h", "hedge.max_hedges: 1 (default)"}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var got []string
				for _, s := range lookAt(t, map[string]seawall.Config{"db": c.cfg}).after(0).Settings {
					got = append(got, s.Key+": "+s.Value+map[bool]string{true: " (default)"}[s.Default])
				}
				assert.Equal(t, c.want, got)
			})
		})
	}
}

func TestStatusPageHoldsNoDataAndLoadsNothingFromElsewhere(t *testing.T) {
	w := lookAt(t, map[string]seawall.Config{"<i>billing": {}}).request(http.MethodGet, "q=<i>billing")
	assert.Equal(t, "text/html; charset=utf-8", w.Header().Get("Content-Type"))
	assert.Contains(t, w.Header().Get("Content-Security-Policy"), "default-src 'none'")
	assert.Contains(t, w.Body.String(), "<title>seawall</title>")
	assert.NotContains(t, w.Body.String(), "billing")
	assert.NotContains(t, w.Body.String(), "{{")
}

func TestStatusPageRefusesBadRequests(t *testing.T) {
	o := lookAt(t, nil)
	for query, want := range map[string]string{
		"format=xml": `format is "xml"`, "format=JSON&limit=-1": `limit is "-1"`, "format=json&limit=all": `limit is "all"`,
	} {
		w := o.request(http.MethodGet, query)
		assert.Equal(t, http.StatusBadRequest, w.Code)
		assert.Contains(t, w.Body.String(), want)
	}
	assert.Equal(t, http.StatusMethodNotAllowed, o.request(http.MethodPost, "").Code)
	assert.Panics(t, func() { seawallhttp.StatusPage(nil) })
}

func TestStatusPageStopsWaitingForAClientThatLeft(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
		defer cancel()
		w, start := httptest.NewRecorder(), time.Now()
		lookAt(t, nil).page.ServeHTTP(w, httptest.NewRequestWithContext(ctx, http.MethodGet, "/?format=json", nil))
		assert.Equal(t, http.StatusServiceUnavailable, w.Code)
		assert.Equal(t, time.Millisecond, time.Since(start))
	})
}
