// Batch sends 5,000 documents to a search index that can take 25 at once. Nothing
// tells it that number, and the index is down for two seconds on the way.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"slices"
	"time"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/policy"
)

type document struct{ name, text string }

func run(ctx context.Context, out io.Writer) error {
	search, err := seawall.New("search", seawall.Defaults())
	if err != nil {
		return err
	}
	documents := make([]document, 5000)
	for i := range documents {
		documents[i] = document{name: fmt.Sprintf("page-%d", i), text: "..."}
	}
	documents[42].text, documents[4242].text = "", ""
	index := newIndex()

	err = seawall.Each(ctx, search, slices.Values(documents), index.add, seawall.Batch[document]{
		Done: func(_ document, _ error, sofar seawall.Progress) {
			if n := sofar.Succeeded + sofar.Failed; n%1000 == 0 {
				fmt.Fprintln(out, n, "done")
			}
		},
	})
	if batch, ok := errors.AsType[*seawall.BatchError[document]](err); ok {
		for _, failure := range batch.Failures {
			fmt.Fprintln(out, failure.Item.name, "failed:", failure.Err)
		}
		return batch.Stopped
	}
	return err
}

// An index stands in for the search service.
type index struct {
	workers chan struct{}
	start   time.Time
}

func newIndex() *index { return &index{make(chan struct{}, 25), time.Now()} }

func (x *index) add(ctx context.Context, d document) error {
	if now := time.Since(x.start); now > time.Second && now < 3*time.Second {
		return errors.New("connection refused")
	}
	select {
	case x.workers <- struct{}{}:
		time.Sleep(10 * time.Millisecond)
		<-x.workers
	case <-ctx.Done():
		return ctx.Err()
	}
	if d.text == "" {
		return policy.Permanent(errors.New("the text is empty"))
	}
	return nil
}

func main() {
	if err := run(context.Background(), os.Stdout); err != nil {
		log.Fatal(err)
	}
}
