// Tenants holds a noisy tenant to its share of a provider's quota, so that the
// quiet ones never notice it.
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
	"github.com/seawall-go/seawall/ratelimit"
)

func main() {
	if err := run(context.Background(), os.Stdout); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, out io.Writer) error {
	cfg := seawall.Defaults()
	cfg.RateLimit = &ratelimit.Config{
		Rate:    50, // The provider's quota.
		KeyRate: 20, // The most that one tenant may take of it.
	}
	mail, err := seawall.New("mail", cfg)
	if err != nil {
		return err
	}

	// For one second, acme sends a hundred times as much as the others.
	tenants := []struct {
		name                   string
		perTick, sent, refused int
	}{{name: "acme", perTick: 100}, {name: "globex", perTick: 1}, {name: "initech", perTick: 1}}
	for range 10 {
		for i := range tenants {
			tenant := &tenants[i]
			for range tenant.perTick {
				err := mail.Run(ratelimit.WithKey(ctx, tenant.name), send)
				switch {
				case errors.Is(err, ratelimit.ErrLimited):
					tenant.refused++
				case err != nil:
					return err
				default:
					tenant.sent++
				}
			}
		}
		time.Sleep(100 * time.Millisecond)
	}
	for _, tenant := range tenants {
		fmt.Fprintf(out, "%s: %d sent, %d refused\n", tenant.name, tenant.sent, tenant.refused)
	}
	return nil
}

func send(context.Context) error { return nil }
