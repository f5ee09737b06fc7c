// Package model plays outages and measures what the callers and the dependency
// see. Both seawalltest and bench/scenario run on it.
//
// A [Scenario] describes a server, the traffic sent to it and a fault. [Run]
// plays it in virtual time against one [Library], through that library's public
// API. The seed fixes when each call arrives and what each of its attempts will
// meet, so every library faces the same luck. It also fixes the jitter of seawall
// and of plain retries, whose runs can so be repeated exactly.
package model

import (
	"context"
	"math"
	"time"

	"github.com/seawall-go/seawall/policy"
)

// A Scenario is healthy traffic, then a fault, then healthy traffic again.
type Scenario struct {
	Name string

	// Workers is how many calls the server works on at once. The rest wait in
	// a queue with no bound, and are served even after their caller has left.
	// Zero is a server with no limit, and so with no queue.
	Workers int
	// SharedCores makes the workers cores that all calls share. Such a server
	// stops work whose caller has left, as a Go server does.
	SharedCores bool
	// Defended puts the server behind a Pipeline of its own, on seawall.Defaults.
	Defended bool
	// Service is the mean time that a call holds a worker, and Shape how that varies.
	Service time.Duration
	Shape   Shape

	// Instances is how many clients share the traffic, each with its own policies.
	Instances int
	// Timeouts holds the attempt timeout of each hop, from the caller's to the
	// one that reaches the server.
	Timeouts []time.Duration
	// Deadline is how long each caller has. Zero is for ever.
	Deadline time.Duration
	// Loops, if set, replaces the rates: so many callers each call again at once.
	Loops int
	// Hedged turns hedging on, in the libraries that have it.
	Hedged bool
	// Critical is the share of calls whose priority is policy.Critical.
	Critical float64

	Warmup, Fault, Aftermath time.Duration
	// Ramp is how long the fault's Slowdown and LateBy take to build up.
	Ramp time.Duration
	// During holds through the fault, and Normal before and after it.
	Normal, During Conditions
}

// Conditions are the traffic and the server's behaviour for a stretch of time.
// Shares run from 0 to 1, and the zero value of each field is health.
type Conditions struct {
	// Rate is the calls a second, in all. They arrive whatever becomes of earlier ones.
	Rate float64
	// Slowdown multiplies the service time.
	Slowdown float64
	// Fail is the share of attempts that fail in 10 ms, without a worker.
	Fail float64
	// FailLate is the share of attempts that fail after their full service.
	FailLate float64
	// Poison is the share of calls whose every attempt fails.
	Poison float64
	// Hang is the share of attempts that never get an answer.
	Hang float64
	// Late is the share of attempts whose answer takes LateBy longer, and
	// LateTimes as long, without holding a worker.
	Late      float64
	LateBy    time.Duration
	LateTimes float64
	// StallFor holds back every answer for that long, once in each StallEvery.
	StallFor, StallEvery time.Duration
	// Heavy is the share of calls of a second kind, whose every attempt takes
	// HeavyTimes the service time.
	Heavy, HeavyTimes float64
	// Cached is the share of calls that are answered in 1 ms, without a worker.
	Cached float64
	// MaxQueueWait makes the server fail an attempt that would wait longer.
	MaxQueueWait time.Duration
	// Paused stops the clients' process: no call starts and none returns.
	Paused bool
}

// at returns the conditions at a time since the start.
func (s *Scenario) at(t time.Duration) *Conditions {
	if s.inFault(t) {
		return &s.During
	}
	return &s.Normal
}

func (s *Scenario) inFault(t time.Duration) bool { return t >= s.Warmup && t < s.faultEnd() }
func (s *Scenario) faultEnd() time.Duration      { return s.Warmup + s.Fault }
func (s *Scenario) end() time.Duration           { return s.faultEnd() + s.Aftermath }

// slowness returns the Slowdown and the LateBy at a time since the start.
func (s *Scenario) slowness(t time.Duration) (slowdown float64, lateBy time.Duration) {
	c := s.at(t)
	if !s.inFault(t) || t >= s.Warmup+s.Ramp {
		return max(c.Slowdown, 1), c.LateBy
	}
	built := float64(t-s.Warmup) / float64(s.Ramp)
	return 1 + built*(max(c.Slowdown, 1)-1), Scale(c.LateBy, built)
}

// Capacity returns the calls a second that the server can finish under c.
func (s *Scenario) Capacity(c *Conditions) float64 {
	if s.Workers == 0 {
		return math.Inf(1)
	}
	work := s.Service.Seconds() * max(c.Slowdown, 1) * (1 - c.Heavy + c.Heavy*c.HeavyTimes)
	return float64(s.Workers) / work
}

// A Call numbers one user's call. Every hop must pass it on, because the server
// draws each attempt's fate from it.
type Call int

// A Handler serves one call. It returns when ctx ends, if not before.
type Handler func(ctx context.Context, call Call) error

// A Link is one client's connection to the next service.
type Link struct {
	// Timeout limits each attempt.
	Timeout time.Duration
	Hedged  bool
	// Seed is for the client's jitter.
	Seed uint64
	// Cleanup registers a function to run once every call has returned.
	Cleanup func(func())
}

// A Library is one way to protect calls, in one configuration.
type Library struct {
	Name string
	// Connect returns a Handler that calls next under a fresh set of policies.
	Connect func(link Link, next Handler) Handler
	// Cross puts a service of a chain at the far side of a network. Nil means
	// a model of one, which lets nothing across but failure and the shed mark.
	// A Library whose Connect speaks a real protocol returns service as it is.
	Cross func(service Handler) Handler
}

// crossModel runs the service on a context of its own, so that it works on
// after its caller has left.
func (r *run) crossModel(service Handler) Handler {
	return func(ctx context.Context, call Call) error {
		answer := make(chan error, 1)
		r.running.Go(func() { answer <- service(context.Background(), call) })
		select {
		case <-ctx.Done():
			return ctx.Err()
		case err := <-answer:
			switch {
			case err == nil:
				return nil
			case policy.IsShed(err):
				return policy.Shed(errServer)
			default:
				return errServer
			}
		}
	}
}

// Scale returns d times by.
func Scale(d time.Duration, by float64) time.Duration { return time.Duration(float64(d) * by) }
