package ratelimit

import (
	"cmp"
	"math"
	"time"

	"github.com/seawall-go/seawall/internal/base/check"
)

const (
	mostRate       = 1e9 // The clock counts nanoseconds.
	mostBurst      = 1_000_000_000
	defaultMaxKeys = 100_000
	mostKeys       = 10_000_000
)

// Config holds a Limiter's settings. It needs Rate, KeyRate or both. In any t
// seconds a limit passes at most its burst + its rate × t attempts. An attempt
// passes KeyRate first, and may then wait for Rate.
type Config struct {
	// Rate is the attempts a second for all callers together; 0.5 is one every
	// two seconds. By default only KeyRate applies.
	Rate float64
	// Burst is how many attempts may start at once after a quiet time. The
	// default is one second's worth, rounded up.
	Burst int
	// MaxWait is the longest that an attempt waits for its turn. By default it
	// does not wait.
	MaxWait time.Duration

	// KeyRate is the attempts a second for each key; see [WithKey]. By default
	// keys have no limit of their own.
	KeyRate float64
	// KeyBurst is Burst for each key. The default is one second's worth of
	// KeyRate, rounded up.
	KeyBurst int
	// MaxKeys is how many keys are remembered. A key is forgotten only once it
	// has its whole burst back; while none has, new keys are refused. The
	// default is 100,000.
	MaxKeys int
}

// Validate returns a [policy.ConfigError] for each bad setting.
func (c Config) Validate() error {
	var problems check.Problems
	checkRate := func(field string, rate float64) {
		if !(rate >= 0 && rate <= mostRate) { // Written so that NaN fails.
			problems.Add(field, "is %v; use the calls a second, above 0 and at most %d", rate, int(mostRate))
		}
	}
	checkRate("RateLimit.Rate", c.Rate)
	problems.Count("RateLimit.Burst", c.Burst, mostBurst)
	problems.Duration("RateLimit.MaxWait", c.MaxWait)
	checkRate("RateLimit.KeyRate", c.KeyRate)
	problems.Count("RateLimit.KeyBurst", c.KeyBurst, mostBurst)
	problems.Count("RateLimit.MaxKeys", c.MaxKeys, mostKeys)

	switch {
	case c.Rate == 0 && c.KeyRate == 0:
		problems.Add("RateLimit.Rate", "is not set; give the calls a second, or set KeyRate for a limit on each key")
	case c.Rate == 0 && c.Burst > 0:
		problems.Add("RateLimit.Burst", "does nothing without Rate; set Rate, or use KeyBurst")
	case c.KeyRate == 0 && (c.KeyBurst > 0 || c.MaxKeys > 0):
		problems.Add("RateLimit.KeyRate", "is not set, so KeyBurst and MaxKeys do nothing; set it, or remove them")
	}
	return problems.Err()
}

func (c Config) withDefaults() Config {
	c.Burst = cmp.Or(c.Burst, int(math.Ceil(c.Rate)))
	c.KeyBurst = cmp.Or(c.KeyBurst, int(math.Ceil(c.KeyRate)))
	if c.KeyRate > 0 {
		c.MaxKeys = cmp.Or(c.MaxKeys, defaultMaxKeys)
	}
	return c
}
