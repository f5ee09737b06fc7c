package seawallredis

import (
	"cmp"
	"log/slog"
	"net/url"
	"strings"
	"time"

	"github.com/seawall-go/seawall/internal/base/check"
)

const (
	formatVersion = "v1"

	defaultInterval                   = 250 * time.Millisecond
	shortestInterval, longestInterval = 10 * time.Millisecond, time.Minute
)

// Config holds a Fleet's settings. Give every instance the same ones.
type Config struct {
	// Prefix starts every key, and so names the fleet: services or environments
	// that use one Redis and must not share state need different ones. The
	// default is "seawall".
	Prefix string
	// Interval is the time between exchanges. A longer one lightens Redis's load
	// and slows the news. The default is 250 ms.
	Interval time.Duration
	// Instances is the fleet's usual size. An instance that has never reached
	// Redis takes one part in so many of each rate limit. The default is 1: the
	// whole limit, as without a fleet.
	Instances int
	// Logger is told when contact is lost, and why, and when it returns. The
	// default is [slog.Default].
	Logger *slog.Logger
}

func (c Config) validate() error {
	var problems check.Problems
	if strings.ContainsAny(c.Prefix, "{}") {
		problems.Add("Prefix", "is %q; remove the braces, which a Cluster reads as the choice of a slot", c.Prefix)
	}
	if c.Interval != 0 && (c.Interval < shortestInterval || c.Interval > longestInterval) {
		problems.Add("Interval", "is %v; use %v to %v, or 0 for the default", c.Interval, shortestInterval, longestInterval)
	}
	if c.Instances < 0 {
		problems.Add("Instances", "is %d; use the fleet's usual size, or 0 for the default", c.Instances)
	}
	return problems.Err()
}

func (c Config) withDefaults() Config {
	c.Prefix = cmp.Or(c.Prefix, "seawall")
	c.Interval = cmp.Or(c.Interval, defaultInterval)
	c.Instances = cmp.Or(c.Instances, 1)
	c.Logger = cmp.Or(c.Logger, slog.Default())
	return c
}

// timeout is how long an exchange may take before the instance goes on alone.
func (c Config) timeout() time.Duration { return max(time.Second, 2*c.Interval) }

// lapse is how long an instance may be silent before the fleet forgets it.
func (c Config) lapse() time.Duration { return 3 * c.timeout() }

// keys returns a Pipeline's keys. The braces put them in one slot of a Cluster,
// and the escaping keeps any name from ending them or posing as another's key.
func (c Config) keys(pipeline string, kinds ...string) []string {
	keys := make([]string, len(kinds))
	for i, kind := range kinds {
		keys[i] = c.Prefix + ":" + formatVersion + ":{" + url.QueryEscape(pipeline) + "}:" + kind
	}
	return keys
}
