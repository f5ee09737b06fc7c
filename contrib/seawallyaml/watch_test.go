package seawallyaml_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/breaker"
	"github.com/seawall-go/seawall/contrib/seawallyaml"
)

const interval = 500 * ms

type watched struct {
	*testing.T
	path      string
	pipelines *seawall.Registry
	reports   chan error
}

func write(t *testing.T, path, text string) {
	t.Helper()
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
}

// watching runs test in virtual time, midway between two readings of the file.
func watching(t *testing.T, text string, test func(watched)) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "seawall.yaml")
	write(t, path, text)
	watchingPath(t, path, test)
}

func watchingPath(t *testing.T, path string, test func(watched)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		w := watched{t, path, seawall.NewRegistry(), make(chan error, 10)}
		stop, err := seawallyaml.Watch(path, w.pipelines, seawallyaml.WatchConfig{OnReload: func(err error) { w.reports <- err }})
		require.NoError(t, err)
		defer stop()
		time.Sleep(interval / 2)
		test(w)
		time.Sleep(10 * interval)
		assert.Empty(t, w.reports, "each change is reported once")
	})
}

func (w watched) report() error {
	w.Helper()
	time.Sleep(2 * interval)
	require.Len(w, w.reports, 1)
	return <-w.reports
}

func (w watched) overwrite(text string) error {
	w.Helper()
	write(w.T, w.path, text)
	return w.report()
}

func (w watched) renameOver(text string) error {
	w.Helper()
	write(w.T, w.path+".tmp", text)
	require.NoError(w, os.Rename(w.path+".tmp", w.path))
	return w.report()
}

func (w watched) billing() *seawall.Pipeline {
	p, _ := w.pipelines.Get("billing")
	return p
}

func (w watched) limit() int { return w.billing().Snapshot().Bulkhead.Limit }

func (w watched) configs() map[string]seawall.Config {
	configs := make(map[string]seawall.Config)
	for _, p := range w.pipelines.All() {
		configs[p.Name()] = p.Config()
	}
	return configs
}

func withLimit(n int) string { return billing("bulkhead:", fmt.Sprint("  max_concurrent: ", n)) }

func TestWriteInPlaceAndRenameAreBothSeen(t *testing.T) {
	watching(t, withLimit(1), func(w watched) {
		for n := 2; n < 8; n += 2 {
			require.NoError(w, w.overwrite(withLimit(n)))
			assert.Equal(w, n, w.limit())
			require.NoError(w, w.renameOver(withLimit(n+1)))
			assert.Equal(w, n+1, w.limit())
		}
	})
}

func TestConfigMapSymlinkSwapIsSeen(t *testing.T) {
	dir := t.TempDir()
	publish := func(version int, text string) {
		name := fmt.Sprint("..", version)
		require.NoError(t, os.Mkdir(filepath.Join(dir, name), 0o700))
		write(t, filepath.Join(dir, name, "seawall.yaml"), text)
		require.NoError(t, os.Symlink(name, filepath.Join(dir, "..data_tmp")))
		require.NoError(t, os.Rename(filepath.Join(dir, "..data_tmp"), filepath.Join(dir, "..data")))
		require.NoError(t, os.RemoveAll(filepath.Join(dir, fmt.Sprint("..", version-1))))
	}
	publish(1, withLimit(1)+"    chaos: {error_rate: 1}\n")
	require.NoError(t, os.Symlink("..data/seawall.yaml", filepath.Join(dir, "seawall.yaml")))
	watchingPath(t, filepath.Join(dir, "seawall.yaml"), func(w watched) {
		for version := 2; version < 5; version++ {
			publish(version, withLimit(version))
			require.NoError(w, w.report())
			assert.Equal(w, version, w.limit())
			assert.Nil(w, w.billing().Config().Chaos)
		}
		publish(5, withLimit(4)) // Another of the ConfigMap's files changed.
	})
}

func TestBadReloadChangesNothingAndTheNextGoodOneApplies(t *testing.T) {
	watching(t, withLimit(1), func(w watched) {
		assert.ErrorContains(w, w.overwrite(withLimit(2)+"  search: {retry: 3}\n"), w.path+": line 5: pipelines.search.retry")
		assert.ErrorContains(w, w.overwrite(""), "the file is empty")
		assert.ErrorContains(w, w.overwrite(withLimit(2)+strings.Repeat("\n", 5<<20)), "larger than 4 MiB")
		require.NoError(w, os.Remove(w.path))
		assert.ErrorIs(w, w.report(), fs.ErrNotExist)
		assert.Equal(w, parse(w.T, withLimit(1)), w.configs())

		require.NoError(w, w.overwrite(withLimit(1)), "undoing the mistake is reported too")
		require.NoError(w, w.overwrite(withLimit(2)))
		assert.Equal(w, 2, w.limit())
	})
}

func TestReloadKeepsOpenBreakerKillSwitchAndHooks(t *testing.T) {
	file := func(n int) string {
		return billing(fmt.Sprintf("breaker: {consecutive_failures: %d, open_for: 1h}", n))
	}
	watching(t, file(1), func(w watched) {
		p := w.billing()
		cfg := p.Config()
		cfg.Classify = func(err error) error { return err }
		require.NoError(w, p.Update(cfg))
		require.Error(w, p.Run(w.Context(), func(context.Context) error { return errors.New("down") }))
		p.Disable("incident")

		require.NoError(w, w.overwrite(file(9)))
		s := p.Snapshot()
		assert.Equal(w, 9, s.Breaker.Config.ConsecutiveFailures)
		assert.Equal(w, breaker.Open, s.Breaker.State)
		assert.True(w, s.Disabled)
		assert.NotNil(w, p.Config().Classify)
	})
}

func TestEditCutAtAnyByteChangesNothing(t *testing.T) {
	file := "defaults:\n  timeout: {attempt: 2s}\n" + withLimit(64) + `    retry:
      base_delay: 5ms
      budget:
        burst: 30
        ratio: 0.25

  # The last one.
  search:
    hedge: on
    breaker: {probes: 2}
`
	for name, c := range map[string]struct{ ending, from, to string }{
		"plain":              {"", "attempt: 2s", "attempt: 3s"},
		"with an end marker": {"...\n", "attempt: 2s", "attempt: 3s"},
		"key inserted":       {"", "    hedge: on\n", "    bulkhead: on\n    hedge: on\n    timeout: on\n"},
		"Pipeline inserted":  {"", "  search:\n", "  ads: {}\n  search:\n"},
	} {
		t.Run(name, func(t *testing.T) {
			old := file + c.ending
			edited := strings.Replace(old, c.from, c.to, 1)
			watching(t, old, func(w watched) {
				before := w.configs()
				for end := range len(edited) - 1 {
					require.Error(w, w.overwrite(edited[:end]), "%s", edited[:end])
				}
				assert.Equal(w, before, w.configs())
				require.NoError(w, w.overwrite(edited))
				assert.Equal(w, parse(w.T, edited), w.configs())
			})
		})
	}
}

func TestCutIsSeenWithoutAFinalNewlineOrAfterARename(t *testing.T) {
	cut := strings.TrimSpace(withLimit(6))
	watching(t, cut+"4", func(w watched) { assert.ErrorContains(w, w.overwrite(cut), "ends partway through a line") })
	watching(t, withLimit(64), func(w watched) { assert.ErrorContains(w, w.renameOver(cut), "lost its final newline") })
	watching(t, withLimit(64)+"...\n", func(w watched) { assert.ErrorContains(w, w.renameOver(withLimit(6)), "lost its end marker") })
}

func TestSlowWriterIsWaitedFor(t *testing.T) {
	watching(t, withLimit(1), func(w watched) {
		text := ""
		for line := range strings.Lines(withLimit(2) + "      max_queue: 5\n      max_wait: 1s\n") {
			text += line
			write(w.T, w.path, text)
			time.Sleep(interval)
			assert.Equal(w, 1, w.limit())
		}
		require.NoError(w, w.report())
		assert.Equal(w, parse(w.T, text), w.configs())
	})
}

func TestLastKeysCanBeRemovedOnPurpose(t *testing.T) {
	long, short := withLimit(1)+"    chaos: {error_rate: 1}\n", withLimit(1)
	for name, insist := range map[string]func(watched) error{
		"end marker":       func(w watched) error { return w.overwrite(short + "...\n") },
		"marker in UTF-16": func(w watched) error { return w.overwrite(inUTF16(short + "...\r\n")) },
		"rename":           func(w watched) error { return w.renameOver(short) },
		"off":              func(w watched) error { return w.overwrite(short + "    chaos: off\n") },
		"JSON":             func(w watched) error { return w.overwrite(`{"pipelines": {"billing": {}}}`) },
	} {
		watching(t, long, func(w watched) {
			assert.ErrorContains(w, w.overwrite(short), "it lost pipelines.billing.chaos")
			if name == "rename" && runtime.GOOS != "linux" {
				return
			}
			require.NoError(w, insist(w), name)
			assert.Nil(w, w.billing().Config().Chaos)
		})
	}
}

func TestOrdinaryEditsAreNotTakenForCuts(t *testing.T) {
	old := billing("retry: on", "hedge: on", "breaker: {probes: 2, open_for: 1s}")
	for name, edited := range map[string]string{
		"key removed from the middle": billing("retry: on", "breaker: {probes: 2, open_for: 1s}"),
		"key removed inside braces":   billing("retry: on", "hedge: on", "breaker: {probes: 2}"),
		"keys reordered":              billing("breaker: on", "hedge: on", "retry: on"),
		"key added at the end":        old + "    bulkhead: on\n",
		"Pipeline added":              old + "  search: {}\n",
	} {
		watching(t, old, func(w watched) { assert.NoError(w, w.overwrite(edited), name) })
	}
}

func TestThousandReloadsUnderLoadFailNoCallAndLoseNoPermit(t *testing.T) {
	file := func(n int) string { return withLimit(n) + "      max_wait: 1m\n" }
	watching(t, file(1), func(w watched) {
		var done atomic.Bool
		var callers sync.WaitGroup
		for range 8 {
			callers.Go(func() {
				for !done.Load() {
					assert.NoError(w, w.billing().Run(w.Context(), func(context.Context) error { time.Sleep(interval); return nil }))
				}
			})
		}
		for i := range 1000 {
			assert.NoError(w, w.overwrite(file(2+i%7)))
		}
		done.Store(true)
		callers.Wait()
		assert.Zero(w, w.billing().Snapshot().Bulkhead.InFlight)
	})
}

func TestByDefaultReloadsAreLoggedUntilStop(t *testing.T) {
	var logged bytes.Buffer
	defer log.SetOutput(log.Writer())
	log.SetOutput(&logged)
	synctest.Test(t, func(t *testing.T) {
		path := filepath.Join(t.TempDir(), "seawall.yaml")
		write(t, path, withLimit(1))
		stop, err := seawallyaml.Watch(path, seawall.NewRegistry(), seawallyaml.WatchConfig{Interval: 10 * ms})
		require.NoError(t, err)
		for _, text := range []string{"", withLimit(2)} {
			write(t, path, text)
			time.Sleep(33 * ms)
		}
		stop()
		stop()
		write(t, path, withLimit(3))
		time.Sleep(time.Minute)
	})
	assert.Regexp(t, `^.*ERROR seawall: settings not reloaded.*the file is empty.*\n.*INFO seawall: settings reloaded.*\n$`, logged.String())
}

func TestWatchRefusesABadStart(t *testing.T) {
	dir, pipelines := t.TempDir(), seawall.NewRegistry()
	bad := filepath.Join(dir, "bad.yaml")
	write(t, bad, billing("retry: 3"))
	errorOf := func(_ func(), err error) error { return err }
	var defaults seawallyaml.WatchConfig

	assert.ErrorIs(t, errorOf(seawallyaml.Watch(bad+".missing", pipelines, defaults)), fs.ErrNotExist)
	assert.ErrorContains(t, errorOf(seawallyaml.Watch(dir, pipelines, defaults)), "not a regular file")
	assert.ErrorContains(t, errorOf(seawallyaml.Watch(bad, pipelines, defaults)), "bad.yaml: line 3")
	assert.ErrorContains(t, errorOf(seawallyaml.Watch(bad, nil, defaults)), "the Registry is nil")
	assert.ErrorContains(t, errorOf(seawallyaml.Watch(bad, pipelines, seawallyaml.WatchConfig{Interval: -1})), "Interval is -1ns")
	assert.Empty(t, pipelines.All())
}

func TestHalfOfANewFileIsNotApplied(t *testing.T) {
	half := withLimit(2)
	whole := half + "    retry: off\n"
	for name, clear := range map[string]func(path string) error{
		"renamed away":         func(path string) error { return os.Rename(path, path+"~") },
		"moved to another dir": func(path string) error { return os.Rename(path, filepath.Join(t.TempDir(), "old")) },
		"deleted":              os.Remove,
		"renamed away and back": func(path string) error {
			return errors.Join(os.Rename(path, path+"~"), os.Rename(path+"~", path))
		},
	} {
		const defaults = "defaults: {start_from: builtin}\n"
		watching(t, defaults+withLimit(1)+"    retry: off\n", func(w watched) {
			require.NoError(w, clear(w.path))
			require.ErrorContains(w, w.overwrite(defaults+half), "it lost pipelines.billing.retry", name)
			assert.Nil(w, w.billing().Config().Retry, name)
			require.NoError(w, w.overwrite(defaults+whole), name)
			assert.Equal(w, 2, w.limit())
		})
	}
}
