// Hedging reads from replicas that sometimes stall. A read that is slower than
// most is sent to a second replica, and the first answer wins.
package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"os"
	"slices"
	"sync/atomic"
	"time"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/hedge"
)

type profiles struct {
	pipeline *seawall.Pipeline
	replicas []*replica
	turn     atomic.Uint64
}

func newProfiles(hedging *hedge.Config, replicas ...*replica) (*profiles, error) {
	cfg := seawall.Defaults()
	cfg.Hedge = hedging
	pipeline, err := seawall.New("profiles", cfg)
	if err != nil {
		return nil, err
	}
	return &profiles{pipeline: pipeline, replicas: replicas}, nil
}

func (p *profiles) get(ctx context.Context, user string) (string, error) {
	// Attempts run side by side, so what they share is atomic.
	var next atomic.Uint64
	next.Store(p.turn.Add(1))
	return seawall.DoHedged(ctx, p.pipeline, func(ctx context.Context) (string, error) {
		replica := p.replicas[next.Add(1)%uint64(len(p.replicas))] // Not the one that is stalling.
		return replica.read(ctx, user)
	})
}

// A replica answers in 4 ms, but now and then takes 200 ms.
type replica struct {
	stallEvery int64
	reads      atomic.Int64
}

func (r *replica) read(ctx context.Context, user string) (string, error) {
	latency := 4 * time.Millisecond
	if r.reads.Add(1)%r.stallEvery == 0 {
		latency = 200 * time.Millisecond
	}
	select {
	case <-time.After(latency):
		return "the profile of " + user, nil
	case <-ctx.Done():
		return "", ctx.Err()
	}
}

func measure(ctx context.Context, out io.Writer, name string, hedging *hedge.Config) error {
	a, b := &replica{stallEvery: 37}, &replica{stallEvery: 53}
	service, err := newProfiles(hedging, a, b)
	if err != nil {
		return err
	}
	const calls = 400
	var took []time.Duration
	for range calls {
		start := time.Now()
		if _, err := service.get(ctx, "ada"); err != nil {
			return err
		}
		took = append(took, time.Since(start).Round(time.Millisecond))
	}
	slices.Sort(took)
	fmt.Fprintf(out, "%s: p50 %v, p99 %v, %d reads for %d calls\n",
		name, took[calls/2], took[calls*99/100], a.reads.Load()+b.reads.Load(), calls)
	return nil
}

func run(ctx context.Context, out io.Writer) error {
	if err := measure(ctx, out, "plain", nil); err != nil {
		return err
	}
	return measure(ctx, out, "hedged", &hedge.Config{}) // The delay is the measured p95.
}

func main() {
	if err := run(context.Background(), os.Stdout); err != nil {
		log.Fatal(err)
	}
}
