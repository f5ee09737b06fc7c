package seawall

import (
	"cmp"
	"math"
	"time"

	"github.com/seawall-go/seawall/breaker"
	"github.com/seawall-go/seawall/bulkhead"
	"github.com/seawall-go/seawall/chaos"
	"github.com/seawall-go/seawall/hedge"
	"github.com/seawall-go/seawall/internal/base/clock"
	"github.com/seawall-go/seawall/internal/base/deadline"
	"github.com/seawall-go/seawall/internal/rules/latency"
	"github.com/seawall-go/seawall/internal/steps"
	"github.com/seawall-go/seawall/policy"
	"github.com/seawall-go/seawall/ratelimit"
	"github.com/seawall-go/seawall/retry"
	"github.com/seawall-go/seawall/timeout"
)

// policies are the parts of a Pipeline that hold state.
type policies struct {
	timeout  *timeout.Timeout
	retry    *retry.Retrier
	hedge    *hedge.Hedger
	breaker  *breaker.Breaker
	limiter  *ratelimit.Limiter
	bulkhead *bulkhead.Bulkhead
	chaos    *chaos.Injector
	latency  *latency.Histogram
}

// A plan is a Config made ready to run. It never changes: an Update makes a new
// one around the same policies, and a call keeps the one it began with.
type plan struct {
	pipeline *Pipeline
	given    Config
	policies // Nil where absent.

	gates           []gate // In the order that they are asked.
	limits          deadline.Limits
	attemptLimit    time.Duration
	adaptiveTimeout steps.Timeout
	retrier         steps.Retrier // With Hedge alone, it is only the budget.
	hedger          steps.Hedger
	retries         bool
	maxAttempts     int
	served          *plan // See forServer.
	isServer        bool
	timesAll        bool // Some policy needs the latency of every attempt.
}

// replan needs p.mu and a valid cfg that nobody else holds.
func (p *Pipeline) replan(given Config) {
	cfg, kept := given.withGuards(), &p.kept
	next := &plan{pipeline: p, given: given, retries: cfg.Retry != nil, maxAttempts: math.MaxInt}

	if next.hedge = configure(&kept.hedge, hedge.New, cfg.Hedge); next.hedge != nil {
		next.hedger, cfg.Retry = steps.Of(next.hedge), cmp.Or(cfg.Retry, &retry.Config{})
	}
	if next.retry = configure(&kept.retry, retry.New, cfg.Retry); next.retry != nil {
		next.retrier = steps.Of(next.retry)
	}
	if next.retries {
		next.maxAttempts = next.retry.Snapshot().Config.MaxAttempts
	}

	if cfg.Breaker = copyOf(cfg.Breaker); cfg.Breaker != nil {
		cfg.Breaker.Name, cfg.Breaker.Observer = p.name, p.notify
		next.breaker = configure(&kept.breaker, breaker.New, cfg.Breaker)
		next.gates = append(next.gates, gateOf(next.breaker, policy.ByBreaker))
	}
	for _, g := range cfg.Gates {
		next.gates = append(next.gates, gateOf(g, policy.ByGate))
	}
	if next.limiter = configure(&kept.limiter, ratelimit.New, cfg.RateLimit); next.limiter != nil {
		next.gates = append(next.gates, gateOf(next.limiter, policy.ByRateLimit))
	}
	if cfg.Bulkhead = copyOf(cfg.Bulkhead); cfg.Bulkhead != nil {
		cfg.Bulkhead.Observer = p.notify
		next.bulkhead = configure(&kept.bulkhead, bulkhead.New, cfg.Bulkhead)
		next.gates = append(next.gates, gateOf(next.bulkhead, policy.ByBulkhead))
	}
	next.chaos = configure(&kept.chaos, chaos.New, cfg.Chaos)

	if t := copyOf(cfg.Timeout); t != nil {
		if t.Total == 0 {
			t.Total = next.defaultTotal(*t)
		}
		next.limits, next.attemptLimit = deadline.Limits{Total: t.Total, Share: t.Share, Reserve: t.Reserve}, t.Attempt
		if next.timeout = configure(&kept.timeout, timeout.New, t); t.Adaptive {
			next.adaptiveTimeout = steps.Of(next.timeout)
		}
	}
	if cfg.MeasureLatency || p.registry.Load() != nil {
		if kept.latency == nil {
			kept.latency = new(latency.Histogram)
		}
		next.latency = kept.latency
	}
	next.timesAll = next.latency != nil || next.adaptiveTimeout != nil || len(cfg.Gates) > 0 ||
		valueOf(cfg.Breaker).SlowCall > 0 || cfg.Bulkhead != nil && cfg.Bulkhead.MaxConcurrent == 0
	next.served = next.forServer()
	p.plan.Store(next)
}

// configure returns the policy for cfg, or nil for a nil cfg. A policy that an
// Update removes is kept, so that one which brings it back finds its state.
func configure[C, S any, P interface {
	*S
	Update(C) error
}](kept *P, create func(C) (P, error), cfg *C) P {
	if cfg == nil {
		return nil
	}
	var err error
	if *kept == nil {
		*kept, err = create(*cfg)
	} else {
		err = (*kept).Update(*cfg)
	}
	if err != nil {
		panic("seawall: a policy refused settings that it had validated: " + err.Error())
	}
	return *kept
}

// defaultTotal is the timeout's own default, or what the attempts and the waits
// around them can take, if that is more.
func (p *plan) defaultTotal(cfg timeout.Config) time.Duration {
	each := float64(cfg.Attempt)
	if p.limiter != nil {
		each += float64(p.limiter.Snapshot().Config.MaxWait)
	}
	if p.bulkhead != nil {
		each += float64(p.bulkhead.Snapshot().Config.MaxWait)
	}
	need := each
	if p.retries {
		r := p.retry.Snapshot().Config
		retries := r.MaxAttempts - 1
		for bound := r.BaseDelay; retries > 0 && bound > 0 && bound < r.MaxDelay; bound *= 2 {
			need += each + float64(bound)
			retries--
		}
		need += float64(retries) * (each + float64(r.MaxDelay))
	}
	alone, _ := timeout.New(cfg)
	return max(alone.Snapshot().Config.Total, time.Duration(min(need, float64(clock.Forever/2))))
}

func (p *plan) classified(err error) error {
	if p.given.Classify != nil {
		if marked := p.given.Classify(err); marked != nil {
			return marked
		}
	}
	return err
}
