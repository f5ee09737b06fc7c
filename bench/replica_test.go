package bench

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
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

// BenchmarkByAddress sets a request to a member's address, over TLS on loopback,
// beside the same request with no Set.
func BenchmarkByAddress(b *testing.B) {
	server := httptest.NewTLSServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	defer server.Close()
	base := server.Client().Transport.(*http.Transport)
	getting := func(transport http.RoundTripper, url string) runner {
		return func(ctx context.Context, _ func(context.Context) error) error {
			resp, err := transport.RoundTrip(built(http.NewRequestWithContext(ctx, http.MethodGet, url, nil)))
			if err != nil {
				return err
			}
			return resp.Body.Close()
		}
	}
	contest(b, "TLS", workload{callback: calling(succeed)},
		contender{"seawall", func(b *testing.B) runner {
			list := func(context.Context) ([]string, error) { return []string{server.Listener.Addr().String()}, nil }
			transport := seawallhttp.NewTransport(seawallhttp.ByAddress(base), built(seawall.New("bench", seawall.Defaults())))
			transport.Replicas = map[string]*replica.Set[string]{"example.com": built(replica.Follow(b.Context(), list, replica.Config{}))}
			return getting(transport, "https://example.com/") // The name in httptest's certificate.
		}},
		contender{"no-set", func(*testing.B) runner {
			return getting(seawallhttp.NewTransport(base, built(seawall.New("bench", seawall.Defaults()))), server.URL)
		}})
}
