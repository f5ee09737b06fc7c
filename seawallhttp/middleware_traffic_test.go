package seawallhttp_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/bulkhead"
	"github.com/seawall-go/seawall/policy"
	"github.com/seawall-go/seawall/seawallhttp"
)

// A server's ordinary traffic, which must neither hide an overload nor pass for one.

// named returns a function that calls handler on one of so many paths, whose last part is a word.
func named(handler http.HandlerFunc, prefix string, names int) func(context.Context) bool {
	var calls atomic.Uint64
	return func(ctx context.Context) bool {
		n := rand.New(rand.NewPCG(calls.Add(1), 1)).IntN(names)
		return directly(handler, fmt.Sprintf("%s%c%c%c%c", prefix, 'a'+n%26, 'a'+n/26%26, 'a'+n/676%26, 'a'+n/17576%26), policy.Normal)(ctx)
	}
}

// goodput returns the percentage of a pooled handler's capacity that twice as many requests get.
func goodput(answered func(context.Context) bool) int {
	crowd{50, time.Second, answered}.call(10 * time.Second)
	return 2 * crowd{200, time.Second, answered}.call(30*time.Second)
}

// beside calls at a rate until stop, which returns the percentage that was answered.
func beside(rate int, answered func(context.Context) bool) (stop func() int) {
	result := make(chan int)
	go func() { result <- crowd{rate, time.Second, answered}.call(42 * time.Second) }()
	return func() int { return <-result }
}

func TestInstantAnswersOnTheSamePathDoNotHideAnOverload(t *testing.T) {
	for _, instantRate := range []int{4, 23, 87} {
		synctest.Test(t, func(t *testing.T) {
			p := pipelineOf(t, seawall.Defaults())
			defer beside(instantRate, directly(behind(p, answering(200)), "/", policy.Normal))()
			assert.GreaterOrEqual(t, goodput(directly(behind(p, pooled()), "/", policy.Normal)), 80, "%d a second", instantRate)
		})
	}
}

func TestPathsWithNamesAreGuardedAndAHealthCheckIsNotHarmed(t *testing.T) {
	// A hundred names are each a route, and each must find the overload on a request a second.
	for names, least := range map[int]int{5: 80, 100: 70, 1000: 80, 400_000: 80} {
		for _, healthRate := range []int{23, 199} {
			synctest.Test(t, func(t *testing.T) {
				p := pipelineOf(t, seawall.Defaults())
				health := beside(healthRate, directly(behind(p, answering(200)), "/health", policy.Normal))
				assert.GreaterOrEqual(t, goodput(named(behind(p, pooled()), "/users/", names)), least, "%d names", names)
				assert.Equal(t, 100, health(), "%d names", names)
			})
		}
	}
}

// Without their patterns, these two kinds of request would be one route.
func TestAServeMuxNamesRoutesFromEitherSide(t *testing.T) {
	for _, isInside := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			guard, same, mux := seawallhttp.Middleware(pipelineOf(t, seawall.Defaults())), func(h http.Handler) http.Handler { return h }, http.NewServeMux()
			outer, inner := guard, same
			if isInside {
				outer, inner = same, guard
			}
			mux.Handle("GET /users/{name}", inner(pooled()))
			mux.Handle("GET /files/{name}", inner(answering(200)))
			files := beside(199, named(outer(mux).ServeHTTP, "/files/", 400_000))
			assert.GreaterOrEqual(t, goodput(named(outer(mux).ServeHTTP, "/users/", 400_000)), 80)
			assert.Equal(t, 100, files())
		})
	}
}

func TestImpatientCallersOfAServerThatBecameSlowerHarmNoOther(t *testing.T) {
	for _, rate := range []int{20, 200} {
		synctest.Test(t, func(t *testing.T) {
			from := time.Now().Add(10 * time.Second)
			visitor := directly(behind(pipelineOf(t, seawall.Defaults()), func(w http.ResponseWriter, r *http.Request) {
				takes := 50 * time.Millisecond
				if time.Now().After(from) {
					takes = 2 * time.Second
				}
				taking(takes)(w, r)
			}), "/", policy.Normal)
			var impatient sync.WaitGroup
			impatient.Go(func() { crowd{rate / 20, 500 * time.Millisecond, visitor}.call(time.Minute) })
			assert.Equal(t, 100, crowd{rate - rate/20, time.Minute, visitor}.call(time.Minute))
			impatient.Wait()
		})
	}
}

func TestLongPollsAreNotRefused(t *testing.T) {
	for seed := range uint64(5) {
		synctest.Test(t, func(t *testing.T) {
			var message atomic.Pointer[chan struct{}]
			message.Store(new(make(chan struct{})))
			poll := behind(pipelineOf(t, seawall.Defaults()), func(w http.ResponseWriter, r *http.Request) {
				select {
				case <-*message.Load():
					w.WriteHeader(http.StatusOK)
				case <-r.Context().Done():
				}
			})
			var clients sync.WaitGroup
			start := time.Now()
			for client := range 20 {
				clients.Go(func() {
					for ; time.Since(start) < 5*time.Minute; time.Sleep(time.Duration(1+client) * time.Millisecond) {
						assert.NotEqual(t, http.StatusServiceUnavailable, visit(poll).Code)
					}
				})
			}
			for luck := rand.New(rand.NewPCG(seed, 1)); time.Since(start) < 5*time.Minute; {
				time.Sleep(1 + time.Duration(luck.ExpFloat64()*float64(time.Second)))
				close(*message.Swap(new(make(chan struct{}))))
			}
			clients.Wait()
		})
	}
}

func TestAClientThatFetchesEverLargerFilesHarmsNoOther(t *testing.T) {
	for _, atOnce := range []int{1, 8, 50} {
		synctest.Test(t, func(t *testing.T) {
			p := pipelineOf(t, seawall.Defaults())
			api := beside(50, directly(behind(p, taking(pageTakes)), "/api", policy.Normal))
			var next atomic.Int64
			var fetching sync.WaitGroup
			for range atOnce {
				fetching.Go(func() {
					for n := next.Add(1); n <= 500; n = next.Add(1) {
						w, path := httptest.NewRecorder(), fmt.Sprintf("/files/%c%c", 'a'+n%26, 'a'+n/26)
						behind(p, taking(time.Duration(n*n)*8*time.Microsecond))(w, httptest.NewRequest(http.MethodGet, path, nil))
						assert.Equal(t, http.StatusOK, w.Code)
					}
				})
			}
			assert.Equal(t, 100, api())
			fetching.Wait()
			assert.Equal(t, bulkhead.Unlimited, p.Snapshot().Bulkhead.State)
		})
	}
}

func TestAnImpatientCallerWhoSendsMostOfARoutesRequestsHarmsNoOther(t *testing.T) {
	for _, rate := range []int{4, 10, 100} {
		synctest.Test(t, func(t *testing.T) {
			p := pipelineOf(t, seawall.Defaults())
			var impatient sync.WaitGroup
			defer impatient.Wait()
			impatient.Go(func() {
				time.Sleep(5 * time.Second)
				crowd{rate, time.Second, directly(behind(p, taking(3*time.Second)), "/search", policy.Normal)}.call(time.Minute)
			})
			assert.Equal(t, 100, crowd{1, 150 * time.Millisecond, directly(behind(p, taking(100*time.Millisecond)), "/search", policy.Normal)}.call(time.Minute))
		})
	}
}
