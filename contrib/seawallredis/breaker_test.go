package seawallredis_test

import (
	"context"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/breaker"
	"github.com/seawall-go/seawall/contrib/seawallredis"
)

var openForAMinute = seawall.Config{Breaker: &breaker.Config{OpenFor: time.Minute}}

// openFleet returns instances whose shared breaker is open. The last has made
// no call, so only the fleet can have opened its breaker.
func openFleet(s site, config seawall.Config) instances {
	all := s.start(4, config)
	all.setBroken(true)
	all[:3].load(s.t, 50)
	eventually(s.t, "the fleet's breaker opens", all.are((*instance).isOpen))
	return all
}

func TestFiftyCallsThatShareABreakerRunConcurrently(t *testing.T) {
	all := anyRedis(t).start(2, withBreaker)
	var running, callers sync.WaitGroup
	running.Add(50)
	for i := range 50 {
		callers.Go(func() {
			assert.NoError(t, all[i%2].Run(t.Context(), func(context.Context) error {
				running.Done()
				running.Wait()
				return nil
			}))
		})
	}
	callers.Wait()
}

func TestOutageOpensEveryBreakerAndRecoveryClosesThem(t *testing.T) {
	all := openFleet(anyRedis(t), withBreaker)
	all.setBroken(false)
	eventually(t, "every breaker closes", all.are((*instance).isClosed))
	assert.Zero(t, all[3].attempts.Load())
}

func TestNewInstanceAdoptsTheOpenBreakerAndItsRemainingTime(t *testing.T) {
	s := anyRedis(t)
	before := time.Now()
	openFleet(s, openForAMinute)
	opened := time.Now()
	time.Sleep(3 * time.Second)

	late := s.start(1, openForAMinute)[0]
	eventually(t, "it is in touch", late.isInTouch)
	require.ErrorIs(t, late.call(), breaker.ErrOpen)
	assert.WithinRange(t, late.Breaker().Snapshot().NextProbe, before.Add(time.Minute), opened.Add(time.Minute+2500*time.Millisecond))
}

func TestOneInstancesFaultDoesNotOpenTheFleet(t *testing.T) {
	s := anyRedis(t)
	all := s.start(4, withBreaker)
	all[0].broken.Store(true)
	all[:1].load(t, 100) // It is even the only one with any traffic.
	eventually(t, "its own breaker opens", all[0].isOpen)
	time.Sleep(2 * time.Second)
	for _, in := range all[1:] {
		assert.Zero(t, in.Breaker().Snapshot().Trips)
	}
}

func TestOnePoisonMessageAtEachInstanceDoesNotOpenTheFleet(t *testing.T) {
	all := anyRedis(t).start(4, seawall.Defaults())
	all.setBroken(true)
	var consumers sync.WaitGroup
	for _, in := range all {
		consumers.Go(func() { assert.Error(t, in.call()) })
	}
	consumers.Wait()
	all.setBroken(false)
	time.Sleep(time.Second) // Many exchanges with Redis.
	for _, in := range all {
		assert.EqualValues(t, 3, in.attempts.Load())
		assert.Zero(t, in.Breaker().Snapshot().Trips)
	}
}

func TestFaultInHalfTheFleetDoesNotOpenTheRest(t *testing.T) {
	inVirtualTime(t, 0, func(t *testing.T, s site) {
		all := s.start(10, withBreaker)
		all[:5].setBroken(true)
		all[:5].load(t, 200)
		all[5:].load(t, 10)
		assert.Zero(t, all[5:].during(4*time.Second).refused)
		s.flush()
		assert.Zero(t, all[5:].during(4*time.Second).refused)
		assert.True(t, all[:5].are((*instance).isOpen)())
	})
}

func TestFlakyDependencyDoesNotOpenTheFleet(t *testing.T) {
	inVirtualTime(t, 0, func(t *testing.T, s site) {
		all := s.start(9, withBreaker)
		random := rand.New(rand.NewPCG(1, 2))
		for range 500 {
			time.Sleep(20 * time.Millisecond)
			for _, in := range all[1:] {
				in.broken.Store(random.Float64() < 0.4)
				_ = in.call()
			}
		}
		assert.Zero(t, all[0].Breaker().Snapshot().Trips)
	})
}

func TestFiftyInstancesSendAboutHalfOfTheAttemptsAndRecoverInTwoSeconds(t *testing.T) {
	inVirtualTime(t, 0, func(t *testing.T, s site) {
		const outage = 40 * time.Second
		shared := s.start(50, withBreaker)
		var independent instances
		for range shared {
			independent = append(independent, newInstance(t, withBreaker))
		}
		both := slices.Concat(independent, shared)
		shared.load(t, 20)
		independent.load(t, 20)
		time.Sleep(2 * time.Second)

		both.setBroken(true)
		alone := make(chan counts)
		go func() { alone <- independent.during(outage) }()
		together, apart := shared.during(outage).attempts, (<-alone).attempts
		t.Logf("%v attempts, against %v", together, apart)
		assert.LessOrEqual(t, together, apart*55/100)

		both.setBroken(false)
		time.Sleep(2 * time.Second)
		assert.True(t, shared.are((*instance).isClosed)())
		assert.Zero(t, shared.during(2*time.Second).refused)
	})
}

func TestFewProbeAndOnlyAfterTheOpenTime(t *testing.T) {
	inVirtualTime(t, 0, func(t *testing.T, s site) {
		all := s.start(8, seawall.Config{Breaker: &breaker.Config{OpenFor: 4 * time.Second, MaxOpenFor: time.Hour}})
		all.setBroken(true)
		all.load(t, 50)
		time.Sleep(2 * time.Second)
		for _, in := range all {
			in.wire.loseReplies.Store(3)
		}
		assert.Zero(t, all.during(2*time.Second).attempts)
		assert.EqualValues(t, 3, all.during(3*time.Second).attempts)
		assert.Zero(t, all.during(5*time.Second).attempts, "the wait has doubled")
		assert.EqualValues(t, 3, all.during(4*time.Second).attempts)
	})
}

func TestProberWithItsOwnFaultDoesNotKeepTheFleetOpen(t *testing.T) {
	inVirtualTime(t, 0, func(t *testing.T, s site) {
		all := openFleet(s, withBreaker)
		all[1:].setBroken(false)
		time.Sleep(3 * time.Second)
		assert.Zero(t, all[1:].during(3*time.Second).refused)
		assert.True(t, all[0].isOpen())
	})
}

func TestCallAfterALongLullIsNotRefused(t *testing.T) {
	inVirtualTime(t, 0, func(t *testing.T, s site) {
		all := s.start(4, withBreaker)
		all.setBroken(true)
		stop := all[:3].load(t, 50)
		eventually(t, "the fleet's breaker opens", all.are((*instance).isOpen))
		stop()
		all.setBroken(false)
		time.Sleep(5 * time.Second)
		require.NoError(t, all[3].call())
		time.Sleep(time.Second)
		assert.True(t, all.are((*instance).isClosed)())
	})
}

func TestInstanceThatLosesTouchProbesForItself(t *testing.T) {
	inVirtualTime(t, 0, func(t *testing.T, s site) {
		all := openFleet(s, withBreaker)
		all.setCut(true)
		time.Sleep(2 * time.Second)
		all[3].broken.Store(false)
		require.NoError(t, all[3].call())
		assert.True(t, all[3].isClosed())
	})
}

func TestResetOnOneInstanceClosesAllButAForcedBreaker(t *testing.T) {
	inVirtualTime(t, 0, func(t *testing.T, s site) {
		all := openFleet(s, openForAMinute)
		time.Sleep(time.Second)
		all.setBroken(false)
		all[0].Breaker().ForceOpen()
		all[3].Breaker().Reset()
		time.Sleep(time.Second)
		assert.True(t, all[1:].are((*instance).isClosed)())
		assert.Equal(t, breaker.ForcedOpen, all[0].Breaker().State())
	})
}

func TestReloadShortensTheFleetsOpenTime(t *testing.T) {
	inVirtualTime(t, 0, func(t *testing.T, s site) {
		all := openFleet(s, openForAMinute)
		all.setBroken(false)
		for _, in := range all {
			require.NoError(t, in.Update(withBreaker))
		}
		time.Sleep(2 * time.Second)
		assert.True(t, all.are((*instance).isClosed)())
	})
}

func TestBreakersThatOnlyObserveOpenNobodyElses(t *testing.T) {
	inVirtualTime(t, 0, func(t *testing.T, s site) {
		observing := s.start(3, seawall.Config{Breaker: &breaker.Config{ObserveOnly: true}})
		enforcing := s.start(1, withBreaker)[0]
		observing.setBroken(true)
		observing.load(t, 50)
		time.Sleep(3 * time.Second)
		assert.Zero(t, enforcing.Breaker().Snapshot().Trips)
	})
}

func TestBreakerOpensWithRedisAndTheDependencyBothDown(t *testing.T) {
	t.Parallel()
	server := startServer(t)
	cfg := seawall.Config{Breaker: &breaker.Config{ConsecutiveFailures: 5, OpenFor: time.Minute}}
	in := newInstance(t, cfg).join(t, site{t, server.addr}.admin(), seawallredis.Config{})
	server.pause() // For good, so a call that waited for Redis would not return.
	in.broken.Store(true)
	for range 5 {
		require.ErrorIs(t, in.call(), errDown)
	}
	require.ErrorIs(t, in.call(), breaker.ErrOpen)
	eventually(t, "it notices", in.isAlone)
}
