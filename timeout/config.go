package timeout

import (
	"cmp"
	"time"

	"github.com/seawall-go/seawall/internal/base/check"
)

const (
	defaultTotal      = 30 * time.Second
	defaultMinAttempt = 100 * time.Millisecond
)

// Config says how long a call may take. The caller's own deadline always holds too.
type Config struct {
	// Total bounds the whole call: attempts, waits and queueing. The default is
	// 30 s, or more if the attempts need it. For a call that may wait, it bounds
	// only the attempts.
	Total time.Duration
	// Attempt bounds each attempt, from the moment that it starts to run. By
	// default it adds no limit of its own.
	Attempt time.Duration

	// Share is the fraction of the caller's remaining time that the call may
	// take. The default is all of it.
	Share float64
	// Reserve is time before the caller's deadline that the call leaves unused,
	// for a fallback. The default is none. With Share too, the one that leaves more
	// applies. Neither does anything if the caller has no deadline.
	Reserve time.Duration

	// Adaptive makes the attempt timeout follow measurement: 1.5 times the 99th
	// percentile of recent successes, between MinAttempt and Attempt. A call with
	// an attempt timeout of its own is not measured. It is off by default.
	Adaptive bool
	// MinAttempt is the least that Adaptive may choose. The default is 100 ms,
	// or Attempt if that is less.
	MinAttempt time.Duration
}

// Validate returns a [policy.ConfigError] for each bad setting.
func (c Config) Validate() error {
	var p check.Problems
	p.Duration("Timeout.Total", c.Total)
	p.Duration("Timeout.Attempt", c.Attempt)
	p.Fraction("Timeout.Share", c.Share)
	p.Duration("Timeout.Reserve", c.Reserve)
	p.Duration("Timeout.MinAttempt", c.MinAttempt)
	if c.Total > 0 && c.Attempt > c.Total {
		p.Add("Timeout.Attempt", "is %v, longer than Timeout.Total (%v), so it could never apply; lower it or raise Timeout.Total", c.Attempt, c.Total)
	}
	switch {
	case c.Adaptive && c.Attempt == 0:
		p.Add("Timeout.Adaptive", "needs an upper bound; set Timeout.Attempt")
	case !c.Adaptive && c.MinAttempt > 0:
		p.Add("Timeout.MinAttempt", "has no effect; set Timeout.Adaptive or remove it")
	case c.Adaptive && c.MinAttempt > c.Attempt:
		p.Add("Timeout.MinAttempt", "is %v, longer than Timeout.Attempt (%v); lower it", c.MinAttempt, c.Attempt)
	}
	return p.Err()
}

func (c Config) withDefaults() *Config {
	c.Total = cmp.Or(c.Total, max(defaultTotal, c.Attempt))
	if c.Adaptive {
		c.MinAttempt = cmp.Or(c.MinAttempt, min(defaultMinAttempt, c.Attempt))
	}
	return &c
}
