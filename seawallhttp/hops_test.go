package seawallhttp_test

import (
	"context"
	"net/http"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/breaker"
	"github.com/seawall-go/seawall/fallback"
	"github.com/seawall-go/seawall/policy"
	"github.com/seawall-go/seawall/seawallhttp"
	"github.com/seawall-go/seawall/timeout"
)

// relay is a service that calls next, and simply fails if that does.
func relay(t *testing.T, next *site, p *seawall.Pipeline) http.HandlerFunc {
	client := &http.Client{Transport: next.through(p)}
	return behind(pipelineOf(t, seawall.Config{}), func(w http.ResponseWriter, r *http.Request) {
		resp, err := client.Do(request(r.Context(), "GET", next.url, nil))
		if err == nil {
			resp.Body.Close()
		}
		if err != nil || resp.StatusCode != http.StatusOK {
			w.WriteHeader(http.StatusInternalServerError)
		}
	})
}

func TestAttemptsDoNotMultiplyAlongAChain(t *testing.T) {
	onEachProtocol(t, func(t *testing.T, on protocol) {
		c := on.serve(t, behind(pipelineOf(t, seawall.Config{}), func(w http.ResponseWriter, r *http.Request) {
			_, hasDeadline := r.Context().Deadline()
			assert.True(t, hasDeadline)
			w.WriteHeader(http.StatusInternalServerError)
		}))
		b := on.serve(t, relay(t, c, pipelineOf(t, seawall.Defaults())))
		a := on.serve(t, relay(t, b, pipelineOf(t, seawall.Defaults())))
		client := a.through(pipelineOf(t, seawall.Defaults()))
		var callers sync.WaitGroup
		for range 30 {
			callers.Go(func() {
				_, err := seawallhttp.Check(client.RoundTrip(get(t, a.url)))
				assert.Error(t, err)
			})
		}
		callers.Wait()
		assert.LessOrEqual(t, c.hits.Load(), int64(30+3*(20+30)), "each hop has 20 retries and one for each call; three attempts at each would make 810")
	})
}

func TestRefusalAtTheLastHopCallsEachServiceOnce(t *testing.T) {
	onEachProtocol(t, func(t *testing.T, on protocol) {
		last, toB, toA := patient(t), patient(t, opensAfter(1)), patient(t, opensAfter(1))
		last.Breaker().ForceOpen()
		c := on.serve(t, answering(200))
		b := on.serve(t, relay(t, c, last))
		a := on.serve(t, relay(t, b, toB))
		_, err := seawallhttp.Check(a.through(toA).RoundTrip(get(t, a.url)))
		assert.True(t, policy.IsShed(err))
		assert.Equal(t, []int64{1, 1, 0}, []int64{a.hits.Load(), b.hits.Load(), c.hits.Load()})
		assert.Equal(t, breaker.Closed, toA.Breaker().State())
		assert.Equal(t, breaker.Closed, toB.Breaker().State())
	})
}

func TestDeadlineShrinksOnItsWayDown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := inMemory(t, func(_ http.ResponseWriter, r *http.Request) {
			assert.Equal(t, "1700", r.Header.Get(seawallhttp.TimeoutHeader))
		})
		toC := relay(t, c, patient(t))
		b := inMemory(t, behind(patient(t), func(w http.ResponseWriter, r *http.Request) {
			time.Sleep(300 * time.Millisecond)
			toC(w, r)
		}))
		fetch(t, b.through(patient(t, attemptsOf(2*time.Second))), get(t, b.url))
		assert.EqualValues(t, 1, c.hits.Load())
	})
}

func TestTinyDeadlinesCannotOpenABreakerFurtherDown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := inMemory(t, behind(patient(t), func(_ http.ResponseWriter, r *http.Request) {
			select {
			case <-time.After(50 * time.Millisecond):
			case <-r.Context().Done():
			}
		}))
		toC := patient(t, opensAfter(1))
		b := relay(t, c, toC)
		assert.Equal(t, 200, visit(b).Code)
		for ms := 1; ms < 50; ms++ {
			visit(behind(patient(t), func(w http.ResponseWriter, r *http.Request) {
				time.Sleep(300 * time.Microsecond)
				b(w, r)
			}), seawallhttp.TimeoutHeader, strconv.Itoa(ms))
		}
		assert.Equal(t, 200, visit(b).Code)
	})
}

func TestTinyDeadlinesOpenNoBreakerAboveAShareOrAReserve(t *testing.T) {
	for _, limits := range []timeout.Config{{Share: 0.5}, {Reserve: 30 * time.Millisecond}} {
		synctest.Test(t, func(t *testing.T) {
			c := inMemory(t, func(_ http.ResponseWriter, r *http.Request) {
				select {
				case <-time.After(50 * time.Millisecond):
				case <-r.Context().Done():
				}
			})
			b := inMemory(t, behind(patient(t, opensAfter(1)), relay(t, c, pipelineOf(t, seawall.Config{Timeout: &limits}))))
			a := relay(t, b, patient(t, opensAfter(1)))
			for _, ms := range []string{"1", "20", "40"} {
				assert.Equal(t, 500, visit(a, seawallhttp.TimeoutHeader, ms).Code)
			}
			assert.Equal(t, 200, visit(a).Code)
		})
	}
}

func TestTimeoutMeantForAnEarlierHopIsNotSentOn(t *testing.T) {
	for omit, sent := range map[bool]string{false: "120000", true: ""} {
		synctest.Test(t, func(t *testing.T) {
			s := inMemory(t, func(w http.ResponseWriter, r *http.Request) {
				flush(w, r.Header.Get(seawallhttp.TimeoutHeader)+r.Header.Get("X-Envoy-Expected-Rq-Timeout-Ms"))
			})
			transport := s.through(patient(t))
			transport.OmitTimeoutHeader = omit
			req := get(t, s.url)
			req.Header.Set(seawallhttp.TimeoutHeader, "1")
			req.Header.Set("X-Envoy-Expected-Rq-Timeout-Ms", "1")
			_, seen := fetch(t, transport, req)
			assert.Equal(t, sent, seen)
		})
	}
}

func TestShedResponseIsNotRetriedAndProvesNothing(t *testing.T) {
	for _, header := range [][]string{{seawallhttp.ShedHeader, "1"}, {"x-envoy-overloaded", "true"}, {"x-envoy-ratelimited", "true"}} {
		s, p := http1.serve(t, answering(503, header...)), patient(t, opensAfter(1))
		watch := policy.WatchShed(t.Context())
		assert.Equal(t, 503, statusOf(t, s.through(p), request(watch, "GET", s.url, nil)))
		assert.True(t, watch.Seen())

		_, err := seawallhttp.Check(s.through(p).RoundTrip(post(t, s.url)))
		var failed *seawall.Error
		require.ErrorAs(t, err, &failed)
		assert.True(t, failed.MaybeSent)
		assert.EqualValues(t, 2, s.hits.Load())
	}
}

func TestShedMarkGoesOnlyOnTheFailureOfTheSameRequest(t *testing.T) {
	off := patient(t)
	off.Disable("incident")
	never := func(context.Context) (int, error) { return 0, nil }
	handler := behind(patient(t), func(w http.ResponseWriter, r *http.Request) {
		switch r.Header.Get("Call") {
		case "shed":
			_, _ = seawall.Do(r.Context(), off, never)
		case "degraded":
			_, _ = seawall.DoOr(r.Context(), off, never, fallback.Value(1))
		}
		status, _ := strconv.Atoi(r.Header.Get("Status"))
		w.WriteHeader(status)
	})
	var all sync.WaitGroup
	for i := range 90 {
		call, status := []string{"shed", "degraded", "none"}[i%3], []string{"200", "500"}[i%2]
		all.Go(func() {
			marked := visit(handler, "Call", call, "Status", status).Header().Get(seawallhttp.ShedHeader) != ""
			assert.Equal(t, call == "shed" && status == "500", marked, call+status)
		})
	}
	all.Wait()
}

func FuzzTimeoutHeaders(f *testing.F) {
	for _, seed := range []string{"", "1", "0", "-1", "+7", "1e3", "1_0", "9999999999", "99999999999", "٣"} {
		f.Add(seed, "250")
	}
	p, err := seawall.New("fuzz", seawall.Config{})
	require.NoError(f, err)
	f.Fuzz(func(t *testing.T, ours, envoys string) {
		var want time.Duration
		for _, text := range []string{ours, envoys} {
			ms, err := strconv.Atoi(text)
			if d := time.Duration(ms) * time.Millisecond; err == nil && len(text) <= 10 && text[0] != '+' && ms > 0 && (want == 0 || d < want) {
				want = d
			}
		}
		synctest.Test(t, func(t *testing.T) {
			got := time.Duration(-1)
			visit(behind(p, func(_ http.ResponseWriter, r *http.Request) {
				deadline, _ := r.Context().Deadline()
				got = max(time.Until(deadline), 0)
			}), seawallhttp.TimeoutHeader, ours, "X-Envoy-Expected-Rq-Timeout-Ms", envoys)
			assert.Equal(t, want, got)
		})
	})
}

func TestFallbackAroundTheTransportCountsAsDoOrDoes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, p := inMemory(t, answering(200)), patient(t)
		p.Disable("incident")
		banner := func(ctx context.Context) (int, error) {
			_, err := seawallhttp.Check((&http.Client{Transport: s.through(p)}).Do(request(ctx, "GET", s.url, nil))) //nolint:bodyclose // There is none.
			return 0, err
		}
		failing := fallback.Func(func(_ context.Context, cause error) (int, error) { return 0, cause })
		var group fallback.Group[string, int]
		for i, do := range []func(context.Context, fallback.Fallback[int]) (fallback.Result[int], error){
			func(ctx context.Context, fb fallback.Fallback[int]) (fallback.Result[int], error) {
				return fallback.Do(ctx, banner, fb)
			},
			func(ctx context.Context, fb fallback.Fallback[int]) (fallback.Result[int], error) {
				return group.DoOr(ctx, "key", banner, fb)
			},
		} {
			watch := policy.WatchShed(t.Context())
			_, err := do(watch, fallback.Value(1))
			require.NoError(t, err)
			assert.False(t, watch.Seen(), "the fallback answered")

			_, err = do(watch, failing)
			require.ErrorIs(t, err, seawall.ErrDisabled)
			assert.True(t, watch.Seen())
			assert.EqualValues(t, i+1, p.Snapshot().Degraded)
		}
	})
}
