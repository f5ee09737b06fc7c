// Shop renders a page whose cart keeps working while recommendations are down:
// they fall back to popular items, or are hidden.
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
	"github.com/seawall-go/seawall/timeout"
)

type fetch = func(context.Context) ([]string, error)

// Each dependency has its own Pipeline, so one's outage refuses no call to another.
type shop struct {
	carts, recommender, catalog      *seawall.Pipeline
	getCart, getPersonal, getPopular fetch
}

func newShop() (*shop, error) {
	// The page can do without these, so it waits briefly and does not retry.
	optional := seawall.Config{Timeout: &timeout.Config{Total: 200 * time.Millisecond}, Breaker: &breaker.Config{}}
	carts, cartsErr := seawall.New("carts", seawall.Defaults())
	recommender, recommenderErr := seawall.New("recommender", optional)
	catalog, catalogErr := seawall.New("catalog", optional)
	return &shop{carts: carts, recommender: recommender, catalog: catalog}, errors.Join(cartsErr, recommenderErr, catalogErr)
}

func (s *shop) page(ctx context.Context) (string, error) {
	// There is no second-best cart, so this call has no fallback.
	cart, err := seawall.Do(ctx, s.carts, s.getCart)
	if err != nil {
		return "", err
	}
	items, err := seawall.DoOr(ctx, s.recommender, s.getPersonal, seawall.Failover(s.catalog, s.getPopular))
	switch {
	case err != nil:
		return fmt.Sprint("Cart: ", cart), nil
	case items.Degraded:
		return fmt.Sprint("Cart: ", cart, " | Popular: ", items.Value), nil
	}
	return fmt.Sprint("Cart: ", cart, " | For you: ", items.Value), nil
}

// answers and hangs stand in for the real services.
func answers(items ...string) fetch {
	return func(context.Context) ([]string, error) { return items, nil }
}

func hangs(ctx context.Context) ([]string, error) {
	<-ctx.Done()
	return nil, ctx.Err()
}

func run(ctx context.Context, out io.Writer) error {
	s, err := newShop()
	if err != nil {
		return err
	}
	s.getCart = answers("tent")
	for _, services := range [][2]fetch{
		{answers("stove", "lantern"), answers("socks")},
		{hangs, answers("socks")},
		{hangs, hangs},
	} {
		s.getPersonal, s.getPopular = services[0], services[1]
		page, err := s.page(ctx)
		if err != nil {
			return err
		}
		fmt.Fprintln(out, page)
	}
	return nil
}

func main() {
	if err := run(context.Background(), os.Stdout); err != nil {
		log.Fatal(err)
	}
}
