package clock

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

func wallError() time.Duration {
	var w Wall
	w.Read(Now())
	return time.Since(w.Time(Now()).Round(0)).Abs()
}

// No test may set the machine's clock, so this one spoils the kept reading as a jump would.
func TestWallFollowsAJump(t *testing.T) {
	lastWall.Store(&Wall{time.Now().Add(-time.Hour), Now()})
	wallCheckedAt.Store(int64(Now().Add(-wallCheckEvery)))
	assert.Less(t, wallError(), time.Minute, "the reading that sees the jump")
	assert.Less(t, wallError(), time.Minute, "the one that is reused")
}

func TestWallKeepsVirtualAndRealTimeApart(t *testing.T) {
	assert.Less(t, wallError(), time.Minute)
	synctest.Test(t, func(t *testing.T) {
		var w Wall
		w.Read(Now())
		assert.Equal(t, time.Now().Add(time.Second), w.Time(Now().Add(time.Second)))
	})
	assert.Less(t, wallError(), time.Minute)
}
