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

// pasted returns file with the advice under billing, as the page shows it.
func pasted(file string, set map[string]string) string {
	var lines string
	for key, value := range set {
		lines += "    " + key + ": " + value + "\n"
	}
	return strings.Replace(file, "billing:\n", "billing:\n"+lines, 1)
}

func TestDottedKeyWinsOverItsSectionAndLeavesTheRest(t *testing.T) {
	want := parse(t, billing("rate_limit: {rate: 48, burst: 5}", "retry: {budget: {burst: 7}}"))
	assert.Equal(t, want, parse(t, billing("rate_limit.rate: 48", "rate_limit: {rate: 30, burst: 5}", "retry.budget.burst: 7")))
	assert.Equal(t, want, parse(t, billing("rate_limit: {rate: 30, burst: 5}", "rate_limit.rate: 48", "retry: {budget.burst: 7}")))
}

// load starts a call that takes latency every so often, until stop is called.
func (w watched) load(every, latency time.Duration) (stop func()) {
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
			callers.Go(func() { _ = w.billing().Run(ctx, answer) })
		}
	})
	return func() { cancel(); callers.Wait() }
}

func TestPastingTheStatusPagesAdviceEndsTheSymptom(t *testing.T) {
	const builtin = "start_from: builtin"
	for name, c := range map[string]struct {
		file, setting  string
		every, latency time.Duration
	}{
		"a probe would outlast": {billing("timeout: {attempt: 1s}", "breaker: {half_open_for: 1s}"), "timeout.attempt", 50 * ms, 900 * ms},
		"near p99":              {billing(builtin, "timeout: {attempt: 400ms, total: 500ms}"), "timeout.attempt", 50 * ms, 350 * ms},
		"total near p99":        {billing("timeout: {total: 400ms}"), "timeout.total", 50 * ms, 350 * ms},
		"over the rate":         {billing("rate_limit: {rate: 5}"), "rate_limit.rate", 20 * ms, 20 * ms},
	} {
		t.Run(name, func(t *testing.T) {
			watching(t, c.file, func(w watched) {
				defer w.load(c.every, c.latency)()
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
				require.NoError(w, w.overwrite(pasted(c.file, set)), set)
				state, more := look()
				assert.Equal(w, "healthy", state, set)
				assert.Empty(w, more, set)
			})
		})
	}
}
