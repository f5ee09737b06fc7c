package seawall

import (
	"cmp"
	"errors"
	"time"

	"github.com/seawall-go/seawall/internal/base/check"
	"github.com/seawall-go/seawall/internal/base/deadline"
	"github.com/seawall-go/seawall/internal/rules/route"
	"github.com/seawall-go/seawall/timeout"
)

// A CallOption changes one call. The zero CallOption changes nothing.
type CallOption struct {
	// Data, not a closure, so that an option can stay on its caller's stack. It has
	// at most four words, so that it is built in registers.
	traits  traits
	timeout *timeout.Config
	discard any // A func(T).
}

// traits are what options say of a call, apart from its timeouts.
type traits struct {
	atMostOnce, ownDeadline, inbound bool
	route                            route.ID
}

// AtMostOnce is for a call that must not take effect twice, such as a payment.
// It is never hedged, and is retried only after an error marked [policy.Unsent].
// If it may have reached the dependency, its error is marked [policy.NoRetry],
// so that no Pipeline further out repeats it either, and no fallback answers it.
func AtMostOnce() CallOption { return CallOption{traits: traits{atMostOnce: true}} }

// WithTimeout replaces, for one call, each of the Pipeline's timeouts that cfg
// sets. Reads and writes can so have different timeouts and share a breaker.
func WithTimeout(cfg timeout.Config) CallOption {
	if cfg == (timeout.Config{}) {
		return CallOption{}
	}
	return CallOption{timeout: new(cfg)}
}

// Discard says how to release a value that the caller will not get: that of a
// hedged attempt which lost, or one kept with [Attempt.Keep] and then retried.
// By default such a value is closed if it is an [io.Closer].
func Discard[T any](release func(T)) CallOption { return CallOption{discard: release} }

// Route names the kind of call, such as an endpoint. The default breaker and the
// adaptive bulkhead leave a route alone that is doing well, so one that hangs does
// not lock out the others. The HTTP transport and the interceptors name routes themselves.
//
// In a name that starts with a slash, all parts that are a number, or have three
// digits or more, are alike, so "/users/7" and "/users/8" are one route.
func Route(name string) CallOption { return CallOption{traits: traits{route: route.IDOf(name)}} }

// OwnDeadline is for a function given to [Hold] that enforces [Attempt.Deadline]
// itself. It gets the caller's context, which neither our timeouts nor the
// Attempt will end, and so pays for no second context and timer. A hedged attempt
// still gets a context of its own, with no timer.
func OwnDeadline() CallOption { return CallOption{traits: traits{ownDeadline: true}} }

func (t *traits) addTraits(other *traits) {
	t.atMostOnce = t.atMostOnce || other.atMostOnce
	t.ownDeadline = t.ownDeadline || other.ownDeadline
	t.inbound = t.inbound || other.inbound
	t.route = cmp.Or(other.route, t.route)
}

// timeouts are the Pipeline's, or those of a [WithTimeout].
type timeouts struct {
	totalTimeout, attemptTimeout time.Duration
	ownTimeout                   bool // WithTimeout set attemptTimeout.
}

// setTimeouts applies a [WithTimeout].
func (t *timeouts) setTimeouts(cfg timeout.Config, limits *deadline.Limits) error {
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
		t.attemptTimeout, t.ownTimeout = cfg.Attempt, true
	}
	return nil
}
