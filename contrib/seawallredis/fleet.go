package seawallredis

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	mathrand "math/rand/v2"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/policy"
	"github.com/seawall-go/seawall/ratelimit"
)

// A Fleet is one instance's membership of a fleet. It is safe for concurrent use.
type Fleet struct {
	config   Config
	id       string
	registry *seawall.Registry
	contact  atomic.Pointer[contact]

	news      chan string // Names of Pipelines that should not wait for the next round.
	newsLimit *ratelimit.Limiter
	stop      context.CancelFunc
	stopped   chan struct{}
	close     func() error

	// These belong to the background goroutine.
	link    link
	roll    rollCall
	members map[string]*member
}

// A contact is how the last round ended.
type contact struct {
	seawall.FleetStatus
	err error
}

// A member is one Pipeline's part in the fleet.
type member struct {
	pipeline *seawall.Pipeline
	toggle   *sharedSwitch
	breaker  *sharedBreaker
	quota    *sharedQuota
}

var errClosed = errors.New("seawallredis: the Fleet is closed")

// Join shares the breakers, rate limits and kill switches of registry's
// Pipelines, present and future, until [Fleet.Close]. Their settings are not
// shared.
//
// It returns once it has adopted the fleet's state, or has tried to for about a
// second; ctx bounds only that wait. A Redis that cannot be reached is no error,
// since the instance works without it and keeps trying: see [Fleet.Err].
func Join(ctx context.Context, client redis.UniversalClient, registry *seawall.Registry, config Config) (*Fleet, error) {
	if err := checkJoin(ctx, client, registry, config); err != nil {
		return nil, err
	}
	config = config.withDefaults()
	// Enough for a breaker's way to tripping, and too little to tie Redis's load to the calls.
	newsLimit, err := ratelimit.New(ratelimit.Config{Rate: 0.25 / config.Interval.Seconds(), Burst: 16})
	if err != nil {
		return nil, err
	}
	f := &Fleet{
		config: config, id: rand.Text()[:16], registry: registry,
		news: make(chan string, 8), newsLimit: newsLimit, stopped: make(chan struct{}),
		link: link{client: client, timeout: config.timeout(), busy: make(chan struct{}, 1)},
	}
	f.roll = rollCall{fleet: f, size: config.Instances}
	f.contact.Store(&contact{})
	registry.SetFleet(f.status)
	f.round(ctx)

	stopObserving := registry.Observe(f.observe)
	ctx, f.stop = context.WithCancel(context.WithoutCancel(ctx))
	f.close = sync.OnceValue(func() error {
		stopObserving()
		return f.leave(context.WithoutCancel(ctx))
	})
	go f.run(ctx)
	return f, nil
}

func checkJoin(ctx context.Context, client redis.UniversalClient, registry *seawall.Registry, config Config) error {
	if ctx == nil {
		return errors.New("seawallredis: the context is nil; pass context.Background()")
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if v := reflect.ValueOf(client); client == nil || v.Kind() == reflect.Pointer && v.IsNil() {
		return errors.New("seawallredis: the client is nil; pass one from redis.NewClient or redis.NewUniversalClient")
	}
	if registry == nil {
		return errors.New("seawallredis: the Registry is nil; pass the one that holds your Pipelines")
	}
	if _, joined := registry.Fleet(); joined {
		return errors.New("seawallredis: the Registry is already in a fleet; close that Fleet first")
	}
	if err := config.validate(); err != nil {
		return fmt.Errorf("seawallredis: %w", err)
	}
	return nil
}

func (f *Fleet) status() seawall.FleetStatus { return f.contact.Load().FleetStatus }

// Err returns why the instance is out of touch, or nil while it is in touch.
// [seawall.Registry.Fleet] has the rest of its status.
func (f *Fleet) Err() error { return f.contact.Load().err }

// Close publishes a last Disable or Enable, hands back the instance's shares, and
// leaves each Pipeline with its own whole limits. An error means that Redis did
// not hear of it. Close does not close the client.
func (f *Fleet) Close() error { return f.close() }

func (f *Fleet) leave(ctx context.Context) error {
	f.stop()
	<-f.stopped
	f.roll.leaving = true
	topics := []topic{&f.roll}
	for _, m := range f.enlist() {
		m.quota.leaving = true
		topics = append(topics, m.toggle, m.quota)
	}
	err := f.link.exchange(ctx, topics)
	for _, m := range f.members {
		m.quota.release()
	}
	f.contact.Store(&contact{seawall.FleetStatus{LastContact: f.status().LastContact}, errClosed})
	f.registry.SetFleet(nil)
	return err
}

func (f *Fleet) run(ctx context.Context) {
	defer close(f.stopped)
	// Instances that start together must not reach Redis together.
	next := time.NewTimer(mathrand.N(f.config.Interval))
	defer next.Stop()
	// An exchange under way runs to its end, so that Close finds the link free.
	live := context.WithoutCancel(ctx)
	var alarmed string
	var askAgain <-chan time.Time
	for ctx.Err() == nil {
		select {
		case <-ctx.Done():
		case name := <-f.news:
			m, ok := f.members[name]
			if !ok || !f.status().InTouch {
				continue
			}
			// After an error the next round tries again, and reports it.
			if f.link.exchange(live, []topic{m.toggle, m.breaker}) == nil && isAlarming(m.pipeline.Breaker()) {
				// The others' reports may be about to open the breaker.
				alarmed, askAgain = name, time.After(f.config.Interval/20)
			}
		case <-askAgain:
			f.hurry(alarmed)
		case <-next.C:
			next.Reset(f.config.Interval*9/10 + mathrand.N(f.config.Interval/5))
			f.round(live)
		}
	}
}

// observe runs on callers' goroutines, and never for a call that succeeds.
func (f *Fleet) observe(_ context.Context, event policy.Event) {
	switch event.Kind {
	case policy.EventRetry, policy.EventFailure:
		if event.Outcome == policy.Refused {
			return
		}
		if p, ok := f.registry.Get(event.Name); !ok || !isAlarming(p.Breaker()) {
			return
		}
	case policy.EventClosed, policy.EventDisabled, policy.EventEnabled:
	default:
		return
	}
	f.hurry(event.Name)
}

// hurry asks for an exchange about one Pipeline before the next round.
func (f *Fleet) hurry(pipeline string) {
	if _, err := f.newsLimit.Acquire(context.Background()); err == nil {
		select {
		case f.news <- pipeline:
		default:
		}
	}
}

// round brings every Pipeline up to date.
func (f *Fleet) round(ctx context.Context) {
	topics := []topic{&f.roll}
	for _, m := range f.enlist() {
		topics = append(topics, m.toggle, m.breaker, m.quota)
	}
	err := f.link.exchange(ctx, topics)

	last := f.contact.Load()
	now := contact{seawall.FleetStatus{InTouch: true, LastContact: time.Now(), Instances: f.roll.size}, err}
	if err != nil {
		now.FleetStatus, now.InTouch = last.FleetStatus, false
	}
	f.contact.Store(&now)
	switch {
	case err != nil && last.err == nil:
		f.config.Logger.Warn("seawall: out of touch with the fleet; going on alone", "prefix", f.config.Prefix, "error", err)
	case err == nil && last.err != nil:
		f.config.Logger.Info("seawall: in touch with the fleet again", "prefix", f.config.Prefix)
	}
}

// enlist makes the members match the Registry, and returns them.
func (f *Fleet) enlist() []*member {
	gone := f.members
	f.members = make(map[string]*member, len(gone))
	for _, p := range f.registry.All() {
		m, ok := gone[p.Name()]
		if ok && m.pipeline == p {
			delete(gone, p.Name())
		} else {
			m = &member{p, newSharedSwitch(f, p), newSharedBreaker(f, p), newSharedQuota(f, p)}
		}
		f.members[p.Name()] = m
	}
	for _, m := range gone {
		m.quota.release()
	}
	return slices.Collect(maps.Values(f.members))
}

// A rollCall counts the fleet.
type rollCall struct {
	fleet    *Fleet
	size     int
	answered time.Time
	leaving  bool
}

var rollScript = newScript("roll")

func (r *rollCall) ask() *request {
	config := r.fleet.config
	// With no Pipelines, nothing else would show that Redis has gone.
	if !r.leaving && len(r.fleet.members) > 0 && time.Since(r.answered) < config.timeout() {
		return nil
	}
	keys := []string{config.Prefix + ":" + formatVersion + ":instances"}
	report := header{ID: r.fleet.id, Lapse: config.lapse().Milliseconds(), Leaving: r.leaving}
	return newRequest(rollScript, keys, report, func(size int) bool {
		r.size, r.answered = size, time.Now()
		return false
	})
}

func (r *rollCall) alone() { r.answered = time.Time{} }
