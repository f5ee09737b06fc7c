package seawallyaml

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/seawall-go/seawall"
)

const defaultInterval = 500 * time.Millisecond

// WatchConfig holds the settings of [Watch].
type WatchConfig struct {
	// Interval is the time between readings of the file. A change is applied once
	// two readings in a row agree. The default is 500 ms.
	Interval time.Duration
	// OnReload hears once of each change: nil if it was applied, or else why it
	// changed nothing. It must not call stop. The default logs to [slog.Default].
	// Either way, the status page shows a version that was refused.
	OnReload func(error)
}

// Watch applies the file at path to pipelines, or returns why it cannot. It then
// applies each later version until stop is called, whether the file is written in
// place, renamed over or, as in a Kubernetes ConfigMap, reached through a symlink
// that is swapped. Once stop returns, nothing more is applied or reported.
//
// A version that is bad, empty or missing changes nothing. Nor does one that looks
// cut short: it lost the earlier version's final newline or closing "..." line or,
// unless a symlink swap or a rename (seen only on Linux) put it there in one step,
// its last keys. To remove those keys on purpose, end the file with a "..." line,
// which marks it as whole.
func Watch(path string, pipelines *seawall.Registry, cfg WatchConfig) (stop func(), err error) {
	if pipelines == nil {
		return nil, errors.New("seawallyaml: the Registry is nil; pass one from seawall.NewRegistry")
	}
	if cfg.Interval < 0 {
		return nil, fmt.Errorf("seawallyaml: Interval is %v; use a positive duration, or 0 for the default", cfg.Interval)
	}
	w := &watcher{path: path, pipelines: pipelines, report: cfg.OnReload, journal: openJournal(), settled: true}
	w.lastChange() // Starts the journal.
	w.latest = read(path)
	if w.report == nil {
		w.report = w.log
	}
	if err := w.apply(); err != nil {
		w.journal.close()
		return nil, w.named(err)
	}
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { w.run(ctx, cmp.Or(cfg.Interval, defaultInterval)) })
	return func() {
		cancel()
		running.Wait()
	}, nil
}

// A watcher reads the file rather than wait for the system's notices, which miss
// swapped symlinks and network mounts, and rather than trust its time, which
// misses two writes in one tick.
type watcher struct {
	path      string
	pipelines *seawall.Registry
	report    func(error)
	journal   *journal
	target    string // Where path's symlinks lead.

	applied  []byte
	failing  bool // The last report was an error.
	looksCut bool // And that was why.

	latest  reading
	swapped bool // latest took the place of another file in one step.
	settled bool // latest was applied or reported.
}

func (w *watcher) run(ctx context.Context, interval time.Duration) {
	defer w.journal.close()
	defer w.pipelines.SetRefusedFile(w.path, nil)
	for {
		// Not a Ticker: after a slow reload, that would make two readings at once.
		select {
		case <-ctx.Done():
			return
		case <-time.After(interval):
			w.poll()
		}
	}
}

// A change is how the file got its contents.
type change uint8

const (
	unchanged change = iota
	written          // Bit by bit, so it may have stopped halfway.
	swapped          // In one step, by a rename or a symlink.
)

func (w *watcher) lastChange() change {
	target, err := filepath.EvalSymlinks(w.path)
	if err != nil {
		return written
	}
	last := w.journal.lastChange(target)
	if last == unchanged && target != w.target {
		last = swapped
	}
	w.target = target
	return last
}

func (w *watcher) poll() {
	// Asked before the reading, so that it is true of two readings that agree.
	if last := w.lastChange(); last != unchanged {
		w.swapped = last == swapped
		if w.swapped && w.looksCut { // It is now known to be meant.
			w.settled = false
		}
	}
	now := read(w.path)
	switch {
	case !now.sameAs(w.latest):
		w.latest, w.settled = now, false
		return
	case w.settled:
	case w.failing || now.err != nil || !bytes.Equal(now.data, w.applied):
		err := w.apply()
		w.failing = err != nil
		w.pipelines.SetRefusedFile(w.path, err)
		w.report(w.named(err))
	}
	w.settled, w.swapped = true, false
}

func (w *watcher) apply() error {
	w.looksCut = false
	if w.latest.err != nil {
		return w.latest.err
	}
	configs, err := Parse(w.latest.data)
	if err == nil && w.applied != nil {
		err = checkWhole(w.applied, w.latest.data, w.swapped)
		w.looksCut = err != nil
	}
	if err == nil {
		err = w.pipelines.Apply(configs)
	}
	if err == nil {
		w.applied = w.latest.data
	}
	return err
}

// named adds the path to an error that does not have it.
func (w *watcher) named(err error) error {
	switch {
	case err == nil:
		return nil
	case w.latest.err != nil:
		return fmt.Errorf("seawallyaml: %w", err)
	}
	return fmt.Errorf("seawallyaml: %s: %w", w.path, err)
}

func (w *watcher) log(err error) {
	if err != nil {
		slog.Error("seawall: settings not reloaded; the earlier ones stay", "error", err)
		return
	}
	slog.Info("seawall: settings reloaded", "file", w.path)
}

// A reading is the file at one moment.
type reading struct {
	data []byte
	err  error
}

func (r reading) sameAs(other reading) bool {
	return bytes.Equal(r.data, other.data) && fmt.Sprint(r.err) == fmt.Sprint(other.err)
}

func read(path string) reading {
	// Opening a pipe would block.
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return reading{err: fmt.Errorf("%s is not a regular file; give the path of the YAML file itself", path)}
	}
	f, err := os.Open(path)
	if err != nil {
		return reading{err: err}
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(f, maxFileBytes+1))
	return reading{data, err}
}
