package seawall_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/breaker"
	"github.com/seawall-go/seawall/bulkhead"
	"github.com/seawall-go/seawall/policy"
	"github.com/seawall-go/seawall/ratelimit"
	"github.com/seawall-go/seawall/retry"
	"github.com/seawall-go/seawall/timeout"
)

var flapping = flag.Int("flapping", 500, "how many Pipelines flap in the test of the incidents' memory")

var errWithPassword = errors.New("the password hunter2 was refused")

// A recorded Pipeline is in a Registry, so it records incidents.
type recorded struct{ *seawall.Pipeline }

func withRecorded(t *testing.T, cfg seawall.Config, test func(*testing.T, recorded)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		p := must(seawall.New("db", cfg))
		require.NoError(t, seawall.NewRegistry().Add(p))
		test(t, recorded{p})
	})
}

func (p recorded) calls(n int, err error) {
	for range n {
		_ = p.Run(context.Background(), func(context.Context) error { return err })
	}
}

// hangs makes n calls at once, whose callers wait for a minute.
func (p recorded) hangs(n int) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	var callers sync.WaitGroup
	for range n {
		callers.Go(func() { _ = p.Run(ctx, func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() }) })
	}
	callers.Wait()
}

func TestIncidentNamesItsCause(t *testing.T) {
	for want, c := range map[string]struct {
		cfg     seawall.Config
		trouble func(recorded)
	}{
		"attempts failed":              {trouble: func(p recorded) { p.calls(5, errWithPassword) }},
		"attempts timed out":           {seawall.Config{Timeout: &timeout.Config{Attempt: time.Second}}, func(p recorded) { p.hangs(5) }},
		"callers' deadlines passed":    {trouble: func(p recorded) { p.hangs(5) }},
		"the dependency refused calls": {trouble: func(p recorded) { p.calls(5, policy.Shed(errWithPassword)) }},
		"the rate limit refused calls": {seawall.Config{RateLimit: &ratelimit.Config{Rate: 1}}, func(p recorded) { p.calls(9, nil) }},
		"the bulkhead refused calls":   {seawall.Config{Bulkhead: &bulkhead.Config{MaxConcurrent: 1}}, func(p recorded) { p.hangs(9) }},
		"the breaker opened (forced)":  {seawall.Config{Breaker: &breaker.Config{}}, func(p recorded) { p.Breaker().ForceOpen() }},

		`the kill switch was on, for "a\nmove"`: {trouble: func(p recorded) { p.Disable("a\nmove"); p.calls(9, nil); p.Enable() }},
		"attempts failed; the breaker opened (2 failures in a row)": {
			seawall.Config{Retry: &retry.Config{}, Breaker: &breaker.Config{ConsecutiveFailures: 2}}, func(p recorded) { p.calls(1, errWithPassword) },
		},
	} {
		withRecorded(t, c.cfg, func(t *testing.T, p recorded) {
			c.trouble(p)
			require.Len(t, p.Incidents(), 1, want)
			assert.Equal(t, want, p.Incidents()[0].Cause)
		})
	}
}

func TestAnswersAndStrayFailuresAreNoIncident(t *testing.T) {
	withRecorded(t, seawall.Config{}, func(t *testing.T, p recorded) {
		for _, answer := range []error{policy.Permanent(errWithPassword), policy.Conflict(errWithPassword), policy.Ignore(errWithPassword)} {
			p.calls(50, answer)
		}
		for range 100 {
			p.calls(4, errWithPassword)
			p.calls(500, nil)
		}
		for range 100 {
			p.calls(1, errWithPassword)
			time.Sleep(time.Hour)
		}
		assert.Empty(t, p.Incidents())
	})
}

func TestLossesThatAreFarApartAreOneIncident(t *testing.T) {
	for _, c := range []struct {
		gap     time.Duration
		answers int
	}{{20 * time.Second, 19}, {30 * time.Second, 1}, {5 * time.Minute, 0}} {
		withRecorded(t, seawall.Config{}, func(t *testing.T, p recorded) {
			began := time.Now()
			for range 30 {
				p.calls(1, errWithPassword)
				time.Sleep(c.gap)
				p.calls(c.answers, nil)
			}
			time.Sleep(10 * time.Minute)
			require.Len(t, p.Incidents(), 1, c.gap)
			in := p.Incidents()[0]
			assert.WithinDuration(t, began, in.Began, 0)
			assert.WithinDuration(t, began.Add(29*c.gap), in.Ended, 0)
			assert.EqualValues(t, 30, in.Failed)
		})
	}
}

func TestOutageThatBeginsWhileARateLimitRefusesIsItsOwnIncident(t *testing.T) {
	cfg := seawall.Defaults()
	cfg.RateLimit, cfg.Retry = &ratelimit.Config{Rate: 10}, nil
	withRecorded(t, cfg, func(t *testing.T, p recorded) {
		traffic := func(d time.Duration, err error) (began time.Time) {
			for began = time.Now(); time.Since(began) < d; time.Sleep(50 * time.Millisecond) {
				p.calls(1, err)
			}
			return began
		}
		limited, outage := traffic(time.Minute, nil), traffic(8*time.Second, errWithPassword)
		all := p.Incidents()
		require.Len(t, all, 2)
		assert.Regexp(t, "^attempts failed; the breaker opened", all[0].Cause)
		assert.WithinDuration(t, outage, all[0].Began, time.Second)
		assert.Equal(t, "the rate limit refused calls", all[1].Cause)
		assert.WithinDuration(t, limited, all[1].Began, 2*time.Second)
		assert.Zero(t, all[1].Failed)

		traffic(time.Minute, nil)
		all = p.Incidents()
		assert.Equal(t, "the rate limit refused calls", all[0].Cause, "it goes on, so it comes first")
		assert.Zero(t, all[0].Ended)
		s, lost := p.Snapshot(), uint64(0)
		for _, in := range all {
			lost += in.Failed + in.Refused
		}
		assert.Equal(t, s.Calls[policy.Failed]+s.Calls[policy.Refused], lost, "each call is in one incident")
	})
}

// givesUp makes n calls at once, whose callers cancel after a second.
func (p recorded) givesUp(n int) {
	ctx, cancel := context.WithCancel(context.Background())
	time.AfterFunc(time.Second, cancel)
	var callers sync.WaitGroup
	for range n {
		callers.Go(func() { _ = p.Run(ctx, func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() }) })
	}
	callers.Wait()
}

func TestCancelledCallsAreAnIncidentOnlyWhileNothingIsAnswered(t *testing.T) {
	withRecorded(t, seawall.Defaults(), func(t *testing.T, p recorded) {
		for range 20 {
			p.givesUp(100)
			p.calls(1, nil)
		}
		assert.Empty(t, p.Incidents())
		for range 10 {
			p.givesUp(1)
		}
		require.Len(t, p.Incidents(), 1)
		assert.Equal(t, "nothing was answered, and callers cancelled", p.Incidents()[0].Cause)
	})
}

func TestKillSwitchIsNotDatedFromAnEarlierFailure(t *testing.T) {
	withRecorded(t, seawall.Config{}, func(t *testing.T, p recorded) {
		p.calls(1, errWithPassword)
		time.Sleep(time.Minute)
		p.Disable("move")
		assert.WithinDuration(t, time.Now(), p.Incidents()[0].Began, 0)
		assert.Zero(t, p.Incidents()[0].Failed)
	})
}

func TestIncidentHasItsTimesAndCostAmongStrayFailures(t *testing.T) {
	for seed := range uint64(5) {
		withRecorded(t, seawall.Config{}, func(t *testing.T, p recorded) {
			luck := rand.New(rand.NewPCG(seed, 0))
			traffic := func(d time.Duration, failing float64) (lost int) {
				for range d / (10 * time.Millisecond) {
					var err error
					if luck.Float64() < failing {
						err, lost = errWithPassword, lost+1
					}
					p.calls(1, err)
					time.Sleep(10 * time.Millisecond)
				}
				return lost
			}
			traffic(time.Minute, 0.001)
			began, lost := time.Now(), traffic(30*time.Second, 0.2)
			require.Len(t, p.Incidents(), 1)
			assert.Zero(t, p.Incidents()[0].Ended)
			traffic(time.Minute, 0.001)

			require.Len(t, p.Incidents(), 1)
			in := p.Incidents()[0]
			assert.WithinDuration(t, began, in.Began, 2*time.Second)
			assert.WithinDuration(t, began.Add(30*time.Second), in.Ended, 2*time.Second)
			assert.InDelta(t, lost, in.Failed, 5)
		})
	}
}

func TestFlappingBreakerIsOneIncidentThatEndsWhenItLastCloses(t *testing.T) {
	withRecorded(t, seawall.Config{Breaker: &breaker.Config{ConsecutiveFailures: 5, OpenFor: time.Minute}}, func(t *testing.T, p recorded) {
		for range 20 {
			time.Sleep(time.Second)
			p.calls(8, errWithPassword)
			time.Sleep(time.Minute)
			assert.Zero(t, p.Incidents()[0].Ended, "it goes on while the breaker is open, with no calls")
			p.calls(1, nil)
		}
		require.Len(t, p.Incidents(), 1)
		in := p.Incidents()[0]
		assert.WithinDuration(t, time.Now(), in.Ended, 0)
		assert.Equal(t, []uint64{100, 60}, []uint64{in.Failed, in.Refused})
	})
}

func TestIncidentEndsWhenAReloadRemovesTheOpenBreaker(t *testing.T) {
	withRecorded(t, seawall.Config{Breaker: &breaker.Config{}}, func(t *testing.T, p recorded) {
		p.Breaker().ForceOpen()
		time.Sleep(time.Hour)
		require.NoError(t, p.Update(seawall.Config{}))
		assert.WithinDuration(t, time.Now(), p.Incidents()[0].Ended, 0)
	})
}

func TestIncidentThatBeganBeforeARegistryIsRecordedFromThen(t *testing.T) {
	p := must(seawall.New("db", seawall.Config{}))
	p.Disable("early")
	require.NoError(t, seawall.NewRegistry().Add(p))
	require.Len(t, p.Incidents(), 1)
	assert.Contains(t, p.Incidents()[0].Cause, "early")
}

func TestLatestTenIncidentsAreKeptNewestFirst(t *testing.T) {
	withRecorded(t, seawall.Config{}, func(t *testing.T, p recorded) {
		for n := range 30 {
			p.calls(5+n, errWithPassword)
			time.Sleep(time.Minute)
		}
		var costs []uint64
		for _, in := range p.Incidents() {
			costs = append(costs, in.Failed)
		}
		assert.Equal(t, []uint64{34, 33, 32, 31, 30, 29, 28, 27, 26, 25}, costs)
	})
}

func TestConcurrentCallsAreEachCountedOnceInAnIncident(t *testing.T) {
	withRecorded(t, seawall.Config{Breaker: &breaker.Config{}}, func(t *testing.T, p recorded) {
		var callers sync.WaitGroup
		for range 8 {
			callers.Go(func() { p.calls(500, errWithPassword); p.Incidents() })
		}
		callers.Wait()
		require.Len(t, p.Incidents(), 1)
		assert.EqualValues(t, 4000, p.Incidents()[0].Failed+p.Incidents()[0].Refused)
	})
}

// flapAll returns the bytes that each of n Pipelines has gained after each count of incidents.
func flapAll(tb testing.TB, n int, counts ...int) (gained []int64) {
	configs := make(map[string]seawall.Config, n)
	for i := range n {
		configs[fmt.Sprint(i)] = seawall.Config{Breaker: &breaker.Config{ConsecutiveFailures: 5}}
	}
	pipelines := seawall.NewRegistry()
	require.NoError(tb, pipelines.Apply(configs))
	all, reason := pipelines.All(), strings.Repeat("x", 500)
	before, done := liveHeap(), 0
	for _, count := range counts {
		for ; done < count; done++ {
			for _, p := range all {
				recorded{p}.calls(6, errWithPassword)
				p.Disable(reason)
				p.Enable()
				p.Breaker().Reset()
			}
			time.Sleep(time.Minute)
		}
		gained = append(gained, (liveHeap()-before)/int64(n))
	}
	require.Len(tb, all[n-1].Incidents(), 10)
	require.Len(tb, configs, len(pipelines.All()))
	return gained
}

func TestMemoryOfIncidentsIsBoundedWhenEveryPipelineFlaps(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		gained := flapAll(t, *flapping, 12, 24)
		t.Logf("bytes for each of %d Pipelines: %v", *flapping, gained)
		assert.Less(t, gained[1], int64(4000))
		assert.InDelta(t, gained[0], gained[1], 300)
	})
}
