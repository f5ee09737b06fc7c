package seawall

import (
	"time"

	"github.com/seawall-go/seawall/breaker"
	"github.com/seawall-go/seawall/bulkhead"
	"github.com/seawall-go/seawall/retry"
	"github.com/seawall-go/seawall/timeout"
)

// Defaults returns settings that need no tuning: 10 s for an attempt and 30 s
// for a call, three attempts under a budget, and a breaker and a bulkhead that
// adapt. Each call returns a new Config, which you may change.
func Defaults() Config {
	return Config{
		Timeout:  &timeout.Config{Total: 30 * time.Second, Attempt: 10 * time.Second},
		Retry:    &retry.Config{},
		Breaker:  &breaker.Config{},
		Bulkhead: &bulkhead.Config{},
	}
}
