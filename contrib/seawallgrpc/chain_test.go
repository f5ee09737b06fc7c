package seawallgrpc_test

import (
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/internal/fake/pipenet"
	"github.com/seawall-go/seawall/policy"
	"github.com/seawall-go/seawall/retry"
	"github.com/seawall-go/seawall/seawallhttp"
	"github.com/seawall-go/seawall/timeout"
)

type step = func(context.Context) error

// A protocol serves work behind inbound, and returns a way to call it through outbound.
type protocol func(t *testing.T, outbound, inbound *seawall.Pipeline, work step) step

// Neither server passes on anything of work's error, and neither sets a header.
func overGRPC(t *testing.T, outbound, inbound *seawall.Pipeline, work step) step {
	conn := handling(func(ctx context.Context) error {
		if work(ctx) != nil {
			return status.Error(codes.Internal, "sorry")
		}
		return nil
	}).guardedBy(inbound).start(t, inMemory).dial(t, through(outbound)...)
	return func(ctx context.Context) error { return exchange(ctx, conn, get) }
}

func overHTTP(t *testing.T, outbound, inbound *seawall.Pipeline, work step) step {
	fetch := serveHTTP(t, outbound, inbound, func(w http.ResponseWriter, r *http.Request) {
		if work(r.Context()) != nil {
			w.WriteHeader(http.StatusInternalServerError)
		}
	})
	return func(ctx context.Context) error {
		_, err := fetch(ctx)
		return err
	}
}

func serveHTTP(t *testing.T, outbound, inbound *seawall.Pipeline, handler http.HandlerFunc) (fetch func(context.Context) ([]byte, error)) {
	base, stop := pipenet.Serve(seawallhttp.Middleware(inbound)(handler))
	t.Cleanup(stop)
	client := &http.Client{Transport: seawallhttp.NewTransport(base, outbound)}
	return func(ctx context.Context) ([]byte, error) {
		resp, err := seawallhttp.Check(client.Do(must(http.NewRequestWithContext(ctx, http.MethodGet, "http://memory/", nil))))
		if err != nil {
			return nil, err
		}
		defer resp.Body.Close()
		return io.ReadAll(resp.Body)
	}
}

var chains = map[string][3]protocol{
	"gRPC":           {overGRPC, overGRPC, overGRPC},
	"gRPC HTTP gRPC": {overGRPC, overHTTP, overGRPC},
	"HTTP gRPC HTTP": {overHTTP, overGRPC, overHTTP},
}

// A chain is three services, each of which calls the next.
type chain struct {
	call              step
	outbound, inbound [3]*seawall.Pipeline
	calls             [3]atomic.Int64
	left              [3]atomic.Int64 // The time that each service last had.
}

func newChain(t *testing.T, protocols [3]protocol, last step) *chain {
	c := &chain{call: last}
	for hop := 2; hop >= 0; hop-- {
		attempt := []time.Duration{9 * time.Second, 3 * time.Second, time.Second}[hop]
		c.outbound[hop] = pipeline(seawall.Config{Timeout: &timeout.Config{Attempt: attempt}, Retry: &retry.Config{}})
		c.inbound[hop] = pipeline(seawall.Config{})
		next := c.call
		c.call = protocols[hop](t, c.outbound[hop], c.inbound[hop], func(ctx context.Context) error {
			c.calls[hop].Add(1)
			deadline, _ := ctx.Deadline()
			c.left[hop].Store(int64(time.Until(deadline)))
			time.Sleep(10 * time.Millisecond)
			return next(ctx)
		})
	}
	return c
}

func inEachChain(t *testing.T, last step, test func(*testing.T, *chain)) {
	for name, protocols := range chains {
		inVirtualTime(t, name, func(t *testing.T) { test(t, newChain(t, protocols, last)) })
	}
}

func succeed(context.Context) error { return nil }

func TestDeadlineTravelsDownAndShrinks(t *testing.T) {
	inEachChain(t, succeed, func(t *testing.T, c *chain) {
		for budget, want := range map[time.Duration][3]int64{time.Hour: {9000, 3000, 1000}, 500 * time.Millisecond: {500, 490, 480}} {
			ctx, cancel := context.WithTimeout(t.Context(), budget)
			require.NoError(t, c.call(ctx))
			cancel()
			for hop := range want {
				assert.Equal(t, want[hop], time.Duration(c.left[hop].Load()).Milliseconds())
			}
		}
	})
}

func TestRefusalAtTheLastHopCallsEachServiceAboveOnce(t *testing.T) {
	inEachChain(t, succeed, func(t *testing.T, c *chain) {
		for _, refuser := range []*seawall.Pipeline{c.inbound[2], c.outbound[2]} {
			refuser.Disable("incident")
			for range 50 {
				assert.True(t, policy.IsShed(c.call(t.Context())))
			}
			assert.Equal(t, [3]int64{50, 50, 0}, [3]int64{c.calls[0].Swap(0), c.calls[1].Swap(0), c.calls[2].Swap(0)})
			refuser.Enable()
		}
		assert.NoError(t, c.call(t.Context()), "no breaker above has opened")
	})
}

// load makes 50 calls a second, and returns for each call the successes and the last service's work.
func (c *chain) load(t *testing.T, seconds int) (succeeded, reached float64) {
	var successes atomic.Int64
	var calls sync.WaitGroup
	for range 50 * seconds {
		calls.Go(func() {
			if c.call(t.Context()) == nil {
				successes.Add(1)
			}
		})
		time.Sleep(20 * time.Millisecond)
	}
	calls.Wait()
	succeeded, reached = float64(successes.Load())/float64(50*seconds), float64(c.calls[2].Load())/float64(50*seconds)
	t.Logf("%.3f succeeded, %.3f reached the last service", succeeded, reached)
	return succeeded, reached
}

func TestAttemptsDoNotMultiplyWhenTheLastServiceIsDown(t *testing.T) {
	inEachChain(t, func(context.Context) error { return errDown }, func(t *testing.T, c *chain) {
		_, reached := c.load(t, 20) // For its first 2 s, an outage may be a blip, and is probed often.
		assert.Positive(t, reached)
		assert.Less(t, reached, 0.2)
	})
}

func TestChainRidesOutAFlakyLastService(t *testing.T) {
	var mu sync.Mutex
	dice := rand.New(rand.NewPCG(1, 1))
	inEachChain(t, func(context.Context) error {
		mu.Lock()
		defer mu.Unlock()
		return []error{nil, nil, nil, errDown}[dice.IntN(4)]
	}, func(t *testing.T, c *chain) {
		succeeded, reached := c.load(t, 4)
		assert.Greater(t, succeeded, 0.9)
		assert.Less(t, reached, 2.0)
	})
}

func TestStreamRelayedByAnHTTPHandlerOutlivesItsDeadline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		conn := (&server{stream: ticking(5, 2*time.Second)}).start(t, inMemory).dial(t, through(oneSecond())...)
		fetch := serveHTTP(t, oneSecond(), oneSecond(), func(w http.ResponseWriter, r *http.Request) {
			in := must(subscribe(r.Context(), conn, list))
			for m := new(text); in.RecvMsg(m) == nil; {
				fmt.Fprint(w, m.GetValue())
				_ = http.NewResponseController(w).Flush()
			}
		})
		assert.Equal(t, "01234", string(must(fetch(t.Context()))))
	})
}
