// Package timeout bounds how long a call, and each attempt of it, may take.
//
// A timeout ends the function's context. It does not interrupt a function that
// ignores its context, and no goroutine is started to abandon one: abandoned
// work would go on holding connections and writing to the caller's memory,
// unseen by the bulkhead, and would pile up just when the dependency is slowest.
package timeout

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/seawall-go/seawall/internal/base/check"
	"github.com/seawall-go/seawall/internal/base/clock"
	"github.com/seawall-go/seawall/internal/base/deadline"
	"github.com/seawall-go/seawall/internal/steps"
	"github.com/seawall-go/seawall/policy"
)

// ErrExceeded matches the error of a function that one of our timeouts ended,
// and is the [context.Cause] that the function sees. The call's error names the
// setting and its length. Whatever matches it also matches [context.DeadlineExceeded].
var ErrExceeded = deadline.ErrExceeded

var errNotMade = check.NotMade("Timeout", "timeout.New")

// A Timeout runs functions under a deadline. Make one with [New]. It is safe for
// concurrent use.
type Timeout struct {
	handle
	config  atomic.Pointer[Config]
	learner atomic.Pointer[learner] // Nil until Adaptive is first set.
}

// New returns a Timeout, or an error that names each bad setting.
func New(cfg Config) (*Timeout, error) {
	t := new(Timeout)
	steps.Bind(&t.handle, steps.Timeout(asSteps{t}))
	if err := t.Update(cfg); err != nil {
		return nil, err
	}
	return t, nil
}

// Update changes the settings for later calls, and keeps what was measured.
// After an error nothing has changed.
func (t *Timeout) Update(cfg Config) error {
	if err := cfg.Validate(); err != nil {
		return err
	}
	if cfg.Adaptive {
		t.learner.CompareAndSwap(nil, newLearner())
	}
	t.config.Store(cfg.withDefaults())
	return nil
}

// Run calls fn once, with a context that ends at the earliest of the caller's
// deadline and the configured ones. If fn returns nil it has succeeded, however late.
func (t *Timeout) Run(ctx context.Context, fn func(context.Context) error) error {
	if err := check.Call(ctx, fn == nil); err != nil {
		return err
	}
	if t == nil || t.config.Load() == nil {
		return errNotMade
	}
	cfg := t.config.Load()
	var call deadline.Call
	now := call.Start(ctx, deadline.Limits{Total: cfg.Total, Share: cfg.Share, Reserve: cfg.Reserve})
	if now >= call.End.At {
		return call.Missed(now)
	}
	if !cfg.Adaptive {
		return call.Run(ctx, call.End.Within(now, cfg.Attempt, deadline.Attempt), fn)
	}
	adaptive := asSteps{t}
	err := call.Run(ctx, adaptive.Deadline(call.End, now), fn)
	result := policy.Judge(ctx, err)
	result.Latency = clock.Latency(now)
	adaptive.Record(result)
	return err
}

// A Snapshot is a Timeout's state at one moment.
type Snapshot struct {
	// Config holds the settings, with defaults filled in.
	Config Config
	// Attempt is the attempt timeout in force, which Adaptive may have lowered.
	Attempt time.Duration
}

// Snapshot returns the present state.
func (t *Timeout) Snapshot() Snapshot {
	cfg := check.Made(&t.config, errNotMade)
	if cfg.Adaptive {
		return Snapshot{*cfg, t.learner.Load().within(cfg)}
	}
	return Snapshot{*cfg, cfg.Attempt}
}
