package seawall

import (
	"time"

	"github.com/seawall-go/seawall/breaker"
	"github.com/seawall-go/seawall/bulkhead"
	"github.com/seawall-go/seawall/retry"
	"github.com/seawall-go/seawall/timeout"
)

// Defaults returns the settings to start from: 10 s for an attempt and 30 s for a
// call, three attempts within a budget, a breaker that opens when the dependency is
// down, and a bulkhead that has a limit only while it is overloaded. Each call
// returns a new Config, which you may change.
func Defaults() Config {
	return Config{
		Timeout:  &timeout.Config{Total: 30 * time.Second, Attempt: 10 * time.Second},
		Retry:    &retry.Config{},
		Breaker:  &breaker.Config{},
		Bulkhead: &bulkhead.Config{},
	}
}
