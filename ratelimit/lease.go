package ratelimit

import (
	"time"

	"github.com/seawall-go/seawall/internal/base/clock"
	"github.com/seawall-go/seawall/policy"
)

// A Lease is one process's part of a Rate and Burst that several share. A fleet
// sets it; see seawallredis.
type Lease struct {
	Rate  float64
	Burst int
}

func (l asSteps) SetLease(rate float64, burst int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.lease = Lease{rate, burst}
	if l.config.Rate > 0 {
		rate, burst = l.inForce()
		l.overall.tune(clock.Now(), rate, burst, l.refuseOverall)
	}
}

func (l asSteps) Grant(n int) {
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
