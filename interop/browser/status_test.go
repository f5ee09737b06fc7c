package browser_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/breaker"
	"github.com/seawall-go/seawall/hedge"
	"github.com/seawall-go/seawall/ratelimit"
)

func registryOf(t testing.TB, names ...string) *seawall.Registry {
	t.Helper()
	configs := make(map[string]seawall.Config)
	for _, name := range names {
		cfg := seawall.Defaults()
		cfg.Retry.MaxAttempts = 1
		cfg.Breaker = &breaker.Config{ConsecutiveFailures: 5, OpenFor: 200 * time.Millisecond}
		configs[name] = cfg
	}
	pipelines := seawall.NewRegistry()
	require.NoError(t, pipelines.Apply(configs))
	return pipelines
}

func get(t testing.TB, pipelines *seawall.Registry, name string) *seawall.Pipeline {
	t.Helper()
	p, ok := pipelines.Get(name)
	require.True(t, ok, name)
	return p
}

// drive calls p until the test ends. The calls fail while the result is set.
func drive(t testing.TB, p *seawall.Pipeline) (failing *atomic.Bool) {
	failing = new(atomic.Bool)
	var caller sync.WaitGroup
	caller.Go(func() {
		for ; t.Context().Err() == nil; time.Sleep(20 * time.Millisecond) {
			_ = p.Run(t.Context(), func(context.Context) error {
				if failing.Load() {
					return errors.New("password hunter2 was refused")
				}
				return nil
			})
		}
	})
	t.Cleanup(caller.Wait)
	return failing
}

// everyHealth has a Pipeline of each health, with every policy among them.
func everyHealth(t *testing.T) *seawall.Registry {
	pipelines := registryOf(t, "billing", "catalog", "reports")
	limited := seawall.Defaults()
	limited.Hedge, limited.RateLimit = &hedge.Config{}, &ratelimit.Config{Rate: 2, Burst: 1}
	require.NoError(t, pipelines.Apply(map[string]seawall.Config{"geocoder": limited}))
	pipelines.SetFleet(func() seawall.FleetStatus { return seawall.FleetStatus{LastContact: time.Now()} })
	drive(t, get(t, pipelines, "billing")).Store(true)
	drive(t, get(t, pipelines, "catalog"))
	drive(t, get(t, pipelines, "geocoder"))
	return pipelines
}

func TestBreakerOpensAndClosesWithNoReload(t *testing.T) {
	t.Parallel()
	pipelines := registryOf(t, "accounts", "billing")
	drive(t, get(t, pipelines, "accounts"))
	failing := drive(t, get(t, pipelines, "billing"))
	b := open(t, pipelines)
	evaluate[bool](b, "window.sameDocument = true")
	b.shows("h1", "All is well")
	assert.Equal(t, []string{"accounts", "billing"}, b.names())

	failing.Store(true)
	b.shows(".row .state", "Breaker open")
	assert.Equal(t, []string{"billing", "accounts"}, b.names())
	assert.Equal(t, "1 down · seawall", evaluate[string](b, "document.title"))
	b.until(`document.querySelector("path.refused").getBBox().height > 0.5`)
	b.openEveryRow()
	b.shows(".row .policies", "opened 1 time since the start")
	b.shows(".row .policies", "in a row")
	b.shows(".row:nth-child(2) .policies", "in flight, no limit")
	b.shows(".row:nth-child(2) .policies", "usual latency")
	b.shows(".row .settings", "open_for: 200ms")
	assert.NotContains(t, evaluate[string](b, "document.documentElement.outerHTML"), "hunter2")
	b.screenshot("open")

	failing.Store(false)
	b.shows(".row .state", "Recovering")
	b.shows(".row .policies", "closed for")
	b.shows("h1", "All is well now")
	b.shows(".row .lately", "Incident")
	assert.True(t, evaluate[bool](b, "window.sameDocument === true"))
}

func TestFitsAPhone(t *testing.T) {
	t.Parallel()
	b := open(t, everyHealth(t))
	b.shows("h1", "1 down, 1 degraded")
	b.do(chromedp.EmulateViewport(375, 700, chromedp.EmulateMobile, chromedp.EmulateScale(2)))
	b.screenshot("phone")
	b.openEveryRow()
	for _, width := range []int{920, 768, 375, 320} {
		b.do(chromedp.EmulateViewport(int64(width), 4000, chromedp.EmulateMobile))
		b.assertFitsWidth(width)
	}
	b.screenshot("phone-open")
}

// colours gives the page's luminance, and each text whose contrast is under WCAG's 4.5.
const colours = `(() => {
	const canvas = new OffscreenCanvas(1, 1).getContext("2d", {willReadFrequently: true});
	const luminance = (layers) => {
		for (canvas.fillStyle of layers) canvas.fillRect(0, 0, 1, 1);
		const [r, g, b] = [...canvas.getImageData(0, 0, 1, 1).data].map((c) => (c / 255) ** 2.2);
		return 0.2126 * r + 0.7152 * g + 0.0722 * b;
	};
	const behind = (e) => e ? [...behind(e.parentElement), getComputedStyle(e).backgroundColor] : [];
	const texts = [...document.querySelectorAll("body *")].filter((e) => e.checkVisibility() && e.firstChild?.data?.trim());
	const faint = texts.filter((e) => {
		const pair = [luminance([getComputedStyle(e).color]), luminance(behind(e))];
		return (Math.max(...pair) + 0.05) / (Math.min(...pair) + 0.05) < 4.5;
	});
	return {Page: luminance(behind(document.body)), Texts: texts.length, Faint: faint.map((e) => e.textContent)};
})()`

func TestIsLegibleInLightAndDark(t *testing.T) {
	t.Parallel()
	b := open(t, everyHealth(t))
	b.shows("h1", "1 down, 1 degraded")
	b.openEveryRow()
	for scheme, luminance := range map[string]float64{"light": 1, "dark": 0} {
		b.prefer(scheme)
		got := evaluate[struct {
			Page  float64
			Texts int
			Faint []string
		}](b, colours)
		assert.InDelta(t, luminance, got.Page, 0.1, scheme)
		assert.Greater(t, got.Texts, 100)
		assert.Empty(t, got.Faint, scheme)
		b.screenshot(scheme)
	}
}

func TestWorksByKeyboard(t *testing.T) {
	t.Parallel()
	pipelines := registryOf(t, "accounts", "billing", "catalog")
	b := open(t, pipelines)
	b.do(chromedp.KeyEvent(kb.Tab + kb.Enter))
	b.shows("#pause", "Resume")
	get(t, pipelines, "catalog").Disable("test")
	time.Sleep(2500 * time.Millisecond)
	assert.Equal(t, []string{"accounts", "billing", "catalog"}, b.names(), "a paused page keeps still")
	b.do(chromedp.KeyEvent(kb.Enter))
	b.shows(".row .name", "catalog")

	b.do(chromedp.KeyEvent(strings.Repeat(kb.Tab, 4) + kb.Enter))
	b.shows(".row[open] .name", "billing")
	b.shows(".row[open] .settings", "consecutive_failures: 5")
	get(t, pipelines, "billing").Disable("test")
	b.shows(".row[open] .state", "Disabled")
	b.shows(".row[open] > summary:focus-visible", "billing")
	b.do(chromedp.KeyEvent(kb.Tab + kb.Enter)) // The button that sorts.
	b.shows(".row .name", "billing")

	b.search("CAT")
	b.until(`document.querySelectorAll(".row").length === 1`)
	b.do(chromedp.Reload())
	b.shows(".row .name", "catalog")
	assert.Equal(t, []string{"catalog"}, b.names(), "the address keeps the filter")
	b.search("zz")
	b.shows("#shown", "No name contains that.")
}

func TestNamesStayText(t *testing.T) {
	t.Parallel()
	const markup = `</script><img src="data:," onload="window.ran = true"><b>&amp;`
	names := []string{markup, "__proto__", "{{nonce}}", "a&format=xml #1", "\u202egnillib", "支付 🌊", strings.Repeat("w", 512)}
	pipelines := registryOf(t, names...)
	get(t, pipelines, markup).Disable("<b>why</b>")
	b := open(t, pipelines)
	b.openEveryRow()
	assert.ElementsMatch(t, names, b.names())
	b.shows(".row .summary", "<b>why</b>")
	assert.False(t, evaluate[bool](b, `Boolean(window.ran || document.querySelector("img, .name *, .summary *"))`))
	b.assertFitsWidth(1200)
	b.screenshot("names")

	b.search("&format=xml #")
	b.until(`document.querySelectorAll(".row").length === 1`)
	assert.Equal(t, []string{"a&format=xml #1"}, b.names())
}

func TestSaysWhenItOrItsInstanceIsOutOfTouch(t *testing.T) {
	t.Parallel()
	pipelines := seawall.NewRegistry()
	b := open(t, pipelines)
	b.shows("h1", "No Pipelines")

	pipelines.SetFleet(func() seawall.FleetStatus { return seawall.FleetStatus{} })
	b.shows("#alone", "has not yet reached its fleet")

	var inTouch atomic.Bool
	inTouch.Store(true)
	pipelines.SetFleet(func() seawall.FleetStatus {
		return seawall.FleetStatus{InTouch: inTouch.Load(), LastContact: time.Now(), Instances: 12}
	})
	b.shows("#fleet", "In touch with a fleet of 12")
	inTouch.Store(false)
	b.shows("#alone", "lost touch with its fleet at")

	b.serverIsDown.Store(true)
	b.shows("#lost", "The service answers 503. What you see is from")
	assert.Equal(t, "No answer · seawall", evaluate[string](b, "document.title"))
	b.serverIsDown.Store(false)
	b.until(`document.querySelector("#lost").hidden`)
}

func numbered(n int) []string {
	names := make([]string, n)
	for i := range names {
		names[i] = fmt.Sprintf("tenant-%05d", i)
	}
	return names
}

// The page stays quick because its size does not depend on the Registry's.
// BenchmarkRefresh has the times.
func TestDrawsOnlyTheWorstOfAThousandPipelines(t *testing.T) {
	t.Parallel()
	const n = 1000
	names := numbered(n)
	pipelines := registryOf(t, names...)
	get(t, pipelines, names[n-1]).Breaker().ForceOpen()
	b := open(t, pipelines)
	b.shows("h1", "1 down")
	assert.Equal(t, append([]string{names[n-1]}, names[:49]...), b.names())

	b.do(chromedp.Click(chromedp.CSS("#more")))
	b.shows("#shown", "The first 100 of 1,000")
	b.search(names[n-2])
	b.until(`document.querySelectorAll(".row").length === 1`)
	assert.Equal(t, []string{names[n-2]}, b.names())
}

// oneRefresh gives the milliseconds from pressing Resume to its answer, laid out.
const oneRefresh = `new Promise((resolve) => {
	const clock = document.querySelector("#clock");
	clock.textContent = "";
	const start = performance.now();
	new MutationObserver((_, observer) => {
		observer.disconnect();
		document.body.getBoundingClientRect();
		resolve(performance.now() - start);
	}).observe(clock, {childList: true});
	document.querySelector("#pause").click();
})`

// BenchmarkRefresh times refreshes that each take a new reading of the Registry:
// the server's work, the transfer and the drawing. Give it -benchtime 20x.
func BenchmarkRefresh(b *testing.B) {
	for _, n := range []int{10, 1000, 10_000} {
		b.Run(fmt.Sprintf("pipelines=%d", n), func(b *testing.B) {
			pipelines := registryOf(b, numbered(n)...)
			page := open(b, pipelines)
			var milliseconds float64
			for b.Loop() {
				page.do(chromedp.Click(chromedp.CSS("#pause")))
				for _, p := range pipelines.All() {
					require.NoError(b, p.Run(b.Context(), func(context.Context) error { return nil }))
				}
				time.Sleep(2 * time.Second) // So that the last reading is too old to serve.
				milliseconds += evaluate[float64](page, oneRefresh)
			}
			b.ReportMetric(milliseconds*1e6/float64(b.N), "ns/op")
		})
	}
}
