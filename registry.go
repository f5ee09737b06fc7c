package seawall

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/seawall-go/seawall/internal/base/events"
	"github.com/seawall-go/seawall/policy"
)

const maxPipelines = 100_000

// A Registry holds Pipelines by name, for reloading, metrics and the status
// page. It is safe for concurrent use.
type Registry struct {
	mu        sync.RWMutex
	pipelines map[string]*Pipeline
	refused   map[string]RefusedFile
	observers atomic.Pointer[[]*policy.Observer]
	fleet     atomic.Pointer[func() FleetStatus]
}

// NewRegistry returns an empty Registry.
func NewRegistry() *Registry { return new(Registry) }

// Get returns the Pipeline with the given name. Keep it: it sees every later Apply.
func (r *Registry) Get(name string) (*Pipeline, bool) {
	r.mu.RLock()
	defer r.mu.RUnlock()
	p, ok := r.pipelines[name]
	return p, ok
}

// All returns the Pipelines, in the order of their names.
func (r *Registry) All() []*Pipeline {
	r.mu.RLock()
	all := slices.Collect(maps.Values(r.pipelines))
	r.mu.RUnlock()
	slices.SortFunc(all, func(a, b *Pipeline) int { return strings.Compare(a.name, b.name) })
	return all
}

// Apply creates or updates a Pipeline for each of configs: all of them or, after
// an error, none. It keeps all state, as [Pipeline.Update] does, and also each
// hook that the new Config leaves nil, since a file cannot hold one.
//
// A Pipeline that configs does not name stays as it is, because code may still
// be calling through it; see [Registry.Remove].
func (r *Registry) Apply(configs map[string]Config) error {
	var problems []error
	for _, name := range slices.Sorted(maps.Keys(configs)) {
		problems = append(problems, validateNamed(name, configs[name]))
	}
	if err := errors.Join(problems...); err != nil {
		return err
	}
	updated, err := r.apply(configs)
	for _, p := range updated {
		p.deliver()
	}
	return err
}

func (r *Registry) apply(configs map[string]Config) (updated []*Pipeline, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for name := range configs {
		if p, ok := r.pipelines[name]; ok {
			updated = append(updated, p)
		}
	}
	if err := r.makeRoom(len(configs) - len(updated)); err != nil {
		return nil, err
	}
	for name, cfg := range configs {
		p, ok := r.pipelines[name]
		if ok {
			p.update(func(old Config) Config { return p.keepHooks(cfg.clone(), old) })
			continue
		}
		p = newPipeline(name)
		p.registry.Store(r)
		p.replan(cfg.clone())
		r.pipelines[name] = p
	}
	return updated, nil
}

// keepHooks needs p.mu.
func (p *Pipeline) keepHooks(c, old Config) Config {
	if c.Classify == nil {
		c.Classify = old.Classify
	}
	if c.Observer == nil {
		c.Observer = old.Observer
	}
	if c.Gates == nil {
		c.Gates = old.Gates
	}
	if backoff := valueOf(old.Retry).Backoff; backoff != nil {
		p.backoff = backoff
	}
	// A BaseDelay asks for the exponential schedule instead.
	if c.Retry != nil && c.Retry.Backoff == nil && c.Retry.BaseDelay == 0 {
		c.Retry.Backoff = p.backoff
	}
	return c
}

func (r *Registry) makeRoom(n int) error {
	if len(r.pipelines)+n > maxPipelines {
		return fmt.Errorf("seawall: a Registry holds at most %d Pipelines; make one for each dependency, not for each request or user", maxPipelines)
	}
	if r.pipelines == nil {
		r.pipelines = make(map[string]*Pipeline)
	}
	return nil
}

// Add registers a Pipeline that was built in code. Its name must be free, and it
// can be in one Registry only.
func (r *Registry) Add(p *Pipeline) error {
	if p == nil || p.plan.Load() == nil {
		return errNilPipeline
	}
	if err := r.add(p); err != nil {
		return err
	}
	p.recordState()
	return nil
}

func (r *Registry) add(p *Pipeline) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if _, taken := r.pipelines[p.name]; taken {
		return fmt.Errorf("seawall: the Registry already has a Pipeline named %q; use Get, or another name", p.name)
	}
	if err := r.makeRoom(1); err != nil {
		return err
	}
	if !p.registry.CompareAndSwap(nil, r) {
		return fmt.Errorf("seawall: %q is in another Registry; remove it there first", p.name)
	}
	r.pipelines[p.name] = p
	p.mu.Lock()
	defer p.mu.Unlock()
	p.replan(p.plan.Load().given) // To measure latency.
	return nil
}

// Remove forgets the named Pipeline, which goes on working for whoever holds it.
func (r *Registry) Remove(name string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if p, ok := r.pipelines[name]; ok {
		p.registry.Store(nil)
		delete(r.pipelines, name)
	}
}

// Observe sends the events of every Pipeline, present and future, to observer,
// until stop is called. Each Pipeline's own Observer hears them too.
func (r *Registry) Observe(observer policy.Observer) (stop func()) {
	r.editObservers(func(all []*policy.Observer) []*policy.Observer { return append(all, &observer) })
	return func() {
		r.editObservers(func(all []*policy.Observer) []*policy.Observer {
			return slices.DeleteFunc(all, func(o *policy.Observer) bool { return o == &observer })
		})
	}
}

func (r *Registry) editObservers(edit func([]*policy.Observer) []*policy.Observer) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.observers.Store(new(edit(slices.Clone(valueOf(r.observers.Load())))))
}

func (r *Registry) notify(ctx context.Context, event policy.Event) {
	for _, observer := range valueOf(r.observers.Load()) {
		events.Notify(ctx, *observer, event)
	}
}

// A FleetStatus says whether this instance is in touch with the others that
// share its breakers and limits.
type FleetStatus struct {
	InTouch bool
	// LastContact is the time of the last exchange, or zero if there was none.
	LastContact time.Time
	// Instances is the size of the fleet as of then, this one included.
	Instances int
}

// SetFleet is for the adapter that joins r to a fleet: status will answer for
// [Registry.Fleet]. Nil means that r has left.
func (r *Registry) SetFleet(status func() FleetStatus) { r.fleet.Store(&status) }

// Fleet returns the fleet's status, or false if r has joined none.
func (r *Registry) Fleet() (FleetStatus, bool) {
	if status := valueOf(r.fleet.Load()); status != nil {
		return status(), true
	}
	return FleetStatus{}, false
}
