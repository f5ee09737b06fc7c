package replica_test

import (
	"context"
	"errors"
	"log/slog"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/breaker"
	"github.com/seawall-go/seawall/hedge"
	"github.com/seawall-go/seawall/policy"
	"github.com/seawall-go/seawall/replica"
)

var errDown = errors.New("down")

type behaviour = func(context.Context) error

func taking(d time.Duration, err error) behaviour {
	return func(ctx context.Context) error {
		select {
		case <-time.After(d):
			return err
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

var well, dead, hung = taking(20*time.Millisecond, nil), taking(time.Millisecond, errDown), taking(time.Hour, nil)

// A cluster is members numbered from 0, which are well unless it is told otherwise.
type cluster struct {
	t   *testing.T
	p   *seawall.Pipeline
	set *replica.Set[int]

	mu     sync.Mutex
	faults map[int]behaviour
	hits   map[int]int
}

func inCluster(t *testing.T, members int, test func(*testing.T, *cluster)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		c := &cluster{t: t, faults: map[int]behaviour{}, hits: map[int]int{}}
		var err error
		c.p, err = seawall.New("search", seawall.Defaults())
		require.NoError(t, err)
		c.set, err = replica.NewSet(rand.Perm(members), replica.Config{})
		require.NoError(t, err)
		test(t, c)
	})
}

func (c *cluster) configure(change func(*seawall.Config)) {
	cfg := c.p.Config()
	change(&cfg)
	require.NoError(c.t, c.p.Update(cfg))
}

func (c *cluster) make(b behaviour, members ...int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, m := range members {
		c.faults[m] = b
	}
}

func (c *cluster) serve(ctx context.Context, member int) (int, error) {
	c.mu.Lock()
	c.hits[member]++
	b := c.faults[member]
	c.mu.Unlock()
	if b == nil {
		b = well
	}
	return member, b(ctx)
}

// load makes 100 calls a second, and returns the attempts of each member and the calls lost.
func (c *cluster) load(d time.Duration, opts ...seawall.CallOption) (hits map[int]int, lost int) {
	c.hits = map[int]int{}
	var running sync.WaitGroup
	var failed atomic.Int64
	for range d / (10 * time.Millisecond) {
		running.Go(func() {
			if _, err := seawall.DoOn(c.t.Context(), c.p, c.set, c.serve, opts...); err != nil {
				failed.Add(1)
			}
		})
		time.Sleep(10*time.Millisecond + 1)
	}
	running.Wait()
	return c.hits, int(failed.Load())
}

// first returns the state of member 0.
func (c *cluster) first() replica.Member {
	for _, m := range c.p.Snapshot().Replicas.Members {
		if m.Name == "0" {
			return m
		}
	}
	c.t.Fatal("member 0 has left")
	return replica.Member{}
}

func TestABadMemberIsAvoidedAndGetsItsShareBack(t *testing.T) {
	for name, fault := range map[string]struct {
		behaviour
		state replica.State
	}{
		"dead":     {dead, replica.Out},
		"hung":     {hung, replica.Failing},
		"slow":     {taking(200*time.Millisecond, nil), replica.Slow},
		"draining": {taking(time.Millisecond, policy.RetryAfter(errDown, 10*time.Second)), replica.Out},
	} {
		t.Run(name, func(t *testing.T) {
			inCluster(t, 3, func(t *testing.T, c *cluster) {
				c.configure(func(cfg *seawall.Config) { cfg.Timeout.Attempt, cfg.Timeout.Total = time.Second, 3*time.Second })
				hits, _ := c.load(3 * time.Second)
				assert.InDelta(t, 100, hits[0], 10)

				c.make(fault.behaviour, 0)
				hits, lost := c.load(15 * time.Second)
				assert.Zero(t, lost)
				assert.Less(t, hits[0], 45)
				assert.Equal(t, fault.state, c.first().State)
				assert.Zero(t, c.p.Snapshot().Breaker.Trips)
				assert.Zero(t, c.p.Snapshot().Bulkhead.Limit)

				c.make(well, 0)
				c.load(20 * time.Second)
				hits, _ = c.load(3 * time.Second)
				assert.InDelta(t, 100, hits[0], 10)
				assert.Equal(t, 3, c.set.Snapshot().Count(replica.Healthy))
			})
		})
	}
}

func TestAttemptsThatNeverReturnDoNotKeepAMemberOut(t *testing.T) {
	for name, then := range map[string]behaviour{"well": well, "dead": dead} {
		t.Run("then "+name, func(t *testing.T) {
			inCluster(t, 3, func(t *testing.T, c *cluster) {
				c.make(func(context.Context) error { <-t.Context().Done(); return errDown }, 0)
				for range 100 {
					go func() { _, _ = seawall.DoOn(t.Context(), c.p, c.set, c.serve) }()
					time.Sleep(time.Millisecond)
				}
				time.Sleep(time.Second)
				stuck := c.first().InFlight
				require.Greater(t, stuck, 3)

				c.make(then, 0)
				c.load(25 * time.Second)
				c.make(well, 0)
				c.load(20 * time.Second)
				hits, _ := c.load(3 * time.Second)
				assert.InDelta(t, 100, hits[0], 10)
				assert.Equal(t, stuck, c.first().InFlight)
			})
		})
	}
}

func TestAMemberReturnsByDegreesAndTheLogTellsOfIt(t *testing.T) {
	inCluster(t, 2, func(t *testing.T, c *cluster) {
		var log strings.Builder
		c.configure(func(cfg *seawall.Config) { cfg.Observer = seawall.LogTo(slog.New(slog.NewTextHandler(&log, nil))) })
		c.make(dead, 0)
		c.load(5 * time.Second)
		c.make(well, 0)
		for c.first().State == replica.Out {
			c.load(100 * time.Millisecond)
		}
		early, _ := c.load(2 * time.Second)
		assert.Equal(t, replica.Returning, c.first().State)
		later, _ := c.load(2 * time.Second)
		assert.Less(t, early[0], 55)
		assert.Greater(t, later[0], early[0])
		c.load(2 * time.Second)
		assert.Regexp(t, `(?s)WARN msg="seawall: member changed state" pipeline=search member=0 state=out.*state=returning.*INFO[^\n]*state=healthy`, log.String())
	})
}

func TestAMemberThatFailsQuicklyAttractsNothing(t *testing.T) {
	for _, err := range []error{errDown, policy.Permanent(errDown), policy.Shed(errDown), policy.Ignore(errDown)} {
		inCluster(t, 3, func(t *testing.T, c *cluster) {
			c.make(taking(200*time.Millisecond, nil), 1, 2)
			c.make(taking(time.Microsecond, err), 0)
			hits, _ := c.load(6 * time.Second)
			assert.LessOrEqual(t, hits[0], 205, policy.Judge(t.Context(), err).Outcome)
		})
	}
}

func TestEachRetryGoesToAnotherMember(t *testing.T) {
	inCluster(t, 3, func(t *testing.T, c *cluster) {
		for range 50 {
			c.load(100 * time.Millisecond)
			var tried []int
			_, err := seawall.DoOn(t.Context(), c.p, c.set, func(_ context.Context, member int) (int, error) {
				tried = append(tried, member)
				return 0, errDown
			})
			require.ErrorIs(t, err, errDown)
			assert.ElementsMatch(t, []int{0, 1, 2}, tried)
		}
		assert.Zero(t, c.set.Snapshot().Count(replica.Out), "a poison call is no member's fault")
	})
}

func TestARetryReturnsToTheOnlyMemberThatWorks(t *testing.T) {
	inCluster(t, 3, func(t *testing.T, c *cluster) {
		c.make(dead, 0, 1)
		c.load(5 * time.Second)
		var runs atomic.Int64
		c.make(func(ctx context.Context) error {
			if runs.Add(1)%25 == 0 {
				return errDown
			}
			return well(ctx)
		}, 2)
		_, lost := c.load(5 * time.Second)
		assert.LessOrEqual(t, lost, 1)
	})
}

func TestAHedgeGoesToAnotherMember(t *testing.T) {
	inCluster(t, 2, func(t *testing.T, c *cluster) {
		c.configure(func(cfg *seawall.Config) { cfg.Hedge = &hedge.Config{Delay: 50 * time.Millisecond} })
		c.make(hung, 0)
		for range 40 {
			start := time.Now()
			member, err := seawall.DoHedgedOn(t.Context(), c.p, c.set, c.serve)
			require.NoError(t, err)
			assert.Equal(t, 1, member)
			assert.LessOrEqual(t, time.Since(start), 70*time.Millisecond)
		}
		synctest.Wait()
		assert.Equal(t, replica.Slow, c.first().State, "it only ever loses")
		assert.Zero(t, c.first().InFlight)
	})
}

func TestAtMostOnceHoldsAcrossMembers(t *testing.T) {
	inCluster(t, 3, func(t *testing.T, c *cluster) {
		c.make(dead, 0)
		hits, lost := c.load(3*time.Second, seawall.AtMostOnce())
		assert.Equal(t, 300, hits[0]+hits[1]+hits[2])
		assert.Equal(t, hits[0], lost)
		assert.Less(t, lost, 15)

		c.make(taking(time.Millisecond, policy.Unsent(errDown)), 0, 1)
		hits, lost = c.load(3*time.Second, seawall.AtMostOnce())
		assert.Zero(t, lost)
		assert.Equal(t, 300, hits[2])
	})
}

func TestAWaitThatASecondMemberAsksForIsKept(t *testing.T) {
	inCluster(t, 5, func(t *testing.T, c *cluster) {
		c.make(taking(time.Millisecond, policy.RetryAfter(errDown, 5*time.Second)), 0, 1, 2, 3, 4)
		start := time.Now()
		_, err := seawall.DoOn(t.Context(), c.p, c.set, c.serve)
		require.ErrorIs(t, err, errDown)
		assert.WithinRange(t, time.Now(), start.Add(5*time.Second), start.Add(7*time.Second))
	})
}

func TestWithAllDownThePipelineOpensAndAllReturnTogether(t *testing.T) {
	for _, members := range []int{1, 3} {
		inCluster(t, members, func(t *testing.T, c *cluster) {
			c.load(time.Second)
			c.make(dead, 0, 1, 2)
			c.load(10 * time.Second)
			assert.NotEqual(t, breaker.Closed, c.p.Breaker().State())
			assert.Zero(t, c.set.Snapshot().Count(replica.Out))

			c.make(well, 0, 1, 2)
			for c.p.Breaker().State() != breaker.Closed {
				c.load(10 * time.Millisecond)
			}
			hits, lost := c.load(1500 * time.Millisecond)
			assert.Zero(t, lost)
			assert.InDelta(t, 150/members, hits[0], 15)
		})
	}
}

func TestAMemberThatWasOutServesWhenTheOthersDie(t *testing.T) {
	inCluster(t, 3, func(t *testing.T, c *cluster) {
		c.make(dead, 0)
		c.load(10 * time.Second)
		c.make(well, 0)
		c.make(dead, 1, 2)
		c.load(10 * time.Second)
		_, lost := c.load(time.Second)
		assert.Zero(t, lost)
	})
}

func TestOneMemberDoesNotOpenEvenAStrictBreaker(t *testing.T) {
	inCluster(t, 3, func(t *testing.T, c *cluster) {
		c.configure(func(cfg *seawall.Config) { cfg.Breaker.ConsecutiveFailures = 1 })
		c.make(dead, 0)
		_, lost := c.load(3 * time.Second)
		assert.Zero(t, lost)
		assert.Zero(t, c.p.Snapshot().Breaker.Trips)
	})
}

func TestMembersBreakersTakeTheirSettings(t *testing.T) {
	inCluster(t, 2, func(t *testing.T, c *cluster) {
		c.set, _ = replica.NewSet([]int{0, 1}, replica.Config{Breaker: breaker.Config{ConsecutiveFailures: 2, OpenFor: time.Hour}})
		c.make(dead, 0)
		hits, _ := c.load(10 * time.Second)
		assert.Equal(t, 2, hits[0])
	})
}

func TestMembersThatStayKeepTheirState(t *testing.T) {
	inCluster(t, 4, func(t *testing.T, c *cluster) {
		c.make(dead, 0, 1)
		c.load(5 * time.Second)
		before := c.first()
		require.NoError(t, c.set.Update([]int{4, 0, 1}))
		assert.Equal(t, before, c.first())
		hits, lost := c.load(5 * time.Second)
		assert.Zero(t, lost+hits[2]+hits[3])
		assert.Equal(t, 500, hits[4])
	})
}

func TestHeldWorkCountsWhenItAnswersAndWhenItBreaks(t *testing.T) {
	inCluster(t, 1, func(t *testing.T, c *cluster) {
		open := func(ctx context.Context, member int, _ *seawall.Attempt) (int, error) { return c.serve(ctx, member) }
		_, stream, err := seawall.HoldOn(t.Context(), c.p, c.set, open)
		require.NoError(t, err)
		assert.Equal(t, replica.Member{Name: "0", Latency: 20 * time.Millisecond, Attempts: 1}, c.first())
		stream.Release(errDown)
		assert.Equal(t, replica.Member{Name: "0", Latency: 20 * time.Millisecond, Attempts: 1, Failures: 1}, c.first())
	})
}

// Whatever the attempts do, and however the members change, each attempt is counted out again.
func TestNothingStaysInFlight(t *testing.T) {
	outcomes := []behaviour{
		well, well, well, dead, hung, taking(1, policy.Permanent(errDown)), taking(1, policy.Shed(errDown)),
		taking(1, policy.Conflict(errDown)), func(context.Context) error { panic(errDown) },
	}
	inCluster(t, 8, func(t *testing.T, c *cluster) {
		c.configure(func(cfg *seawall.Config) { cfg.Hedge = &hedge.Config{Delay: 10 * time.Millisecond} })
		var running sync.WaitGroup
		for caller := range uint64(20) {
			running.Go(func() {
				luck := rand.New(rand.NewPCG(caller, 1))
				for range 50 {
					assert.NoError(t, c.set.Update(append(luck.Perm(8)[:luck.IntN(8)], 0)))
					c.make(outcomes[luck.IntN(len(outcomes))], luck.IntN(8))
					func() {
						defer func() { _ = recover() }()
						_, held, _ := seawall.HoldHedgedOn(t.Context(), c.p, c.set, func(ctx context.Context, member int, _ *seawall.Attempt) (int, error) {
							return c.serve(ctx, member)
						})
						held.Release(nil)
					}()
				}
			})
		}
		running.Wait()
		synctest.Wait()
		assert.Positive(t, c.first().Attempts)
		for _, m := range c.set.Snapshot().Members {
			assert.Zero(t, m.InFlight, m.Name)
		}
		assert.Zero(t, c.p.Snapshot().Bulkhead.InFlight)
	})
}

func TestBadArgumentsAreErrors(t *testing.T) {
	inCluster(t, 1, func(t *testing.T, c *cluster) {
		_, err := seawall.DoOn(t.Context(), c.p, nil, c.serve)
		require.ErrorContains(t, err, "replica.NewSet")
		_, err = seawall.DoHedgedOn(t.Context(), c.p, new(replica.Set[int]), c.serve)
		require.ErrorContains(t, err, "replica.NewSet")
		_, _, err = seawall.HoldOn[int, int](t.Context(), c.p, c.set, nil)
		require.ErrorContains(t, err, "the function is nil")
		_, err = seawall.DoOn(t.Context(), nil, c.set, c.serve)
		require.ErrorContains(t, err, "seawall.New")
		assert.Nil(t, c.p.Snapshot().Replicas)
	})
}

func TestChoosingAllocatesNothing(t *testing.T) {
	cfg := seawall.Defaults()
	cfg.Retry = nil // The watch for writes would allocate.
	p, err := seawall.New("search", cfg)
	require.NoError(t, err)
	set, err := replica.NewSet(rand.Perm(1000), replica.Config{})
	require.NoError(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), 9*time.Second) // The earliest, so that no context is made.
	defer cancel()
	sum := 0
	assert.Zero(t, testing.AllocsPerRun(2000, func() {
		_, err = seawall.DoOn(ctx, p, set, func(_ context.Context, member int) (int, error) { sum += member; return member, nil })
	}))
	require.NoError(t, err)
	assert.Positive(t, sum)
}

func TestWaitingCallsOutlastAnOutageAndThenAvoidADeadMember(t *testing.T) {
	inCluster(t, 3, func(t *testing.T, c *cluster) {
		c.make(dead, 0, 1, 2)
		c.load(5 * time.Second)
		require.NotEqual(t, breaker.Closed, c.p.Breaker().State())
		time.AfterFunc(2*time.Second, func() { c.make(well, 1, 2) })

		var running sync.WaitGroup
		for range 100 {
			running.Go(func() {
				member, err := seawall.DoOn(policy.WithWaiting(t.Context()), c.p, c.set, c.serve)
				assert.NoError(t, err)
				assert.NotZero(t, member)
			})
		}
		running.Wait()
	})
}
