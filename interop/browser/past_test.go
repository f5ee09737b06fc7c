package browser_test

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/breaker"
	"github.com/seawall-go/seawall/contrib/seawallredis"
	"github.com/seawall-go/seawall/contrib/seawallyaml"
	"github.com/seawall-go/seawall/ratelimit"
	"github.com/seawall-go/seawall/retry"
	"github.com/seawall-go/seawall/timeout"
)

func failTimes(p *seawall.Pipeline, n int) {
	for range n {
		_ = p.Run(context.Background(), func(context.Context) error { return errors.New("password hunter2 was refused") })
	}
}

func TestTellsWhatHappenedBeforeItWasOpened(t *testing.T) {
	t.Parallel()
	pipelines := registryOf(t, "accounts", "billing")
	require.NoError(t, pipelines.Apply(map[string]seawall.Config{
		"billing": {Breaker: &breaker.Config{ConsecutiveFailures: 5, OpenFor: time.Hour}},
		"search":  {Timeout: &timeout.Config{Attempt: time.Millisecond, Total: 2 * time.Millisecond}, Breaker: &breaker.Config{ConsecutiveFailures: 1, OpenFor: time.Hour}},
	}))
	billing := get(t, pipelines, "billing")
	failTimes(billing, 1205)
	billing.Breaker().Reset()
	for search := get(t, pipelines, "search"); search.Breaker().State() == breaker.Closed; {
		_ = search.Run(t.Context(), func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() })
	}
	drive(t, billing)
	drive(t, get(t, pipelines, "accounts"))

	b := open(t, pipelines)
	b.shows(".row .summary", "Attempts time out.")
	b.shows("#rest", "2 had an incident in the last hour")
	b.shows("#changed", "Settings changed")
	b.shows(".row:nth-child(2) .summary", "attempts failed; the breaker opened (5 failures in a row). 1,205 calls lost")
	b.shows(".row:nth-child(2) .lately", "Incident")
	assert.Equal(t, []string{"search", "billing", "accounts"}, b.names())
	b.openEveryRow()
	b.shows(".row .incidents", "so far")
	b.shows(".row .advice", "Attempts outlast the timeout, 1ms.")
	b.shows(".row:nth-child(2) .incidents", "1,205 calls lost, 1,200 never sent")
	b.screenshot("incidents")
	b.do(chromedp.EmulateViewport(375, 1500, chromedp.EmulateMobile))
	b.assertFitsWidth(375)
	b.screenshot("incidents-phone")
}

// This one runs alone, since the gap soon moves on from where it looks.
func TestDrawsAGapWhereNobodyLooked(t *testing.T) {
	pipelines := seawall.NewRegistry()
	require.NoError(t, pipelines.Apply(map[string]seawall.Config{"billing": {}}))
	drive(t, get(t, pipelines, "billing"))
	b := open(t, pipelines)
	b.do(chromedp.Click(chromedp.CSS("#pause")))
	time.Sleep(time.Second)
	failTimes(get(t, pipelines, "billing"), 10_000)
	time.Sleep(3 * time.Second)
	b.do(chromedp.Click(chromedp.CSS("#resume")))
	b.until(`document.querySelector("path.gap").isPointInFill({x: 57, y: 0.1})`)
	assert.False(t, evaluate[bool](b, `document.querySelector("path.failed").isPointInFill({x: 57, y: 0.99})`))
	b.screenshot("gap")
}

func TestObservingBreakerShowsFailuresAndNoRefusals(t *testing.T) {
	t.Parallel()
	pipelines := seawall.NewRegistry()
	require.NoError(t, pipelines.Apply(map[string]seawall.Config{
		"billing": {Retry: &retry.Config{BaseDelay: time.Millisecond}, Breaker: &breaker.Config{ObserveOnly: true}},
	}))
	drive(t, get(t, pipelines, "billing")).Store(true)
	b := open(t, pipelines)
	b.shows(".summary", "calls are still sent")
	b.until(`document.querySelector(".losses").textContent === "100% failed"`)
	b.openEveryRow()
	b.shows(".counts", "failed, and the retry was refused")
	assert.NotContains(t, evaluate[[]string](b, `[...document.querySelectorAll(".counts th")].map((e) => e.textContent)`), "refused")
}

func TestShowsARefusedFileWithItsLine(t *testing.T) {
	t.Parallel()
	path, pipelines := filepath.Join(t.TempDir(), "seawall.yaml"), seawall.NewRegistry()
	save := func(settings string) {
		require.NoError(t, os.WriteFile(path, []byte("pipelines:\n  billing:\n    "+settings+"\n"), 0o600))
	}
	save("breaker: {open_for: 5s}")
	stop, err := seawallyaml.Watch(path, pipelines, seawallyaml.WatchConfig{Interval: 20 * time.Millisecond, OnReload: func(error) {}})
	require.NoError(t, err)
	defer stop()
	b := open(t, pipelines)
	b.openEveryRow()

	save("breaker: {open_for: <b>10</b>}")
	b.shows("#refused", `line 3: pipelines.billing.breaker.open_for is "<b>10</b>"`)
	b.screenshot("refused")
	b.do(chromedp.EmulateViewport(320, 300, chromedp.EmulateMobile))
	b.assertFitsWidth(320)
	b.until(`(scrollTo(0, 9999), scrollY > 0)`)
	b.until(`document.querySelector("#refused").getBoundingClientRect().top >= 0`)
	save("breaker: {open_for: 10s}")
	b.shows("#changed", "Settings changed")
	b.until(`!document.querySelector("#refused").textContent`)
}

func TestShowsARealFleetAndTheLossOfItsRedis(t *testing.T) {
	t.Parallel()
	program := need(t, "redis-server")
	logging.Disable()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	require.NoError(t, listener.Close())
	addr := listener.Addr().(*net.TCPAddr)
	startRedis := func() (kill func()) {
		server := exec.Command(program, "--bind", "127.0.0.1", "--port", strconv.Itoa(addr.Port), "--dir", t.TempDir())
		require.NoError(t, server.Start())
		kill = func() { _, _ = server.Process.Kill(), server.Wait() }
		t.Cleanup(kill)
		return kill
	}
	kill := startRedis()

	var instances []*seawall.Registry
	for range 3 {
		client := redis.NewClient(&redis.Options{Addr: addr.String()})
		pipelines := seawall.NewRegistry()
		instances = append(instances, pipelines)
		require.NoError(t, pipelines.Apply(map[string]seawall.Config{
			"billing": {Breaker: &breaker.Config{}}, "mail": {RateLimit: &ratelimit.Config{Rate: 90}}, "search": {},
		}))
		fleet, err := seawallredis.Join(t.Context(), client, pipelines, seawallredis.Config{Logger: slog.New(slog.DiscardHandler)})
		require.NoError(t, err)
		t.Cleanup(func() { _, _ = fleet.Close(), client.Close() })
	}
	b, others := open(t, instances[0]), instances[1:]
	b.shows("#fleet", "In touch with a fleet of 3")
	get(t, others[0], "search").Disable("migration")
	b.shows(".row .summary", `The kill switch refuses every call, for "migration"`)
	b.openEveryRow()
	b.shows(".row .advice", "elsewhere in its fleet")
	b.shows("#rows", "/s is this instance's share")
	for _, instance := range others {
		drive(t, get(t, instance, "billing")).Store(true)
	}
	b.shows("#rows", "Breaker open")
	b.shows("#rows", `It opened for "the fleet's breaker is open"`)
	b.screenshot("fleet")
	kill()
	b.shows("#fleet", "Out of touch with the fleet")
	b.shows("#alone", "lost touch with its fleet at")
	b.screenshot("alone")
	startRedis()
	b.shows("#fleet", "In touch with a fleet of 3")
	b.until(`document.querySelector("#alone").hidden`)
}
