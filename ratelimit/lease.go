package ratelimit

import (
	"time"

	"github.com/seawall-go/seawall/internal/clock"
	"github.com/seawall-go/seawall/policy"
)

// A Lease is one process's part of a Rate and Burst that several share. It is
// for packages that coordinate a fleet, such as seawallredis.
type Lease struct {
	Rate  float64
	Burst int
}

// SetLease holds the Limiter to lease, or to its Config where that is lower,
// until the next SetLease. A field that is not positive sets no bound, so the
// zero Lease ends the sharing. Limits on keys are not affected.
func (l *Limiter) SetLease(lease Lease) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.lease = lease
	if l.config.Rate > 0 {
		perSecond, burst := l.inForce()
		l.overall.tune(clock.Now(), perSecond, burst, l.refuseOverall)
	}
}

// Grant adds n tokens that other processes have given up, as far as the burst in
// force has room.
func (l *Limiter) Grant(n int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.config.Rate > 0 && n > 0 {
		l.overall.add(clock.Now(), n)
	}
}

func (l *Limiter) inForce() (perSecond float64, burst int) {
	perSecond, burst = l.config.Rate, l.config.Burst
	if l.lease.Rate > 0 {
		perSecond = min(perSecond, l.lease.Rate)
	}
	if l.lease.Burst > 0 {
		burst = min(burst, l.lease.Burst)
	}
	return perSecond, burst
}

// A lease grows with demand, so the wait that a small one implies is too long
// to pass on.
func (l *Limiter) refuseOverall(wait time.Duration) error {
	if l.lease.Rate > 0 && wait.Seconds() > 1+1/l.config.Rate {
		wait = time.Duration((1 + 1/l.config.Rate) * float64(time.Second))
	}
	return policy.RetryAfter(ErrLimited, wait)
}
