package retry

import (
	"cmp"
	"time"

	"github.com/seawall-go/seawall/internal/base/jitter"
	"github.com/seawall-go/seawall/internal/steps"
)

// plan sets the wait before the next attempt, or returns why there should be none.
func plan(s *steps.Schedule, cfg *settings, luck *jitter.Source, f steps.Failure) error {
	if f.Attempts >= cfg.MaxAttempts && !f.IsPaced {
		return ErrMaxAttempts
	}
	schedule := &cfg.Config
	if f.IsFree && cfg.Backoff != nil { // It could say stop.
		schedule = &Config{BaseDelay: defaultBaseDelay, MaxDelay: cmp.Or(cfg.MaxDelay, defaultMaxDelay)}
	}
	wait, left := backoffOf(s, schedule, luck, f.Attempts), f.Left
	if wait < 0 {
		return ErrMaxAttempts
	}
	if asked := f.Result.RetryAfter; asked > 0 {
		if asked > cfg.MaxRetryAfter && (cfg.boundsRetryAfter || !f.IsPaced) || asked >= left {
			return ErrNoTime
		}
		// Everyone was told the same time, so jitter goes on top: a little, and
		// never so much that a wait which was within a bound passes it.
		room := min(asked/4, (left-asked)/2)
		if asked <= cfg.MaxDelay {
			room = min(room, cfg.MaxDelay-asked)
		}
		wait = max(wait%(room+1)+asked, min(wait, left/2))
	}
	if wait >= left {
		return ErrNoTime
	}
	s.Wait = wait
	return nil
}

// backoffOf returns the wait before a retry, counted from 1, or a negative one for stop.
func backoffOf(s *steps.Schedule, cfg *Config, luck *jitter.Source, retry int) time.Duration {
	if cfg.Backoff == nil {
		return luck.Below(cfg.longestWait(retry))
	}
	if s.Backoff == nil {
		if s.Backoff = cfg.Backoff(); s.Backoff == nil {
			panic("seawall: Retry.Backoff returned nil; return a new backoff.BackOff")
		}
		s.Backoff.Reset()
	}
	wait := s.Backoff.NextBackOff()
	if cfg.MaxDelay > 0 && wait > cfg.MaxDelay { // All cut to one length, callers would return together.
		return cfg.MaxDelay - luck.Below(cfg.MaxDelay/2)
	}
	return wait
}

// longestWait bounds the wait before a retry, counted from 1. It is zero beside a Backoff.
func (c *Config) longestWait(retry int) time.Duration {
	if doublings := retry - 1; c.BaseDelay <= c.MaxDelay>>doublings {
		return c.BaseDelay << doublings
	}
	return c.MaxDelay
}
