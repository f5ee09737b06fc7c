// Package chaos injects errors, latency and hangs into calls, so that you can
// test how your service degrades.
//
// In a Pipeline, faults come innermost, where the other policies cannot tell
// them from the dependency's own. They are drawn from a seeded sequence: the
// same Config gives the nth attempt the same fault in every run.
package chaos

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/seawall-go/seawall/internal/base/check"
	"github.com/seawall-go/seawall/internal/base/clock"
)

// ErrInjected is the error of an attempt that was chosen to fail. It carries no
// mark, so it is retried and counted like any failure of the dependency.
var ErrInjected = errors.New("chaos: injected failure")

// Config says which faults to inject, and how often. Each rate is a fraction of
// attempts, from 0 to 1. The zero Config injects nothing.
type Config struct {
	// Seed picks the sequence of faults. The default, 0, is a seed like any other.
	Seed uint64
	// ErrorRate is the share of attempts that fail with ErrInjected, without
	// running. The default is none.
	ErrorRate float64
	// HangRate is the share of attempts that block until their context ends,
	// without running. It and ErrorRate add up to at most 1. The default is none.
	HangRate float64
	// MaxHang is when a hang whose context has not ended fails with
	// ErrInjected. The default is 5 minutes.
	MaxHang time.Duration
	// LatencyRate is the share of attempts that first wait for Latency, whatever
	// happens to them next. The default is none.
	LatencyRate float64
	// Latency is the length of that wait. The default is 1 second.
	Latency time.Duration
}

const (
	defaultMaxHang = 5 * time.Minute
	defaultLatency = time.Second
)

// Validate returns a [policy.ConfigError] for each bad setting.
func (c Config) Validate() error {
	var problems check.Problems
	problems.Fraction("Chaos.ErrorRate", c.ErrorRate)
	problems.Fraction("Chaos.HangRate", c.HangRate)
	if problems.Err() == nil && c.ErrorRate+c.HangRate > 1 {
		problems.Add("Chaos.HangRate", "is %v and Chaos.ErrorRate is %v; an attempt cannot both hang and fail, so lower them to a sum of at most 1",
			c.HangRate, c.ErrorRate)
	}
	problems.Duration("Chaos.MaxHang", c.MaxHang)
	problems.Fraction("Chaos.LatencyRate", c.LatencyRate)
	problems.Duration("Chaos.Latency", c.Latency)
	return problems.Err()
}

// An Injector injects the faults of one [Config]. It is safe for concurrent use.
type Injector struct {
	active atomic.Bool // Spares calls the lock while every rate is zero.

	mu     sync.Mutex
	cfg    Config
	source rand.PCG
}

// New returns an Injector, or an error that names each bad setting.
func New(cfg Config) (*Injector, error) {
	in := &Injector{}
	in.seed(cfg.Seed)
	if err := in.Update(cfg); err != nil {
		return nil, err
	}
	return in, nil
}

// Update changes the settings for attempts that start from now on. The sequence
// of faults starts over only if Seed changes. Bad settings change nothing.
func (in *Injector) Update(cfg Config) error {
	if err := cfg.Validate(); err != nil {
		return err
	}
	in.mu.Lock()
	defer in.mu.Unlock()
	if cfg.Seed != in.cfg.Seed {
		in.seed(cfg.Seed)
	}
	in.cfg = cfg
	in.active.Store(cfg.ErrorRate > 0 || cfg.HangRate > 0 || cfg.LatencyRate > 0)
	return nil
}

func (in *Injector) seed(seed uint64) { in.source.Seed(seed, seed) }

// Run runs fn, unless a fault takes its place.
func (in *Injector) Run(ctx context.Context, fn func(context.Context) error) error {
	if err := check.Call(ctx, fn == nil); err != nil {
		return err
	}
	if err := in.Inject(ctx); err != nil {
		return err
	}
	return fn(ctx)
}

// Inject draws one attempt's fault and acts it out. Call it just before the
// real work, and if it returns an error, return that in place of the work. A
// wait that ctx cuts short returns an error that matches ctx.Err() and its cause.
func (in *Injector) Inject(ctx context.Context) error {
	if ctx == nil {
		return check.ErrNilContext
	}
	if !in.active.Load() {
		return nil
	}
	delay, hang, err := in.draw()
	if delay > 0 && !clock.Sleep(ctx, delay) || hang > 0 && !clock.Sleep(ctx, hang) {
		return check.Ended(ctx)
	}
	return err
}

func (in *Injector) draw() (delay, hang time.Duration, err error) {
	in.mu.Lock()
	defer in.mu.Unlock()
	// Always two numbers, so that changing one rate does not move the other faults.
	random := rand.New(&in.source)
	slow, fault := random.Float64(), random.Float64()
	if slow < in.cfg.LatencyRate {
		delay = cmp.Or(in.cfg.Latency, defaultLatency)
	}
	switch {
	case fault < in.cfg.ErrorRate:
		err = ErrInjected
	case 1-fault <= in.cfg.HangRate:
		hang, err = cmp.Or(in.cfg.MaxHang, defaultMaxHang), ErrInjected
	}
	return delay, hang, err
}
