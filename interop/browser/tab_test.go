package browser_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/seawallhttp"
)

// A tab is a window with the status page open. Its test fails if anything
// reaches the console.
type tab struct {
	t   testing.TB
	ctx context.Context
	url string
	// The server answers 503 while this is set, and the browser may log that.
	serverIsDown, serverWasDown atomic.Bool
	// The JSON is that of a process which started later, while this is set.
	hasRestarted atomic.Bool
}

// need returns the path of a program, or skips the test.
func need(t testing.TB, program string) string {
	t.Helper()
	path, err := exec.LookPath(program)
	if err != nil && os.Getenv("SEAWALL_REQUIRE_TOOLS") == "" {
		t.Skip(program + " is not on PATH")
	}
	require.NoError(t, err)
	return path
}

// startBrowser starts the one Chromium in which each test has a window.
var startBrowser = sync.OnceValues(func() (ctx context.Context, _ error) {
	ctx, quitBrowser = chromedp.NewExecAllocator(context.Background(), append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath("chromium"), chromedp.DisableGPU, chromedp.Flag("disable-quic", true),
		chromedp.Flag("disable-component-update", true), chromedp.Flag("no-sandbox", os.Geteuid() == 0),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
	)...)
	ctx, _ = chromedp.NewContext(ctx)
	return ctx, chromedp.Do(ctx)
})

var quitBrowser = func() {}

func TestMain(m *testing.M) {
	m.Run()
	quitBrowser()
}

func open(t testing.TB, pipelines *seawall.Registry) *tab {
	t.Helper()
	need(t, "chromium")
	browser, err := startBrowser()
	require.NoError(t, err)
	b, page, mux := &tab{t: t}, seawallhttp.StatusPage(pipelines), http.NewServeMux()
	mux.HandleFunc("/debug/seawall/", func(w http.ResponseWriter, r *http.Request) {
		if b.serverIsDown.Load() {
			b.serverWasDown.Store(true)
			http.Error(w, "down", http.StatusServiceUnavailable)
			return
		}
		if b.hasRestarted.Load() {
			answer := httptest.NewRecorder()
			page.ServeHTTP(answer, r)
			_, _ = io.WriteString(w, regexp.MustCompile(`"started":"[^"]+"`).ReplaceAllString(answer.Body.String(), `"started":"2100-01-02T03:04:05Z"`))
			return
		}
		page.ServeHTTP(w, r)
	})
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	b.url = server.URL + "/debug/seawall/"

	ctx, cancel := context.WithTimeout(browser, 5*time.Minute)
	t.Cleanup(cancel)
	ctx, closeTab := chromedp.NewContext(ctx)
	b.ctx = ctx

	var listener sync.WaitGroup
	messages := chromedp.Console(ctx)
	listener.Go(func() {
		for message, err := range messages {
			if err == nil && (message.Source != "network" || !b.serverWasDown.Load()) {
				t.Errorf("the console says: %v", message)
			}
		}
	})
	t.Cleanup(func() { closeTab(); listener.Wait() })

	// Otherwise only the newest window has the keyboard.
	_, err = chromedp.Call(ctx, emulation.SetFocusEmulationEnabled, emulation.SetFocusEmulationEnabledParams{Enabled: true})
	require.NoError(t, err)
	b.do(chromedp.EmulateViewport(1200, 800), chromedp.Navigate(b.url))
	b.until(`document.querySelector("#clock").textContent`)
	return b
}

func (b *tab) do(actions ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	require.NoError(b.t, chromedp.Do(b.ctx, actions...))
}

func evaluate[T any](b *tab, script string) T {
	b.t.Helper()
	value, err := chromedp.Run(b.ctx, chromedp.Evaluate[T](script, chromedp.EvalAwaitPromise))
	require.NoError(b.t, err, script)
	return value
}

func (b *tab) until(condition string) {
	b.t.Helper()
	for end := time.Now().Add(45 * time.Second); !evaluate[bool](b, "Boolean("+condition+")"); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(end) {
			require.Fail(b.t, "never true: "+condition, evaluate[string](b, "document.body.innerText"))
		}
	}
}

// shows waits until the first element that matches selector is visible and holds text.
func (b *tab) shows(selector, text string) {
	b.t.Helper()
	b.until(fmt.Sprintf(`[document.querySelector(%q)].some((e) => e?.checkVisibility() && e.textContent.includes(%q))`, selector, text))
}

// refreshed waits until the page has drawn a newer reading.
func (b *tab) refreshed() {
	b.t.Helper()
	const clock = `document.querySelector("#clock").textContent`
	b.until(fmt.Sprintf("%s !== %q", clock, evaluate[string](b, clock)))
}

// search presses the slash key, and types text. chromedp.KeyEvent would type the
// slash even though the page prevents it, which no keyboard does.
func (b *tab) search(text string) {
	b.t.Helper()
	_, err := chromedp.Call(b.ctx, input.DispatchKeyEvent, input.DispatchKeyEventParams{Type: input.DispatchKeyEventTypeKeyDown, Key: "/", Text: "/"})
	require.NoError(b.t, err)
	b.do(chromedp.KeyEvent(text))
}

func (b *tab) names() []string {
	return evaluate[[]string](b, `[...document.querySelectorAll(".name")].map((e) => e.textContent)`)
}

func (b *tab) openEveryRow() {
	b.t.Helper()
	evaluate[bool](b, `[...document.querySelectorAll(".row")].every((row) => row.open = true)`)
	b.until(`[...document.querySelectorAll(".row .settings")].every((e) => e.textContent)`)
}

func (b *tab) prefer(scheme string) {
	b.t.Helper()
	_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
		Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}},
	})
	require.NoError(b.t, err)
}

func (b *tab) assertFitsWidth(width int) {
	b.t.Helper()
	assert.Empty(b.t, evaluate[[]string](b, fmt.Sprintf(`[...document.querySelectorAll("body *")]
		.filter((e) => e.getBoundingClientRect().right > %d || e.scrollWidth > e.clientWidth + 1 && e.clientWidth > 0)
		.map((e) => e.outerHTML.slice(0, 80))`, width)), "at %d px", width)
}

func (b *tab) screenshot(name string) {
	b.t.Helper()
	png, err := chromedp.Run(b.ctx, chromedp.FullScreenshot(100))
	require.NoError(b.t, err)
	require.NoError(b.t, os.WriteFile(filepath.Join(b.t.ArtifactDir(), name+".png"), png, 0o600))
}
