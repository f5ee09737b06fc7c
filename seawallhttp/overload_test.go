package seawallhttp_test

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/bulkhead"
	"github.com/seawall-go/seawall/policy"
	"github.com/seawall-go/seawall/seawallhttp"
)

// A pooled handler can answer 100 requests a second, and finishes work whose caller has left.
func pooled() http.HandlerFunc {
	pool := make(chan struct{}, 10)
	return readingThen(func(w http.ResponseWriter, _ *http.Request) {
		pool <- struct{}{}
		time.Sleep(100 * time.Millisecond)
		<-pool
		w.WriteHeader(http.StatusOK)
	})
}

// A crowd calls at a steady rate, and each of its callers hangs up after patience.
type crowd struct {
	rate     int
	patience time.Duration
	answered func(context.Context) bool
}

// call returns the percentage of the calls, over d, that were answered.
func (c crowd) call(d time.Duration) int {
	var answers atomic.Int64
	var callers sync.WaitGroup
	calls := int(d.Seconds()) * c.rate
	for range calls {
		callers.Go(func() {
			ctx, hangUp := context.WithCancel(context.Background())
			defer hangUp()
			if waiting := time.AfterFunc(c.patience, hangUp); c.answered(ctx) && waiting.Stop() {
				answers.Add(1)
			}
		})
		time.Sleep(time.Second/time.Duration(c.rate) + 1)
	}
	callers.Wait()
	return 100 * int(answers.Load()) / calls
}

func directly(handler http.HandlerFunc, path string, priority policy.Priority) func(context.Context) bool {
	return func(ctx context.Context) bool {
		w := httptest.NewRecorder()
		handler(w, request(policy.WithPriority(ctx, priority), http.MethodGet, path, http.NoBody))
		return w.Code == http.StatusOK
	}
}

func TestOverloadedServerKeepsItsCapacityAndRecovers(t *testing.T) {
	for method, body := range map[string]string{"GET": "", "POST": "order"} {
		synctest.Test(t, func(t *testing.T) {
			p := pipelineOf(t, seawall.Defaults())
			s := inMemory(t, behind(p, pooled()))
			answered := func(ctx context.Context) bool {
				resp, err := s.base.RoundTrip(request(ctx, method, s.url, strings.NewReader(body)))
				return err == nil && resp.Body.Close() == nil && resp.StatusCode == http.StatusOK
			}
			calm := crowd{50, time.Second, answered}
			assert.Equal(t, 100, calm.call(3*time.Second))
			assert.GreaterOrEqual(t, crowd{200, time.Second, answered}.call(10*time.Second), 35, method) // 50 is the capacity.
			assert.Equal(t, 100, calm.call(5*time.Second))
			assert.Equal(t, bulkhead.Unlimited, p.Snapshot().Bulkhead.State)
		})
	}
}

func TestMildOverloadIsShedAlthoughHandlersFinishTheirWork(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		visitor := directly(behind(pipelineOf(t, seawall.Defaults()), pooled()), "/", policy.Normal)
		crowd{50, time.Second, visitor}.call(5 * time.Second)
		assert.GreaterOrEqual(t, crowd{120, time.Second, visitor}.call(40*time.Second), 75) // 83 is the capacity.
	})
}

func TestLowestPriorityIsShedFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		handler := behind(pipelineOf(t, seawall.Defaults()), pooled())
		crowd{50, time.Second, directly(handler, "/", policy.Normal)}.call(3 * time.Second)
		share := func(crowds *sync.WaitGroup, rate int, priority policy.Priority) *int {
			answered := new(int)
			crowds.Go(func() {
				c := crowd{rate, time.Second, directly(handler, "/", priority)}
				go c.call(5 * time.Second) // Until callers hang up, there is no limit.
				time.Sleep(5 * time.Second)
				*answered = c.call(30 * time.Second)
			})
			return answered
		}
		var crowds sync.WaitGroup
		background, normal, critical := share(&crowds, 101, policy.Background), share(&crowds, 59, policy.Normal), share(&crowds, 19, policy.Critical)
		crowds.Wait()
		assert.GreaterOrEqual(t, *critical, 99)
		assert.GreaterOrEqual(t, *normal, 90)
		assert.Less(t, *background, 35)
	})
}

func TestBurstIsNotShedBecauseOneCallerHangsUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		handler := behind(pipelineOf(t, seawall.Defaults()), pooled())
		visitor := directly(handler, "/", policy.Normal)
		crowd{50, time.Minute, visitor}.call(5 * time.Second)
		var hurried sync.WaitGroup
		hurried.Go(func() { crowd{7, 300 * time.Millisecond, visitor}.call(6 * time.Second) })
		assert.Equal(t, 100, crowd{200, time.Minute, visitor}.call(3*time.Second))
		hurried.Wait()
	})
}

func TestOverloadedRouteIsLimitedAloneBesideQuickOnes(t *testing.T) {
	for _, quickRate := range []int{1, 11, 301} {
		synctest.Test(t, func(t *testing.T) {
			p := pipelineOf(t, seawall.Defaults())
			orders := directly(behind(p, pooled()), "/orders", policy.Normal)
			cached := directly(behind(p, taking(time.Millisecond)), "/cached", policy.Normal)
			var others sync.WaitGroup
			others.Go(func() { assert.Equal(t, 100, crowd{quickRate, 2 * time.Millisecond, cached}.call(25*time.Second)) })
			crowd{50, time.Second, orders}.call(3 * time.Second)
			assert.GreaterOrEqual(t, crowd{200, time.Second, orders}.call(15*time.Second), 40)

			state := p.Snapshot().Bulkhead
			assert.Equal(t, bulkhead.Shedding, state.State)
			assert.Contains(t, state.Reason, "on some routes")
			assert.Equal(t, 100, crowd{50, time.Second, orders}.call(5*time.Second))
			others.Wait()
			state = p.Snapshot().Bulkhead
			assert.Equal(t, bulkhead.Unlimited, state.State)
			assert.Zero(t, state.InFlight+state.Queued)
		})
	}
}

func TestRequestWhoseCallerHasLeftIsNotHandled(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var runs atomic.Int64
		s := inMemory(t, behind(pipelineOf(t, seawall.Config{Bulkhead: &bulkhead.Config{MaxConcurrent: 1, MaxWait: time.Hour}}),
			func(http.ResponseWriter, *http.Request) { runs.Add(1); time.Sleep(time.Minute) }))
		for _, body := range []string{"", "", "order"} { // The first runs, and the second starts a queue.
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			defer cancel()
			go func() { _, _ = s.base.RoundTrip(request(ctx, http.MethodPost, s.url, strings.NewReader(body))) }() //nolint:bodyclose // It gets none.
			synctest.Wait()
		}
		time.Sleep(time.Hour)
		assert.EqualValues(t, 1, runs.Load())
	})
}

func TestBodyReadBeforeAQueueIsUnchanged(t *testing.T) {
	for text, broken := range map[string]error{"whole": nil, "cut": io.ErrUnexpectedEOF, strings.Repeat("unzipped", 20_000): nil} {
		synctest.Test(t, func(t *testing.T) {
			p := pipelineOf(t, seawall.Config{Bulkhead: &bulkhead.Config{MaxConcurrent: 1, MaxWait: time.Hour}})
			go visit(behind(p, taking(time.Second)))
			go visit(behind(p, taking(time.Second)))
			synctest.Wait()
			var body io.Reader = strings.NewReader(text)
			if broken != nil {
				body = io.MultiReader(body, iotest.ErrReader(broken))
			}
			r := httptest.NewRequest(http.MethodPost, "/", body)
			r.ContentLength = 5
			w := httptest.NewRecorder()
			seawallhttp.Middleware(p)(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				_, err := io.Copy(w, r.Body)
				assert.Equal(t, broken, err)
			})).ServeHTTP(w, r)
			assert.Equal(t, text, w.Body.String())
		})
	}
}

func TestServerThatQuicklyBecomesSlowerIsNotShed(t *testing.T) {
	for _, c := range []struct{ becomes, over time.Duration }{{time.Second, 2 * time.Second}, {600 * time.Millisecond, time.Second}, {300 * time.Millisecond, 500 * time.Millisecond}} {
		synctest.Test(t, func(t *testing.T) {
			from := time.Now().Add(5 * time.Second)
			visitor := directly(behind(pipelineOf(t, seawall.Defaults()), func(w http.ResponseWriter, r *http.Request) {
				built := min(max(float64(time.Since(from))/float64(c.over), 0), 1)
				taking(pageTakes+time.Duration(built*float64(c.becomes)))(w, r)
			}), "/", policy.Normal)
			assert.Equal(t, 100, crowd{100, 5 * time.Second, visitor}.call(25*time.Second), c)
		})
	}
}

func TestRouteThatHangsDoesNotShutOutARareOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := pipelineOf(t, seawall.Defaults())
		var rare sync.WaitGroup
		rare.Go(func() {
			assert.Equal(t, 100, crowd{1, 2 * pageTakes, directly(behind(p, taking(pageTakes)), "/rare", policy.Normal)}.call(30*time.Second))
		})
		crowd{50, time.Second, directly(behind(p, taking(pageTakes)), "/search", policy.Normal)}.call(5 * time.Second)
		crowd{50, 600 * time.Millisecond, directly(behind(p, hanging), "/search", policy.Normal)}.call(25 * time.Second)
		rare.Wait()
	})
}

func TestRoutesThatShareAnOverloadedPoolShareOneLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		handler := behind(pipelineOf(t, seawall.Defaults()), pooled())
		reports, orders := directly(handler, "/reports", policy.Background), directly(handler, "/orders", policy.Normal)
		var background sync.WaitGroup
		background.Go(func() {
			crowd{23, time.Second, reports}.call(5 * time.Second)
			assert.Less(t, crowd{151, time.Second, reports}.call(30*time.Second), 40)
		})
		assert.GreaterOrEqual(t, crowd{50, time.Second, orders}.call(35*time.Second), 90)
		background.Wait()
	})
}

func TestServersOwnShortTimeoutShowsOverload(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cfg := seawall.Defaults()
		cfg.Timeout.Attempt = 300 * time.Millisecond
		pool := make(chan struct{}, 10)
		visitor := directly(behind(pipelineOf(t, cfg), func(w http.ResponseWriter, r *http.Request) {
			select {
			case pool <- struct{}{}:
				taking(100*time.Millisecond)(w, r)
				<-pool
			case <-r.Context().Done():
			}
		}), "/", policy.Normal)
		crowd{50, time.Minute, visitor}.call(3 * time.Second)
		assert.GreaterOrEqual(t, crowd{200, time.Minute, visitor}.call(20*time.Second), 42)
	})
}
