package seawall_test

import (
	"context"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/fallback"
	"github.com/seawall-go/seawall/internal/fake"
	"github.com/seawall-go/seawall/policy"
	"github.com/seawall-go/seawall/timeout"
)

func watchContext(ctx context.Context) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	default:
		return nil
	}
}

// patient has timeouts that no stall of the machine reaches.
func patient() seawall.Config {
	cfg := fixed()
	cfg.Timeout, cfg.Hedge.Delay = &timeout.Config{Total: 3 * time.Hour, Attempt: 2 * time.Hour}, time.Hour
	return cfg
}

func TestSuccessAllocatesOneContextAndTheWatchForWrites(t *testing.T) {
	parent, cancel := context.WithCancel(t.Context())
	defer cancel()
	hurried, stop := context.WithTimeout(parent, time.Hour)
	defer stop()
	oneContext := testing.AllocsPerRun(1000, func() {
		ctx, cancel := context.WithTimeout(parent, time.Hour)
		defer cancel()
		_ = watchContext(ctx)
	})

	p, zero := newSubject(t, patient()).Pipeline, fallback.Value(0)
	get := func(ctx context.Context) (int, error) { return 1, watchContext(ctx) }
	for name, call := range map[string]func(context.Context){
		"Run": func(ctx context.Context) { _ = p.Run(ctx, watchContext) },
		"Do, with a closure and options": func(ctx context.Context) {
			var n int
			_, _ = seawall.Do(ctx, p, func(ctx context.Context) (int, error) { n++; return get(ctx) },
				seawall.AtMostOnce(), seawall.WithTimeout(timeout.Config{Attempt: 90 * time.Minute}))
		},
		"DoOr": func(ctx context.Context) { _, _ = seawall.DoOr(ctx, p, get, zero) },
	} {
		assert.LessOrEqual(t, testing.AllocsPerRun(1000, func() { call(parent) }), oneContext+1, name)
		assert.LessOrEqual(t, testing.AllocsPerRun(1000, func() { call(hurried) }), 1.0, name)
	}
	assert.EqualValues(t, 6*1001, p.Snapshot().Calls[policy.Succeeded])
	for name, run := range policiesAlone() {
		if name != "timeout" && name != "retry" {
			assert.Zero(t, testing.AllocsPerRun(1000, func() { _ = run(parent, watchContext) }), name)
		}
	}
}

func liveHeap() int64 {
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func TestMemoryIsFlatUnderOneLongLivedParent(t *testing.T) {
	parent, cancel := context.WithCancel(t.Context())
	defer cancel()
	cfg := patient()
	cfg.Retry, cfg.Breaker = nil, nil
	p := must(seawall.New("billing", cfg))
	for entry, through := range entryPoints {
		run, before := through(p), liveHeap()
		for range 10_000 { // A context left behind by each would come to twice the margin.
			_ = run(parent, watchContext)
			_ = run(parent, fake.Fail)
		}
		assert.Less(t, liveHeap()-before, int64(500_000), entry)
	}
}
