package bench

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"testing"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/replica"
	"github.com/seawall-go/seawall/seawallhttp"
)

// BenchmarkReplicas sets a call on a Set of each size beside the same call with no Set.
func BenchmarkReplicas(b *testing.B) {
	for _, size := range []int{10, 1000} {
		contenders := []contender{{"seawall", func(*testing.B) runner {
			p, set := built(seawall.New("bench", seawall.Defaults())), built(replica.NewSet(rand.Perm(size), replica.Config{}))
			return func(ctx context.Context, fn func(context.Context) error) error {
				_, err := seawall.DoOn(ctx, p, set, func(ctx context.Context, member int) (int, error) { return member, fn(ctx) })
				return err
			}
		}}, pipelineOf("no-set", seawall.Defaults())}
		contest(b, fmt.Sprint("DoOn/members=", size), workload{callback: calling(watch)}, contenders...)
		contest(b, fmt.Sprint("DoOn-parallel/members=", size), workload{callback: calling(watch), parallel: true}, contenders...)

		contestTransports(b, fmt.Sprint("Transport/members=", size), httpLoad{method: http.MethodGet, download: 100, status: statusOK},
			transportContender{"seawall", func(base http.RoundTripper) http.RoundTripper {
				members := make([]string, size)
				for i := range members {
					members[i] = fmt.Sprintf("http://shard%d.bench.test/v1", i)
				}
				transport := seawallhttp.NewTransport(base, built(seawall.New("bench", httpStack.config())))
				transport.Replicas = map[string]*replica.Set[string]{"bench.test": built(replica.NewSet(members, replica.Config{}))}
				return transport
			}}, transportContender{"no-set", seawallTransport.wrap})
	}
}
