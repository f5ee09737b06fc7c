package browser_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/breaker"
	"github.com/seawall-go/seawall/contrib/seawallyaml"
	"github.com/seawall-go/seawall/policy"
	"github.com/seawall-go/seawall/ratelimit"
	"github.com/seawall-go/seawall/retry"
)

// countsOfTheFirstRow gives each heading's count since the start, and then its parts'.
const countsOfTheFirstRow = `(() => {
	const groups = {};
	let heading;
	for (const { classList, cells } of document.querySelector(".counts tbody").rows) {
		if (!classList.contains("part")) groups[heading = cells[0].textContent] = [];
		groups[heading].push(Number(cells[2].textContent.replaceAll(",", "")));
	}
	return groups;
})()`

func TestOpenRowUsesPlainWordsAndItsCountsAddUp(t *testing.T) {
	t.Parallel()
	cfg := seawall.Defaults()
	cfg.Retry = &retry.Config{BaseDelay: time.Microsecond, Budget: retry.Budget{Burst: 1, Ratio: 0.01}}
	cfg.Breaker, cfg.RateLimit = &breaker.Config{ConsecutiveFailures: 1000}, &ratelimit.Config{Rate: 0.01, Burst: 150}
	pipelines := seawall.NewRegistry()
	require.NoError(t, pipelines.Apply(map[string]seawall.Config{"billing": cfg}))
	billing, no, luck := get(t, pipelines, "billing"), errors.New("no"), rand.New(rand.NewPCG(1, 2))
	results := []error{nil, nil, no, policy.Permanent(no), policy.Shed(no), policy.Ignore(no)}
	const calls = 200
	for range calls {
		_ = billing.Run(t.Context(), func(context.Context) error { return results[luck.IntN(len(results))] })
	}
	b := open(t, pipelines)
	b.openEveryRow()
	b.screenshot("newcomer")

	groups, s := evaluate[map[string][]uint64](b, countsOfTheFirstRow), billing.Snapshot()
	require.NotEmpty(t, groups["Calls"])
	assert.EqualValues(t, calls, groups["Calls"][0])
	assert.Equal(t, s.Calls[policy.Refused], groups["Refusals, of a call or a retry"][0])
	for heading, counts := range groups {
		var sum uint64
		for _, n := range counts[1:] {
			sum += n
		}
		assert.Equal(t, counts[0], sum, heading)
	}
	text := evaluate[string](b, "document.body.innerText")
	assert.NotRegexp(t, `(?i)watching|shedding|unlimited|baseline|target|further down|stopped by|\btrips?\b`, text)
	for _, words := range []string{"Half-open sends a few", "by the retry budget", "by the rate limit", "no limit", "usual latency"} {
		assert.Contains(t, text, words)
	}
}

func TestSaysWhatCallersWaitFor(t *testing.T) {
	t.Parallel()
	pipelines := seawall.NewRegistry()
	require.NoError(t, pipelines.Apply(map[string]seawall.Config{"mail": {RateLimit: &ratelimit.Config{Rate: 0.001, Burst: 1}}}))
	var callers sync.WaitGroup
	t.Cleanup(callers.Wait)
	for range 597 {
		callers.Go(func() {
			_ = get(t, pipelines, "mail").Run(policy.WithWaiting(t.Context()), func(context.Context) error { return nil })
		})
	}
	b := open(t, pipelines)
	b.shows(".state", "Calls wait")
	b.shows(".summary", "Callers waiting for the rate limit: 596.")
	b.openEveryRow()
	b.shows(".policies", "596 for the rate limit")
	assert.NotContains(t, evaluate[string](b, "document.body.innerText"), "0 waiting")
}

func TestAdviceCanBePastedIntoTheFile(t *testing.T) {
	t.Parallel()
	const file = "pipelines:\n  shipping:\n    rate_limit: {rate: 2, burst: 5}\n"
	path, pipelines := filepath.Join(t.TempDir(), "seawall.yaml"), seawall.NewRegistry()
	require.NoError(t, os.WriteFile(path, []byte(file), 0o600))
	stop, err := seawallyaml.Watch(path, pipelines, seawallyaml.WatchConfig{Interval: 20 * time.Millisecond, OnReload: func(error) {}})
	require.NoError(t, err)
	defer stop()
	drive(t, get(t, pipelines, "shipping"))
	b := open(t, pipelines)
	b.openEveryRow()
	b.shows(".advice code", "rate_limit.rate: ")
	advice := evaluate[string](b, `document.querySelector(".advice code").innerText`)

	require.NoError(t, os.WriteFile(path, []byte(file+"    "+advice+"\n  shippnig: {}\n"), 0o600))
	b.shows(".settings", advice[len("rate_limit."):])
	b.shows(".settings", "burst: 5")
	b.shows("#unused", "Never called: shippnig.")
}

func TestShowsTheTimeZoneTheStartAndARestart(t *testing.T) {
	t.Parallel()
	b := open(t, registryOf(t, "billing"))
	_, err := chromedp.Call(b.ctx, emulation.SetTimezoneOverride, emulation.SetTimezoneOverrideParams{TimezoneID: "Asia/Tokyo"})
	require.NoError(t, err)
	b.do(chromedp.Reload())
	b.shows("#clock", "GMT+9")
	b.until(`/started .*\d GMT\+9$/.test(document.querySelector("#instance").textContent)`)
	assert.True(t, evaluate[bool](b, `document.querySelector("#restarted").hidden`))

	b.hasRestarted.Store(true)
	b.shows("#restarted", "restarted, or another instance answers. Counts and incidents begin at Jan 2, 12:04:05 GMT+9")
}
