package bench

import (
	"context"
	"math/rand/v2"
	"testing"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/replica"
)

// BenchmarkReplicas times a call through Defaults, on a Set of 10 members, beside no Set and one of 1,000.
func BenchmarkReplicas(b *testing.B) {
	contenders := []contender{{"no-set", func(*testing.B) runner {
		p := built(seawall.New("bench", seawall.Defaults()))
		return func(ctx context.Context, fn func(context.Context) error) error {
			_, err := seawall.Do(ctx, p, func(ctx context.Context) (int, error) { return 0, fn(ctx) })
			return err
		}
	}}}
	for _, c := range []struct {
		name string
		size int
	}{{"seawall", 10}, {"1000-members", 1000}} {
		contenders = append(contenders, contender{c.name, func(*testing.B) runner {
			p, set := built(seawall.New("bench", seawall.Defaults())), built(replica.NewSet(rand.Perm(c.size), replica.Config{}))
			return func(ctx context.Context, fn func(context.Context) error) error {
				_, err := seawall.DoOn(ctx, p, set, func(ctx context.Context, member int) (int, error) { return member, fn(ctx) })
				return err
			}
		}})
	}
	contest(b, "Success", workload{callback: calling(watch)}, contenders...)
	contest(b, "Parallel", workload{callback: calling(watch), parallel: true}, contenders...)
}
