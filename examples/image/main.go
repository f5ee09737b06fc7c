// Image serves a picture, or a smaller copy from another store, or a placeholder.
package main

import (
	"context"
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

const placeholder = "a grey square"

func picture(ctx context.Context, originals, thumbnails *store) (body, cacheControl string, err error) {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	res, err := seawall.DoOr(ctx, originals.pipeline, originals.get, fallback.Chain(
		seawall.Failover(thumbnails.pipeline, thumbnails.get),
		fallback.Value(placeholder), // Served even once the deadline has passed.
	), seawall.WithTimeout(timeout.Config{Reserve: 300 * time.Millisecond})) // Leaves time for the thumbnail.
	if err != nil || res.Degraded {
		return res.Value, "no-store", err // Or browsers would keep it after the outage.
	}
	return res.Value, "max-age=86400", nil
}

// A store stands in for an object store.
type store struct {
	pipeline *seawall.Pipeline
	image    string
	hung     bool
}

func (s *store) get(ctx context.Context) (string, error) {
	if s.hung {
		<-ctx.Done()
	}
	return s.image, ctx.Err()
}

func run(ctx context.Context, out io.Writer) error {
	cfg := seawall.Config{Timeout: &timeout.Config{}, Breaker: &breaker.Config{}}
	big, bigErr := seawall.New("originals", cfg)
	small, smallErr := seawall.New("thumbnails", cfg)
	if err := errors.Join(bigErr, smallErr); err != nil {
		return err
	}
	for hungStores := range 3 {
		body, cacheControl, err := picture(ctx, &store{big, "4000×3000", hungStores > 0}, &store{small, "400×300", hungStores > 1})
		if err != nil {
			return err
		}
		fmt.Fprintf(out, "%s (Cache-Control: %s)\n", body, cacheControl)
	}
	return nil
}

func main() {
	if err := run(context.Background(), os.Stdout); err != nil {
		log.Fatal(err)
	}
}
