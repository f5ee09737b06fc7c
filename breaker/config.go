package breaker

import (
	"cmp"
	"time"

	"github.com/seawall-go/seawall/internal/base/check"
	"github.com/seawall-go/seawall/policy"
)

const (
	defaultWindowCalls = 100
	defaultMinCalls    = 20
	defaultSlowRate    = 0.5
	defaultHalfOpenFor = 30 * time.Second

	mostCalls             = 1_000_000
	mostHalfOpenDoublings = 7
)

// Config says when a breaker opens and how it recovers. It opens as soon as any
// of its rules holds.
type Config struct {
	// ConsecutiveFailures opens the breaker on this many failures in a row. By
	// default it opens when no call has succeeded for 2 s, and more have failed than
	// chance explains, which is at least 5. With FailureRate set, the default is no such rule.
	ConsecutiveFailures int
	// FailureRate opens it when this fraction of the window has failed. The
	// default is no such rule.
	FailureRate float64
	// SlowCall is the latency above which a call is slow. The default is that none is.
	SlowCall time.Duration
	// SlowRate opens it when this fraction of the window was slow. The default,
	// with SlowCall set, is 0.5.
	SlowRate float64

	// WindowCalls makes the window the last so many calls. The default is 100,
	// or MinCalls if that is more.
	WindowCalls int
	// Window makes it the calls of the last so much time, to within a tenth. By
	// default the window is one of calls.
	Window time.Duration
	// MinCalls is how many calls the window must hold before a rate counts. The
	// default is 20, or WindowCalls if that is less.
	MinCalls int

	// OpenFor is how long the breaker refuses calls before it probes. By default
	// that is about 4 s, with jitter, and less under heavy traffic; or what the
	// dependency asked for with [policy.RetryAfter], up to a minute.
	OpenFor time.Duration
	// MaxOpenFor lets the open time double after each failed probe, up to this.
	// By default an OpenFor that is set does not grow.
	MaxOpenFor time.Duration
	// Probes is how many calls are admitted when half-open. The breaker closes
	// when all have succeeded, and opens again when one fails. The default is 1.
	Probes int
	// HalfOpenFor is how long a probe may go unanswered before the breaker opens
	// again. By default, the next probe goes when it is due. With OpenFor,
	// MaxOpenFor or Probes set, the default is the call's total timeout in a Pipeline;
	// with no timeout it is 30 s, doubled after each unanswered probe, up to 64 minutes.
	HalfOpenFor time.Duration

	// ObserveOnly makes the breaker change state and send events, but refuse
	// nothing. It is off by default.
	ObserveOnly bool
	// Disabled makes it count nothing and refuse nothing. It is off by default.
	Disabled bool

	// Name appears in errors and events. The default is none; in a Pipeline, it
	// is the Pipeline's.
	Name string
	// Observer hears of each change of state. The default is none; in a Pipeline,
	// use the Pipeline's instead.
	Observer policy.Observer
}

// Validate returns a [policy.ConfigError] for each bad setting.
func (c Config) Validate() error {
	var p check.Problems
	p.Count("Breaker.ConsecutiveFailures", c.ConsecutiveFailures, 1000*mostCalls)
	p.Fraction("Breaker.FailureRate", c.FailureRate)
	p.Duration("Breaker.SlowCall", c.SlowCall)
	p.Fraction("Breaker.SlowRate", c.SlowRate)
	p.Count("Breaker.WindowCalls", c.WindowCalls, mostCalls)
	p.Duration("Breaker.Window", c.Window)
	p.Count("Breaker.MinCalls", c.MinCalls, mostCalls)
	p.Duration("Breaker.OpenFor", c.OpenFor)
	p.Duration("Breaker.MaxOpenFor", c.MaxOpenFor)
	p.Count("Breaker.Probes", c.Probes, mostCalls)
	p.Duration("Breaker.HalfOpenFor", c.HalfOpenFor)

	if c.SlowRate > 0 && c.SlowCall == 0 {
		p.Add("Breaker.SlowRate", "needs to know what slow means; set Breaker.SlowCall")
	}
	if c.FailureRate == 0 && c.SlowCall == 0 && c.SlowRate == 0 {
		const unused = "has no effect without a rate; set Breaker.FailureRate or Breaker.SlowCall, or remove it"
		switch {
		case c.WindowCalls > 0:
			p.Add("Breaker.WindowCalls", unused)
		case c.Window > 0:
			p.Add("Breaker.Window", unused)
		case c.MinCalls > 0:
			p.Add("Breaker.MinCalls", unused)
		}
	}
	if c.Window > 0 && c.WindowCalls > 0 {
		p.Add("Breaker.Window", "and Breaker.WindowCalls both size the window; remove one of them")
	}
	if c.WindowCalls > 0 && c.MinCalls > c.WindowCalls {
		p.Add("Breaker.MinCalls", "is %d, more than Breaker.WindowCalls (%d), so no rate could count; lower it", c.MinCalls, c.WindowCalls)
	}
	if c.MaxOpenFor > 0 && c.MaxOpenFor < c.OpenFor {
		p.Add("Breaker.MaxOpenFor", "is %v, shorter than Breaker.OpenFor (%v); raise it", c.MaxOpenFor, c.OpenFor)
	}
	if c.Disabled && c.ObserveOnly {
		p.Add("Breaker.ObserveOnly", "has no effect beside Breaker.Disabled; remove one of them")
	}
	return p.Err()
}

func (c *Config) hasDefaultRule() bool { return c.ConsecutiveFailures == 0 && c.FailureRate == 0 }

func (c *Config) hasThresholds() bool { return !c.hasDefaultRule() || c.SlowCall > 0 }

// withDefaults leaves zero the fields whose default adapts.
func (c Config) withDefaults() *Config {
	c.Probes = cmp.Or(c.Probes, 1)
	if c.SlowCall > 0 {
		c.SlowRate = cmp.Or(c.SlowRate, defaultSlowRate)
	}
	if c.FailureRate > 0 || c.SlowRate > 0 {
		if c.Window == 0 {
			c.WindowCalls = cmp.Or(c.WindowCalls, max(defaultWindowCalls, c.MinCalls))
		}
		c.MinCalls = cmp.Or(c.MinCalls, min(defaultMinCalls, cmp.Or(c.WindowCalls, defaultMinCalls)))
	}
	return &c
}
