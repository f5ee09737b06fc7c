package seawall

import (
	"cmp"
	"slices"
	"time"

	"github.com/seawall-go/seawall/breaker"
	"github.com/seawall-go/seawall/bulkhead"
	"github.com/seawall-go/seawall/chaos"
	"github.com/seawall-go/seawall/hedge"
	"github.com/seawall-go/seawall/internal/base/check"
	"github.com/seawall-go/seawall/policy"
	"github.com/seawall-go/seawall/ratelimit"
	"github.com/seawall-go/seawall/retry"
	"github.com/seawall-go/seawall/timeout"
)

// Config holds a Pipeline's settings. A nil policy is absent, and a zero field
// takes its default. The one exception is that Retry brings a default Timeout and
// Breaker where those are nil, because retries are not safe without them.
type Config struct {
	Timeout   *timeout.Config
	Retry     *retry.Config
	Hedge     *hedge.Config // Used only by hedged calls, such as DoHedged.
	Breaker   *breaker.Config
	RateLimit *ratelimit.Config
	Bulkhead  *bulkhead.Config
	Chaos     *chaos.Config

	// MeasureLatency keeps a histogram for [Snapshot.Latency], at the cost of one
	// more reading of the clock. It is off by default, and on in a [Registry].
	MeasureLatency bool

	// Classify gets each error of your functions and returns it with the marks of
	// package policy that apply, or nil to leave it as it was. By default every
	// error is left as it was.
	Classify func(error) error
	// Gates are admission rules of your own. They are asked in order, after the
	// breaker, and their refusals are marked shed. The default is none.
	Gates []policy.Gate
	// Observer hears of every event; see [LogTo]. By default nothing is logged.
	Observer policy.Observer
}

// Validate returns a [policy.ConfigError] for each bad setting, and for each
// contradiction between policies.
func (c Config) Validate() error {
	var p check.Problems
	validate(&p, c.Timeout)
	validate(&p, c.Retry)
	validate(&p, c.Hedge)
	validate(&p, c.Breaker)
	validate(&p, c.RateLimit)
	validate(&p, c.Bulkhead)
	validate(&p, c.Chaos)
	c.validateTogether(&p)
	return p.Err()
}

func validate[C interface{ Validate() error }](p *check.Problems, cfg *C) {
	if cfg != nil {
		p.Include((*cfg).Validate())
	}
}

func (c Config) validateTogether(p *check.Problems) {
	t, r, b, h := valueOf(c.Timeout), valueOf(c.Retry), valueOf(c.Breaker), valueOf(c.Hedge)
	attempt, attemptField := t.Attempt, "Timeout.Attempt"
	if attempt == 0 {
		attempt, attemptField = t.Total, "Timeout.Total"
	}
	atMost := func(field string, d time.Duration, limitField string, limit time.Duration) {
		if limit > 0 && d > limit {
			p.Add(field, "is %v, but %s ends the wait after %v; lower it or raise %[2]s", d, limitField, limit)
		}
	}
	atMost("Retry.BaseDelay", r.BaseDelay, "Timeout.Total", t.Total)
	atMost("RateLimit.MaxWait", valueOf(c.RateLimit).MaxWait, "Timeout.Total", t.Total)
	atMost("Bulkhead.MaxWait", valueOf(c.Bulkhead).MaxWait, "Timeout.Total", t.Total)
	atMost("Hedge.Delay", h.Delay, attemptField, attempt)
	atMost("Breaker.SlowCall", b.SlowCall, attemptField, attempt)

	if b.HalfOpenFor > 0 && b.HalfOpenFor < attempt {
		p.Add("Breaker.HalfOpenFor", "is %v, but %s lets a probe take %v; raise it, or remove it", b.HalfOpenFor, attemptField, attempt)
	}
	if c.Hedge != nil && r.MaxAttempts == 1 {
		p.Add("Retry.MaxAttempts", "is 1, which leaves no attempt for Hedge; raise it, or remove Retry")
	}

	const belongsToPipeline = "is for a policy that works alone; remove it and set the Pipeline's own"
	if r.Observer != nil {
		p.Add("Retry.Observer", belongsToPipeline)
	}
	if h.Observer != nil {
		p.Add("Hedge.Observer", belongsToPipeline)
	}
	if valueOf(c.Bulkhead).Observer != nil {
		p.Add("Bulkhead.Observer", belongsToPipeline)
	}
	if b.Observer != nil {
		p.Add("Breaker.Observer", belongsToPipeline)
	}
	if b.Name != "" {
		p.Add("Breaker.Name", belongsToPipeline)
	}
	for i, g := range c.Gates {
		if g == nil {
			p.Add("Gates", "has nil at index %d; remove it", i)
		} else if err := notMade(g); err != nil {
			p.Add("Gates", "cannot use index %d: %v", i, err)
		}
	}
}

// withGuards adds the policies without which retries are not safe.
func (c Config) withGuards() Config {
	if c.Retry != nil {
		c.Timeout = cmp.Or(c.Timeout, &timeout.Config{})
		c.Breaker = cmp.Or(c.Breaker, &breaker.Config{})
	}
	return c
}

func (c Config) clone() Config {
	c.Timeout, c.Retry, c.Hedge, c.Breaker = copyOf(c.Timeout), copyOf(c.Retry), copyOf(c.Hedge), copyOf(c.Breaker)
	c.RateLimit, c.Bulkhead, c.Chaos = copyOf(c.RateLimit), copyOf(c.Bulkhead), copyOf(c.Chaos)
	c.Gates = slices.Clone(c.Gates)
	return c
}

func copyOf[C any](cfg *C) *C {
	if cfg == nil {
		return nil
	}
	return new(*cfg)
}

func valueOf[C any](cfg *C) (value C) {
	if cfg != nil {
		value = *cfg
	}
	return value
}
