// Readonly serves stale articles, and refuses edits, while its database is
// down. It does so even after a restart, from a snapshot of its cache.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"time"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/breaker"
	"github.com/seawall-go/seawall/fallback"
	"github.com/seawall-go/seawall/timeout"
)

type wiki struct {
	db *database
	// Reads and writes share one breaker, so failed reads stop the writes too.
	pipeline *seawall.Pipeline
	articles *fallback.Cache[string, string]
}

func newWiki(db *database, snapshot []byte) (*wiki, error) {
	pipeline, err := seawall.New("db", seawall.Config{
		Timeout: &timeout.Config{Total: 500 * time.Millisecond},
		Breaker: &breaker.Config{ConsecutiveFailures: 3, OpenFor: 5 * time.Second},
	})
	if err != nil {
		return nil, err
	}
	articles, err := fallback.NewCache[string, string](fallback.CacheConfig{MaxAge: 24 * time.Hour})
	if err != nil {
		return nil, err
	}
	var entries []fallback.Entry[string, string]
	if err := json.Unmarshal(snapshot, &entries); err != nil {
		return nil, fmt.Errorf("reading the snapshot: %w", err)
	}
	return &wiki{db, pipeline, articles}, articles.Restore(entries)
}

func (w *wiki) view(ctx context.Context, title string) string {
	res, err := seawall.DoOr(ctx, w.pipeline, func(ctx context.Context) (string, error) {
		return w.db.read(ctx, title)
	}, w.articles.For(title))
	switch {
	case err != nil:
		return "not available"
	case res.Degraded:
		return fmt.Sprintf("%s [read-only copy, %v old]", res.Value, res.Age.Round(time.Second))
	}
	return res.Value
}

// A write has no fallback: an edit that is not saved must not look saved.
func (w *wiki) edit(ctx context.Context, title, text string) string {
	err := w.pipeline.Run(ctx, func(ctx context.Context) error {
		return w.db.write(ctx, title, text)
	}, seawall.AtMostOnce(), seawall.WithTimeout(timeout.Config{Total: 5 * time.Second}))
	switch {
	case errors.Is(err, breaker.ErrOpen):
		return "not saved: the wiki is read-only for now"
	case err != nil:
		return "the edit may not have been saved"
	}
	w.articles.Forget(title) // Or an outage could show the author the old text.
	return "saved"
}

// A database stands in for the real one.
type database struct {
	rows  map[string]string
	fault error
}

func (db *database) read(_ context.Context, title string) (string, error) {
	return db.rows[title], db.fault
}

func (db *database) write(_ context.Context, title, text string) error {
	if db.fault == nil {
		db.rows[title] = text
	}
	return db.fault
}

func run(ctx context.Context, out io.Writer) error {
	db := &database{rows: map[string]string{}}
	w, err := newWiki(db, []byte("[]"))
	if err != nil {
		return err
	}
	fmt.Fprintln(out, w.edit(ctx, "Tides", "Tides follow the moon."))
	fmt.Fprintln(out, w.view(ctx, "Tides"))

	// Save this to a file every minute or so, and on shutdown.
	snapshot, err := json.Marshal(w.articles.Snapshot())
	if err != nil {
		return err
	}
	fmt.Fprintln(out, "-- the database fails, and the wiki restarts")
	db.fault = errors.New("connection refused")
	time.Sleep(time.Second)
	if w, err = newWiki(db, snapshot); err != nil {
		return err
	}
	for _, title := range []string{"Tides", "Waves", "Tides"} {
		fmt.Fprintln(out, w.view(ctx, title))
	}
	fmt.Fprintln(out, w.edit(ctx, "Tides", "And the sun."))
	return nil
}

func main() {
	if err := run(context.Background(), os.Stdout); err != nil {
		log.Fatal(err)
	}
}
