// Replicas reads from three read replicas, of which one dies, one slows down,
// and both heal. No read is lost.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/replica"
)

type catalog struct {
	reads    *seawall.Pipeline
	replicas *replica.Set[*database]
}

func newCatalog(databases ...*database) (*catalog, error) {
	reads, err := seawall.New("catalog-reads", seawall.Defaults())
	if err != nil {
		return nil, err
	}
	replicas, err := replica.NewSet(databases, replica.Config{})
	return &catalog{reads, replicas}, err
}

func (c *catalog) price(ctx context.Context, item string) (int, error) {
	return seawall.DoOn(ctx, c.reads, c.replicas, func(ctx context.Context, db *database) (int, error) {
		return db.queryPrice(ctx, item)
	})
}

// A database stands for a struct of yours around a *sql.DB.
type database struct {
	name     string
	isDead   atomic.Bool
	slowness atomic.Int64
}

// String names the member in snapshots, logs and metrics.
func (db *database) String() string { return db.name }

func (db *database) queryPrice(ctx context.Context, item string) (int, error) {
	if db.isDead.Load() {
		return 0, errors.New("connection refused")
	}
	select {
	case <-time.After(5*time.Millisecond + time.Duration(db.slowness.Load())):
		return len(item), nil
	case <-ctx.Done():
		return 0, ctx.Err()
	}
}

// report makes 200 reads a second for a time, and prints what became of them.
func (c *catalog) report(ctx context.Context, out io.Writer, name string, length time.Duration) {
	const gap = 5 * time.Millisecond
	var lost atomic.Int64
	var running sync.WaitGroup
	for range length / gap {
		running.Go(func() {
			if _, err := c.price(ctx, "tea"); err != nil {
				lost.Add(1)
			}
		})
		time.Sleep(gap)
	}
	running.Wait()
	fmt.Fprintf(out, "%s: %d of %d reads lost", name, lost.Load(), length/gap)
	for _, m := range c.replicas.Snapshot().Members {
		fmt.Fprintf(out, ", %s %v", m.Name, m.State)
	}
	fmt.Fprintln(out)
}

func run(ctx context.Context, out io.Writer) error {
	a, b, c := &database{name: "db-a"}, &database{name: "db-b"}, &database{name: "db-c"}
	shop, err := newCatalog(a, b, c)
	if err != nil {
		return err
	}
	shop.report(ctx, out, "at first", time.Second)

	a.isDead.Store(true)
	b.slowness.Store(int64(50 * time.Millisecond))
	shop.report(ctx, out, "in trouble", 2*time.Second)

	a.isDead.Store(false)
	b.slowness.Store(0)
	shop.report(ctx, out, "healed", 12*time.Second)
	return nil
}

func main() {
	if err := run(context.Background(), os.Stdout); err != nil {
		log.Fatal(err)
	}
}
