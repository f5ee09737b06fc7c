// Package seawalltest shows how a [seawall.Config] would fare in an outage, before
// there is one. [Simulate] plays the usual troubles against a model of your
// dependency, in virtual time, inside an ordinary test.
package seawalltest

import (
	"errors"
	"math"
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/internal/top/model"
)

// Simulate plays each trouble against cfg, and against [seawall.Defaults], which
// meets the same calls and the same faults. It stops the test if cfg or dependency is
// not valid. Call it outside a synctest bubble, since it makes its own.
//
// Calls are hedged if cfg has a Hedge. Classify, Gates and Observer are left out,
// because they belong to your real calls. Every error may be retried. Instances share
// no state, so each has the whole rate limit, and calls have no key.
//
// Calls arrive at random, and their latency is half fixed and half exponential. The
// dependency queues without limit, and finishes work whose caller has left. Of a large
// fleet, only as many instances are played as make 100 calls a second, and at most 1,000.
func Simulate(t *testing.T, cfg seawall.Config, dependency Dependency) (report Report) {
	t.Helper()
	cfg.Classify, cfg.Gates, cfg.Observer = nil, nil, nil
	if err := errors.Join(cfg.Validate(), dependency.validate()); err != nil {
		t.Fatalf("seawalltest: %v", err)
	}
	dependency = dependency.withDefaults().sampled()

	var runs sync.WaitGroup
	cores := make(chan struct{}, min(runtime.GOMAXPROCS(0), 4)) // More runs at once would only take more memory.
	start := func(figures *Figures, cfg seawall.Config, s model.Scenario) {
		cores <- struct{}{}
		runs.Go(func() {
			defer func() { <-cores }()
			*figures = play(t, cfg, s)
		})
	}
	for _, trouble := range troubles {
		result, s := trouble.in(&report), dependency.scenario()
		trouble.cause(&s, dependency)
		start(&result.Figures, cfg, s)
		start(&result.Defaults, seawall.Defaults(), s)
	}
	runs.Wait()
	return report
}

func play(t *testing.T, cfg seawall.Config, s model.Scenario) Figures {
	const seed = 1
	library := model.Library{Connect: func(link model.Link, next model.Handler) model.Handler {
		return model.Through(model.NewPipeline(cfg, link.Seed), cfg.Hedge != nil, next)
	}}
	r := model.Run(t, s, library, seed)
	if math.IsInf(r.Recovery, 1) { // Most recover at once, so only the others pay for a long wait.
		s.Aftermath *= 12
		r = model.Run(t, s, library, seed)
	}
	f := Figures{
		Success: r.Success / 100, Load: r.Load, Recovery: Never,
		P50: milliseconds(r.P50), P99: milliseconds(r.P99), Wait: milliseconds(r.Wait),
	}
	if !math.IsInf(r.Recovery, 1) {
		f.Recovery = time.Duration(r.Recovery) * time.Second
	}
	return f
}

func milliseconds(n float64) time.Duration {
	if math.IsNaN(n) {
		return Never
	}
	return time.Duration(n * float64(time.Millisecond))
}
