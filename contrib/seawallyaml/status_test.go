package seawallyaml_test

import (
	"context"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v4"

	"github.com/seawall-go/seawall/seawallhttp"
)

type statusJSON struct {
	RefusedFiles []struct{ Path, Problem string } `json:"refused_files"`
	Pipelines    []struct {
		State  string
		Advice []struct {
			Setting string
			Set     map[string]string
		}
	}
}

func (w watched) status() (s statusJSON) {
	answer := httptest.NewRecorder()
	seawallhttp.StatusPage(w.pipelines).ServeHTTP(answer, httptest.NewRequest(http.MethodGet, "/?format=json", nil))
	require.NoError(w, json.Unmarshal(answer.Body.Bytes(), &s))
	return s
}

func TestStatusPageShowsARefusedFileUntilItIsMended(t *testing.T) {
	watching(t, withLimit(1), func(w watched) {
		require.Error(w, w.overwrite(billing("breaker: {open_for: 10}")))
		refused := w.status().RefusedFiles
		require.Len(w, refused, 1)
		assert.Equal(w, w.path, refused[0].Path)
		assert.Equal(w, "line 3: pipelines.billing.breaker.open_for is 10; add a unit, such as 10ms or 10s", refused[0].Problem)

		require.NoError(w, w.overwrite(withLimit(1)))
		assert.Empty(w, w.status().RefusedFiles)
	})
}

// edited returns file with each dotted key of billing set.
func edited(t *testing.T, file string, set map[string]string) string {
	var root map[string]any
	require.NoError(t, yaml.Unmarshal([]byte(file), &root))
	for key, value := range set {
		section, path := root, strings.Split("pipelines.billing."+key, ".")
		for _, name := range path[:len(path)-1] {
			if section[name] == nil {
				section[name] = map[string]any{}
			}
			section = section[name].(map[string]any)
		}
		section[path[len(path)-1]] = value
	}
	text, err := yaml.Marshal(root)
	require.NoError(t, err)
	return string(text) + "...\n"
}

// load starts bunch calls that each take latency, every so often, until stop is called.
func (w watched) load(bunch int, every, latency time.Duration) (stop func()) {
	ctx, cancel := context.WithCancel(w.Context())
	var callers sync.WaitGroup
	answer := func(ctx context.Context) error {
		select {
		case <-time.After(latency):
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	callers.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(every) {
			for range bunch {
				callers.Go(func() { _ = w.billing().Run(ctx, answer) })
			}
		}
	})
	return func() { cancel(); callers.Wait() }
}

func TestFollowingTheStatusPagesAdviceEndsTheSymptom(t *testing.T) {
	const builtin = "start_from: builtin"
	for name, c := range map[string]struct {
		file, setting  string
		bunch          int
		every, latency time.Duration
	}{
		"slower than the timeout":  {billing(builtin, "timeout: {attempt: 500ms, total: 1s}"), "timeout.attempt", 1, 50 * ms, 1200 * ms},
		"slower than the total":    {billing("timeout: {total: 1s}"), "timeout.total", 1, 50 * ms, 1200 * ms},
		"a probe would outlast":    {billing("timeout: {attempt: 1s}", "breaker: {half_open_for: 1s}"), "timeout.attempt", 1, 50 * ms, 1500 * ms},
		"slower than the adaptive": {billing("timeout: {attempt: 1s, total: 2s, adaptive: true}"), "timeout.attempt", 1, 50 * ms, 1500 * ms},
		"near p99":                 {billing(builtin, "timeout: {attempt: 400ms, total: 500ms}"), "timeout.attempt", 1, 50 * ms, 350 * ms},
		"total near p99":           {billing("timeout: {total: 400ms}"), "timeout.total", 1, 50 * ms, 350 * ms},
		"far above p99":            {billing(builtin), "timeout.attempt", 1, 50 * ms, 20 * ms},
		"far, beside a hedge":      {billing(builtin, "hedge: {delay: 2s}"), "timeout.attempt", 1, 50 * ms, 20 * ms},
		"far, beside a slow call":  {billing(builtin, "breaker: {slow_call: 2s, slow_rate: 0.5}"), "timeout.attempt", 1, 50 * ms, 20 * ms},
		"no timeout":               {billing("breaker: {half_open_for: 200ms}"), "timeout.attempt", 1, 50 * ms, 200 * ms},
		"over the rate":            {billing("rate_limit: {rate: 5}"), "rate_limit.rate", 1, 20 * ms, 20 * ms},
		"in bunches":               {billing("rate_limit: {rate: 100, burst: 2}"), "rate_limit.burst", 20, time.Second, 20 * ms},
		"too few slots":            {billing("bulkhead: {max_concurrent: 2}"), "bulkhead.max_concurrent", 1, 20 * ms, 200 * ms},
		"chaos":                    {billing("chaos: {error_rate: 0.5}"), "chaos", 1, 50 * ms, 20 * ms},
	} {
		t.Run(name, func(t *testing.T) {
			watching(t, c.file, func(w watched) {
				defer w.load(c.bunch, c.every, c.latency)()
				// It returns the Pipeline's state, and what the page says to set, if it mentions the setting.
				look := func() (state string, set map[string]string) {
					time.Sleep(40*time.Second + 3*ms) // Not at the instant of a call.
					row := w.status().Pipelines[0]
					for _, advice := range row.Advice {
						if advice.Setting == c.setting {
							require.NotEmpty(w, advice.Set)
							set = advice.Set
						}
					}
					return row.State, set
				}
				_, set := look()
				require.NotEmpty(w, set)
				require.NoError(w, w.overwrite(edited(w.T, c.file, set)), set)
				state, more := look()
				assert.Equal(w, "healthy", state, set)
				assert.Empty(w, more, set)
			})
		})
	}
}
