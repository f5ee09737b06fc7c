package seawall

import (
	"cmp"
	"errors"

	"github.com/seawall-go/seawall/internal/check"
	"github.com/seawall-go/seawall/internal/deadline"
	"github.com/seawall-go/seawall/internal/route"
	"github.com/seawall-go/seawall/timeout"
)

// A CallOption changes one call. The zero CallOption changes nothing.
type CallOption struct {
	// Data, not a closure, so that an option costs no allocation.
	atMostOnce  bool
	ownDeadline bool
	inbound     bool
	route       route.Slot
	timeout     timeout.Config
	discard     any // A func(T).
}

// AtMostOnce is for a call that must not take effect twice, such as a payment.
// It is never hedged, and is retried only after an error marked [policy.Unsent].
// If it may have reached the dependency, its error is marked [policy.NoRetry],
// so that no Pipeline further out repeats it either.
func AtMostOnce() CallOption { return CallOption{atMostOnce: true} }

// WithTimeout replaces, for one call, each of the Pipeline's timeouts that cfg
// sets. Reads and writes can so have different timeouts and share a breaker.
func WithTimeout(cfg timeout.Config) CallOption { return CallOption{timeout: cfg} }

// Discard says how to release a value that the caller will not get: that of a
// hedged attempt which lost, or one kept with [Attempt.Keep] and then retried.
// By default such a value is closed if it is an [io.Closer].
func Discard[T any](release func(T)) CallOption { return CallOption{discard: release} }

// OwnDeadline is for a function given to [Hold] that enforces [Attempt.Deadline]
// itself. It gets the caller's context, which neither our timeouts nor the
// Attempt will end, and so pays for no second context and timer.
func OwnDeadline() CallOption { return CallOption{ownDeadline: true} }

func (o *CallOption) apply(c *call, limits *deadline.Limits) error {
	c.atMostOnce = c.atMostOnce || o.atMostOnce
	c.ownDeadline = c.ownDeadline || o.ownDeadline
	if o.inbound {
		c.inbound, c.route = true, o.route
	}
	cfg := &o.timeout
	if *cfg == (timeout.Config{}) {
		return nil
	}
	err := cfg.Validate()
	if cfg.Adaptive {
		err = errors.New("one call cannot be Adaptive; set that in the Pipeline's Config")
	}
	if err != nil {
		return check.Misuse("WithTimeout: %w", err)
	}
	if limits.Total > 0 {
		limits.Total = max(limits.Total, cfg.Attempt)
	}
	limits.Total = cmp.Or(cfg.Total, limits.Total)
	limits.Share = cmp.Or(cfg.Share, limits.Share)
	limits.Reserve = cmp.Or(cfg.Reserve, limits.Reserve)
	if cfg.Attempt > 0 {
		c.attemptTimeout, c.ownTimeout = cfg.Attempt, true
	}
	return nil
}
