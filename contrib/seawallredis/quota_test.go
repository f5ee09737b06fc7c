package seawallredis_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/contrib/seawallredis"
	"github.com/seawall-go/seawall/ratelimit"
)

// loadUnevenly gives the nth instance 1/n of the first one's demand.
func (all instances) loadUnevenly(t *testing.T, total float64) {
	var weights float64
	for i := range all {
		weights += 1 / float64(i+1)
	}
	for i := range all {
		all[i:i+1].load(t, total/weights/float64(i+1))
	}
}

func assertShareOfQuota(t *testing.T, all instances, rate float64, d time.Duration, least, most float64) {
	t.Helper()
	start := time.Now()
	share := all.during(d).served / rate / time.Since(start).Seconds()
	t.Logf("%.1f%% of the quota", 100*share)
	assert.GreaterOrEqual(t, share, least)
	assert.LessOrEqual(t, share, most)
}

func TestTwentyInstancesKeepToTheQuotaUnderUnevenDemand(t *testing.T) {
	for _, c := range []struct {
		rate  float64
		burst int
		skew  time.Duration
	}{{100, 10, 30 * time.Second}, {1000, 20, -30 * time.Second}} {
		t.Run(fmt.Sprint(c), func(t *testing.T) {
			inVirtualTime(t, c.skew, func(t *testing.T, s site) {
				all := s.start(20, withRate(c.rate, c.burst))
				time.Sleep(time.Second)
				all.loadUnevenly(t, 3*c.rate)
				assertShareOfQuota(t, all, c.rate, 10*time.Second, 0.9, 1.02)
				assertShareOfQuota(t, all, c.rate, 10*time.Second, 0.9, 1.02)
			})
		})
	}
}

func TestWholeQuotaFollowsTheOneBusyInstance(t *testing.T) {
	inVirtualTime(t, 0, func(t *testing.T, s site) {
		all := s.start(8, withRate(200, 20))
		for i := range 2 {
			stop := all[i:i+1].load(t, 600)
			time.Sleep(time.Second)
			assertShareOfQuota(t, all, 200, 5*time.Second, 0.95, 1.02)
			stop()
		}
	})
}

func TestFleetWellUnderItsQuotaIsHardlyRefused(t *testing.T) {
	inVirtualTime(t, 0, func(t *testing.T, s site) {
		all := s.start(20, withRate(100, 0))
		all.loadUnevenly(t, 50)
		time.Sleep(time.Second)
		c := all.during(10 * time.Second)
		t.Logf("%+v", c)
		assert.Less(t, c.refused, 0.01*c.served)
	})
}

func TestQuotaHoldsWithMoreInstancesThanTokensASecond(t *testing.T) {
	inVirtualTime(t, 0, func(t *testing.T, s site) {
		all := s.start(10, withRate(2, 2))
		all.load(t, 2)
		time.Sleep(15 * time.Second)
		assertShareOfQuota(t, all, 2, 30*time.Second, 0.8, 1.1)
	})
}

func TestLargeFleetThatWakesAtOncePaysItsOverdraftBack(t *testing.T) {
	inVirtualTime(t, 0, func(t *testing.T, s site) {
		const size, rate = 40, 20
		all := s.start(size, withRate(rate, rate))
		time.Sleep(2 * time.Second)
		all.load(t, 10)
		first := all.during(time.Second).served
		assert.LessOrEqual(t, first, 2.0*size+rate)
		assert.InDelta(t, rate+7*rate, first+all.during(6*time.Second).served, 0.75*rate)
	})
}

func TestWorkersWhoWaitGetTheWholeQuota(t *testing.T) {
	inVirtualTime(t, 0, func(t *testing.T, s site) {
		all := s.start(6, seawall.Config{RateLimit: &ratelimit.Config{Rate: 200, Burst: 10, MaxWait: 10 * time.Second}})
		for _, in := range all[:3] {
			go func() {
				for t.Context().Err() == nil {
					assert.NoError(t, in.call())
				}
			}()
		}
		time.Sleep(2 * time.Second)
		assertShareOfQuota(t, all, 200, 10*time.Second, 0.95, 1.02)
		t.Cleanup(func() { time.Sleep(time.Second) })
	})
}

func TestWithoutRedisEachKeepsItsLastShare(t *testing.T) {
	inVirtualTime(t, 0, func(t *testing.T, s site) {
		all := s.start(3, withRate(200, 20))
		all[:1].load(t, 180)
		all[1:2].load(t, 60)
		time.Sleep(5 * time.Second)
		all.setCut(true)
		time.Sleep(2 * time.Second)
		require.True(t, all.are((*instance).isAlone)())

		all.load(t, 1000)
		time.Sleep(time.Second)
		assertShareOfQuota(t, all[:1], 200, 10*time.Second, 0.55, 0.85)
		assertShareOfQuota(t, all[2:], 200, 10*time.Second, 0.02, 0.1)
		assertShareOfQuota(t, all, 200, 10*time.Second, 0.9, 1.1)

		all.setCut(false)
		assertShareOfQuota(t, all, 200, 10*time.Second, 0.9, 1.05)
		assertShareOfQuota(t, all[2:], 200, 3*time.Second, 0.25, 0.4)
	})
}

func TestInstanceThatNeverReachedRedisTakesItsStatedPart(t *testing.T) {
	inVirtualTime(t, 0, func(t *testing.T, s site) {
		client, wire := s.connect()
		wire.cut.Store(true)
		all := instances{newInstance(t, withRate(200, 20)).join(t, client, seawallredis.Config{Instances: 4})}
		all.load(t, 600)
		assertShareOfQuota(t, all, 200, 10*time.Second, 0.24, 0.26)
	})
}

func TestVanishedKeysAndLostRepliesGrantNothingTwice(t *testing.T) {
	inVirtualTime(t, 0, func(t *testing.T, s site) {
		all := s.start(8, withRate(400, 20))
		all.loadUnevenly(t, 1200)
		time.Sleep(2 * time.Second)
		s.flush()
		assertShareOfQuota(t, all, 400, 4*time.Second, 0.9, 1.05)
		for _, in := range all {
			in.wire.loseReplies.Store(2)
		}
		assertShareOfQuota(t, all, 400, 10*time.Second, 0.9, 1.02)
	})
}

func TestBusyInstanceKeepsItsShareThroughAFlush(t *testing.T) {
	inVirtualTime(t, 0, func(t *testing.T, s site) {
		all := s.start(8, withRate(1000, 50))
		all[:1].load(t, 600)
		for range 4 {
			time.Sleep(3 * time.Second)
			s.flush()
			assert.Zero(t, all.during(3*time.Second).refused)
		}
	})
}

func TestShareOfAnInstanceThatDiedOrLeftReturns(t *testing.T) {
	inVirtualTime(t, 0, func(t *testing.T, s site) {
		all := s.start(3, withRate(200, 20))
		all.load(t, 600)
		time.Sleep(2 * time.Second)
		require.NoError(t, all[0].fleet.Close())
		assert.Zero(t, all[0].RateLimiter().Snapshot().Lease)
		time.Sleep(500 * time.Millisecond)
		assertShareOfQuota(t, all[1:], 200, 2*time.Second, 0.9, 1.1)

		all[1:2].setCut(true)
		time.Sleep(4 * time.Second)
		assertShareOfQuota(t, all[2:], 200, 2*time.Second, 0.95, 1.06)
		assert.Equal(t, 1, all[2].status().Instances)
	})
}

func TestRestartingMintsNoTokens(t *testing.T) {
	inVirtualTime(t, 0, func(t *testing.T, s site) {
		const rate, burst, runs, pause = 2, 60, 12, 4 * time.Second
		var served int64
		for range runs {
			job := s.start(1, withRate(rate, burst))[0]
			for job.call() == nil {
				served++
			}
			require.NoError(t, job.fleet.Close())
			time.Sleep(pause)
		}
		assert.InDelta(t, burst+rate*(runs-1)*pause.Seconds(), served, 3)
	})
}

// A stall of the machine can only lower the share, so its floor is far below the
// one that the tests in virtual time hold.
func TestQuotaHoldsInRealTimeThroughAFlushAndLostReplies(t *testing.T) {
	s := anyRedis(t)
	all := s.start(20, withRate(100, 10))
	all.loadUnevenly(t, 300)
	eventually(t, "all have a share", all.are(func(in *instance) bool { return in.isInTouch() && in.status().Instances == 20 }))
	time.Sleep(2 * time.Second)
	for _, in := range all {
		in.wire.loseReplies.Store(10)
	}
	admin := s.admin()
	time.AfterFunc(3*time.Second, func() { admin.FlushAll(context.Background()) })
	assertShareOfQuota(t, all, 100, 10*time.Second, 0.5, 1.1)
}

func TestReloadChangesTheSharedQuota(t *testing.T) {
	inVirtualTime(t, 0, func(t *testing.T, s site) {
		all := s.start(4, seawall.Config{})
		all.load(t, 300)
		for _, rate := range []float64{100, 400} {
			for _, in := range all {
				require.NoError(t, in.Update(withRate(rate, 20)))
			}
			time.Sleep(4 * time.Second)
			assertShareOfQuota(t, all, rate, 5*time.Second, 0.9, 1.04)
		}
	})
}

func TestRedisLoadDoesNotGrowWithTheCallRate(t *testing.T) {
	inVirtualTime(t, 0, func(t *testing.T, s site) {
		config := withRate(1e6, 0)
		config.Breaker = withBreaker.Breaker
		all := s.start(2, config)
		all[:1].load(t, 10)
		all[1:].load(t, 5000)
		time.Sleep(time.Second)
		slow, fast := all[0].wire.written.Load(), all[1].wire.written.Load()
		time.Sleep(10 * time.Second)
		assert.InEpsilon(t, all[0].wire.written.Load()-slow, all[1].wire.written.Load()-fast, 0.15)
	})
}

func TestInstancesThatJoinTogetherShareOneBurst(t *testing.T) {
	for _, wait := range []time.Duration{0, 100 * time.Millisecond, 300 * time.Millisecond, 500 * time.Millisecond, 2 * time.Second} {
		t.Run(wait.String(), func(t *testing.T) {
			inVirtualTime(t, 0, func(t *testing.T, s site) {
				all := s.start(10, withRate(10, 1000))
				time.Sleep(wait + 1)
				var served int64
				for range 8 { // For 1.4 s, so that tokens which change hands are counted.
					for _, in := range all {
						for in.call() == nil {
							served++
						}
					}
					time.Sleep(200 * time.Millisecond)
				}
				t.Log(served, "admitted")
				assert.LessOrEqual(t, served, int64(1100))
				if wait == 0 || wait > time.Second { // While tokens change hands, some wait in Redis.
					assert.GreaterOrEqual(t, served, int64(950))
				}
			})
		})
	}
}
