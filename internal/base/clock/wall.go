package clock

import (
	"sync/atomic"
	"time"
)

const (
	// A jump of the wall clock shows in the deadlines that are made this long after it.
	wallCheckEvery = 100 * time.Millisecond
	// Less than this is only the time between the readings of the two clocks.
	smallestJump = 10 * time.Microsecond
)

// A Wall converts between Instants and times. It is one moment, by both clocks.
type Wall struct {
	time time.Time
	at   Instant
}

var (
	lastWall      atomic.Pointer[Wall]
	wallCheckedAt atomic.Int64
)

// Read sets w. The two clocks keep step between jumps, so a busy process can
// reuse one reading, which halves what a call pays for the time.
func (w *Wall) Read(now Instant) {
	if age := now.Sub(Instant(wallCheckedAt.Load())); age >= 0 && age < wallCheckEvery {
		*w = *lastWall.Load()
		return
	}
	t := time.Now()
	*w = Wall{t, At(t)}
	wallOnly := t.Round(0)
	if t == wallOnly { //nolint:staticcheck // Only == sees that a synctest bubble has no monotonic clock.
		return
	}
	if last := lastWall.Load(); last == nil || wallOnly.Sub(last.Time(w.at)).Abs() > smallestJump {
		lastWall.Store(new(*w))
	}
	wallCheckedAt.Store(int64(w.at))
}

// At returns the Instant of t, which may have no monotonic reading.
func (w *Wall) At(t time.Time) Instant { return w.at.Add(t.Sub(w.time)) }

// Time returns the time of i.
func (w *Wall) Time(i Instant) time.Time { return w.time.Add(i.Sub(w.at)) }
