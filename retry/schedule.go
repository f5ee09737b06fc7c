package retry

import (
	"time"

	"github.com/cenkalti/backoff/v4"

	"github.com/seawall-go/seawall/internal/jitter"
	"github.com/seawall-go/seawall/internal/steps"
)

// A schedule is one call's place in its sequence of waits.
type schedule struct{ waits backoff.BackOff }

// next returns the wait before the next attempt, or why there should be none.
func (s *schedule) next(cfg *settings, luck *jitter.Source, f steps.Failure) (time.Duration, error) {
	wait, left := s.backoff(&cfg.Config, luck, f.Attempts), f.Next.Wait
	if wait < 0 {
		return 0, ErrMaxAttempts
	}
	if asked := f.Result.RetryAfter; asked > 0 {
		if asked > cfg.MaxRetryAfter && (cfg.boundsRetryAfter || !f.Next.Has(steps.GivesWay)) || asked >= left {
			return 0, ErrNoTime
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
		return 0, ErrNoTime
	}
	return wait, nil
}

// backoff returns the wait before a retry, counted from 1, or a negative one for stop.
func (s *schedule) backoff(cfg *Config, luck *jitter.Source, retry int) time.Duration {
	if cfg.Backoff == nil {
		if doublings := retry - 1; cfg.BaseDelay <= cfg.MaxDelay>>doublings {
			return luck.Below(cfg.BaseDelay << doublings)
		}
		return luck.Below(cfg.MaxDelay)
	}
	if s.waits == nil {
		if s.waits = cfg.Backoff(); s.waits == nil {
			panic("seawall: Retry.Backoff returned nil; return a new backoff.BackOff")
		}
		s.waits.Reset()
	}
	wait := s.waits.NextBackOff()
	if cfg.MaxDelay > 0 && wait > cfg.MaxDelay { // All cut to one length, callers would return together.
		return cfg.MaxDelay - luck.Below(cfg.MaxDelay/2)
	}
	return wait
}
