// Killswitch turns a dependency off and on from a feature flag. While it is
// off, it gets no calls, and users get the fallback.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"sync/atomic"
	"time"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/fallback"
)

// pollEvery is short so that the program ends soon. A real one might be 10 s.
const pollEvery = 200 * time.Millisecond

// follow keeps p in step with a flag until ctx ends. If your flag service can
// call you back on a change, do the same there.
func follow(ctx context.Context, p *seawall.Pipeline, flag string, isOn func(context.Context, string) (bool, error)) {
	for ticks := time.Tick(pollEvery); ; {
		switch on, err := isOn(ctx, flag); {
		case err != nil:
			// Change nothing: an outage of the flag service must not flip the switch.
		case on:
			p.Enable()
		default:
			p.Disable("flag " + flag + " is off")
		}
		select {
		case <-ticks:
		case <-ctx.Done():
			return
		}
	}
}

// flags stands in for a feature flag service.
type flags struct{ state atomic.Value }

func (f *flags) isOn(context.Context, string) (bool, error) {
	state := f.state.Load()
	if state != "on" && state != "off" {
		return false, errors.New("the flag service is unreachable")
	}
	return state == "on", nil
}

func run(ctx context.Context, out io.Writer) error {
	reviews, err := seawall.New("reviews", seawall.Defaults())
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	var service flags
	go follow(ctx, reviews, "show-reviews", service.isOn)

	getRating := func(context.Context) (string, error) { return "4.5 stars", nil }
	for _, state := range []string{"on", "off", "unreachable", "on"} {
		service.state.Store(state)
		time.Sleep(2 * pollEvery)
		res, err := seawall.DoOr(ctx, reviews, getRating, fallback.Value("no rating"))
		if err != nil {
			return err
		}
		fmt.Fprintf(out, "flag %s: %s (cause: %v)\n", state, res.Value, res.Cause)
	}
	return nil
}

func main() {
	if err := run(context.Background(), os.Stdout); err != nil {
		log.Fatal(err)
	}
}
