package server

import (
	"io"
	"sync/atomic"
	"time"

	"github.com/seawall-go/seawall/internal/base/clock"
)

// A shorter wait for a sender may be no more than a busy machine.
const shortestSlowUpload = 100 * time.Millisecond

// An Upload times the reads from a sender, such as a phone on a bad network. A
// failure that the sender caused must not count, or a few such senders would open
// a breaker for everyone. It is safe for concurrent use.
type Upload struct {
	first, readingSince, waited atomic.Int64
	broken                      atomic.Bool
}

// BeginRead returns the start of a read, for EndRead.
func (u *Upload) BeginRead() clock.Instant {
	start := clock.Now()
	if u.first.Load() == 0 {
		u.first.Store(int64(start))
	}
	u.readingSince.Store(int64(start))
	return start
}

// EndRead records a read that returned err, and returns how long it took.
func (u *Upload) EndRead(start clock.Instant, err error) time.Duration {
	took := clock.Now().Sub(start)
	u.waited.Add(int64(took))
	u.readingSince.Store(0)
	if err != nil && err != io.EOF { //nolint:errorlint // A reader returns it bare.
		u.broken.Store(true)
	}
	return took
}

// Broken reports whether a read failed.
func (u *Upload) Broken() bool { return u.broken.Load() }

// Faulty reports whether a read failed, or most of the time since the first one
// was spent waiting for the sender.
func (u *Upload) Faulty() bool {
	since, waited := clock.Instant(u.readingSince.Load()), time.Duration(u.waited.Load())
	if since == 0 && waited < shortestSlowUpload { // Spares each quick read the clock.
		return u.Broken()
	}
	now := clock.Now()
	if since != 0 {
		waited += now.Sub(since)
	}
	return u.Broken() || waited >= max(shortestSlowUpload, now.Sub(clock.Instant(u.first.Load()))/2)
}
