package seawall

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"
	"unicode/utf8"

	"github.com/cenkalti/backoff/v4"

	"github.com/seawall-go/seawall/breaker"
	"github.com/seawall-go/seawall/internal/base/check"
	"github.com/seawall-go/seawall/internal/base/clock"
	"github.com/seawall-go/seawall/internal/base/events"
	"github.com/seawall-go/seawall/internal/rules/balance"
	"github.com/seawall-go/seawall/internal/rules/route"
	"github.com/seawall-go/seawall/internal/steps"
	"github.com/seawall-go/seawall/policy"
	"github.com/seawall-go/seawall/ratelimit"
)

const maxNameBytes = 512

// A Pipeline guards the calls to one dependency. Make one with [New] and share
// it: it is safe for concurrent use, and what it learns from each call protects
// the others. It starts no goroutine and needs no closing.
type Pipeline struct {
	pipelineHandle
	name     string
	plan     atomic.Pointer[plan]
	off      atomic.Pointer[disabledError]
	registry atomic.Pointer[Registry]
	set      atomic.Pointer[balance.Set] // The one that it was last used with.
	sampler  clock.Sampler
	routes   route.Table

	mu      sync.Mutex
	kept    policies
	backoff func() backoff.BackOff // Outlasts a Registry's Apply that has no use for it.
	outbox  events.Outbox

	counters  counters
	incidents incidentLog
	changed   atomic.Pointer[time.Time]
	waiters   waiters
}

// New returns a Pipeline, or an error that names each bad setting and its fix.
// The name appears in errors, events and metrics. New copies cfg.
func New(name string, cfg Config) (*Pipeline, error) {
	if err := validateNamed(name, cfg); err != nil {
		return nil, err
	}
	p := newPipeline(name)
	p.replan(cfg.clone())
	return p, nil
}

func newPipeline(name string) *Pipeline {
	p := &Pipeline{name: name}
	steps.Bind(&p.pipelineHandle, steps.Pipeline(pipelineSteps{p}))
	p.startWaiters()
	return p
}

func validateNamed(name string, cfg Config) error {
	if name == "" || len(name) > maxNameBytes || !utf8.ValidString(name) {
		return fmt.Errorf("seawall: the name %.40q must be 1 to %d bytes of UTF-8; name the Pipeline after its dependency", name, maxNameBytes)
	}
	if err := cfg.Validate(); err != nil {
		return fmt.Errorf("seawall %q: %w", name, err)
	}
	return nil
}

// Name returns the name given to [New].
func (p *Pipeline) Name() string { return p.name }

// Config returns a copy of the settings as they were given, to change and pass
// to [Pipeline.Update]. [Pipeline.Snapshot] has them with defaults filled in.
func (p *Pipeline) Config() Config { return p.current().given.clone() }

// Update replaces the settings, hooks included, and keeps all state: an open
// breaker stays open, a disabled Pipeline disabled, and calls in flight keep
// their permits. After an error nothing has changed.
func (p *Pipeline) Update(cfg Config) error {
	if err := validateNamed(p.name, cfg); err != nil {
		return err
	}
	defer p.deliver()
	p.update(func(Config) Config {
		p.backoff = nil
		return cfg.clone()
	})
	return nil
}

// update leaves its event for deliver, which must be called with no lock held.
func (p *Pipeline) update(change func(Config) Config) {
	p.mu.Lock()
	defer p.mu.Unlock()
	old := p.plan.Load().given
	cfg := change(old)
	if p.replan(cfg); !sameSettings(old, cfg) {
		p.changed.Store(new(time.Now()))
	}
	p.outbox.Put(policy.Event{Kind: policy.EventUpdated})
}

type disabledError struct {
	reason string
	since  time.Time
}

func (e *disabledError) Error() string { return fmt.Sprintf("disabled for %q", e.reason) }
func (e *disabledError) Unwrap() error { return ErrDisabled }

// Disable is the kill switch: every attempt is refused with [ErrDisabled] until
// [Pipeline.Enable]. Fallbacks are still served, and running attempts go on.
func (p *Pipeline) Disable(reason string) {
	defer p.deliver()
	p.mu.Lock()
	defer p.mu.Unlock()
	since := time.Now()
	if off := p.off.Load(); off != nil {
		if off.reason == reason {
			return
		}
		since = off.since
	}
	p.off.Store(&disabledError{reason, since})
	p.outbox.Put(policy.Event{Kind: policy.EventDisabled, Reason: reason})
}

// Enable undoes [Pipeline.Disable].
func (p *Pipeline) Enable() {
	defer p.deliver()
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.off.Swap(nil) != nil {
		p.outbox.Put(policy.Event{Kind: policy.EventEnabled})
	}
}

// Breaker returns the Pipeline's breaker, to force it open or reset it, or nil
// if it has none. Change its settings through the Pipeline.
func (p *Pipeline) Breaker() *breaker.Breaker { return p.current().breaker }

// RateLimiter returns the Pipeline's rate limiter, or nil if it has none.
// Change its settings through the Pipeline.
func (p *Pipeline) RateLimiter() *ratelimit.Limiter { return p.current().limiter }

func (p *Pipeline) current() *plan { return check.Made(&p.plan, errNilPipeline) }

func (p *Pipeline) deliver() { p.outbox.Deliver(p.notify) }

// isObserved spares a refusal the making of events that nobody would get.
func (p *Pipeline) isObserved() bool {
	return p.plan.Load().given.Observer != nil || p.registry.Load() != nil
}

func (p *Pipeline) notify(ctx context.Context, event policy.Event) {
	event.Name = p.name
	events.Notify(ctx, p.plan.Load().given.Observer, event)
	if r := p.registry.Load(); r != nil {
		p.recordIncident(&event)
		r.notify(ctx, event)
	}
}
