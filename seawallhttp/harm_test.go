package seawallhttp_test

import (
	"math/rand/v2"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/seawallhttp"
)

// These tests put Defaults in front of APIs that work, but awkwardly.

func withDefaults(t *testing.T, s *site) http.RoundTripper {
	return s.through(pipelineOf(t, seawall.Defaults()))
}

func succeeds(transport http.RoundTripper, req *http.Request) bool {
	resp, err := seawallhttp.Check(transport.RoundTrip(req))
	return err == nil && resp.Body.Close() == nil
}

// successes starts n calls, one after each gap, and counts those that return true.
func successes(n int, gap time.Duration, call func(i int) bool) int {
	var all sync.WaitGroup
	var count atomic.Int64
	for i := range n {
		all.Go(func() {
			if call(i) {
				count.Add(1)
			}
		})
		time.Sleep(gap)
	}
	all.Wait()
	return int(count.Load())
}

func TestCallsThatCanAffordAThrottlesWaitAllSucceed(t *testing.T) {
	for _, gap := range []time.Duration{0, 40 * time.Millisecond} {
		synctest.Test(t, func(t *testing.T) {
			until := time.Now().Add(time.Second)
			s := inMemory(t, func(w http.ResponseWriter, r *http.Request) {
				if time.Now().Before(until) {
					answering(429, "Retry-After", "1")(w, r)
				}
			})
			transport := withDefaults(t, s)
			assert.Equal(t, 20, successes(20, gap, func(int) bool { return succeeds(transport, get(t, s.url)) }), gap)
		})
	}
}

func TestBreakerKeepsToAWaitThatEveryAnswerAsksFor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		until := time.Now().Add(time.Minute)
		s := inMemory(t, func(w http.ResponseWriter, r *http.Request) {
			if time.Now().Before(until) {
				answering(429, "Retry-After", "60")(w, r)
			}
		})
		transport := withDefaults(t, s)
		call := func(int) bool { return succeeds(transport, get(t, s.url)) }
		var early, late int64
		time.AfterFunc(10*time.Second, func() { atomic.StoreInt64(&early, s.hits.Load()) })
		time.AfterFunc(59*time.Second, func() { atomic.StoreInt64(&late, s.hits.Load()) })
		successes(800, 100*time.Millisecond, call)
		assert.LessOrEqual(t, atomic.LoadInt64(&early), int64(30))
		assert.Equal(t, atomic.LoadInt64(&early), atomic.LoadInt64(&late), "nothing is sent while the wait lasts")
		assert.Equal(t, 10, successes(10, 100*time.Millisecond, call))
	})
}

func TestOneTenantsQuotaHoldsNoOtherBack(t *testing.T) {
	// If no wait is asked for, a new breaker may delay a few calls before it can tell this from an outage.
	for wait, learning := range map[string]time.Duration{"": 4 * time.Second, "1": 0, "60": 0} {
		synctest.Test(t, func(t *testing.T) {
			s := inMemory(t, func(w http.ResponseWriter, r *http.Request) {
				if time.Sleep(20 * time.Millisecond); r.URL.Path == "/throttled" {
					answering(429, "Retry-After", wait)(w, r)
				}
			})
			transport := withDefaults(t, s)
			learnt := time.Now().Add(learning)
			good := successes(1000, 20*time.Millisecond, func(i int) bool {
				if i%5 != 0 {
					return succeeds(transport, get(t, s.url+"/throttled"))
				}
				start := time.Now()
				return succeeds(transport, get(t, s.url)) && (time.Since(start) == 20*time.Millisecond || start.Before(learnt))
			})
			assert.Equal(t, 200, good, wait)
		})
	}
}

func TestHTTP2ConnectionThatDropsUnderManyCallersLosesNoCall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, first := inMemoryHTTP2(t, func(http.ResponseWriter, *http.Request) { time.Sleep(50 * time.Millisecond) })
		transport := withDefaults(t, s)
		time.AfterFunc(1025*time.Millisecond, func() { first.Close() })
		assert.Equal(t, 20, successes(20, 0, func(int) bool {
			for range 40 {
				if !succeeds(transport, get(t, s.url)) {
					return false
				}
			}
			return true
		}))
		assert.Greater(t, s.hits.Load(), int64(20*40))
	})
}

func TestHTTP2ConnectionThatGoesSilentUnderSteadyCallsLosesNone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, first := inMemoryHTTP2(t, answering(200))
		transport := withDefaults(t, s)
		time.AfterFunc(5*time.Second, func() { first.dropping.Store(true) })
		assert.Equal(t, 60, successes(60, time.Second, func(int) bool { return succeeds(transport, get(t, s.url)) }))
	})
}

func TestLongPollThatKeepsTimingOutCostsQuickGetsNothing(t *testing.T) {
	for _, overHTTP2 := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			handler := func(_ http.ResponseWriter, r *http.Request) {
				select {
				case <-time.After(map[string]time.Duration{"/poll": 25 * time.Second, "/": 20 * time.Millisecond}[r.URL.Path]):
				case <-r.Context().Done():
				}
			}
			s := inMemory(t, handler)
			if overHTTP2 {
				s, _ = inMemoryHTTP2(t, handler)
			}
			transport, end := withDefaults(t, s), time.Now().Add(2*time.Minute)
			var polling sync.WaitGroup
			polling.Go(func() {
				for ; time.Now().Before(end); time.Sleep(time.Millisecond) {
					assert.False(t, succeeds(transport, get(t, s.url+"/poll")))
				}
			})
			assert.Equal(t, 600, successes(600, 200*time.Millisecond, func(int) bool {
				start := time.Now()
				return succeeds(transport, get(t, s.url+"/")) && time.Since(start) == 20*time.Millisecond
			}))
			polling.Wait()
		})
	}
}

func TestSlowButHealthyAPIKeepsEveryCallAndItsLatency(t *testing.T) {
	for gap, calls := range map[time.Duration]int{10 * time.Second: 300, 100 * time.Millisecond: 3000} {
		synctest.Test(t, func(t *testing.T) {
			s := inMemory(t, func(_ http.ResponseWriter, r *http.Request) {
				takes, _ := time.ParseDuration(r.URL.RawQuery)
				time.Sleep(takes)
			})
			cfg := seawall.Defaults()
			cfg.Timeout.Attempt, cfg.Timeout.Total = 120*time.Second, 0
			transport := s.through(pipelineOf(t, cfg))
			assert.Equal(t, calls, successes(calls, gap, func(i int) bool {
				takes := 2*time.Second + time.Duration(rand.New(rand.NewPCG(uint64(i), 1)).Int64N(int64(88*time.Second)))
				start := time.Now()
				return succeeds(transport, post(t, s.url+"?"+takes.String())) && time.Since(start) == takes
			}), gap)
		})
	}
}
