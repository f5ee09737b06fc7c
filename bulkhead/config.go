package bulkhead

import (
	"cmp"
	"time"

	"github.com/seawall-go/seawall/internal/base/check"
	"github.com/seawall-go/seawall/policy"
)

const (
	defaultMaxQueue = 128
	defaultMaxWait  = time.Second

	mostCalls = 1_000_000_000
)

// Config says how many calls may run at once, and how the rest wait.
//
// A fixed bulkhead with neither MaxQueue nor MaxWait refuses at once. An
// adaptive one queues unless NoQueue is set.
type Config struct {
	// MaxConcurrent is how many calls may run at once. By default the limit
	// adapts: there is none until the dependency is overloaded.
	MaxConcurrent int
	// MaxQueue is how many calls may wait. The default for a fixed limit that
	// queues is 128, or MaxConcurrent if that is more. For an adaptive limit it
	// is 100,000, and a few while it is [Shedding].
	MaxQueue int
	// MaxWait is how long a call may wait. The default for a fixed limit that
	// queues is 1 s. For an adaptive limit it is one attempt timeout,
	// under half of that on a server, and at most half of the time that the call has left.
	MaxWait time.Duration
	// NoQueue makes an adaptive bulkhead refuse at once too.
	NoQueue bool

	// Observer hears of each change of an adaptive bulkhead's [State]. The default
	// is none; in a Pipeline, use the Pipeline's instead.
	Observer policy.Observer
}

// Validate returns a [policy.ConfigError] for each bad setting.
func (c Config) Validate() error {
	var p check.Problems
	p.Count("Bulkhead.MaxConcurrent", c.MaxConcurrent, mostCalls)
	p.Count("Bulkhead.MaxQueue", c.MaxQueue, mostCalls)
	p.Duration("Bulkhead.MaxWait", c.MaxWait)
	if c.NoQueue && (c.MaxQueue > 0 || c.MaxWait > 0) {
		p.Add("Bulkhead.NoQueue", "contradicts Bulkhead.MaxQueue and Bulkhead.MaxWait; remove it or them")
	}
	return p.Err()
}

func (c *Config) isAdaptive() bool { return c.MaxConcurrent == 0 }

// withDefaults leaves zero the fields whose default adapts.
func (c Config) withDefaults() *Config {
	c.NoQueue = c.NoQueue || !c.isAdaptive() && c.MaxQueue == 0 && c.MaxWait == 0
	if c.NoQueue || c.isAdaptive() {
		return &c
	}
	c.MaxQueue = cmp.Or(c.MaxQueue, max(defaultMaxQueue, c.MaxConcurrent))
	c.MaxWait = cmp.Or(c.MaxWait, defaultMaxWait)
	return &c
}
