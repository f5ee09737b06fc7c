package seawallredis_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seawall-go/seawall"
)

func TestDisableReachesTheFleetAndLaterInstances(t *testing.T) {
	s := anyRedis(t)
	all := s.start(3, seawall.Config{})
	const reason = "incident \"7\" \\ {é}\n"
	all[0].Disable(reason)
	eventually(t, "all are disabled", all.are((*instance).isDisabled))

	late := s.start(1, seawall.Config{})[0]
	eventually(t, "it is in touch", late.isInTouch)
	require.ErrorIs(t, late.call(), seawall.ErrDisabled)
	assert.Equal(t, reason, late.Snapshot().DisabledReason)

	late.Enable()
	eventually(t, "all are enabled", all.are((*instance).isEnabled))
}

func TestDisableJustBeforeCloseIsPublishedAndNeverExpires(t *testing.T) {
	inVirtualTime(t, 0, func(t *testing.T, s site) {
		tool := s.start(1, seawall.Config{})[0]
		tool.Disable("incident")
		require.NoError(t, tool.fleet.Close())
		time.Sleep(2 * time.Minute)
		assert.True(t, s.start(1, seawall.Config{})[0].isDisabled())
	})
}

func TestKillSwitchOutlivesAFlush(t *testing.T) {
	s := anyRedis(t)
	all := s.start(2, seawall.Config{})
	all[0].Disable("incident")
	eventually(t, "all are disabled", all.are((*instance).isDisabled))
	s.flush()
	eventually(t, "a new instance is disabled", s.start(1, seawall.Config{})[0].isDisabled)
	assert.True(t, all.are((*instance).isDisabled)())
}

func TestLatestChangeWinsAfterAnInstanceWasCutOff(t *testing.T) {
	inVirtualTime(t, 30*time.Second, func(t *testing.T, s site) {
		all := s.start(2, seawall.Config{})
		cutOff := func(first, second func()) {
			all[:1].setCut(true)
			for _, step := range []func(){first, second, func() { all.setCut(false) }} {
				step()
				time.Sleep(3 * time.Second)
			}
		}
		cutOff(func() { all[0].Disable("earlier") }, func() { all[1].Disable("later") })
		assert.Equal(t, "later", all[0].Snapshot().DisabledReason)
		cutOff(func() { all[1].Disable("earlier") }, all[0].Enable)
		assert.True(t, all.are((*instance).isEnabled)())
	})
}

func TestRepeatedWriteCannotUndoALaterOne(t *testing.T) {
	s := anyRedis(t)
	all := s.start(2, seawall.Config{})
	all[0].wire.loseReplies.Store(3)
	for range 3 {
		all[0].Disable("incident")
		eventually(t, "the other is disabled", all[1].isDisabled)
		all[1].Enable()
		eventually(t, "both are enabled", all.are((*instance).isEnabled))
	}
	time.Sleep(time.Second)
	assert.True(t, all.are((*instance).isEnabled)())
}

// An instance in a bubble believes that it is the year 2000.
func TestRedisClockDecides(t *testing.T) {
	s := anyRedis(t)
	all := openFleet(s, openForAMinute)
	all[0].Disable("incident")
	eventually(t, "all are disabled", all.are((*instance).isDisabled))

	synctest.Test(t, func(t *testing.T) {
		past := site{t, s.addr}.start(1, openForAMinute)[0]
		assert.InDelta(t, 40, time.Until(past.Breaker().Snapshot().NextProbe).Seconds(), 21)
		past.Enable()
		require.NoError(t, past.fleet.Close())
	})
	eventually(t, "all are enabled", all.are((*instance).isEnabled))
}
