package retry

import (
	"cmp"
	"math"
	"time"

	"github.com/cenkalti/backoff/v4"

	"github.com/seawall-go/seawall/internal/base/check"
	"github.com/seawall-go/seawall/internal/rules/budget"
	"github.com/seawall-go/seawall/policy"
)

const (
	defaultMaxAttempts   = 3
	defaultBaseDelay     = 100 * time.Millisecond
	defaultMaxDelay      = 2 * time.Second
	defaultMaxRetryAfter = time.Minute

	mostAttempts = 1_000_000_000
)

// Config says how often and how soon a failed call is tried again.
type Config struct {
	// MaxAttempts is a ceiling on attempts, the first included. A guard may stop
	// the call sooner, and the error says which. The default is 3.
	MaxAttempts int
	// BaseDelay bounds the first wait. The bound doubles for each later one, and
	// each wait is drawn evenly between zero and its bound. The default is
	// 100 ms, or MaxDelay if that is less.
	BaseDelay time.Duration
	// MaxDelay bounds every wait that we choose. The default is 2 s, or
	// BaseDelay if that is more; with Backoff, no bound.
	MaxDelay time.Duration
	// MaxRetryAfter is the longest wait that the dependency can ask for with
	// [policy.RetryAfter]; a longer one ends the call. The default is 1 minute,
	// and no bound under [policy.WithWaiting].
	MaxRetryAfter time.Duration
	// Patience is for calls under [policy.WithWaiting]. While all of them fail with
	// errors that could be an outage or bad items, one is given up this often. A long
	// one loses less in an outage, and a short one passes a run of bad items sooner.
	// The default is 10 s.
	Patience time.Duration
	// Budget bounds the retries of all calls together.
	Budget Budget

	// Backoff replaces the default, exponential schedule. It is called once for
	// each call that needs a retry, and must return a new BackOff each time.
	Backoff func() backoff.BackOff
	// Observer hears of each retry. The default is none; in a Pipeline, use the
	// Pipeline's instead.
	Observer policy.Observer
}

// A Budget keeps retries from multiplying load. Retries and hedges are a debt,
// which may reach Burst, plus one for each call that has failed and is still in
// progress. A success repays Ratio, and each minute repays one, and all beyond Burst.
//
// A retry that the budget denies takes its longest wait, and asks again. Denied
// again, it uses up an attempt.
type Budget struct {
	// Burst is how many retries may be owed. The default is 20, or MaxAttempts if that is more.
	Burst int
	// Ratio is how many retries a success repays. The default is 1.
	Ratio float64
}

// Validate returns a [policy.ConfigError] for each bad setting.
func (c Config) Validate() error {
	var p check.Problems
	p.Count("Retry.MaxAttempts", c.MaxAttempts, mostAttempts)
	p.Duration("Retry.BaseDelay", c.BaseDelay)
	p.Duration("Retry.MaxDelay", c.MaxDelay)
	p.Duration("Retry.MaxRetryAfter", c.MaxRetryAfter)
	p.Duration("Retry.Patience", c.Patience)
	p.Count("Retry.Budget.Burst", c.Budget.Burst, mostAttempts)
	if ratio := c.Budget.Ratio; !(ratio >= 0) || math.IsInf(ratio, 0) {
		p.Add("Retry.Budget.Ratio", "is %v; use a positive number such as 0.2, or 0 for the default", ratio)
	}
	if c.MaxDelay > 0 && c.BaseDelay > c.MaxDelay {
		p.Add("Retry.BaseDelay", "is %v, longer than Retry.MaxDelay (%v); lower it or raise Retry.MaxDelay", c.BaseDelay, c.MaxDelay)
	}
	if c.Backoff != nil && c.BaseDelay > 0 {
		p.Add("Retry.BaseDelay", "has no effect beside Retry.Backoff; remove one of them")
	}
	return p.Err()
}

type settings struct {
	Config
	boundsRetryAfter bool // MaxRetryAfter was set.
}

func (c Config) withDefaults() settings {
	boundsRetryAfter := c.MaxRetryAfter > 0
	c.MaxAttempts = cmp.Or(c.MaxAttempts, defaultMaxAttempts)
	c.MaxRetryAfter = cmp.Or(c.MaxRetryAfter, defaultMaxRetryAfter)
	c.Budget.Burst = cmp.Or(c.Budget.Burst, max(budget.DefaultBurst, c.MaxAttempts))
	c.Budget.Ratio = cmp.Or(c.Budget.Ratio, budget.DefaultRatio)
	if c.Backoff == nil {
		c.MaxDelay = cmp.Or(c.MaxDelay, max(defaultMaxDelay, c.BaseDelay))
		c.BaseDelay = cmp.Or(c.BaseDelay, min(defaultBaseDelay, c.MaxDelay))
	}
	return settings{c, boundsRetryAfter}
}
