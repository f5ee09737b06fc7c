package seawallhttp

import (
	"io"
	"sync/atomic"
	"time"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/internal/clock"
	"github.com/seawall-go/seawall/policy"
)

// A shorter wait for a body may be no more than a busy machine.
const shortestHoldUp = 100 * time.Millisecond

// A feed is a request's body that comes from elsewhere, such as a phone on a bad
// network. A failure that it caused must not count, or a few such clients would
// open a breaker for everyone.
type feed struct {
	io.ReadCloser
	first, readingSince, waited atomic.Int64
	broken, closed              atomic.Bool
}

func (f *feed) Read(p []byte) (int, error) {
	start := clock.Now()
	f.first.CompareAndSwap(0, int64(start))
	f.readingSince.Store(int64(start))
	n, err := f.ReadCloser.Read(p)
	f.waited.Add(int64(clock.Now().Sub(start)))
	f.readingSince.Store(0)
	if err != nil && err != io.EOF && !f.closed.Load() {
		f.broken.Store(true)
	}
	return n, err
}

// Close can interrupt a read, whose error then says nothing of the sender.
func (f *feed) Close() error {
	f.closed.Store(true)
	return f.ReadCloser.Close()
}

// excuse ends a, which failed with err, so that no policy counts it, if the sender is to blame.
func (f *feed) excuse(a *seawall.Attempt, err error) {
	if f.broken.Load() || f.dawdled() {
		a.Release(policy.Shed(err))
	}
}

// dawdled reports whether most of the time since the first read went in waiting for the sender.
func (f *feed) dawdled() bool {
	now, waited := clock.Now(), time.Duration(0)
	if since := f.readingSince.Load(); since != 0 {
		waited = now.Sub(clock.Instant(since))
	}
	waited += time.Duration(f.waited.Load())
	return waited >= max(shortestHoldUp, now.Sub(clock.Instant(f.first.Load()))/2)
}
