package bench

import (
	"math/rand/v2"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/seawall-go/seawall/chaos"
)

// None of the peers injects faults, so the yardstick is a seeded source behind
// a mutex, which injects only errors.
func BenchmarkChaos(b *testing.B) {
	ctx := b.Context()
	for _, c := range []struct {
		name string
		rate float64
	}{{"off", 0}, {"errors", 0.1}} {
		injector, err := chaos.New(chaos.Config{ErrorRate: c.rate})
		require.NoError(b, err)
		benchInjection(b, c.name, "seawall", func() error { return injector.Inject(ctx) })

		var mu sync.Mutex
		random := rand.New(rand.NewPCG(0, 0))
		benchInjection(b, c.name, "by-hand", func() error {
			if c.rate == 0 {
				return nil
			}
			mu.Lock()
			defer mu.Unlock()
			if random.Float64() < c.rate {
				return chaos.ErrInjected
			}
			return nil
		})
	}
}

func benchInjection(b *testing.B, name, impl string, inject func() error) {
	b.Run(name+"/serial/impl="+impl, func(b *testing.B) {
		b.ReportAllocs()
		for b.Loop() {
			_ = inject()
		}
	})
	b.Run(name+"/parallel/impl="+impl, func(b *testing.B) {
		b.ReportAllocs()
		b.RunParallel(func(pb *testing.PB) {
			for pb.Next() {
				_ = inject()
			}
		})
	})
}
